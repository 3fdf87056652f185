"""CGNS trees as PLAID holds them: every node is `[name, array or None, children, type]`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simshard.model.errors import SampleError

Array = NDArray[Any]
Node = list[Any]

GLOBAL = "Global"
# The descriptor that says that a zone's points are in random order, as in "400 of 4000".
SHUFFLED = "Shuffled"

# CGNS's ElementType_t, in the order of its codes.
ELEMENT_TYPES = tuple(
    """Null UserDefined NODE BAR_2 BAR_3 TRI_3 TRI_6 QUAD_4 QUAD_8 QUAD_9 TETRA_4 TETRA_10 PYRA_5
    PYRA_14 PENTA_6 PENTA_15 PENTA_18 HEXA_8 HEXA_20 HEXA_27 MIXED PYRA_13 NGON_n NFACE_n BAR_4
    TRI_9 TRI_10 QUAD_12 QUAD_16 TETRA_16 TETRA_20 PYRA_21 PYRA_29 PYRA_30 PENTA_24 PENTA_38
    PENTA_40 HEXA_32 HEXA_56 HEXA_64 BAR_5 TRI_12 TRI_15 QUAD_P4_16 QUAD_25 TETRA_22 TETRA_34
    TETRA_35 PYRA_P4_29 PYRA_50 PYRA_55 PENTA_33 PENTA_66 PENTA_75 HEXA_44 HEXA_98
    HEXA_125""".split()  # noqa: SIM905
)


def nodes_per_element(element_type: str) -> int | None:
    """Return the number of nodes in an element of this type, or None if that varies."""
    count = "1" if element_type == "NODE" else element_type.rpartition("_")[2]
    return int(count) if count.isdigit() else None


def walk(node: Node, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """Yield the path and the node of everything below `node`, depth first."""
    # Nested generators would hand each node up through all of its ancestors.
    levels = [(prefix, iter(node[2]))]
    while levels:
        above, siblings = levels[-1]
        for below in siblings:
            path = above + below[0]
            yield path, below
            if below[2]:
                levels.append((path + "/", iter(below[2])))
                break
        else:
            levels.pop()


def child(node: Node, name: str) -> Node | None:
    """Return the first child that has this name, or None."""
    return next((below for below in node[2] if below[0] == name), None)


def children(node: Node, label: str) -> list[Node]:
    """Return the children whose CGNS type is `label`."""
    return [below for below in node[2] if below[3] == label]


def value_of(node: Node, name: str) -> Array | None:
    """Return the value of the child that has this name, or None if there is none."""
    found = child(node, name)
    return None if found is None or found[1] is None else np.asarray(found[1])


def as_characters(text: str) -> Array:
    """Return text as CGNS stores it: an array of its UTF-8 bytes."""
    return np.frombuffer(text.encode(), "S1").copy()


def as_text(characters: Array) -> str:
    """Return the text in an array of UTF-8 bytes, with invalid bytes replaced."""
    return characters.tobytes().decode(errors="replace")


def dtype_label(dtype: np.dtype[Any]) -> str:
    """Return a dtype's name as statistics and summaries give it: `text` for any string."""
    return "text" if dtype.kind in "SU" else dtype.name


def data_array(name: str, value: Array) -> Node:
    """Return a new `DataArray_t` node."""
    return [name, value, [], "DataArray_t"]


def text_node(name: str, text: str, label: str = "Descriptor_t") -> Node:
    """Return a new node whose value is `text`."""
    return [name, as_characters(text), [], label]


def text_of(node: Node, name: str, default: str = "") -> str:
    """Return the text of the child that has this name, without padding, or else `default`."""
    value = value_of(node, name)
    return default if value is None else as_text(value).strip("\0 ")


def holds_fields(node: Node) -> bool:
    """Return whether the arrays directly below `node` are fields or parameters."""
    name, _, _, label = node
    if label == "UserDefinedData_t":
        return text_of(node, "GridLocation", "Null") != "Null"
    in_zone = label in ("FlowSolution_t", "DiscreteData_t", "ZoneSubRegion_t")
    return in_zone or (name, label) == (GLOBAL, "CGNSBase_t")


def new_tree() -> Node:
    """Return a CGNS tree that has only its version node."""
    version = ["CGNSLibraryVersion", np.array([4.0], np.float32), [], "CGNSLibraryVersion_t"]
    return ["CGNSTree", None, [version], "CGNSTree_t"]


def new_time_node(time: float) -> Node:
    """Return the `Time` node that PLAID expects in every base."""
    values = [
        data_array("IterationValues", np.array([1], np.int32)),
        data_array("TimeValues", np.array([time], np.float64)),
    ]
    return ["Time", np.array([1], np.int32), values, "BaseIterativeData_t"]


def is_bookkeeping(path: str) -> bool:
    """Return whether `path` is a version or time node, which PLAID's converter makes itself."""
    clock = ("Time", "Time/IterationValues", "Time/TimeValues")
    return path == "CGNSLibraryVersion" or path.partition("/")[2] in clock


def new_base(name: str, cell_dim: int, space_dim: int, time: float) -> Node:
    """Return a `CGNSBase_t` node that has only its `Time` node."""
    return [name, np.array([cell_dim, space_dim], np.int32), [new_time_node(time)], "CGNSBase_t"]


def with_globals(tree: Node, time: float, values: dict[str, Array]) -> Node:
    """Return a shallow copy of `tree` with `values` added to its base `Global`."""
    old = child(tree, GLOBAL)
    name, value, below, label = old or new_base(GLOBAL, 1, 1, time)
    if taken := next((node[0] for node in below if node[0] in values), None):
        raise SampleError(f'"{taken}" is the name of a node that CGNS needs in Global; rename it')
    base = [name, value, [*below, *(data_array(*item) for item in values.items())], label]
    root_name, root_value, bases, root_label = tree
    bases = [base if node is old else node for node in bases] if old else [*bases, base]
    return [root_name, root_value, bases, root_label]
