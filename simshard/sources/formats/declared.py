"""Hands a reader what the setting `series` says of its files, and words the lines that set it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import NamedTuple

from simshard.config.sources import SeriesKind
from simshard.model.context import with_value
from simshard.model.errors import Choice


class DeclaredSeries(NamedTuple):
    """What the configuration says of one result's files, and what it takes to say more."""

    kind: SeriesKind | None = None
    files: str = "*"  # a pattern for them, which is the same in other runs
    others: Mapping[str, SeriesKind] = {}  # the whole setting
    is_alone: bool = True  # whether a word for all of the run's files would affect only these
    runs: str | None = None  # the setting `pattern`, if they lie in a run's folder
    packing: str | None = None  # the setting `tecplot_packing`

    def choice(self, kind: SeriesKind, meaning: str) -> Choice:
        """Return the choice that declares the files to be of this kind."""
        others = {key: own for key, own in self.others.items() if key != self.files}
        if self.is_alone and not others:
            return Choice(meaning, {"series": kind})
        return Choice(meaning, {"series": {self.files: kind, **others}})

    def for_repeated_times(self) -> list[Choice]:
        """Return the choices for steps that state the same time."""
        return [
            self.choice("numbered", "keep all steps, with their numbers as times"),
            self.choice("restart", "keep only the last step at each time"),
        ]

    def as_runs(self, inside: str) -> list[Choice]:
        """Return the choice that makes a run of each match of `inside`, if a pattern can."""
        return [Choice("a run each", {"pattern": f"{self.runs}/{inside}"})] if self.runs else []


_DECLARED = ContextVar[DeclaredSeries]("declared_series")


def declared_series() -> DeclaredSeries:
    """Return what is declared of the result that is being opened."""
    return _DECLARED.get(DeclaredSeries())


def declaring(series: DeclaredSeries) -> AbstractContextManager[None]:
    """Make `series` what `declared_series` returns inside the block."""
    return with_value(_DECLARED, series)
