"""Which axes of a feature are points or a grid, and which are its channels."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from simshard.codec.outline import Feature, Outline
from simshard.model.errors import UsageError
from simshard.model.meshes.zones import MAX_COMPONENTS
from simshard.model.wording import listed
from simshard.reading.arrays.clouds import zone_of
from simshard.reading.arrays.reader import ArrayReader
from simshard.reading.arrays.zones import Place, place_of, zone_at
from simshard.reading.selection import select_paths

# An axis that is this short is taken for the components of a vector without a warning.
_MAX_VECTOR = 3
# And one that is longer than this is taken for an axis of the grid without one.
_MAX_DOUBTFUL = 16


class FeatureSpec(NamedTuple):
    """How one step of a feature is laid out, going by the first sample that has it."""

    shape: tuple[int, ...]
    channel_axes: tuple[int, ...]  # counted from the end, and so negative
    kind: str  # "field" or "mesh"
    place: Place | None = None
    is_grid: bool = False
    is_in_zone: bool = False
    doubt: str = ""  # what to warn of, where the channels had to be guessed

    @property
    def num_channels(self) -> int:
        return math.prod(self.shape[axis] for axis in self.channel_axes)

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
        channel_axis: Mapping[str, int | None],
        sampled: Mapping[str, Place],
    ) -> None:
        self.types, self.sampled, self._readers = types, sampled, readers
        self._given = {
            path: axis for name, axis in channel_axis.items() for path in select_paths(name, types)
        }
        if on_mesh := [path for path in self._given if zone_of(path, types)]:
            raise UsageError(
                f"channel_axis is for arrays on no mesh, and not for {listed(on_mesh)}."
            )
        self._found: dict[str, FeatureSpec | None] = {}

    def of(
        self, paths: Iterable[str], training: Iterable[ArrayReader] = ()
    ) -> dict[str, FeatureSpec]:
        """Return the specs of those paths that any sample has.

        The `training` samples come first, so that the loaders of all splits scale alike.
        """
        paths = list(paths)
        for reader in (*training, *self._readers):
            if missing := [path for path in paths if path not in self._found]:
                examples = reader.examples(missing).items()
                self._found |= {path: self._spec(path, *example) for path, example in examples}
        return {path: spec for path in paths if (spec := self._found.get(path))}

    def warn_of_guesses(self, paths: Iterable[str]) -> None:
        """Warn, once, of each of these features whose channels are in doubt."""
        for path, spec in self.of(paths).items():
            if spec.doubt:
                self._found[path] = spec._replace(doubt="")
                warnings.warn(spec.doubt, stacklevel=3)

    def _spec(self, path: str, outline: Outline, feature: Feature) -> FeatureSpec:
        shape, place = feature.specs[0].shape or (1,), place_of(outline, feature)
        kind, name = feature.kind, path.rpartition("/")[2]
        if zone_of(path, self.types):
            zone = place and zone_at(outline, place.zone, feature.at.index(0))
            rank = min(len(zone.shapes[place.location]), len(shape)) if place and zone else 1
            axes = tuple(range(rank - len(shape), 0))
            if path in self.sampled:
                return FeatureSpec(
                    (0, *shape[rank:]), axes, kind, self.sampled[path], is_in_zone=True
                )
            return FeatureSpec(shape, axes, kind, place, bool(zone and zone.is_structured), True)
        axes, doubt = _guess_channels(name, shape)
        if path in self._given:
            axis, doubt = self._given[path], ""
            if axis is not None and not -len(shape) <= axis < len(shape):
                raise UsageError(
                    f'channel_axis: "{name}" has the shape {shape}, and no axis {axis}.'
                )
            axes = () if axis is None else (axis % len(shape) - len(shape),)
        return FeatureSpec(shape, axes, kind, is_grid=len(axes) < len(shape), doubt=doubt)


def _guess_channels(name: str, shape: tuple[int, ...]) -> tuple[tuple[int, ...], str]:
    """Return the channel axes of an array that lies on no mesh, and any doubt about them.

    They are short axes at its end, or else a short one at its start.
    """
    if len(shape) == 1:
        return (-1,) if shape[0] <= MAX_COMPONENTS else (), ""
    if len(shape) > 2 and shape[-1] == shape[-2] <= _MAX_VECTOR < min(shape[:-2]):
        return (-2, -1), ""
    ends = [(-1, shape[-1], shape[:-1]), (0, shape[0], shape[1:])]
    for axis, size, others in ends:
        # A flat grid may have a third axis of one point.
        if size <= _MAX_VECTOR and size < min((n for n in others if n > 1), default=size + 1):
            return (axis or -len(shape),), ""
    for axis, size, others in ends:
        if size <= _MAX_DOUBTFUL and 2 * size <= min(others):
            are_channels = size <= MAX_COMPONENTS
            meaning = "channels" if are_channels else "an axis of the grid"
            doubt = (
                f'"{name}" has the shape {shape}, and its {"last" if axis else "first"} axis is '
                f'taken for {meaning}. Say which it is: channel_axis={{"{name}": {axis}}} for '
                f'channels, or {{"{name}": None}} for none.'
            )
            return (axis or -len(shape),) if are_channels else (), doubt
    return (), ""
