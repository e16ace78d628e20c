"""The JavaScript that is the same in every report: Vega, and the charts' specifications.

Making it takes seconds, so it is kept on disk, and later reports import neither library.
"""

import hashlib
import json
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from recs_core.atomic import write_whole
from recs_core.limits import user_cache


def chart_script() -> str:
    if not (cache := user_cache()):
        return _make()
    path = cache / "report" / f"{_recipe()}.js"
    with suppress(OSError):
        return path.read_text("utf-8")
    script = _make()
    with suppress(OSError):  # A read-only home makes reports slower, and no worse.
        write_whole(path, script.encode())
    return script


def _recipe() -> str:
    """A hash of all that the script is made from."""
    sources = [Path(__file__).with_name(name).read_bytes() for name in ("script.py", "charts.py")]
    versions = [version(name).encode() for name in ("altair", "vl-convert-python")]
    return hashlib.sha256(b"\0".join(sources + versions)).hexdigest()[:16]


def _make() -> str:
    import vl_convert

    from warehouse.report.charts import specifications

    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    return f"{bundle}\nwindow.charts = {json.dumps(specifications())};"
