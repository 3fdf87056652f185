"""A large sample is drawn from some of its values, each at its own place."""

import numpy as np
import pytest
from meshes import unpacked
from samples import flip

import simshard
from simshard.drawing import sample as drawing
from simshard.drawing import thinning
from simshard.model.tree import data_array, text_node
from simshard.store import streaming
from simshard.store.local import LocalStore
from simshard.store.lookup import Lookup


@pytest.fixture
def drawn(out, monkeypatch):
    """Return a function that stores a sample, and returns the field that its picture shows."""
    monkeypatch.setattr(streaming, "_READ_BYTES", 1001)
    for name, value in {"_MAX_BYTES": 500, "_POINTS": 20, "_PIXELS": 20}.items():
        monkeypatch.setattr(thinning, name, value)
    fields = []
    monkeypatch.setattr(drawing, "_draw", lambda _, field: fields.append(field))

    def draw(sample=None, **options):
        if sample:
            simshard.save_to_disk(out, lambda _: sample, {"train": [0]}, **options)
        folder = LocalStore(out)
        list(Lookup(folder, folder.manifest().splits["train"]).each([0], drawing.stored_picture))
        return fields.pop()

    return draw


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("on_cells", [False, True])
def test_a_field_on_a_mesh_is_drawn_at_some_of_its_points(drawn, compression, on_cells):
    random = np.random.default_rng(0)
    points = random.random((500, 2))
    cells = {
        "triangles": random.integers(0, 500, (300, 3)),
        "quads": random.integers(0, 500, (90, 4)),
    }
    where = np.concatenate([each[:, 0] for each in cells.values()]) if on_cells else slice(None)
    sample = simshard.Sample.from_arrays({"points": points, **cells, "x": points[where, 0]})
    field = drawn(sample, compression=compression)
    assert 15 < len(field.values) <= 20
    assert field.values.tolist() == field.points[:, 0].tolist()


def test_polyhedra_are_drawn_at_one_of_their_corners(drawn, tmp_path):
    sample = simshard.read_run(unpacked("openfoam", tmp_path) / "ascii")
    field = drawn(sample)
    centres = np.column_stack([sample[f"CellCenterFields/C_{n}", 0.02] for n in range(3)])[::2]
    corners = np.column_stack([sample[f"Coordinate{axis}"] for axis in "XYZ"])
    sizes = sample["CellCenterFields/V", 0.02][::2] ** (1 / 3)
    assert (np.linalg.norm(field.points - centres, axis=1) < 2 * sizes).all()
    assert {tuple(point) for point in field.points} <= set(map(tuple, corners))


def test_a_structured_zone_is_drawn_in_its_own_order(drawn):
    x, y = (np.asfortranarray(each, float) for each in np.indices((30, 20)))
    coordinates = [data_array("CoordinateX", x), data_array("CoordinateY", y)]
    location = text_node("GridLocation", "CellCenter", "GridLocation_t")
    below = [
        text_node("ZoneType", "Structured", "ZoneType_t"),
        ["GridCoordinates", None, coordinates, "GridCoordinates_t"],
        ["Fields", None, [location, data_array("y", y[:-1, :-1].copy())], "FlowSolution_t"],
    ]
    zone = ["Zone", np.array([[30, 29, 0], [20, 19, 0]]), below, "Zone_t"]
    tree = ["CGNSTree", None, [["Base", np.array([2, 2]), [zone], "CGNSBase_t"]], "CGNSTree_t"]
    field = drawn(simshard.Sample({0: tree}))
    assert field.values.tolist() == field.points[:, 1].tolist()


def test_an_array_is_drawn_coarser_and_is_still_checked(drawn, out):
    values = np.random.default_rng(0).random((5, 50, 30))
    field = drawn(simshard.Sample.from_arrays({"u": values}))
    assert field.values.tolist() == values[2, ::3, ::2].tolist()
    (shard,) = out.glob("data/train/*.tar")
    flip(shard, shard.stat().st_size // 4)
    with pytest.raises(simshard.DamageError, match="checksum"):
        drawn()
