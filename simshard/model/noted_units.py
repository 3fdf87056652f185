"""Carries what a file states about a coordinate or an array on no mesh to the schema.

A sample has no descriptor for those, and a new one would change the bytes that a repair must give.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from simshard.model.context import with_value
from simshard.model.schema import Facts
from simshard.model.units import same_units, without_date

_NOTED: ContextVar[dict[str, Facts] | None] = ContextVar("units", default=None)


@contextmanager
def noting_units() -> Iterator[dict[str, Facts]]:
    """Yield what readers note inside the block, by name. Units that differ are ""."""
    noted: dict[str, Facts] = {}
    with with_value(_NOTED, noted):
        yield noted


def note_units(name: str, units: object) -> None:
    """Note what a file gives as the units of a variable, which may be None."""
    text = "" if units is None else without_date(str(units))
    if text and (noted := _NOTED.get()) is not None:
        known = (facts := noted.setdefault(name, {})).setdefault("units", text)
        facts["units"] = known if known and same_units(known, text) else ""


def note_axes(name: str, axes: list[str]) -> None:
    """Note the names of a variable's axes but time, in their stored order."""
    if (noted := _NOTED.get()) is not None:
        noted.setdefault(name, {})["axes"] = [*axes]
