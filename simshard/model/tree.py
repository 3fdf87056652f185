"""CGNS trees as PLAID holds them: every node is `[name, array or None, children, type]`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simshard.model.errors import SampleError

Array = NDArray[Any]
Node = list[Any]

GLOBAL = "Global"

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
    """None for the types whose elements vary in size."""
    count = "1" if element_type == "NODE" else element_type.rpartition("_")[2]
    return int(count) if count.isdigit() else None


def walk(node: Node, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """Every node below `node`, with its path."""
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
    return next((below for below in node[2] if below[0] == name), None)


def children(node: Node, label: str) -> list[Node]:
    return [below for below in node[2] if below[3] == label]


def value_of(node: Node, name: str) -> Array | None:
    found = child(node, name)
    return None if found is None or found[1] is None else np.asarray(found[1])


def names_feature(name: str, path: str) -> bool:
    """A feature goes by its path, or by any tail of it: `p`, `VertexFields/p`."""
    return path == name or path.endswith("/" + name)


def as_characters(text: str) -> Array:
    return np.frombuffer(text.encode(), "S1").copy()


def as_text(characters: Array) -> str:
    return characters.tobytes().decode(errors="replace")


def data_array(name: str, value: Array) -> Node:
    return [name, value, [], "DataArray_t"]


def text_node(name: str, text: str, label: str = "Descriptor_t") -> Node:
    return [name, as_characters(text), [], label]


def text_of(node: Node, name: str, default: str = "") -> str:
    value = value_of(node, name)
    return default if value is None else as_text(value).strip("\0 ")


def holds_fields(node: Node) -> bool:
    if node[3] == "UserDefinedData_t":
        return text_of(node, "GridLocation", "Null") != "Null"
    in_zone = node[3] in ("FlowSolution_t", "DiscreteData_t", "ZoneSubRegion_t")
    return in_zone or (node[0], node[3]) == (GLOBAL, "CGNSBase_t")


def new_tree() -> Node:
    version = ["CGNSLibraryVersion", np.array([4.0], np.float32), [], "CGNSLibraryVersion_t"]
    return ["CGNSTree", None, [version], "CGNSTree_t"]


def new_clock(time: float) -> Node:
    """The `Time` node that PLAID expects in every base."""
    values = [
        data_array("IterationValues", np.array([1], np.int32)),
        data_array("TimeValues", np.array([time], np.float64)),
    ]
    return ["Time", np.array([1], np.int32), values, "BaseIterativeData_t"]


def is_bookkeeping(path: str) -> bool:
    """Whether PLAID's converter makes this node itself."""
    clock = ("Time", "Time/IterationValues", "Time/TimeValues")
    return path == "CGNSLibraryVersion" or path.partition("/")[2] in clock


def new_base(name: str, cell_dim: int, space_dim: int, time: float) -> Node:
    return [name, np.array([cell_dim, space_dim], np.int32), [new_clock(time)], "CGNSBase_t"]


def with_globals(tree: Node, time: float, values: dict[str, Array]) -> Node:
    """`tree` with `values` added to its base `Global`. The given tree is left as it is."""
    old = child(tree, GLOBAL)
    name, value, below, label = old or new_base(GLOBAL, 1, 1, time)
    if taken := next((node[0] for node in below if node[0] in values), None):
        raise SampleError(f'"{taken}" is the name of a node that CGNS needs in Global; rename it')
    base = [name, value, [*below, *(data_array(*item) for item in values.items())], label]
    bases = [base if node is old else node for node in tree[2]] if old else [*tree[2], base]
    return [tree[0], tree[1], bases, tree[3]]
