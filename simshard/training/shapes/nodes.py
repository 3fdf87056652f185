"""`Nodes`, which puts a batch's features together with the mesh that they lie on."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.meshes.zone_view import POINTS
from simshard.model.tree import Array
from simshard.reading.arrays.clouds import coordinates_of
from simshard.reading.arrays.points import Rows
from simshard.reading.arrays.zones import Place
from simshard.training.shapes.features import FeatureDict, library_of
from simshard.training.shapes.geometry import Geometry
from simshard.training.shapes.specs import FeatureSpec
from simshard.training.shapes.stacking import POSITIONS, Channels, paths_to_stack, stacked


@dataclass
class Context:
    """What a batch knows of its items besides their arrays."""

    geometry: Geometry | None = None
    numbers: list[int] = field(default_factory=list)  # of the items, in their loader
    timed: list[str] = field(default_factory=list)  # the paths that have a time axis
    # With `points`, those that each item has. None is for an item that lacks the zone.
    rows: dict[Place, list[Rows | None]] = field(default_factory=dict)
    lacking: dict[str, str] = field(default_factory=dict)  # by path, a run that lacks a value
    zones: list[str] = field(default_factory=list)  # those that `Batch.part` has chosen
    float_dtype: Any = None  # as it was given to `Batch.to`
    from_mesh: dict[str, Any] = field(default_factory=dict)  # what has been asked for so far

    def __getstate__(self) -> dict[str, Any]:
        # The geometry leads to the whole dataset, and to any credentials for it.
        return vars(self) | {"geometry": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Context":
        return replace(Context(**deepcopy(self.__getstate__(), memo)), geometry=self.geometry)


class Nodes:
    """The points or cells of a batch. What it gives is of the kind of `valid`: array or tensor."""

    def __init__(
        self, context: Context, arrays: FeatureDict[Any], offsets: Mapping[str, Any], valid: Any
    ) -> None:
        if context.geometry is None:
            raise UsageError(
                "A batch that was pickled, or that a transform put inside something else, has no "
                "way to its dataset. Take what you need of it before that."
            )
        self.geometry, self._specs = context.geometry, context.geometry.specs
        self._context, self._arrays, self._offsets, self._valid = context, arrays, offsets, valid

    def place(self, paths: Iterable[str] = ()) -> Place:
        """Return where the fields at these paths lie, or else all the batch's fields."""
        place = self.geometry.place_of(list(paths) or self._arrays, self._context.zones)
        if self._context.rows and place not in self._context.rows:
            raise UsageError(f"points= has taken none of {place}.")
        return place

    def converted(self, array: Array) -> Any:
        """Return an array as `Batch.to` has made the others."""
        if isinstance(self._valid, np.ndarray):
            return array
        tensor = library_of(self._valid).as_tensor(array)
        dtype = self._context.float_dtype if tensor.is_floating_point() else None
        return tensor.to(self._valid.device, dtype)

    def positions(self, paths: Iterable[str] = ()) -> Channels:
        """Return the positions of the fields at these paths, or else of all the batch's fields."""
        place, known = self.place(paths), self._context.from_mesh
        axes = self._specs.of(coordinates_of(place.zone, self._specs.types))
        if not axes:
            raise UsageError(f"No sample of the split has the coordinates of {place.zone}.")
        first, spec = next(iter(axes.items()))
        spec = spec._replace(shape=(*spec.shape, len(axes)), channel_axes=(-1,), place=place)
        are_loaded = axes.keys() <= self._arrays.keys()
        if are_loaded and (place.location == POINTS or self._specs.sampled):
            array = self._arrays.whole(list(axes), (len(axes),))
            return self._channels(first, spec)._replace(name=POSITIONS, array=array)
        if (key := str(place)) not in known:
            array, is_timed, offsets = self.geometry.positions(self._context.numbers, place)
            known[key] = {"array": self.converted(array), "is_timed": is_timed}
            known[key]["offsets"] = None if self.geometry.pads else offsets
        return Channels(POSITIONS, spec=spec, **known[key])

    def weights(self) -> Any:
        """Return how many of the run's points each of an item's points stands for."""
        if not self._context.rows:
            return self.converted(np.ones(len(self._valid)))
        rows = self._context.rows[self.place()]
        return self.converted(np.array([own.weight if own else 0.0 for own in rows]))

    def indices(self) -> Any:
        """Return the index of each point among those of its sample."""
        if not self._context.rows:
            raise UsageError("Only the batches of a loader with points= have indices.")
        known, place = self._context.from_mesh, self.place()
        if "indices" not in known:
            numbers = [[own.numbers] if own else [] for own in self._context.rows[place]]
            known["indices"] = self.converted(self.geometry.joined(numbers, "batch.indices"))
        return known["indices"]

    def types(self) -> Any:
        """Return the number of each node's boundary."""
        known = self._context.from_mesh
        if "types" not in known:
            types = self.geometry.node_types(self._context.numbers, self.place())
            known["types"] = self.converted(types)
        return known["types"]

    def edges(self) -> Any:
        """Return the edges of all items, with their nodes counted across the batch."""
        known = self._context.from_mesh
        if "edges" not in known:
            edges, starts = self._graphs()
            shifted = [own + start for own, start in zip(edges, starts, strict=False)]
            known["edges"] = self.converted(np.concatenate(shifted, axis=1))
        return known["edges"]

    def _graphs(self) -> tuple[list[Array], list[int]]:
        """Return each item's edges, counted from its own first node, and the nodes' offsets."""
        if self.geometry.pads:
            raise UsageError('A batch of graphs needs a loader with collate="concat".')
        edges, sizes = self.geometry.edges(self._context.numbers, self.place())
        return edges, [0, *np.cumsum(sizes).tolist()]

    def stack(self, names: Iterable[str], channels_first: bool | None) -> Any:
        """Return the named features as the channels of one array."""
        parts = self._parts(names)
        place = next((part.spec.place for part in parts if part.spec.place), None)
        grid = place and self.geometry.grid_shape(self._context.numbers, place)
        return stacked(parts, channels_first, grid)

    def _paths(self, names: Iterable[str]) -> list[str]:
        return paths_to_stack(names, tuple(self._arrays))

    def _parts(self, names: Iterable[str], with_points: bool = False) -> list[Channels]:
        paths = self._paths(names)
        if path := next((path for path in paths if path in self._context.lacking), None):
            raise UsageError(
                f'Run {self._context.lacking[path]} has no "{path}", or not at every step, so that '
                "cannot be stacked. Leave out the feature, those runs with where, or those steps "
                "with times=."
            )
        specs = self._specs.stacked(paths, with_points or POSITIONS in paths)
        # The positions go with the fields that they are stacked with.
        on_mesh = [path for path, spec in specs.items() if spec.place]
        return [
            self.positions(on_mesh) if path == POSITIONS else self._channels(path, specs.get(path))
            for path in paths
        ]

    def _channels(self, path: str, spec: FeatureSpec | None) -> Channels:
        if not spec:
            raise UsageError(f'No sample that can be read has "{path}", so it cannot be stacked.')
        offsets = None if self.geometry.pads else self._offsets[path]
        name, is_timed = path.rpartition("/")[2], path in self._context.timed
        return Channels(name, self._arrays[path], spec, is_timed, offsets)

    def usable(
        self, paths: Iterable[str], kinds: Sequence[str], without: Iterable[str]
    ) -> list[str]:
        """Return those of the paths that are parameters, or have a value for each node.

        `without` names features to leave out.
        """
        place, taken = self.place(), self._paths(without) if without else []
        texts = [path for path, array in self._arrays.items() if "S" in str(array.dtype)]
        specs = self._specs.of(sorted({*paths} - {*taken, *texts}))
        # An array of one axis is taken if it is parameters, and left out if it is a curve.
        self._specs.require_channels(path for path, spec in specs.items() if len(spec.shape) == 1)
        return [
            path
            for path, spec in specs.items()
            if spec.is_uniform or (spec.place == place and spec.kind in kinds)
        ]

    def graphs(self, x: Iterable[str], y: Iterable[str]) -> list[dict[str, Any]]:
        """Return, for each item, the attributes of a torch_geometric graph."""
        edges, starts = self._graphs()
        positions = self.positions()
        by_node = {"pos": _by_node([positions], positions), "node_type": self.types().reshape(-1)}
        by_item = {"valid": self._valid}
        if x:
            by_node["x"] = _by_node(self._parts(x, with_points=True), positions)
        if y:
            parts = self._parts(y, with_points=True)
            if all(part.spec.is_uniform for part in parts):
                by_item["y"] = _by_node(parts, None)
            else:
                by_node["y"] = _by_node(parts, positions)
        return [
            {key: values[start:end] for key, values in by_node.items()}
            | {key: values[item : item + 1] for key, values in by_item.items()}
            | {"edge_index": self.converted(edges[item].copy())}
            for item, (start, end) in enumerate(pairwise(starts))
        ]


def _by_node(parts: list[Channels], positions: Channels | None) -> Any:
    """Return stacked features as (node, channel), or as (node, step, channel)."""
    is_timed = any(part.is_timed for part in parts)
    if positions:
        # An array of no channels makes sure of the nodes, and brings parameters to them.
        still = positions.array[0] if positions.is_timed else positions.array
        parts = [*parts, positions._replace(array=still[..., :0], is_timed=False)]
    values = stacked(parts, False, None)
    if is_timed:
        return values.reshape(len(values), -1, values.shape[-1]).swapaxes(0, 1)
    return values.reshape(-1, values.shape[-1])
