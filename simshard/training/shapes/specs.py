"""Which axes of a feature are points or a grid, and which are its channels."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from simshard.codec.outline import Feature, Outline
from simshard.model import channels
from simshard.model.channels import ChannelAxes, GivenAxes
from simshard.model.errors import UsageError
from simshard.model.feature_names import leaf_name, names_of
from simshard.model.meshes.axes import Shape, Shaped
from simshard.model.meshes.axis_choices import GridNames
from simshard.model.meshes.zone_view import POINTS
from simshard.model.naming import HISTORY
from simshard.model.schema import CELL, POINT, FeatureSchema
from simshard.model.wording import listed, printable
from simshard.reading.arrays.clouds import zone_of
from simshard.reading.arrays.reader import ArrayReader
from simshard.reading.arrays.zones import Place, place_of, zone_at
from simshard.reading.selection import select_paths


class FeatureSpec(NamedTuple):
    """How one step of a feature is laid out, going by the first sample that has it."""

    shape: Shape
    channel_axes: ChannelAxes
    kind: str  # "field" or "mesh"
    place: Place | None = None
    is_grid: bool = False
    is_in_zone: bool = False
    is_open: bool = False  # whether it may have channels all the same, since nothing says

    @property
    def num_channels(self) -> int:
        return math.prod(self.shape[axis] for axis in self.channel_axes)

    @property
    def grid(self) -> Shape:
        """The axes that are not channels."""
        return channels.grid_of(self.shape, self.channel_axes)

    @property
    def is_uniform(self) -> bool:
        """Whether it is one number, or a few, for all the nodes. It may change in time."""
        return not self.is_in_zone and len(self.shape) == len(self.channel_axes)


class FeatureSpecs:
    """Finds the specs of features when they are first needed.

    `sampled` has the place of each path of which only some points are loaded.
    """

    def __init__(
        self,
        readers: Sequence[ArrayReader],
        types: Mapping[str, str],
        channel_axis: Mapping[str, GivenAxes],
        sampled: Mapping[str, Place],
    ) -> None:
        self.types, self.sampled, self._readers = types, sampled, list(readers)
        self._found: dict[str, FeatureSpec] = {}
        self._uneven: dict[ArrayReader, set[str]] = {}
        self._given: dict[str, GivenAxes] = {}
        self._given_by_name: set[str] = set()
        names = names_of(types)
        # A name goes before a pattern that fits it too.
        for name in sorted(channel_axis, key=names.is_pattern, reverse=True):
            paths = select_paths(name, types)
            on_mesh = sorted(path for path in paths if zone_of(path, types))
            self._given |= dict.fromkeys(paths.difference(on_mesh), channel_axis[name])
            if not names.is_pattern(name):
                self._given_by_name |= paths
                self._check_agrees(on_mesh, channel_axis[name])

    @cached_property
    def _stated(self) -> dict[str, Shaped]:
        """Each feature's axes and their sizes by its path, with 0 for a size that varies."""
        schemas = (own.split.schema for reader in self._readers for own in reader.view.subsets)
        return {
            schema.paths(name).path: Shaped(
                tuple(size or 0 for size in schema.shape(name)),
                tuple(schema.as_stored(name).axes),
                {},
            )
            for schema in schemas
            for name in schema
        }

    @cached_property
    def _coordinates(self) -> set[str]:
        """The paths of the steady lists that are named like an axis, as `x` or `t` is."""
        names = {"t", *(axis for own in self._stated.values() for axis in own.axes or ())}
        lists = ((path, leaf_name(path), own.axes) for path, own in self._stated.items())
        return {path for path, name, axes in lists if name in names and axes in ((name,), (None,))}

    @cached_property
    def describing_mesh(self) -> set[str]:
        """The paths whose origin is "mesh". Some are stored as fields, as the solver's numbers."""
        schemas = (own.split.schema for reader in self._readers for own in reader.view.subsets)
        return {path for schema in schemas for path in schema.facts if schema.describes_mesh(path)}

    def _check_agrees(self, on_mesh: list[str], axis: GivenAxes) -> None:
        """Raise unless these fields lie on a grid, and have channels just if `axis` says so."""
        owners = names_of(self.types).owners
        if wrong := [
            path
            for path, spec in self.of(on_mesh).items()
            if not spec.is_grid or (axis is None) == bool(spec.channel_axes or path in owners)
        ]:
            raise UsageError(f"channel_axis is for arrays on no mesh, and not for {listed(wrong)}.")

    def of(
        self, paths: Iterable[str], training: Iterable[ArrayReader] = ()
    ) -> dict[str, FeatureSpec]:
        """Return the specs of those paths that any sample has.

        The `training` samples come first, so that the loaders of all splits scale alike.
        """
        paths, readers = list(paths), [*training, *self._readers]
        for reader in readers:
            if missing := [path for path in paths if path not in self._found]:
                for path, (outline, feature) in reader.examples(missing).items():
                    self._found[path] = (
                        self._on_mesh(path, outline, feature)
                        if zone_of(path, self.types)
                        else self._on_no_mesh(path, outline, feature, reader, readers)
                    )
        return {path: spec for path in paths if (spec := self._found.get(path))}

    def require_channels(self, paths: Iterable[str]) -> None:
        """Raise `AmbiguousError` if the channels of any of these features are open."""
        specs = {path: spec for path, spec in self.of(paths).items() if spec.is_open}
        if specs:
            # The largest first, since its grid may settle the others.
            paths = sorted(specs, key=lambda path: -math.prod(specs[path].shape))
            name, *others = map(names_of(self.types).shortest, paths)
            axes = next((schema.axes for schema in _schemas(paths[0], self._readers)), [])
            grid = GridNames(self._stated)
            raise channels.question(name, specs[paths[0]].shape, axes, others, grid)

    def stacked(self, paths: Iterable[str], with_points: bool = False) -> dict[str, FeatureSpec]:
        """Return the specs of features that are stacked together, perhaps `with_points` of a mesh.

        Open channels are settled where only one reading lets the features share a grid.
        """
        specs = self.of(paths)
        if not (shapes := {path: spec.shape for path, spec in specs.items() if spec.is_open}):
            return specs
        fields = [spec for spec in specs.values() if not (spec.is_open or spec.is_uniform)]
        grids: list[Shape | None] = [spec.grid for spec in fields]
        readings = channels.fitted(list(shapes.values()), grids or [None] * with_points)
        by_path = dict(zip(shapes, readings, strict=True))
        self.require_channels(path for path, own in by_path.items() if len(own) > 1)
        for path, own in by_path.items():
            # If no reading fits, stacking says that they do not lie on the same points.
            specs[path] = specs[path]._replace(channel_axes=own[0] if own else (), is_open=False)
        return specs

    def _on_mesh(self, path: str, outline: Outline, feature: Feature) -> FeatureSpec:
        shape, place, kind = _shape_of(feature), place_of(outline, feature), feature.kind
        zone = place and zone_at(outline, place.zone, feature.at.index(0))
        rank = min(len(zone.shapes[POINTS]), len(shape)) if zone else 1
        axes = tuple(range(rank - len(shape), 0))
        if path in self.sampled:
            is_grid = False
            shape, place = (0, *shape[rank:]), self.sampled[path]
        else:
            is_grid = bool(zone and zone.is_structured)
        return FeatureSpec(shape, axes, kind, place, is_grid, is_in_zone=True)

    def _on_no_mesh(
        self,
        path: str,
        outline: Outline,
        feature: Feature,
        reader: ArrayReader,
        readers: Sequence[ArrayReader],
    ) -> FeatureSpec:
        """Return the spec of a feature whose first sample `reader` gave, of all the `readers`."""
        shape = _shape_of(feature)
        is_single = shape in ((0,), (1,)) or "S" in feature.specs[0].dtype
        if is_single and path not in self._given_by_name:
            return FeatureSpec(shape, tuple(range(-len(shape), 0)), feature.kind)
        axes = self._declared(path, shape, readers)
        if axes is None and (
            self._lies_on_grid(shape, outline, readers)
            or (len(shape) == 1 and self._is_curve(path, feature, reader))
        ):
            axes = channels.single_channel(shape)
        if axes is None:
            return FeatureSpec(shape, (), feature.kind, is_grid=True, is_open=True)
        is_list = any({POINT, CELL} & {*schema.axes} for schema in _schemas(path, readers))
        return FeatureSpec(
            shape, axes, feature.kind, is_grid=len(axes) < len(shape) and not is_list
        )

    def _declared(
        self, path: str, shape: Shape, readers: Sequence[ArrayReader]
    ) -> ChannelAxes | None:
        """Return the channel axes that `channel_axis` gives, or else the datasets' schemas."""
        name = leaf_name(path)
        if path in self._given:
            given = self._given[path]
            axes = (given,) if isinstance(given, int) else given or ()
            if wrong := [axis for axis in axes if not -len(shape) <= axis < len(shape)]:
                raise UsageError(
                    f'channel_axis: "{name}" has the shape {shape}, and no axis {wrong[0]}.'
                )
            return tuple(sorted({axis % len(shape) - len(shape) for axis in axes}))
        stated = {channels.stated_channels(schema, shape) for schema in _schemas(path, readers)}
        if len(stated := stated - {None}) > 1:
            raise UsageError(
                f'The datasets\' schemas disagree about which axes of "{name}" are channels. '
                "Declare it alike in each."
            )
        return stated.pop() if stated else None

    def _lies_on_grid(self, shape: Shape, outline: Outline, readers: Sequence[ArrayReader]) -> bool:
        """Return whether a shape is that of a grid of the sample, or of its longest side.

        A grid is given by lists of coordinates. In a sample without a mesh, the largest array has
        one too, if its channels are settled.
        """
        fields = [f for f in outline.features if f.specs and f.kind != "structure"]
        sizes = [size for size in shape if size > 1]
        lines = Counter(_shape_of(field)[0] for field in fields if field.path in self._coordinates)
        if sizes and Counter(sizes) <= lines:
            return True
        if any(zone_of(printable(field.path), self.types) for field in fields):
            return False
        fields = [field for field in fields if "S" not in field.specs[0].dtype]
        main = max(fields, key=lambda field: (math.prod(_shape_of(field)), _num_steps(field)))
        axes = self._declared(printable(main.path), _shape_of(main), readers)
        if axes is None and not channels.is_all_grid(_shape_of(main), _num_steps(main)):
            return False
        grid = [size for size in channels.grid_of(_shape_of(main), axes or ()) if size > 1]
        return sizes in (grid, sorted(grid)[-1:])

    def _is_curve(self, path: str, feature: Feature, reader: ArrayReader) -> bool:
        """Return whether an array is a table's column, or varies in length as no channels do."""
        if path.endswith(HISTORY):
            return True
        if _num_steps(feature) > 1:
            return len({spec.shape for spec in feature.specs}) > 1
        if reader not in self._uneven:
            self._uneven[reader] = _of_uneven_size(reader)
        return path in self._uneven[reader]


def _shape_of(feature: Feature) -> Shape:
    return feature.specs[0].shape or (1,)


def _num_steps(feature: Feature) -> int:
    return len(feature.at) - feature.at.count(None)


def _schemas(path: str, readers: Iterable[ArrayReader]) -> list[FeatureSchema]:
    """Return what each of the readers' datasets says of a feature."""
    splits = (subset.split for reader in readers for subset in reader.view.subsets)
    return [split.schema.as_stored(path) for split in splits if path in split.schema]


def _of_uneven_size(reader: ArrayReader) -> set[str]:
    """Return the paths that have other numbers of values in samples with as many steps."""
    sizes: dict[tuple[str, int], set[int]] = defaultdict(set)
    for split in (subset.split for subset in reader.view.subsets):
        for row in split.rows(["steps", "features"]) if split.has_statistics else ():
            for own in row["features"]:
                sizes[own["path"], row["steps"]].add(own["finite"] + own["nan"] + own["inf"])
    return {path for (path, _), found in sizes.items() if len(found) > 1}
