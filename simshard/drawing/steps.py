"""Draws a field of a stored sample at one of its steps, and keeps count of what that reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from simshard.drawing.arrays import MAX_SLICES, array_pictures, history_picture
from simshard.drawing.camera import longest_axis
from simshard.drawing.canvas import drawable
from simshard.drawing.decimation import some_of
from simshard.drawing.fields import Scene, is_numeric, with_named_component, zones_with_points
from simshard.drawing.panels import Picture, Title, mesh_picture, own_scale, plot_picture
from simshard.drawing.shapes import Shape
from simshard.drawing.statistics import FieldStatistics, PlotScale, spread
from simshard.drawing.views import Framing, Viewpoint, axis_names
from simshard.model.errors import SampleError
from simshard.model.feature_names import leaf_name
from simshard.model.lazy_array import chunks_of
from simshard.model.meshes.mesh import COMPONENT_NAMES
from simshard.model.meshes.zone_view import CELLS
from simshard.model.schema import TIME, FeatureSchema
from simshard.model.times import format_time
from simshard.model.tree import GLOBAL, Array, Node, child, text_of, walk
from simshard.store.schema.mapping import Schema
from simshard.store.stored_sample import StoredArray, StoredSample

_MAX_PLOTTED_FACETS, _MAX_PLOTTED_TIMES = 5000, 500
_MAX_LINES = 20
_MAX_SEARCHED_STEPS = 1000
# Of one sample. An array is read to its end, since only then is its checksum known.
MAX_READ_BYTES = 4_000_000_000


class _TooLargeError(Exception):
    """Drawing more of a sample would read too much of it."""


class StepPainter:
    """Draws the fields of one sample, and notes why something cannot be drawn."""

    def __init__(
        self, stored: StoredSample, schema: Schema, statistics: FieldStatistics, framing: Framing
    ) -> None:
        self._schema, self._steps = schema, schema.steps.replace("_", " ")
        self._stored, self._statistics, self._framing = stored, statistics, framing
        self.times = stored.outline.time_values
        tree = self._tree = cache(stored.step)
        self.zones = cache(lambda step: zones_with_points(tree(step)))
        self.notes: list[str] = []
        self._read_bytes = 0
        # Of the latest mesh only. One that stands still is the same at every step.
        self._mesh: Any = None
        self._views: dict[bool, list[Viewpoint]] = {}
        self._features = {feature.path: feature for feature in stored.outline.features}
        # The least and the greatest value of each picture on a mesh.
        self.shown: list[PlotScale] = []

    @contextmanager
    def noting(self, what: str) -> Iterator[None]:
        """Turn a reason why `what` cannot be drawn into a note."""
        try:
            yield
        except _TooLargeError:
            self.notes.append(f"The sample is too large to draw all of {what}.")
        except SampleError as error:
            self.notes.append(f"No picture of {what}: {error}.")

    def field(
        self, scene: Scene, field: str, step: int, all_views: bool, is_asked_for: bool = False
    ) -> list[Picture]:
        """Draw a field in all of a scene's views, or in its main one.

        One that `is_asked_for` is drawn however dull, and also on its own scale if it needs that.
        """
        views, names, pictures = self._views_of(scene, flatten=True), axis_names(scene), []
        if views[0].body.is_flattened and views[0].shape.differs_across(scene, field):
            views = self._views_of(scene, flatten=False)  # a plate in bending, say
        common = self._statistics.scale(scene.paths_of(field))
        for view in views if all_views else views[-1:]:
            if view.camera:
                shape = view.raster.shape
            else:
                shape = view.shape.take(some_of(len(view.shape.corners), _MAX_PLOTTED_FACETS))
            self._count([array.value for own in scene.arrays_of(field) for array in own])
            values = shape.values(scene, field)
            own = own_scale(values)
            # A wall at rest, or the state that a solver starts from.
            is_dull = own.low == own.high and (not scene.is_domain or step < len(self.times) - 1)
            if not np.isfinite(values).any():
                self.notes.append(f"A view of {subject_of(scene, field)} has no value to draw.")
                continue
            if is_dull and not is_asked_for:
                continue
            self.shown.append(own)
            details = [self._time(step), view.name, "decimated" if view.body.is_decimated else ""]
            title = Title(subject_of(scene, field), ", ".join(filter(None, details)))
            if not view.camera:
                axis = longest_axis(shape.box)
                curves = _curves(scene, shape, axis, values)
                pictures.append(plot_picture(title, curves, names[axis], common or own))
                continue
            pixels = view.raster.image(values)
            scales = {title: common or own}
            is_unfit = common and _is_unfit(common, own)
            if is_unfit and is_asked_for and all_views:
                scales[_on_own_scale(title)] = own
            elif is_unfit and self._steps in ("mode", "step"):
                # A mode has an arbitrary size, beside which a static step would be of one colour.
                scales = {_on_own_scale(title): own}
            has_gaps = scene.has_gaps(field)
            for caption, scale in scales.items():
                pictures.append(
                    mesh_picture(caption, view.raster, pixels, scale, view.camera, names, has_gaps)
                )
        return pictures

    def arrays(self, step: int) -> dict[str, Any]:
        """Return a step's numeric fields by path, without reading them."""
        arrays = _numeric_arrays(self._tree(step)).items()
        return {p: array for p, array in arrays if self._features[p].kind == "field"}

    def steps_of(self, path: str) -> list[int]:
        """Return the steps that have an array of their own at this path."""
        return [step for step, index in enumerate(self._features[path].at) if index is not None]

    def step_with(self, path: str, value: float) -> int | None:
        """Return the first step whose array has this value, unless the search is too long."""
        read = 0
        for step in self.steps_of(path)[:_MAX_SEARCHED_STEPS]:
            array = _numeric_arrays(self._stored.step(step))[path]
            if (read := read + array.nbytes) > MAX_READ_BYTES / 4:
                break
            if any((chunk == value).any() for chunk in chunks_of(array)):
                return step
        return None

    def array(self, path: str, steps: list[int], is_asked_for: bool = False) -> list[Picture]:
        """Draw an array without a mesh, at those of the steps that have it."""
        steps = steps if len(self.steps_of(path)) > 1 else self.steps_of(path)
        arrays = {step: own[path] for step in steps if path in (own := self.arrays(step))}
        scale = None if is_asked_for else self._statistics.scale([[path]])
        if all(array.size == 1 for array in arrays.values()):
            return self._history(path) if arrays else []
        pictures: list[Picture] = []
        schema = self._schema.as_stored(path) if path in self._schema else FeatureSchema()
        with self.noting(leaf_name(path)):
            for step, array in reversed(arrays.items()):
                self._count([array])
                title = Title(leaf_name(path), self._time(step))
                title = _on_own_scale(title) if is_asked_for else title
                pictures[:0] = array_pictures(
                    title, array, schema, scale, MAX_SLICES // len(arrays)
                )
        return pictures

    def _history(self, path: str) -> list[Picture]:
        """Plot an array of one number over time, if it has several times."""
        steps = self.steps_of(path)
        if len(steps) < 2:
            return []
        steps = [steps[index] for index in spread(len(steps), _MAX_PLOTTED_TIMES)]
        arrays = self._stored.read(self._features[path], steps)
        values = [np.ravel(a)[0] if a is not None and is_numeric(a) else np.nan for a in arrays]
        times = np.take(self.times, steps)
        title = Title(leaf_name(path), "")
        return [history_picture(title, times, drawable(np.array(values)), self._steps)]

    def _views_of(self, scene: Scene, flatten: bool) -> list[Viewpoint]:
        arrays = [*scene.mesh_arrays, *(array.value for array in scene.deletions.values())]
        checksums = [a.checksum if isinstance(a, StoredArray) else a.tobytes() for a in arrays]
        places = [(piece.zone.path, piece.patch and piece.patch.name) for piece in scene.pieces]
        if self._mesh != (places, checksums):
            self._mesh, self._views = (places, checksums), {}
        if flatten not in self._views:
            self._count(arrays)
            self._views[flatten] = self._framing.views(scene, flatten)
        return self._views[flatten]

    def _count(self, arrays: list[Any]) -> None:
        nbytes = sum(array.nbytes for array in arrays)
        if self._read_bytes + nbytes > MAX_READ_BYTES:
            raise _TooLargeError
        self._read_bytes += nbytes

    def _time(self, step: int) -> str:
        if len(self.times) < 2:
            return ""
        label = "t =" if self._steps == TIME else self._steps
        parts = [f"{label} {format_time(self.times[step], self.times)}"]
        base = child(self._tree(step), GLOBAL) if self._steps in ("mode", "step") else None
        for name in ("frequency", "buckling_factor"):
            node = base and child(base, name)
            if node and np.size(node[1]) == 1 and np.isfinite(value := np.asarray(node[1]).item()):
                parts.append(f"{name.replace('_', ' ')} {value:.4g}")
        return ", ".join(parts)


