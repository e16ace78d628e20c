"""Where a list is shown, and so what a request knows."""

from enum import StrEnum


class Placement(StrEnum):
    USER = "user"
    """A home page or an email. A request knows the user's earlier rows."""
    SESSION = "session"
    """The next click. It also knows the session so far."""
    BASKET = "basket"
    """A cart. It also knows what is in it."""
    ITEM = "item"
    """A product page. It knows that one item, and no user."""

    @property
    def has_context(self) -> bool:
        return self != Placement.USER

    @property
    def knows_user(self) -> bool:
        return self != Placement.ITEM

    @property
    def hides_context(self) -> bool:
        """Whether the context is never offered, even where repeats count."""
        return self in (Placement.BASKET, Placement.ITEM)
