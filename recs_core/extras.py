"""Libraries that only some features need."""

from importlib.metadata import PackageNotFoundError, version

from recs_core.errors import InputError


def require(package: str, extra: str, feature: str) -> str:
    """The package's version, if it is installed."""
    try:
        return version(package)
    except PackageNotFoundError:
        raise InputError(
            f"{feature} needs {package}. In the folder of recs-bench, run: pip install '.[{extra}]'"
        ) from None