def subject_of(scene: Scene, field: str) -> str:
    """Return what a picture of a field is called, as in "|U| on the walls"."""
    arrays = scene.arrays_of(field)[0]
    components = text_of(arrays[0].node, COMPONENT_NAMES).splitlines()
    name = f"|{field}|" if len(arrays) > 1 else with_named_component(field, components)
    where = "next to" if arrays[0].location == CELLS and not scene.is_domain else "on"
    return f"{name} {where} {scene.name}" if scene.name else name


def _numeric_arrays(tree: Node) -> dict[str, Any]:
    return {path: value for path, (_, value, _, _) in walk(tree) if is_numeric(value)}


def _is_unfit(common: PlotScale, own: PlotScale) -> bool:
    """Return whether the common scale cuts values off, or shows them all in about one colour."""
    width = common.high - common.low
    return own.low < common.low or own.high > common.high or own.high - own.low < width / 10


def _on_own_scale(title: Title) -> Title:
    return title._replace(details=", ".join(filter(None, [title.details, "own scale"])))


def _curves(scene: Scene, shape: Shape, axis: int, values: Array) -> dict[str, Array]:
    """Return each piece's values along an axis. Of many cells, each is a dot at its middle."""
    lines = np.stack([shape.points[shape.corners, axis], values], axis=-1)
    if len(lines) > _MAX_LINES and np.array_equal(values[:, 0], values[:, -1], equal_nan=True):
        lines = lines.mean(axis=1, keepdims=True)
    names = [piece.name for piece in scene.pieces]
    named = np.array(names)[shape.pieces]
    return {name: lines[named == name] for name in dict.fromkeys(names) if name in named}
