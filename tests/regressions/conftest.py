"""Faults that a release has had, each tried through the commands or the public Python API."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

ONE_GENERATOR = 'suite = "none"\nbudgets = [10]\ngenerators.EASE = {}\n'


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each test of a whole command takes seconds, and there are many."""
    for item in items:
        if "command" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).with_name("cases")


@pytest.fixture
def command(shell):
    """A shell whose settings have EASE alone. More may follow them."""
    shell.configure = lambda more: shell.write("benchmark.toml", ONE_GENERATOR + more)
    shell.run = lambda *flags, status=0: shell("run", "--no-timing", *flags, status=status)
    shell.configure("")
    return shell


@pytest.fixture(scope="session")
def noise():
    """Each user's items are drawn at random, in one basket or a second apart."""

    def draw(users, items, each, tied):
        random = np.random.default_rng(0)
        chosen = [random.choice(items, each, replace=False) for _ in range(users)]
        starts = random.integers(4 * each if tied else each, size=users)
        steps = np.arange(each) // (each // 2) * 4 * each if tied else np.arange(each)
        return pl.DataFrame(
            {
                "user": np.repeat(np.arange(users), each),
                "item": np.concatenate(chosen),
                "time": 1_700_000_000 + np.add.outer(starts, steps).ravel(),
            }
        )

    return draw


@pytest.fixture
def own(tmp_path):
    """The settings of a `Custom` generator, from the body of its class."""

    def write(body, name="own.py"):
        (tmp_path / name).write_text(f"import numpy as np\n\nclass Own:\n{body}")
        return {"kind": "Custom", "source": f"{tmp_path / name}:Own"}

    return write
