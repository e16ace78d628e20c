"""What one fit on some rows can hand on to the next, such as RᵀR while `l2` is tuned."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar, cast


class _Copyable(Protocol):
    def copy(self) -> Any: ...


Kept = TypeVar("Kept", bound=_Copyable)
FitCache = dict[Hashable, _Copyable]

_cache: ContextVar[FitCache | None] = ContextVar("fit_cache", default=None)


@contextmanager
def reusing(cache: FitCache) -> Iterator[None]:
    """Fits within this block share the `cache`, so they must all be on the same rows."""
    token = _cache.set(cache)
    try:
        yield
    finally:
        _cache.reset(token)


def reuse(key: Hashable, compute: Callable[[], Kept]) -> Kept:
    """`compute()`, or a copy of what it gave a recent fit. The caller may overwrite it."""
    if (cache := _cache.get()) is None:
        return compute()
    if (kept := cache.get(key)) is None:
        for older in list(cache)[:-1]:  # these are items × items, so only two are kept
            cache.pop(older, None)
        kept = cache[key] = compute()
    return cast(Kept, kept.copy())
