"""Works out what a scene looks like: its surface, its cuts, and where its mesh is fine."""

from copy import copy
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy.spatial import KDTree

from simshard.drawing.decimation import Reduced, cloud_of, coarser_grid, points_at, some_of
from simshard.drawing.fields import Scene, ScenePiece
from simshard.drawing.shapes import Shape, cut_cells, cut_faces, facets_of
from simshard.model.errors import SampleError
from simshard.model.meshes.faces import flat_axes, outer_faces
from simshard.model.meshes.zone_view import ZoneView, in_chunks
from simshard.model.tree import Array
from simshard.transforms.boundaries import faces_of, first_rows, rows_in

# A larger scene is decimated.
MAX_CELLS = 500_000
_MAX_MESH_BYTES = 100_000_000
DECIMATED_POINTS = 300_000
_MEASURED_CELLS = 20_000
_NEIGHBOURS = 16
_MIN_ZOOM = 4


class Body:
    """The geometry of a scene at one time.

    A mesh that is one cell thick, as OpenFOAM has it for a 2-D case, counts as flat if
    `flatten` is true.

    Attributes
    ----------
    surface : Shape
        What is seen from outside.
    dimension : int
        3 for a solid, 2 for a surface or a flat domain, and 1 for a curve.
    is_decimated : bool
        Whether only some of its cells or points were read.
    """

    def __init__(self, scene: Scene, flatten: bool = True) -> None:
        zones = scene.zones
        sizes = {zone: zone.num_cells or zone.num_points for zone in zones}
        total = sum(sizes.values())
        nbytes = sum(array.nbytes for array in scene.mesh_arrays)
        self.is_decimated = total > MAX_CELLS or nbytes > _MAX_MESH_BYTES
        limits = {zone: DECIMATED_POINTS * size // total + 1 for zone, size in sizes.items()}
        self.dimension = max(zone.dimension for zone in zones)
        is_cloud = not self.dimension
        self.dimension -= not scene.is_domain and self.dimension > 1
        are_grids = scene.is_domain and all(zone.is_structured for zone in zones)
        flatten = flatten and len({zone.dimension for zone in zones}) == 1
        self._layer = _single_layer(zones) if flatten and self.dimension > 1 else None
        self._deleted = {zone: array.rows() != 0 for zone, array in scene.deletions.items()}
        self._solids: list[Reduced] = []
        if is_cloud or (self.is_decimated and not are_grids):
            shapes = self._clouds(scene, limits)
        elif scene.is_domain:
            shapes = self._domains(scene, limits)
        else:
            shapes = self._patches(scene)
        self.surface = Shape.joined([shape.of_piece(n) for n, shape in enumerate(shapes)])
        if not len(self.surface.corners):
            raise SampleError("it has no cells or faces with finite coordinates")
        self.dimension = (
            self._dimension_of_cloud() if is_cloud else self.dimension - bool(self._layer)
        )

    @property
    def is_flattened(self) -> bool:
        return self._layer is not None

    @cached_property
    def flat_axes(self) -> list[int]:
        """The axes along which it has no extent."""
        return flat_axes(np.ptp(self.surface.box, axis=0))

    @cached_property
    def tree(self) -> KDTree:
        """An index of a cloud's points."""
        return KDTree(self.surface.points, balanced_tree=False)

    def reach(self, points: Array) -> Array:
        """Return how far around each of these points of a cloud its value is drawn."""
        count = min(_NEIGHBOURS + 1, len(self.surface.points))
        return np.asarray(self.tree.query(points, [count])[0][:, 0])

    def cut(self, axis: int, position: float) -> Shape:
        """Return a solid's cut by a plane across `axis`. A cloud is cut when it is drawn."""
        if self.surface.is_cloud:
            return self.surface
        cuts = (own.as_stored(cut_cells(own.zone, axis, position)) for own in self._solids)
        return Shape.joined([cut.of_piece(number) for number, cut in enumerate(cuts)])

    def fine_box(self) -> Array | None:
        """Return a small box around the smallest cells, or None if the mesh has no such region."""
        centres, sizes = self._cell_sizes()
        longest = np.ptp(self.surface.box, axis=0).max()
        # Fewer and fewer, since a fine wake or boundary layer may cross the whole domain.
        for small in np.quantile(sizes, [0.25, 0.15, 0.1, 0.05]):
            box: Array = np.quantile(centres[sizes <= small], [0.02, 0.98], axis=0)
            is_small = 0 < _MIN_ZOOM * np.ptp(box, axis=0).max() < longest
            if is_small and 3 * small < np.quantile(sizes, 0.98):
                return box
        return None

    def _cell_sizes(self) -> tuple[Array, Array]:
        """Return the centre and the diagonal of some cells. A long, thin one is not small."""
        shape = self.surface
        corners = shape.points[shape.corners[some_of(len(shape.corners), _MEASURED_CELLS)]]
        if shape.is_cloud:
            return corners[:, 0], self.reach(corners[:, 0])
        low, high = corners.min(axis=1), corners.max(axis=1)
        if any(own.zone.cells for own in self._solids):
            total = sum(own.zone.num_cells for own in self._solids)
            boxes = [_cell_boxes(own.zone, _MEASURED_CELLS / total) for own in self._solids]
            low, high = np.concatenate(boxes, axis=1)
        sizes = np.linalg.norm(high - low, axis=1)
        return ((low + high) / 2)[np.isfinite(sizes)], sizes[np.isfinite(sizes)]

    def _clouds(self, scene: Scene, limits: dict[ZoneView, int]) -> list[Shape]:
        shapes = [shape for own in _by_zone(scene) for shape in cloud_of(own, limits[own[0].zone])]
        for number, piece in enumerate(scene.pieces):
            if piece.zone in self._deleted:
                is_deleted = self._deleted[piece.zone][shapes[number].cells]
                shapes[number] = shapes[number].take(~is_deleted)
        if self._layer:
            axis, middle = self._layer
            for shape in shapes:
                shape.points[:, axis] = middle
        return shapes

    def _domains(self, scene: Scene, limits: dict[ZoneView, int]) -> list[Shape]:
        reduced = [
            coarser_grid(zone, limits[zone]) if self.is_decimated else Reduced(self._living(zone))
            for zone in scene.zones
        ]
        if self._layer and self.dimension == 3:
            return [own.as_stored(cut_cells(own.zone, *self._layer)) for own in reduced]
        if self._layer:
            cuts = [cut_faces(own.zone, in_chunks(own.zone.cells), *self._layer) for own in reduced]
            if sum(len(cut.corners) for cut in cuts) == sum(own.zone.num_cells for own in reduced):
                return [own.as_stored(cut) for own, cut in zip(reduced, cuts, strict=True)]
            self._layer = None  # two plates, say, and not a band between them
        self._solids = [own for own in reduced if own.zone.dimension == 3]
        return [own.as_stored(self._skin(own.zone)) for own in reduced]

    def _living(self, zone: ZoneView) -> ZoneView:
        """Return a view of a zone without its deleted cells. The others keep their rows."""
        if zone not in self._deleted:
            return zone
        living, deleted = copy(zone), self._deleted[zone]
        blocks = (block.take(np.flatnonzero(~deleted[block.ids])) for block in zone.cells)
        living.cells = [block for block in blocks if len(block.ids)]
        return living

    def _skin(self, zone: ZoneView) -> Shape:
        shape = facets_of(zone, outer_faces(zone) if zone.dimension == 3 else in_chunks(zone.cells))
        if zone.dimension == 1 < self.dimension and zone.cells:
            return shape.as_strips(np.ptp(zone.bounds, axis=1))
        return shape

    def _patches(self, scene: Scene) -> list[Shape]:
        shapes = []
        for pieces in _by_zone(scene):
            zone, patches = pieces[0].zone, [piece.patch for piece in pieces if piece.patch]
            faces = faces_of(zone, patches, [zone])
            if not faces.blocks:
                shapes += [facets_of(zone, [])] * len(patches)
                continue
            layer = self._layer
            whole = (
                cut_faces(zone, faces.blocks, *layer) if layer else facets_of(zone, faces.blocks)
            )
            for patch in patches:
                rows = rows_in(zone, patch, faces)
                shape = whole.take(rows[whole.cells] >= 0)
                members = rows[shape.cells]
                if patch.of_points and patch.faces is None:
                    members = first_rows(patch.members, shape.ends[shape.corners[:, 0], 0])
                shapes.append(shape._replace(cells=faces.cells[shape.cells], members=members))
        return shapes

    def _dimension_of_cloud(self) -> int:
        """Return in how many directions the neighbours of a point usually lie."""
        points = self.surface.points
        count = min(20, len(points))
        _, nearest = self.tree.query(points[some_of(len(points), 500)], range(1, count + 1))
        around = points[nearest] - points[nearest].mean(axis=1, keepdims=True)
        widths = np.linalg.svd(around, compute_uv=False)
        shares = np.median(widths / np.maximum(widths[:, :1], 1e-300), axis=0)
        return max(int((shares > 0.25).sum()), 1)


def _by_zone(scene: Scene) -> list[list[ScenePiece]]:
    return [list(own) for _, own in groupby(scene.pieces, lambda piece: piece.zone)]


def _single_layer(zones: list[ZoneView]) -> tuple[int, float] | None:
    """Return the axis and the middle of a mesh whose points lie in two planes, or else None."""
    limit = 5000 // len(zones) + 20
    points = np.concatenate([points_at(zone, some_of(zone.num_points, limit)) for zone in zones])
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return None
    low, high = points.min(axis=0), points.max(axis=0)
    off_the_planes = np.minimum(points - low, high - points).max(axis=0)
    axes = np.flatnonzero(off_the_planes <= 1e-4 * (high - low))
    if len(axes) != 1 or axes[0] in flat_axes(high - low):
        return None
    return int(axes[0]), float(low[axes[0]] + high[axes[0]]) / 2


def _cell_boxes(zone: ZoneView, share: float) -> Array:
    """Return the lowest and the highest corners of the boxes around this share of the cells."""
    boxes = [np.empty((2, 0, 3))]
    chosen = (b.take(some_of(len(b.ids), int(share * len(b.ids)) + 1)) for b in zone.cells)
    for chunk in in_chunks(chosen):
        rows = zone.points_of_cells(chunk)
        points, starts = zone.points[rows.values], rows.offsets[:-1]
        boxes.append(np.array([edge.reduceat(points, starts) for edge in (np.minimum, np.maximum)]))
    return np.concatenate(boxes, axis=1)
