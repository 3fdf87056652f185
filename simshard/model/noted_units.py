"""Carries the units that a file states for a coordinate or a value on no mesh to the schema.

A sample has no descriptor for those, and a new one would change the bytes that a repair must give.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from simshard.model.units import same_units, without_date

_NOTED: ContextVar[dict[str, str] | None] = ContextVar("units", default=None)


@contextmanager
def noting_units() -> Iterator[dict[str, str]]:
    """Yield the units that readers note inside the block, by name. "" is for those that differ."""
    noted: dict[str, str] = {}
    token = _NOTED.set(noted)
    try:
        yield noted
    finally:
        _NOTED.reset(token)


def note_units(name: str, units: object) -> None:
    """Note what a file gives as the units of a variable, which may be None."""
    text = "" if units is None else without_date(str(units))
    if text and (noted := _NOTED.get()) is not None:
        known = noted.setdefault(name, text)
        noted[name] = known if known and same_units(known, text) else ""
