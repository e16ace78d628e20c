"""The base of every settings class, and the way from plain tables to them."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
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

    @classmethod
    def parse(cls, given: Mapping[str, Any], where: str = "") -> Self:
        """Validate a table of settings. A fault is an `InputError` that names its key."""
        try:
            return cls.model_validate(dict(given))
        except ValidationError as error:
            fault = error.errors()[0]
            keys = [str(key) for key in fault["loc"] if "[" not in str(key)]
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] not in ("value_error", "missing"):
                message += f", not {fault['input']!r}"
            place = ".".join(filter(None, [where, *keys]))
            raise InputError(f"{place}: {message}" if place else message) from None


class Component(Settings):
    """One of several kinds of a thing: a generator, a merge or a split."""

    KIND: ClassVar[str]


Kind = TypeVar("Kind", bound=Component)


class Registry(Generic[Kind]):
    """The kinds of one component. In a table of settings, `key` says which kind is meant."""

    def __init__(self, what: str, key: str, kinds: Iterable[type[Kind]]) -> None:
        self.what, self.key = what, key
        self.kinds = {kind.KIND: kind for kind in kinds}

    def parse(self, given: object, default: str = "", where: str = "") -> Kind:
        """From a table of settings, the name of a kind, or a component that is ready."""
        if isinstance(given, tuple(self.kinds.values())):
            return cast(Kind, given)
        if not isinstance(given, str | Mapping):
            raise InputError(f"{where or self.what} must be a table of settings, not {given!r}.")
        table = {self.key: given} if isinstance(given, str) else dict(given)
        kind = str(table.pop(self.key, default))
        if kind not in self.kinds:
            raise unknown(f"{self.what} {self.key}", kind, self.kinds)
        return self.kinds[kind].parse(table, where)

    def dump(self, component: Kind) -> dict[str, Any]:
        """The table that `parse` turns back into `component`."""
        return {self.key: component.KIND, **component.model_dump(mode="json", exclude_none=True)}


def safe_name(name: str) -> str:
    plain = name.replace("-", "").replace("_", "")
    if not (plain.isascii() and plain.isalnum() and name[0].isalnum() and len(name) <= 64):
        raise InputError(
            f"{name!r} cannot be a name: use up to 64 ASCII letters, digits, '-' and '_', "
            "starting with a letter or a digit."
        )
    return name


def require_distinct(what: str, names: Iterable[str]) -> None:
    """Dagster does not tell `-` from `_` in a name, and some file systems do not tell case."""
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(name.lower().replace("-", "_"), name)) != name:
            raise InputError(
                f"the {what} {other!r} and {name!r} differ only in case, or in '-' and '_', so "
                "their assets would collide. Rename one."
            )


Name = Annotated[str, AfterValidator(safe_name)]
"""The name of a dataset or a generator. It becomes part of asset keys and of file paths."""
