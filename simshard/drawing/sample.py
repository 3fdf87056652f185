"""Draws one field of a sample, at its last time step."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from simshard.drawing.canvas import MAX_MAGNITUDE, label, new_figure, to_png
from simshard.drawing.thinning import thinned
from simshard.model.sample import Sample
from simshard.model.tree import (
    ELEMENT_TYPES,
    Array,
    Node,
    as_text,
    children,
    nodes_per_element,
    value_of,
    walk,
)
from simshard.store.shard_reader import StoredSample
from simshard.store.streaming import lazy_step

_MAX_POINTS = 40_000
_MAX_FACES = 100_000
_CORNERS = {"TRI": 3, "QUAD": 4, "TETRA": 4, "PYRA": 5, "PENTA": 6, "HEXA": 8, "BAR": 2}


class _Field(NamedTuple):
    name: str
    values: Array
    points: Array | None = None  # where each value lies
    faces: list[Array] | None = None  # or else, for each section, its faces' corner positions


def stored_picture(stored: StoredSample) -> bytes | None:
    """Return `sample_picture` of a stored sample, reading only what that shows."""
    if not (steps := len(stored.description["times"])):
        return None
    last = lazy_step(stored, steps - 1)
    return sample_picture(Sample({t: thinned(tree) for t, tree in last.data.items()}, last.run))


def sample_picture(sample: Sample) -> bytes | None:
    """Return a PNG of one field, or None if the sample has no numbers to draw.

    A field that varies is preferred.
    """
    time = sample.times[-1]
    found = None
    for field in _fields(sample.data[time]):
        finite = field.values[np.isfinite(field.values)]
        if finite.size and abs(finite).max() < MAX_MAGNITUDE:
            if finite.min() < finite.max():
                found = field
                break
            found = found or field
    if found is None:
        return None
    figure = new_figure(5.6, 4.2)
    axes = figure.add_subplot(title=f"{label(str(sample.run))}, t = {time:g}")
    if drawn := _draw(axes, found):
        figure.colorbar(drawn, label=label(found.name))
    else:
        axes.set_ylabel(label(found.name))
    return to_png(figure)


def _draw(axes: Axes, field: _Field) -> Any:
    """Draw a field, and return the artist that needs a colour bar, if there is one.

    A body is seen along its thinnest axis.
    """
    values = field.values
    if field.points is None:
        while values.ndim > 2:
            values = values[len(values) // 2]
        if values.ndim == 2:
            every = [slice(None, None, size // 1000 + 1) for size in values.shape]
            return axes.imshow(values[tuple(every)], aspect="auto")
        axes.plot(np.arange(values.size)[_thinned(values.size)], values[_thinned(values.size)])
        return None
    extent = np.ptp(field.points, axis=0)
    if np.count_nonzero(extent) < 2:
        some = np.argsort(field.points[:, extent.argmax()])[_thinned(values.size)]
        axes.plot(field.points[some, extent.argmax()], values[some])
        return None
    depth = 2 - int(extent[::-1].argmin())
    plane = [axis for axis in range(3) if axis != depth]
    axes.set(xlabel="xyz"[plane[0]], ylabel="xyz"[plane[1]])
    if extent[plane].max() < 20 * extent[plane].min():
        axes.set_aspect("equal")
    if field.faces:
        order = np.argsort(field.points[:, depth], kind="stable")
        outlines = [outline for section in field.faces for outline in section[..., plane]]
        faces = PolyCollection(
            [outlines[at] for at in order], array=values[order], antialiased=False
        )
        axes.add_collection(faces)
        axes.autoscale_view()
        return faces
    some = np.argsort(field.points[:, depth], kind="stable")[_thinned(values.size)]
    size = min(80.0, max(2.0, 40_000 / some.size))
    x, y = field.points[some][:, plane].T
    return axes.scatter(x, y, c=values[some], s=size, linewidths=0)


def _thinned(count: int) -> slice:
    return slice(None, None, count // _MAX_POINTS + 1)


def _numbers(holder: Node) -> Iterator[tuple[str, Array]]:
    """Yield the name and the values, as float64, of each numeric array directly under a node."""
    for name, value, _, _ in children(holder, "DataArray_t"):
        if value is not None and value.dtype.kind in "biufc" and value.size > 1:
            value = np.asarray(value)
            with np.errstate(over="ignore"):
                yield name, (abs(value) if value.dtype.kind == "c" else value).astype(np.float64)


def _fields(tree: Node) -> Iterator[_Field]:
    """Yield the fields that could be drawn: first those on a mesh, and then any other array."""
    nodes = [tree, *(node for _, node in walk(tree))]
    kinds = [kind for _, _, _, kind in nodes]
    for node, kind in zip(nodes, kinds, strict=True):
        if kind == "Zone_t":
            yield from _on_mesh(node)
    for node, kind in zip(nodes, kinds, strict=True):
        if kind not in ("GridCoordinates_t", "Elements_t", "BaseIterativeData_t"):
            yield from (_Field(name, values) for name, values in _numbers(node))


def _on_mesh(zone: Node) -> Iterator[_Field]:
    grids = children(zone, "GridCoordinates_t")[:1]
    columns = [values.ravel("F") for grid in grids for _, values in _numbers(grid)][:3]
    if len({column.size for column in columns}) != 1 or not np.isfinite(columns).all():
        return
    points = np.column_stack([*columns, *[np.zeros(columns[0].size)] * (3 - len(columns))])
    cells, is_surface = _cells(zone, len(points))
    count = sum(map(len, cells))
    faces = [points[each] for each in cells] if is_surface and count <= _MAX_FACES else None
    for solution in children(zone, "FlowSolution_t"):
        marker = value_of(solution, "GridLocation")
        on_points = marker is None or as_text(marker) == "Vertex"
        for name, values in _numbers(solution):
            values = values.ravel("F")
            if values.size != (len(points) if on_points else count):
                continue
            if on_points and not faces:
                yield _Field(name, values, points)
                continue
            if on_points:
                with np.errstate(all="ignore"):
                    values = np.concatenate([values[each].mean(axis=1) for each in cells])
            centres = np.concatenate([points[each].mean(axis=1) for each in cells])
            yield _Field(name, values, centres, faces)


def _cells(zone: Node, num_points: int) -> tuple[list[Array], bool]:
    """Return the corners in each section of the highest dimension, and whether that is 2."""
    by_dimension: dict[int, list[Array]] = {}
    for section in children(zone, "Elements_t"):
        _, header, _, _ = section
        code = -1 if header is None else int(np.ravel(header)[0])
        element = ELEMENT_TYPES[code] if 0 <= code < len(ELEMENT_TYPES) else ""
        shape, width = element.partition("_")[0], nodes_per_element(element)
        numbers = value_of(section, "ElementConnectivity")
        if shape not in _CORNERS or not width or numbers is None or numbers.size % width:
            continue
        if numbers.size and 1 <= numbers.min() <= numbers.max() <= num_points:
            corners = numbers.reshape(-1, width)[:, : _CORNERS[shape]].astype(np.int64) - 1
            dimension = {"BAR": 1, "TRI": 2, "QUAD": 2}.get(shape, 3)
            by_dimension.setdefault(dimension, []).append(corners)
    highest = max(by_dimension, default=0)
    return by_dimension.get(highest, []), highest == 2
