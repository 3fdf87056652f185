"""Samples and runs for the tests, and a comparison that lets nothing pass."""

from pathlib import Path

import numpy as np

from simshard import Sample
from simshard.model.meshes.named_arrays import trees_from_arrays

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
PRESSURE = "Base_2_2/Zone/VertexFields/pressure"
# A name that would be markup in HTML, Markdown, JSON or a template.
HOSTILE = '<img src=x> [a](b) "{{1}}"'


def shared_data(name):
    import pytest  # here, since every worker process of a save imports this module

    if not (SHARED / name).is_dir():
        pytest.skip(f"../shared/data/{name} is absent")
    return SHARED / name


def square(side):
    """The points and zero-based triangles of a unit square."""
    x, y = np.meshgrid(np.linspace(0, 1, side), np.linspace(0, 1, side))
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    triangles = (corner + np.array([0, 1, side, 1, side + 1, side])).reshape(-1, 3)
    return np.column_stack([x.ravel(), y.ravel()]), triangles.astype(np.int32)


def arrays(seed, side=4, steps=None, **changes):
    """A run's named arrays. A change to None leaves that array out."""
    points, triangles = square(side)
    shape = (steps, len(points)) if steps else len(points)
    pressure = np.random.default_rng(seed).normal(size=shape)
    named = {"points": points, "triangles": triangles, "pressure": pressure}
    if steps:
        named["time"] = np.arange(steps) / 4
    return {name: value for name, value in (named | changes).items() if value is not None}


def sample(seed, **options):
    return Sample(trees_from_arrays(arrays(seed, **options)))


def write_run(folder, name, seed, **options):
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / f"{name}.npz", **arrays(seed, **options))
    return folder / f"{name}.npz"


def write_runs(folder, numbers, **options):
    for number in numbers:
        write_run(folder, f"run_{number}", number, **options)


def tree_of(**values):
    return ["CGNSTree", None, [[k, v, [], "DataArray_t"] for k, v in values.items()], "CGNSTree_t"]


def exactly(node):
    """A node as plain values: order, types, dtypes with their byte order, shapes and bits."""
    name, value, children, label = node
    bits = None if value is None else (value.dtype.str, value.shape, value.tobytes())
    return name, bits, [exactly(child) for child in children], label


def assert_same(written, read):
    assert sorted(map(repr, read.data)) == sorted(map(repr, written.data))
    for time, tree in written.data.items():
        assert exactly(read.data[time]) == exactly(tree)


def contents(folder, pattern="**/*"):
    files = (path for path in sorted(folder.glob(pattern)) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x01
    path.write_bytes(data)
