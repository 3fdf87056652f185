"""Which axes of an array on no mesh are channels: what is stated, what fits, and what to ask."""

import math
from collections.abc import Iterable, Sequence

from simshard.model.errors import AmbiguousError
from simshard.model.meshes.axes import Shape
from simshard.model.meshes.axis_choices import GridNames, declaring_choice
from simshard.model.meshes.zones import MAX_COMPONENTS
from simshard.model.schema import COMPONENT, TIME, FeatureSchema
from simshard.model.wording import listed

ChannelAxes = tuple[int, ...]  # counted from the end, and so negative
GivenAxes = int | tuple[int, ...] | None  # a value of `channel_axis`


def grid_of(shape: Shape, channels: ChannelAxes) -> Shape:
    """Return the axes of a shape that are not channels."""
    return tuple(size for axis, size in enumerate(shape, -len(shape)) if axis not in channels)


def stated_channels(schema: FeatureSchema, shape: Shape) -> ChannelAxes | None:
    """Return the channel axes that a schema gives, or None if it leaves them open.

    The names of the components will do, if they can lie along only one axis.
    """
    names = [name for name in schema.axes if name != TIME]
    if len(names) != len(shape):
        return None
    by_axis = dict(enumerate(names, -len(shape)))
    if COMPONENT in names or None not in names:
        return tuple(axis for axis, name in by_axis.items() if name == COMPONENT)
    size = len(schema.components or ())
    fitting = [(axis,) for axis, name in by_axis.items() if not name and shape[axis] == size]
    return fitting[0] if len(fitting) == 1 else None


def readings_of(shape: Shape) -> list[ChannelAxes]:
    """Return where the channels may lie: nowhere, last, first, or on a tensor's last two axes."""
    readings: list[ChannelAxes] = [(), (-1,), (-len(shape),)]
    if len(shape) > 2 and shape[-1] == shape[-2]:
        readings.append((-2, -1))
    return list(dict.fromkeys(readings))


def single_channel(shape: Shape) -> ChannelAxes:
    """Return the channel axes of a scalar field, which may have one of length 1 at either end."""
    return (-1,) if shape[-1] == 1 else (-len(shape),) if shape[0] == 1 else ()


def is_all_grid(shape: Shape, steps: int) -> bool:
    """Return whether nothing sets an axis of a sample's main field apart as its channels.

    That is so for a square or a cube, and for a line in time that is too long to be a tensor.
    """
    sizes = [size for size in shape if size > 1]
    return len(set(sizes)) == 1 and (len(sizes) > 1 or (steps > 1 and sizes[0] > MAX_COMPONENTS))


def fitted(shapes: Sequence[Shape], grids: Iterable[Shape | None]) -> list[list[ChannelAxes]]:
    """Return, for each shape, the readings with which all can be stacked on one grid.

    `grids` are those of the other fields in the stack, with None for one that no shape can have.
    An array of one axis fits any grid as parameters.
    """
    own = [{grid_of(shape, axes) for axes in readings_of(shape)} for shape in shapes]
    required: list[set[Shape | None]] = [{grid} for grid in grids]
    required += [{*possible} for possible in own if () not in possible]
    if not required:
        return list(map(readings_of, shapes))
    common = {(), *set.intersection(*required)}
    return [[a for a in readings_of(shape) if grid_of(shape, a) in common] for shape in shapes]


def question(
    name: str, shape: Shape, axes: Sequence[str | None], others: Sequence[str], grid: GridNames
) -> AmbiguousError:
    """Return the error for an array whose channels are open, as are those of `others`.

    `axes` are the schema's, and the question is about one that has no name there.
    """
    before, known = [TIME] * axes.count(TIME), [axis for axis in axes if axis != TIME]
    known = known if len(known) == len(shape) else [None] * len(shape)
    asked = _axes_to_ask_about(shape, known)

    given = asked if len(asked) > 1 else -1 if asked == (-1,) else asked[0] + len(shape)
    size = math.prod(shape[axis] for axis in asked)
    along = f"axis {given}" if len(asked) == 1 else "its last two axes"
    several = f"{size} channels along {along}" if len(shape) > 1 else f"{size} separate values"
    as_channels = [COMPONENT if n in asked else own for n, own in enumerate(known, -len(shape))]
    more = (
        f' The same is open for {listed(others)}; a name may be a pattern, as "*".'
        if others
        else ""
    )
    return AmbiguousError(
        f'"{name}" has the shape {shape}{" at each step" if before else ""}, and nothing says '
        f"whether it holds {several} or one quantity. Give the loader "
        f'channel_axis={{"{name}": {given}}} for the first, or channel_axis={{"{name}": None}} for '
        f"the second.{more} Or settle it for every reader, in an ingest or in save_to_disk.",
        [
            declaring_choice(meaning, {name: [*before, *grid.of(shape, tuple(own), max_vector=0)]})
            for meaning, own in ((several, as_channels), ("one quantity", known))
        ],
    )


def _axes_to_ask_about(shape: Shape, names: Sequence[str | None]) -> ChannelAxes:
    """Return the unnamed axes that look most like channels. This only words the question."""
    unnamed = [axis for axis, name in enumerate(names, -len(shape)) if not name][::-1]
    is_square = unnamed[:2] == [-1, -2] and shape[-1] == shape[-2]
    if is_square and 1 < shape[-1] ** 2 < math.prod(shape[:-2]):
        return (-2, -1)
    return (min(unnamed, key=lambda n: (shape[n] == 1, shape.count(shape[n]), shape[n])),)
