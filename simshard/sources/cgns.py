"""CGNS files in their HDF5 form, and PLAID's sample folders of them."""

from pathlib import Path

import h5py
import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Node, children, value_of
from simshard.model.wording import listed

_DEEPEST = 64


def read_cgns(path: Path) -> dict[float, Node]:
    """A file with one time step."""
    try:
        # Without locking, which many cluster file systems lack.
        with h5py.File(path, "r", locking=False) as file:
            tree = ["CGNSTree", None, _nodes_in(file, path, 0), "CGNSTree_t"]
    except OSError as error:
        if error.errno:
            raise
        raise SampleError(f"{path.name} is not a whole HDF5 file: {error}") from error
    if not children(tree, "CGNSBase_t"):
        raise SampleError(f"{path.name} holds no CGNS base")
    return {_time_of(tree, path): tree}


def read_sample_folder(folder: Path) -> dict[float, Node]:
    """PLAID's `meshes/mesh_000000000.cgns`, one file per time step."""
    if old := [file.name for file in folder.glob("*.csv") if _is_old_plaid_table(file)]:
        raise SampleError(
            f"{listed(old)} would be lost: this sample is from before PLAID 1.0. "
            "Convert it with PLAID, or name a reader in simshard.yaml"
        )
    files = sorted((folder / "meshes").glob("mesh_*.cgns"))
    if not files:
        raise SampleError("its meshes/ folder holds no mesh_*.cgns")
    data: dict[float, Node] = {}
    for step, file in enumerate(files):
        if file.name != (expected := f"mesh_{step:09d}.cgns"):
            raise SampleError(f"meshes/{expected} is missing, though later steps are there")
        ((time, tree),) = read_cgns(file).items()
        if time in data:
            raise SampleError(f"{file.name} is at t={time:g}, like an earlier step")
        data[time] = tree
    return data


def _is_old_plaid_table(file: Path) -> bool:
    return file.name == "scalars.csv" or file.name.startswith("time_series_")


def _nodes_in(group: h5py.Group, path: Path, depth: int) -> list[Node]:
    if depth > _DEEPEST:
        raise SampleError(f"{path.name} has links that go in a circle")
    # Names that start with a space are the format's own.
    return [_node(group[key], path, depth) for key in group if not key.startswith(" ")]


def _node(group: h5py.Group, path: Path, depth: int) -> Node:
    if not isinstance(group, h5py.Group) or "label" not in group.attrs:
        raise SampleError(f"{path.name} is HDF5 but not CGNS: {group.name} has no label")
    name = _attribute(group, "name")
    for _ in range(_DEEPEST):
        if _attribute(group, "type") != "LK":
            break
        if (group := group.get(" link")) is None:
            raise SampleError(f'{path.name}: "{name}" is a link to something that is not there')
    value = None
    if " data" in group:
        # HDF5 sees CGNS's column-major arrays with their axes reversed.
        value = np.asarray(group[" data"][()]).T
        if _attribute(group, "type") == "C1":
            value = value.view("S1")
    return [name, value, _nodes_in(group, path, depth + 1), _attribute(group, "label")]


def _attribute(group: h5py.Group, name: str) -> str:
    value = group.attrs[name]
    text = value if isinstance(value, str) else bytes(value).decode(errors="surrogateescape")
    return text.partition("\0")[0]


def _time_of(tree: Node, path: Path) -> float:
    times = {
        float(time)
        for base in children(tree, "CGNSBase_t")
        for clock in children(base, "BaseIterativeData_t")
        if (values := value_of(clock, "TimeValues")) is not None
        for time in values.ravel()
    }
    if len(times) > 1:
        raise SampleError(
            f"{path.name} holds {len(times)} times in one tree, and the built-in reader takes one "
            "time per file. Name a reader in simshard.yaml"
        )
    return times.pop() if times else 0.0
