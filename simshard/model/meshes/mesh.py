"""Defines what a reader hands over for one mesh at one time. All indices count from 0."""

from dataclasses import dataclass, field

from simshard.model.meshes.cells import Cells
from simshard.model.tree import Array

# A reader may give a `LazyArray` for any of the arrays, which `np.asarray` loads.
Fields = dict[str, Array]
# What a file says in words about a node, by the name of the descriptor that it becomes.
Remarks = dict[str, str]
# A line for each of a field's components.
COMPONENT_NAMES = "ComponentNames"
# A line for each axis but time: of a structured zone, or of an array in `Global`.
AXIS_NAMES = "AxisNames"


@dataclass
class Region:
    """A named set of points or of cells, with the fields that exist only there."""

    name: str
    members: Array
    of_points: bool = False
    boundary: str | None = None  # its CGNS BCType, if it is a boundary
    fields: Fields = field(default_factory=dict)
    remarks: Remarks = field(default_factory=dict)  # about the boundary


@dataclass
class InternalFaces:
    """The faces between cells, where a finite-volume solver keeps its fluxes."""

    owner: Array
    neighbour: Array
    fields: Fields


@dataclass
class Mesh:
    """Points and cells, with their fields and regions at one time. It becomes one zone."""

    points: Array  # (points, 1 to 3)
    cells: Cells
    point_fields: Fields = field(default_factory=dict)
    cell_fields: Fields = field(default_factory=dict)
    # Whether the cell fields also have values for the cells of lower dimensions.
    fields_on_all_cells: bool = True
    regions: list[Region] = field(default_factory=list)
    internal_faces: InternalFaces | None = None
    name: str = "Zone"
    remarks: Remarks = field(default_factory=dict)
    # By "point", "cell" or "face", and the field's name.
    field_remarks: dict[tuple[str, str], Remarks] = field(default_factory=dict)
    # False for a user's own arrays, whose misfits an ingest's checks report, and may allow.
    must_fit: bool = True
