"""Chooses the samples that the report draws, and reads them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from simshard.drawing.sample import Drawing, Painter, wall_paths
from simshard.drawing.statistics import spread
from simshard.model.errors import DamageError, describe
from simshard.model.feature_names import leaf_name
from simshard.model.manifest import Manifest
from simshard.model.wording import format_number
from simshard.report.findings import OF_A_RESULT, Findings, Outlier
from simshard.store.local import LocalStore
from simshard.store.stored_sample import StoredSample
from simshard.store.stored_split import stored_split

T = TypeVar("T")

_MIN_SAMPLES, _MAX_SAMPLES = 3, 4
_MAX_OUTLIERS = 3


class DrawnSample(NamedTuple):
    """A sample's pictures, under a heading."""

    heading: str
    drawing: Drawing


class SampleDrawer:
    """Draws samples by their rows in the findings.

    A damaged one gets a sentence instead, and its error goes into `errors`, by row.
    """

    def __init__(self, folder: LocalStore, manifest: Manifest, found: Findings) -> None:
        self._folder, self._manifest, self._found = folder, manifest, found
        self.errors: dict[int, DamageError] = {}

    @cached_property
    def _painter(self) -> Painter:
        return Painter(self._folder, self._manifest)

    def typical(self) -> list[DrawnSample]:
        """Draw the first sample of each split, and others if there are few splits."""
        rows = [int(mask.argmax()) for mask in self._found.splits.values() if mask.any()]
        others = spread(len(self._found.runs), _MIN_SAMPLES).tolist()
        count = min(max(len(rows), _MIN_SAMPLES), _MAX_SAMPLES)
        rows = list(dict.fromkeys([*rows, *others[::-1]]))[:count]
        return [
            self._drawn(row, "", partial(self._painter.main_fields, brief=row != rows[0]))
            for row in sorted(rows)
        ]

    def outliers(self, outliers: list[Outlier]) -> list[DrawnSample]:
        """Draw, for each of the farthest outliers, the field that made it one, if one did."""
        drawn = []
        for _, row, path, statistic, value, median in outliers[:_MAX_OUTLIERS]:
            remark = (
                f": the {statistic} of {leaf_name(self._found.label(path))} is "
                f"{format_number(value)}, and usually {format_number(median)}"
            )
            extreme = None if statistic == "mean" else value
            draw = partial(self._painter.one_field, path=path, extreme=extreme)
            if statistic == OF_A_RESULT:
                draw = partial(self._painter.main_fields, brief=True)
            drawn.append(self._drawn(row, remark, draw))
        return drawn

    def wall_paths(self) -> set[str]:
        """Return the paths of the fields that the first sample has on its walls."""
        paths = self._attempt(0, wall_paths) if self._found.runs else set()
        return set() if isinstance(paths, DamageError) else paths

    def _drawn(self, row: int, remark: str, draw: Callable[[StoredSample], Drawing]) -> DrawnSample:
        try:
            drawing = self._attempt(row, draw)
        except Exception as error:
            # Any tree can be stored, and one that cannot be drawn must not cost the whole report.
            drawing = Drawing([], [f"It could not be drawn. {describe(error)}"])
        if isinstance(drawing, DamageError):
            drawing = Drawing([], [str(drawing)])
        heading = f"{self._found.runs[row]}, in {self._found.split_of[row]}{remark}"
        return DrawnSample(heading, drawing)

    def _attempt(self, row: int, read: Callable[[StoredSample], T]) -> T | DamageError:
        split = self._manifest.splits[self._found.split_of[row]]
        result = stored_split(self._folder, split).attempt(self._found.positions[row], read)
        if isinstance(result, DamageError):
            self.errors[row] = result
        return result
