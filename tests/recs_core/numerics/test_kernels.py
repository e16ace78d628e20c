import os
import subprocess
import sys

KERNEL = """
from recs_core.numerics.kernels import kernel
{imports}

@kernel
def {name}():
    return {value}
"""


def test_cached_machine_code_follows_an_edit_two_calls_away(tmp_path, pytestconfig):
    def write(name, value, imports=""):
        (tmp_path / f"{name}.py").write_text(KERNEL.format(name=name, value=value, imports=imports))

    def call():
        """The result, and whether the machine code came from the cache."""
        code = "from outer import outer; print(outer(), len(outer.stats.cache_hits))"
        paths = {"PYTHONPATH": str(pytestconfig.rootpath), "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | paths).split()

    write("inner", 1)
    write("middle", "inner()", "from inner import inner")
    write("outer", "middle()", "from middle import middle")
    assert [call(), call()] == [[b"1", b"0"], [b"1", b"1"]]
    write("inner", 22)
    assert call() == [b"22", b"0"]
