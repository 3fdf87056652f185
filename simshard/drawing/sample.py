"""Chooses what to draw of a stored sample: its main fields and its walls, or one given field."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from simshard.drawing.canvas import to_png
from simshard.drawing.fields import Scene, domains_of, rank, scene_with, walls_of, zones_with_points
from simshard.drawing.panels import Picture, sheet_of
from simshard.drawing.statistics import FieldStatistics, PlotScale, any_zone, spread
from simshard.drawing.steps import StepPainter, subject_of
from simshard.drawing.views import Framing
from simshard.model.errors import SampleError
from simshard.model.feature_names import leaf_name
from simshard.model.manifest import Manifest
from simshard.model.meshes.zone_view import LISTED, ZoneView
from simshard.model.wording import format_number, listed, printable
from simshard.store.base import Store
from simshard.store.schema.mapping import schema_of
from simshard.store.stored_sample import StoredSample
from simshard.store.stored_split import stored_split

_MAX_FIELDS, _MAX_WALL_FIELDS, _MAX_SCENES = 6, 3, 3
_MAX_TIMES = 3


class Drawing(NamedTuple):
    """The pictures of one sample, and sentences on what they leave out."""

    pictures: list[Picture]
    notes: list[str]


class Painter:
    """Draws samples of one dataset, all with the same cameras and colour scales."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._statistics = FieldStatistics.sampled(store, manifest)
        self._framing, self._schema = Framing(self._statistics), schema_of(manifest)

    def main_fields(self, stored: StoredSample, brief: bool) -> Drawing:
        """Draw the main fields and the walls or, without a mesh, the other arrays.

        If `brief`, only the first field has several views and times.
        """
        painter = StepPainter(stored, self._schema, self._statistics, self._framing)
        steps, pictures = spread(len(painter.times), _MAX_TIMES).tolist(), []
        if steps:
            pictures = self._scenes(painter, domains_of, steps, _MAX_FIELDS, brief)
            pictures += self._scenes(painter, walls_of, steps[-1:], _MAX_WALL_FIELDS, brief)
            pictures = pictures or self._arrays(painter, steps, brief)
        return _finished(painter, pictures)

    def one_field(self, stored: StoredSample, path: str, extreme: float | None = None) -> Drawing:
        """Draw the field that has the array at `path`: on its mesh, or else as an array.

        `extreme` is a value of it to look for. Its step is drawn, and a note says if it is hidden.
        """
        painter = StepPainter(stored, self._schema, self._statistics, self._framing)
        paths = [feature.path for feature in stored.outline.features]
        path = next(own for own in paths if path in (printable(own), any_zone(printable(own))))
        having = painter.steps_of(path)
        steps = [having[index] for index in spread(len(having), _MAX_TIMES)]
        main = None if extreme is None or len(having) < 2 else painter.step_with(path, extreme)
        main = steps[-1] if main is None else main
        steps = steps if main in steps else [steps[0], main, steps[-1]]
        pictures: list[Picture] = []
        with painter.noting("the mesh"):
            for step in steps:
                if found := scene_with(painter.zones(step), path):
                    pictures += painter.field(*found, step, step == main, is_asked_for=True)
        if pictures and extreme is not None and not _is_shown(extreme, painter.shown):
            painter.notes.append(
                f"These views do not show the value {format_number(extreme)}, which is hidden or "
                "too small to see. To find it, use simshard export."
            )
        return _finished(painter, pictures or painter.array(path, steps, is_asked_for=True))

    def _scenes(
        self,
        painter: StepPainter,
        find: Callable[[list[ZoneView]], list[Scene]],
        steps: list[int],
        limit: int,
        brief: bool,
    ) -> list[Picture]:
        """Draw up to `limit` fields in all, of the scenes that `find` gives for the last step."""
        scenes_at = cache(lambda step: {scene.name: scene for scene in find(painter.zones(step))})
        scenes: list[Scene] = []
        with painter.noting("the mesh"):
            scenes = list(scenes_at(steps[-1]).values())
        drawn: dict[tuple[int, int, int], list[Picture]] = {}
        for number, scene in enumerate(scenes):
            names = [n for n in scene.field_names if self._statistics.varies(scene.paths_of(n))]
            names = names or scene.field_names[: scene.is_domain]
            count = limit // min(len(scenes), _MAX_SCENES) if number < _MAX_SCENES else 0
            count = min(count, sum(not scene.is_minor(name) for name in names) or 1)
            _note_left_out(painter, (subject_of(scene, name) for name in names[count:]))
            if scene.is_domain and scene.has_lower_cells:
                painter.notes.append(
                    "Not drawn: a zone's cells of a lower dimension than the rest."
                )
            with painter.noting(scene.name or "the mesh"):
                # By step, since a mesh may move. The last first, since a large one allows no more.
                for step in reversed(steps):
                    own, is_last = scenes_at(step).get(scene.name), step == steps[-1]
                    for index, name in enumerate(names[:count]):
                        is_full = not brief or (scene.is_domain and number == index == 0)
                        if own and own.arrays_of(name) and (is_full or is_last):
                            pictures = painter.field(own, name, step, is_full and is_last)
                            drawn[number, index, step] = pictures
        return [picture for key in sorted(drawn) for picture in drawn[key]]

    def _arrays(self, painter: StepPainter, steps: list[int], brief: bool) -> list[Picture]:
        arrays = painter.arrays(steps[-1])
        paths = sorted((p for p in arrays if arrays[p].size > 1), key=lambda p: rank(leaf_name(p)))
        paths = [path for path in paths if self._statistics.varies([[path]])] or paths[:1]
        _note_left_out(painter, map(leaf_name, paths[_MAX_FIELDS:]))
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

    return stored_split(store, manifest.splits[split]).read(position, draw)


def wall_paths(stored: StoredSample) -> set[str]:
    """Return the paths, for `any_zone`, of the arrays that a sample's walls have at its end."""
    steps = len(stored.outline.times)
    with suppress(SampleError):
        scenes = walls_of(zones_with_points(stored.step(steps - 1))) if steps else []
        fields = (
            own for scene in scenes for piece in scene.pieces for own in piece.fields.values()
        )
        return {any_zone(c.path) for columns in fields for c in columns if c.location == LISTED}
    return set()


def _is_shown(value: float, shown: list[PlotScale]) -> bool:
    """Return whether a picture's values, which may be a vector's magnitudes, nearly reach this."""
    slack = 0.05 * max(scale.high - scale.low for scale in shown)
    return any(
        scale.low - slack <= value <= scale.high + slack
        or 0 <= scale.low <= -value <= scale.high + slack
        for scale in shown
    )


def _note_left_out(painter: StepPainter, names: Iterable[str]) -> None:
    if left := list(names):
        painter.notes.append(f"Not drawn: {listed(left)}.")


def _finished(painter: StepPainter, pictures: list[Picture]) -> Drawing:
    if not pictures and not painter.notes:
        return Drawing([], ["It has no field to draw."])
    return Drawing(pictures, list(dict.fromkeys(painter.notes)))
