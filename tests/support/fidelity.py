"""Legal but awkward PLAID samples, and a comparison that owes nothing to any storage code.

A store is faithful on a case when, for every sample `i` in `range(SAMPLES)`,
`differences(case(i), what_was_read_back)` is empty.
"""

from collections.abc import Callable, Iterator

import numpy as np
from plaid import Sample
from samples import square

SAMPLES = 4
CASES: dict[str, Callable[[int], Sample]] = {}


def nodes_of(tree: list, prefix: str = "") -> Iterator[tuple[str, str, np.ndarray | None]]:
    """Every node below `tree` as (path, CGNS type, value)."""
    for node in tree[2]:
        yield prefix + node[0], node[3], node[1]
        yield from nodes_of(node, f"{prefix}{node[0]}/")


def differences(written: Sample, read: Sample) -> list[str]:
    """What differs in times, paths, node types, dtypes, shapes or bits.

    Sibling order, byte order and PLAID's own bookkeeping nodes are not compared.
    """
    if sorted(written.data) != sorted(read.data):
        return [f"times {sorted(written.data)} became {sorted(read.data)}"]
    found = []
    for time in written.data:
        before, after = (
            {
                path: (kind, value)
                for path, kind, value in nodes_of(sample.data[time])
                if path != "CGNSLibraryVersion" and path.split("/")[1:2] != ["Time"]
            }
            for sample in (written, read)
        )
        found += [f"{path} lost at t={time}" for path in before.keys() - after.keys()]
        found += [f"{path} invented at t={time}" for path in after.keys() - before.keys()]
        for path in before.keys() & after.keys():
            if change := _change(*before[path], *after[path]):
                found.append(f"{path} at t={time}: {change}")
    return sorted(found)


def _change(kind_a: str, a: np.ndarray | None, kind_b: str, b: np.ndarray | None) -> str:
    if kind_a != kind_b:
        return f"{kind_a} became {kind_b}"
    if a is None or b is None:
        return "" if a is b else "value appeared or vanished"
    a, b = (np.asarray(v, dtype=np.asarray(v).dtype.newbyteorder("=")) for v in (a, b))
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return f"{a.dtype}{a.shape} became {b.dtype}{b.shape}"
    return "" if a.tobytes() == b.tobytes() else "values differ"


def add_mesh(sample: Sample, side: int, time: float) -> None:
    """Give `sample` a triangulated square of `side` x `side` nodes at `time`."""
    points, triangles = square(side)
    sample.init_base(2, 2, "Base_2_2", time=time)
    sizes = np.array([[len(points), len(triangles), 0]])
    zone = sample.init_zone(sizes, zone="Zone", base="Base_2_2", time=time)
    coordinates = [[f"Coordinate{a}", points[:, k], [], "DataArray_t"] for k, a in enumerate("XY")]
    elements = [
        ["ElementRange", np.array([1, len(triangles)], np.int32), [], "IndexRange_t"],
        ["ElementConnectivity", triangles.ravel() + 1, [], "DataArray_t"],
    ]
    zone[2].append(["GridCoordinates", None, coordinates, "GridCoordinates_t"])
    zone[2].append(["Elements_TRI_3", np.array([5, 0], np.int32), elements, "Elements_t"])


def _case(function: Callable[[int], Sample]) -> Callable[[int], Sample]:
    CASES[function.__name__] = function
    return function


def _values(seed: int, size: int = 16) -> np.ndarray:
    """Floats that survive float32, so that each case tests one thing only."""
    return np.random.default_rng(seed).integers(1, 4096, size) / 8


def _sample(index: int, fields: dict | None = None, times: tuple = (0.0,), side: int = 4) -> Sample:
    """A float32 mesh with a field `p`, plus `fields` set as they are on its solution node."""
    sample = Sample()
    for step, time in enumerate(times):
        add_mesh(sample, side, time=time)
        zone = sample.get_zone("Zone", "Base_2_2", time)
        for node in next(n for n in zone[2] if n[0] == "GridCoordinates")[2]:
            node[1] = node[1].astype(np.float32)
        p = _values(index * 100 + step, side * side).astype(np.float32)
        sample.add_field("p", p, zone="Zone", base="Base_2_2", time=time)
        solution = next(n for n in zone[2] if n[3] == "FlowSolution_t")
        solution[2] += [[name, v, [], "DataArray_t"] for name, v in (fields or {}).items()]
    return sample


