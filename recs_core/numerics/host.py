"""The machine that a timing holds for."""

import hashlib
import json
import os
import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from recs_core.limits import thread_count


def describe_host() -> dict[str, Any]:
    """A row of `machine.hosts`."""
    libraries = {name: version(name) for name in ("numba", "numpy", "scipy", "polars")}
    host = {
        "hostname": platform.node(),
        "cpu": _processor(),
        "cores": os.cpu_count(),
        "threads": thread_count(),
        "os": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
        "libraries": json.dumps(libraries),
    }
    return {
        "host_id": hashlib.sha256(json.dumps([host], sort_keys=True).encode()).hexdigest()[:12],
        **host,
    }


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
