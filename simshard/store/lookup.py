"""The old name of `stored_split`, until its callers have moved."""

from typing import Any

from simshard.store.stored_split import raising, stored_split


def Lookup(store: Any, split: Any) -> Any:
    """Return `stored_split(store, split)`."""
    stored: Any = stored_split(store, split)
    stored.each = lambda positions, load: raising(stored.attempts(positions, load))
    return stored
