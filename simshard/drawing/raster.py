"""Finds the facet that each pixel of an image shows, with NumPy alone.

That is worked out once for a view. A field then needs only the values of the facets that are seen.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from simshard.drawing.bodies import Body
from simshard.drawing.camera import HEIGHT, WIDTH, Camera
from simshard.drawing.shapes import Shape, positions_in_rows
from simshard.model.tree import Array

_PIXELS_AT_ONCE = 500_000
# Triangles are drawn from the nearest on, and any beyond this lie behind a hundred others.
_MAX_PIXELS = 100 * WIDTH * HEIGHT
_LINE_RADIUS = 4
_MAX_POINT_RADIUS = 24
_LIGHT = np.array([-0.35, 0.65, 0.67])


class Raster(NamedTuple):
    """The pixels that show something, counted row by row from the bottom."""

    shape: Shape  # only the facets that are seen
    pixels: Array
    facets: Array
    weights: Array  # of the facet's corners
    light: Array | None  # from 0 to 1

    def image(self, values: Array) -> Array:
        """Return each pixel's value, given those at the corners of the facets."""
        return np.asarray(np.einsum("pc,pc->p", values[self.facets], self.weights))


def rasterize(body: Body, shape: Shape, camera: Camera) -> Raster:
    """Draw a body's surface, or a cut through it."""
    corners = camera.project(shape.points)[shape.corners]
    light = None
    if not shape.is_cloud:
        is_curve = corners.shape[1] == 2
        seen = _nearest_triangles(_ribbons(corners) if is_curve else corners)
        seen = seen // 2 if is_curve else seen
    elif camera.axes and body.dimension > 1:
        seen = _nearest_points(body, camera)
    else:
        seen, light = _splats(corners[:, 0], body.reach(shape.points) / camera.pixel[0])
    pixels = np.flatnonzero(seen >= 0)
    shown, facets = np.unique(seen[pixels], return_inverse=True)
    corners = corners[shown]
    if light is not None:
        light = light[pixels]
    elif corners.shape[1] == 3 and not camera.axes:
        light = _lit(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)))[facets]
    return Raster(shape.take(shown), pixels, facets, _weights(corners, facets, pixels), light)


def _lit(normals: Array) -> Array:
    """Return the brightness of faces, from whichever side the viewer sees them."""
    normals = normals * np.where(normals[:, 2:] < 0, -1, 1)
    return np.asarray(np.clip(normals @ _LIGHT / np.linalg.norm(normals, axis=1), 0, 1))


def _planes(triangles: Array) -> Array:
    """Return, for each corner, the `a`, `b` and `c` of its weight `a * column + b * row + c`."""
    after, before = np.roll(triangles, -1, axis=1), np.roll(triangles, 1, axis=1)
    a, b = after[..., 1] - before[..., 1], before[..., 0] - after[..., 0]
    planes = np.stack([a, b, -a * after[..., 0] - b * after[..., 1]], axis=-1)
    return np.asarray(planes / _doubled_areas(triangles)[:, None, None])


def _doubled_areas(triangles: Array) -> Array:
    (x1, y1), (x2, y2) = np.moveaxis(triangles[:, 1:, :2] - triangles[:, :1, :2], 0, -1)
    return np.asarray(x1 * y2 - x2 * y1)


def _nearest_triangles(triangles: Array) -> Array:
    """Return the nearest triangle at each pixel, or -1."""
    low = np.ceil(triangles[..., :2].min(axis=1)).clip(0, (WIDTH, HEIGHT))
    high = np.floor(triangles[..., :2].max(axis=1)).clip(-1, (WIDTH - 1, HEIGHT - 1))
    sides, areas = high - low + 1, abs(_doubled_areas(triangles)) / 2
    order = np.flatnonzero((sides > 0).all(axis=1) & (areas > 1e-9))
    order = order[np.argsort(-triangles[order, :, 2].max(axis=1), kind="stable")]
    work = np.cumsum(sides[order, 1] + np.minimum(areas[order], sides[order].prod(axis=1)))
    ends = np.searchsorted(work, np.arange(_PIXELS_AT_ONCE, _MAX_PIXELS, _PIXELS_AT_ONCE))
    nearness, seen = np.full(WIDTH * HEIGHT, -np.inf), np.full(WIDTH * HEIGHT, -1)
    for chunk in filter(len, np.split(order, ends)[:-1]):
        own, pixels, near = _covered(triangles[chunk], low[chunk, 1], sides[chunk, 1])
        np.maximum.at(nearness, pixels, near)
        wins = near >= nearness[pixels]
        seen[pixels[wins]] = chunk[own[wins]]
    return seen


