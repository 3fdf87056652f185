"""Chooses what to draw of a stored sample: its main fields and its walls, or one given field."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from simshard.drawing.canvas import to_png
from simshard.drawing.fields import PATCH, Part, domains_of, part_with, rank, walls_of
from simshard.drawing.panels import Picture, sheet_of
from simshard.drawing.statistics import Statistics, spread
from simshard.drawing.steps import StepPainter, leaf_of, subject_of, tree_at
from simshard.drawing.views import Framing
from simshard.model.errors import SampleError
from simshard.model.manifest import Manifest
from simshard.model.tree import Node
from simshard.model.wording import listed
from simshard.store.base import Store
from simshard.store.lookup import Lookup
from simshard.store.shard_reader import StoredSample

_MAX_FIELDS, _MAX_WALL_FIELDS, _MAX_PARTS = 6, 3, 3
_MAX_TIMES = 3


class Drawing(NamedTuple):
    """The pictures of one sample, and sentences on what they leave out."""

    pictures: list[Picture]
    notes: list[str]


class Painter:
    """Draws samples of one dataset, all with the same cameras and colour scales."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._statistics = Statistics.sampled(store, manifest)
        self._framing = Framing(self._statistics)

    def main_fields(self, stored: StoredSample, brief: bool) -> Drawing:
        """Draw the main fields and the walls or, without a mesh, the other arrays.

        If `brief`, only the first field has every view and time.
        """
        painter = StepPainter(stored, self._statistics, self._framing)
        steps, pictures = spread(len(painter.times), _MAX_TIMES).tolist(), []
        if steps:
            pictures = self._parts(painter, domains_of, steps, _MAX_FIELDS, brief)
            pictures += self._parts(painter, walls_of, steps[-1:], _MAX_WALL_FIELDS, brief)
            pictures = pictures or self._arrays(painter, steps, brief)
        return _finished(painter, pictures)

    def one_field(self, stored: StoredSample, path: str) -> Drawing:
        """Draw the field that has the array at `path`: on its mesh, or else as an array."""
        painter = StepPainter(stored, self._statistics, self._framing)
        at = next(each["at"] for each in stored.description["features"] if each["path"] == path)
        having = [step for step, index in enumerate(at) if index is not None]
        steps = [having[index] for index in spread(len(having), _MAX_TIMES)]
        pictures: list[Picture] = []
        with painter.noting("the mesh"):
            for step in steps:
                if found := part_with(painter.tree(step), path):
                    pictures += painter.field(*found, step, step == steps[-1], is_asked_for=True)
        return _finished(painter, pictures or painter.array(path, steps, is_asked_for=True))

    def _parts(
        self,
        painter: StepPainter,
        find: Callable[[Node], list[Part]],
        steps: list[int],
        limit: int,
        brief: bool,
    ) -> list[Picture]:
        """Draw up to `limit` fields in all, of the parts that `find` gives for the last step."""
        parts_at = cache(lambda step: {part.name: part for part in find(painter.tree(step))})
        parts: list[Part] = []
        with painter.noting("the mesh"):
            parts = list(parts_at(steps[-1]).values())
        drawn: dict[tuple[int, int, int], list[Picture]] = {}
        for number, part in enumerate(parts):
            names = [n for n in part.field_names if self._statistics.varies(part.paths_of(n))]
            names = names or part.field_names[: part.is_domain]
            count = limit // min(len(parts), _MAX_PARTS) if number < _MAX_PARTS else 0
            count = min(count, sum(not part.is_minor(name) for name in names) or 1)
            _note_left_out(painter, (subject_of(part, name) for name in names[count:]))
            with painter.noting(part.name or "the mesh"):
                # By step, since a mesh may move. The last first, since a large one allows no more.
                for step in reversed(steps):
                    own, is_last = parts_at(step).get(part.name), step == steps[-1]
                    for index, name in enumerate(names[:count]):
                        is_full = not brief or (part.is_domain and number == index == 0)
                        if own and own.columns_of(name) and (is_full or is_last):
                            pictures = painter.field(own, name, step, is_full and is_last)
                            drawn[number, index, step] = pictures
        return [picture for key in sorted(drawn) for picture in drawn[key]]

    def _arrays(self, painter: StepPainter, steps: list[int], brief: bool) -> list[Picture]:
        # An array that does not change may be in the first step alone.
        arrays = painter.arrays(steps[0]) | painter.arrays(steps[-1])
        paths = sorted((p for p in arrays if arrays[p].size > 1), key=lambda p: rank(leaf_of(p)))
        paths = [path for path in paths if self._statistics.varies([[path]])] or paths[:1]
        _note_left_out(painter, map(leaf_of, paths[_MAX_FIELDS:]))
        pictures = []
        for number, path in enumerate(paths[:_MAX_FIELDS]):
            own = painter.array(path, steps)
            pictures += own[-1:] if brief and number else own
        return pictures


def overview(store: Store, manifest: Manifest, split: str, position: int) -> bytes | None:
    """Return one PNG with a sample's brief pictures, or None if it has nothing to draw."""
    painter = Painter(store, manifest)

    def draw(stored: StoredSample) -> bytes | None:
        pictures = painter.main_fields(stored, brief=True).pictures
        return to_png(sheet_of(stored.entry["run"], pictures)) if pictures else None

    (png,) = Lookup(store, manifest.splits[split]).each([position], draw)
    return png


def wall_paths(stored: StoredSample) -> set[str]:
    """Return the paths of the arrays that a sample's walls have at its last time."""
    steps = len(stored.description["times"])
    with suppress(SampleError):
        parts = walls_of(tree_at(stored, steps - 1)) if steps else []
        fields = (own for part in parts for piece in part.pieces for own in piece.fields.values())
        return {column.path for columns in fields for column in columns if column.location == PATCH}
    return set()


def _note_left_out(painter: StepPainter, names: Iterable[str]) -> None:
    if left := list(names):
        painter.notes.append(f"Not drawn: {listed(left)}.")


def _finished(painter: StepPainter, pictures: list[Picture]) -> Drawing:
    notes = painter.notes or ["It has no field to draw."] * (not pictures)
    return Drawing(pictures, list(dict.fromkeys(notes)))