def _f32(seed: int) -> np.ndarray:
    return _values(seed).astype(np.float32)


@_case
def plain(i: int) -> Sample:
    return _sample(i)


@_case
def float64_field(i: int) -> Sample:
    return _sample(i, {"q": 101325 + _values(i) * 1e-9})


@_case
def float64_shared_by_all_samples(i: int) -> Sample:
    return _sample(i, {"q": 101325 + _values(0) * 1e-9})


@_case
def field_missing_from_some_samples(i: int) -> Sample:
    return _sample(i, {"q": _f32(i)} if i % 2 else {})


@_case
def none_valued_field(i: int) -> Sample:
    return _sample(i, {"q": _f32(i) if i % 2 else None})


@_case
def names_differing_by_case(i: int) -> Sample:
    return _sample(i, {"P": _f32(i + 50), "T": _f32(i + 60), "t": _f32(i + 70)})


@_case
def double_underscore_in_name(i: int) -> Sample:
    return _sample(i, {"wall__shear": _f32(i), "_edge_": _f32(i + 9)})


@_case
def dot_and_space_in_name(i: int) -> Sample:
    return _sample(i, {"alpha.water": _f32(i), "wall shear": _f32(i + 9)})


@_case
def name_starting_with_time(i: int) -> Sample:
    return _sample(i, {"TimeAveragedVelocity": _f32(i)})


@_case
def name_ending_in_times(i: int) -> Sample:
    return _sample(i, {"residence_times": _f32(i)})


@_case
def non_ascii_text(i: int) -> Sample:
    sample = _sample(i)
    text = np.frombuffer(f"température n°{i}".encode(), "S1")
    sample.get_base("Base_2_2")[2].append(["Note", text, [], "Descriptor_t"])
    return sample


@_case
def nan_and_infinity(i: int) -> Sample:
    return _sample(i, {"q": np.r_[np.nan, np.inf, -0.0, _values(i, 13)].astype(np.float32)})


@_case
def integers_beyond_float64(i: int) -> Sample:
    return _sample(i, {"id": np.arange(16, dtype=np.int64) + 2**60 + i})


@_case
def byte_mask(i: int) -> Sample:
    return _sample(i, {"mask": (_values(i) > 256).astype(np.uint8)})


@_case
def empty_array(i: int) -> Sample:
    return _sample(i, {"crack": np.arange(i, dtype=np.float32)})


@_case
def fortran_ordered_block(i: int) -> Sample:
    block = np.asfortranarray(_values(i, 24).astype(np.float32).reshape(2, 3, 4))
    return _sample(i, {"block": block})


@_case
def same_bytes_other_shape(i: int) -> Sample:
    return _sample(i, {"table": _f32(0).reshape((2, 8) if i % 2 else (4, 4))})


@_case
def dtype_differs_between_samples(i: int) -> Sample:
    return _sample(i, {"id": np.arange(16, dtype=np.int64 if i % 2 else np.int32) + i})


@_case
def mesh_size_differs_between_samples(i: int) -> Sample:
    return _sample(i, side=4 + i)


@_case
def single_time_that_is_not_zero(i: int) -> Sample:
    return _sample(i, times=(0.1 + i,))


@_case
def time_steps_differ_between_samples(i: int) -> Sample:
    return _sample(i, times=tuple(1e-3 * k for k in range(2 + i)))


@_case
def three_dimensional_field_in_time(i: int) -> Sample:
    sample = _sample(i, times=(0.0, 1.0))
    for time in sample.data:
        block = _values(i + 10 * int(time), 24).astype(np.float32).reshape(2, 3, 4)
        data = ["Probe", None, [["block", block, [], "DataArray_t"]], "UserDefinedData_t"]
        sample.get_zone("Zone", "Base_2_2", time)[2].append(data)
    return sample


@_case
def zone_appearing_later(i: int) -> Sample:
    sample = _sample(i, times=(0.0, 1.0))
    sample.init_zone(np.array([[3, 0, 0]]), zone="Spray", base="Base_2_2", time=1.0)
    sample.set_nodes(_f32(i)[:6].reshape(3, 2), zone="Spray", base="Base_2_2", time=1.0)
    return sample


@_case
def identical_samples(i: int) -> Sample:
    return _sample(0)
