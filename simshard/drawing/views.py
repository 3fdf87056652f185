"""Chooses the views of a body, and keeps them the same from one sample to the next."""

import math
from functools import cached_property

import numpy as np

from simshard.drawing.bodies import Body
from simshard.drawing.camera import Camera, grown, longest_axis
from simshard.drawing.fields import Scene
from simshard.drawing.raster import Raster, rasterize
from simshard.drawing.shapes import Shape
from simshard.drawing.statistics import FieldStatistics
from simshard.model.tree import Array, text_of

_MARGIN = 1.2
# A body that is smaller than this share of the common frame gets one of its own.
_MIN_SHARE = 0.1


class Viewpoint:
    """One way to look at a body. Without a camera, it is a plot of the values along an axis."""

    def __init__(self, name: str, body: Body, shape: Shape, camera: Camera | None) -> None:
        self.name, self.body, self.shape, self.camera = name, body, shape, camera

    @cached_property
    def raster(self) -> Raster:
        assert self.camera
        return rasterize(self.body, self.shape, self.camera)


class Framing:
    """The frames that a dataset's samples share.

    A domain's is the box around all samples. That of the walls or of a close-up comes from the
    first sample that is drawn. A sample that does not fit gets its own.
    """

    def __init__(self, statistics: FieldStatistics) -> None:
        self._statistics = statistics
        self._frames: dict[tuple[str, str], list[Array]] = {}

    def views(self, scene: Scene, flatten: bool) -> list[Viewpoint]:
        """Return the views of a scene, with the one that tells most last."""
        body = Body(scene, flatten)
        own = body.surface.box
        common = self._common_box(scene)
        domain = own if common is None else common
        if scene.is_domain:
            self._frames.setdefault((scene.name, "whole"), [domain])
        whole, remark = self._frame(scene, "whole", own)
        surface, flat = body.surface, body.flat_axes

        def camera(box: Array) -> Camera:
            if not flat:
                return Camera.oblique(box, domain)
            return Camera.facing(_moved(box, flat[-1], own[0, flat[-1]]), flat[-1])

        views = [] if len(flat) > 1 else [Viewpoint(remark, body, surface, camera(whole))]
        if len(flat) > 1 or (flat and body.dimension == 1):
            return [*views, Viewpoint("", body, surface, None)]
        if (close := body.fine_box()) is not None:
            close, _ = self._frame(scene, "close", grown(_not_too_thin(close, flat), _MARGIN))
        if flat:
            return (
                views
                if close is None
                else [*views, Viewpoint("close-up", body, surface, camera(close))]
            )
        # A piece of a solid cloud would be only a smaller box of points.
        has_skin = not surface.is_cloud or body.dimension < 3
        if close is not None and has_skin and len((inside := _within(surface, close)).corners):
            box, remark = self._frame(scene, "close surface", inside.box.clip(*close))
            views.append(
                Viewpoint(", ".join(filter(None, ["close-up", remark])), body, inside, camera(box))
            )
        if body.dimension < 3:
            return views
        axis = _axis_of_cut(domain)
        position = _round_middle((own if close is None else close)[:, axis])
        box = _moved(whole if close is None else close, axis, position)
        name = f"cut at {axis_names(scene)[axis]} = {position:.6g}"
        cut = Viewpoint(name, body, body.cut(axis, position), Camera.facing(box, axis))
        return [cut, *views] if scene.may_be_a_structure and close is None else [*views, cut]

    def _common_box(self, scene: Scene) -> Array | None:
        """Return the box around a scene's zones in all samples but the outliers."""
        box = np.zeros((2, 3))
        coordinates = zip(*(zone.axes.values() for zone in scene.zones), strict=False)
        for axis, arrays in enumerate(coordinates):
            if not (span := self._statistics.span([array.path for array in arrays])):
                return None
            box[:, axis] = span
        return box

    def _frame(self, scene: Scene, view: str, own: Array) -> tuple[Array, str]:
        """Return the box to show, and a remark if that is not the one of the other samples."""
        frames = self._frames.setdefault((scene.name, view), [])
        number = next((n for n, frame in enumerate(frames) if _fits(own, frame)), len(frames))
        if number == len(frames):
            frames.append(grown(own, _MARGIN))
        return frames[number], "own frame" if number else ""


def _fits(box: Array, frame: Array) -> bool:
    size = np.ptp(frame, axis=0).max()
    overhang = max((frame[0] - box[0]).max(), (box[1] - frame[1]).max())
    return bool(overhang <= 0.02 * size and np.ptp(box, axis=0).max() >= _MIN_SHARE * size)


def axis_names(scene: Scene) -> list[str]:
    """Return what the three axes are called: x, y and z, or a grid's own names."""
    axes = scene.pieces[0].zone.axes.items()
    names = [text_of(array.node, "AxisName", axis.lower()) for axis, array in axes]
    return [*names, *"xyz"[len(names) :]]


def _axis_of_cut(box: Array) -> int:
    """Return the axis along which the 3-D camera looks, or the thickness of a flattish body."""
    lengths = np.ptp(box, axis=0)
    if 2.5 * lengths.min() < np.median(lengths):
        return int(lengths.argmin())
    return 1 if longest_axis(box) == 0 else 0


def _round_middle(ends: Array) -> float:
    """Return a round number near the middle of a range."""
    low, high = map(float, ends)
    digits = 1 - math.floor(math.log10(high - low)) if high > low else 300
    return round((low + high) / 2, digits) + 0.0


def _moved(box: Array, axis: int, position: float) -> Array:
    moved = box.copy()
    moved[:, axis] = position
    return moved


def _not_too_thin(box: Array, flat: list[int]) -> Array:
    """Widen a box, so that it shows something on either side of a thin body."""
    half = np.maximum(np.ptp(box, axis=0), 0.4 * np.ptp(box, axis=0).max()) / 2
    half[flat] = 0
    return np.asarray(box.mean(axis=0) + np.array([-half, half]))


def _within(shape: Shape, box: Array) -> Shape:
    """Return the facets that have a corner in a box, so that nothing in front of it hides them."""
    is_inside = ((box[0] <= shape.points) & (shape.points <= box[1])).all(axis=1)
    return shape.take(is_inside[shape.corners].any(axis=1))
