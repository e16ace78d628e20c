"""The base of every settings class."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.functional_validators import AfterValidator

from recs_core.errors import InputError, unknown


class Settings(BaseModel):
    """Frozen and typed. An unknown key is refused, with the nearest valid one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise unknown("key", key, cls.model_fields)
        return given


def _safe_name(name: str) -> str:
    plain = name.replace("-", "").replace("_", "")
    if not (plain.isascii() and plain.isalnum() and name[0].isalnum() and len(name) <= 64):
        raise InputError(
            f"{name!r} cannot be a name: use up to 64 ASCII letters, digits, '-' and '_', "
            "starting with a letter or a digit."
        )
    return name


Name = Annotated[str, AfterValidator(_safe_name)]
"""The name of a dataset or a generator. It becomes part of asset keys and of file paths."""