def _covered(triangles: Array, bottoms: Array, heights: Array) -> tuple[Array, Array, Array]:
    """Return the triangle, the pixel and the nearness of each pixel in each triangle."""
    planes, heights = _planes(triangles), heights.astype(np.int64)
    own = np.repeat(np.arange(len(triangles)), heights)
    rows = bottoms[own] + positions_in_rows(heights)
    # Along a row, each corner's weight is `slope * column + rest`, and none may be negative.
    slopes, rests = planes[own, :, 0], planes[own, :, 1] * rows[:, None] + planes[own, :, 2]
    zeros = -rests / np.where(slopes, slopes, 1)
    first = np.ceil(np.where(slopes > 0, zeros, 0).max(axis=1) - 1e-6).clip(0, WIDTH)
    last = np.floor(np.where(slopes < 0, zeros, WIDTH).min(axis=1) + 1e-6).clip(-1, WIDTH - 1)
    widths = np.maximum(last - first + 1, 0).astype(np.int64)
    span = np.repeat(np.arange(len(rows)), widths)
    columns = first[span] + positions_in_rows(widths)
    slope, rest = ((terms * triangles[own, :, 2]).sum(axis=1) for terms in (slopes, rests))
    pixels = (rows[span] * WIDTH + columns).astype(np.int64)
    return own[span], pixels, slope[span] * columns + rest[span]


def _ribbons(segments: Array) -> Array:
    """Return two triangles for each segment, which give it a width."""
    start, end = segments.swapaxes(0, 1)
    along = (end - start) * (1, 1, 0)
    along *= _LINE_RADIUS / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-300)
    aside = along[:, [1, 0, 2]] * (-1, 1, 0)
    # A little longer, so that a bend has no gap.
    start, end = start - along / 4, end + along / 4
    corners = np.stack([start - aside, start + aside, end - aside, end + aside], axis=1)
    return np.asarray(corners[:, [0, 1, 2, 1, 2, 3]].reshape(-1, 3, 3))


def _nearest_points(body: Body, camera: Camera) -> Array:
    """Return the cloud's point that is nearest to each pixel of a plane, or -1 if none is near."""
    plane, box = camera.plane(), body.surface.box[:, camera.axes]
    # Only every other row and column, since a picture has half the size of its image.
    plane = plane.reshape(HEIGHT, WIDTH, 3)[::2, ::2].reshape(-1, 3)
    inside = ((box[0] <= plane[:, camera.axes]) & (plane[:, camera.axes] <= box[1])).all(axis=1)
    # An exact search is slow in a large hole of the cloud.
    distances, nearest = body.tree.query(plane[inside], eps=0.1)
    found, inverse = np.unique(nearest, return_inverse=True)
    reach = np.maximum(body.reach(body.surface.points[found])[inverse], camera.pixel.min())
    seen = np.full(len(plane), -1)
    seen[inside] = np.where(distances <= reach, nearest, -1)
    return seen.reshape(HEIGHT // 2, -1).repeat(2, axis=0).repeat(2, axis=1).ravel()


def _splats(points: Array, reaches: Array) -> tuple[Array, Array]:
    """Draw points as squares. Return each pixel's point or -1, and its brightness."""
    order = np.argsort(points[:, 2], kind="stable")
    columns, rows = points[order, :2].round().T
    is_inside = (columns >= 0) & (columns < WIDTH) & (rows >= 0) & (rows < HEIGHT)
    wanted = np.clip(0.4 * reaches[order], 1, _MAX_POINT_RADIUS)
    radii = np.ceil(1.5 ** np.ceil(np.log(wanted) / np.log(1.5))).astype(np.int64)
    ranks = np.full((HEIGHT, WIDTH), -1)
    for radius in np.unique(radii[is_inside]):
        own, centres = np.flatnonzero(is_inside & (radii == radius)), np.full_like(ranks, -1)
        np.maximum.at(centres, (rows[own].astype(int), columns[own].astype(int)), own)
        ranks = np.maximum(ranks, ndimage.maximum_filter(centres, 2 * radius + 1))
    # Points have no normals, so the slope of the smoothed surface stands in.
    is_seen, blur = ranks >= 0, 1.5 * np.median(radii) + 1
    nearness = ndimage.gaussian_filter(points[order[ranks], 2] * is_seen, blur)
    nearness /= np.maximum(ndimage.gaussian_filter(is_seen * 1.0, blur), 1e-9)
    up, across = (slope.ravel() for slope in np.gradient(nearness))
    light = _lit(np.column_stack([-across, -up, np.ones(up.size)]))
    return np.where(is_seen, order[ranks], -1).ravel(), light


def _weights(corners: Array, facets: Array, pixels: Array) -> Array:
    """Return the share that each corner of its facet has in each pixel."""
    rows, columns = np.divmod(pixels, WIDTH)
    if corners.shape[1] == 3:
        a, b, c = np.moveaxis(_planes(corners), -1, 0)
        weights = (a[facets] * columns[:, None] + b[facets] * rows[:, None] + c[facets]).clip(0, 1)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
    if corners.shape[1] == 2:
        start, along = corners[facets, 0, :2], np.diff(corners[..., :2], axis=1)[facets, 0]
        offsets = np.column_stack([columns, rows]) - start
        shares = ((offsets * along).sum(axis=1) / (along**2).sum(axis=1)).clip(0, 1)
        return np.column_stack([1 - shares, shares])
    return np.ones((len(pixels), 1))
