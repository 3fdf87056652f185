"""Draws a field of a stored sample at one of its steps, and keeps count of what that reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from simshard.codec.description import parse_time
from simshard.drawing.arrays import MAX_SLICES, array_pictures, history_picture
from simshard.drawing.bodies import mesh_arrays
from simshard.drawing.camera import longest_axis
from simshard.drawing.fields import Part, is_numeric, values_at
from simshard.drawing.panels import Picture, Title, mesh_picture, own_scale, plot_picture
from simshard.drawing.shapes import Shape
from simshard.drawing.statistics import Scale, Statistics, spread
from simshard.drawing.thinning import some_of
from simshard.drawing.views import Framing, View, axis_names
from simshard.model.errors import SampleError
from simshard.model.tree import Array, Node, walk
from simshard.store.shard_reader import StoredSample
from simshard.store.streaming import StoredArray, lazy_step

_MAX_PLOTTED_FACETS, _MAX_PLOTTED_TIMES = 5000, 500
# Of one sample. An array is read to its end, since only then is its checksum known.
MAX_READ_BYTES = 4_000_000_000


class _TooLargeError(Exception):
    """Drawing more of a sample would read too much of it."""


class StepPainter:
    """Draws the fields of one sample, and notes why something cannot be drawn."""

    def __init__(self, stored: StoredSample, statistics: Statistics, framing: Framing) -> None:
        self._stored, self._statistics, self._framing = stored, statistics, framing
        self.times = list(map(parse_time, stored.description["times"]))
        self.tree = cache(partial(tree_at, stored))
        self.notes: list[str] = []
        self._read_bytes = 0
        # Of the latest mesh only. One that stands still is the same at every step.
        self._views: tuple[Any, list[View]] = (None, [])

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
        self, part: Part, field: str, step: int, all_views: bool, is_asked_for: bool = False
    ) -> list[Picture]:
        """Draw a field in all of a part's views, or in its main one.

        One that `is_asked_for` is drawn however dull, and also on its own scale if it needs that.
        """
        views, names, pictures = self._views_of(part), axis_names(part), []
        common = self._statistics.scale(part.paths_of(field))
        for view in views if all_views else views[-1:]:
            if view.camera:
                shape = view.raster.shape
            else:
                shape = view.shape.take(some_of(len(view.shape.corners), _MAX_PLOTTED_FACETS))
            self._count([column.array for own in part.columns_of(field) for column in own])
            values = shape.values(part, field)
            own = own_scale(values)
            # A wall at rest, or the state that a solver starts from.
            is_dull = own.low == own.high and (not part.is_domain or step < len(self.times) - 1)
            if not np.isfinite(values).any() or (is_dull and not is_asked_for):
                continue
            details = [self._time(step), view.name, "thinned" * view.body.is_thinned]
            title = Title(subject_of(part, field), ", ".join(filter(None, details)))
            if not view.camera:
                axis = longest_axis(shape.box)
                curves = _curves(part, shape, axis, values)
                pictures.append(plot_picture(title, curves, names[axis], common or own))
                continue
            pixels = view.raster.image(values)
            scales = {title: common or own}
            if is_asked_for and all_views and common and _is_unfit(common, own):
                scales[_on_own_scale(title)] = own
            for each, scale in scales.items():
                pictures.append(mesh_picture(each, view.raster, pixels, scale, view.camera, names))
        return pictures

    def arrays(self, step: int) -> dict[str, Any]:
        """Return a step's numeric fields by path, without reading them."""
        features = self._stored.description["features"]
        fields = {feature["path"] for feature in features if feature["kind"] == "field"}
        return {p: array for p, array in _numeric_arrays(self.tree(step)).items() if p in fields}

    def array(self, path: str, steps: list[int], is_asked_for: bool = False) -> list[Picture]:
        """Draw an array without a mesh, at those of the steps that have it."""
        arrays = {step: own[path] for step in steps if path in (own := self.arrays(step))}
        scale = None if is_asked_for else self._statistics.scale([[path]])
        if all(array.size == 1 for array in arrays.values()):
            return self._history(path)
        pictures: list[Picture] = []
        with self.noting(leaf_of(path)):
            for step, array in reversed(arrays.items()):
                self._count([array])
                title = Title(leaf_of(path), self._time(step))
                title = _on_own_scale(title) if is_asked_for else title
                pictures[:0] = array_pictures(title, array, scale, MAX_SLICES // len(arrays))
        return pictures

    def _history(self, path: str) -> list[Picture]:
        """Plot an array of one number over time, if it has several times."""
        data = self._stored.load(spread(len(self.times), _MAX_PLOTTED_TIMES).tolist(), [path]).data
        found = {time: _numeric_arrays(tree).get(path) for time, tree in data.items()}
        times = [time for time, array in found.items() if array is not None]
        if len(times) < 2:
            return []
        values = np.array([np.ravel(found[time])[0] for time in times])  # type: ignore[arg-type]
        numbers = values_at(values, (np.arange(len(times)),))
        return [history_picture(Title(leaf_of(path), ""), np.array(times), numbers)]

    def _views_of(self, part: Part) -> list[View]:
        arrays = list(mesh_arrays(part))
        marks = [a.checksum if isinstance(a, StoredArray) else a.tobytes() for a in arrays]
        places = [(piece.zone.path, piece.patch and piece.patch.name) for piece in part.pieces]
        if self._views[0] != (places, marks):
            self._count(arrays)
            self._views = (None, [])  # before another takes as much memory
            self._views = (places, marks), self._framing.views(part)
        return self._views[1]

    def _count(self, arrays: list[Any]) -> None:
        nbytes = sum(array.nbytes for array in arrays)
        if self._read_bytes + nbytes > MAX_READ_BYTES:
            raise _TooLargeError
        self._read_bytes += nbytes

    def _time(self, step: int) -> str:
        return f"t = {self.times[step]:.8g}" if len(self.times) > 1 else ""


def tree_at(stored: StoredSample, step: int) -> Node:
    """Return the tree of one step, whose arrays are not read yet."""
    (tree,) = lazy_step(stored, step).data.values()
    return tree


def leaf_of(path: str) -> str:
    """Return the name at the end of a path."""
    return path.rpartition("/")[2]


def subject_of(part: Part, field: str) -> str:
    """Return what a picture of a field is called, as in "|U| on the walls"."""
    name = f"|{field}|" if len(part.columns_of(field)[0]) > 1 else field
    return f"{name} on {part.name}" if part.name else name


def _numeric_arrays(tree: Node) -> dict[str, Any]:
    return {path: value for path, (_, value, _, _) in walk(tree) if is_numeric(value)}


def _is_unfit(common: Scale, own: Scale) -> bool:
    """Return whether the common scale cuts values off, or shows them all in about one colour."""
    width = common.high - common.low
    return own.low < common.low or own.high > common.high or own.high - own.low < width / 10


def _on_own_scale(title: Title) -> Title:
    return title._replace(details=", ".join(filter(None, [title.details, "own scale"])))


def _curves(part: Part, shape: Shape, axis: int, values: Array) -> dict[str, Array]:
    """Return each piece's values along an axis. A cell's one value is a dot at its middle."""
    lines = np.stack([shape.points[shape.corners, axis], values], axis=-1)
    if np.array_equal(values[:, 0], values[:, -1], equal_nan=True):
        lines = lines.mean(axis=1, keepdims=True)
    names = [piece.patch.name if piece.patch else piece.zone.name for piece in part.pieces]
    named = np.array(names)[shape.pieces]
    return {name: lines[named == name] for name in dict.fromkeys(names) if name in named}
