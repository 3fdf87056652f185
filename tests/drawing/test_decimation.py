"""A large sample is drawn from some of its values, each at its own place."""

import tracemalloc

import numpy as np
import pytest
from bodies import block, structured
from meshes import unpacked
from samples import arrays, flip, square

import simshard
from simshard.drawing import bodies, steps
from simshard.drawing.fields import domains_of, walls_of
from simshard.store.stored_sample import StoredSample


@pytest.fixture
def small_limits(monkeypatch):
    """Calls every mesh large, and gives its arrays in chunks that end inside a number."""
    chunks, blocks = StoredSample.chunks, {}

    def small_chunks(stored, *where):
        if where not in blocks:
            blocks[where] = b"".join(chunks(stored, *where))
        return (blocks[where][at : at + 1001] for at in range(0, len(blocks[where]), 1001))

    monkeypatch.setattr(StoredSample, "chunks", small_chunks)
    monkeypatch.setattr(bodies, "MAX_CELLS", 10)
    monkeypatch.setattr(bodies, "DECIMATED_POINTS", 19)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("on_cells", [False, True])
def test_a_field_on_a_mesh_is_drawn_at_some_of_its_points(
    studio, small_limits, compression, on_cells
):
    random = np.random.default_rng(0)
    points = random.random((500, 2))
    cells = {
        "triangles": random.integers(0, 500, (300, 3)),
        "quads": random.integers(0, 500, (90, 4)),
    }
    where = np.concatenate([each[:, 0] for each in cells.values()]) if on_cells else slice(None)
    studio.store({"points": points, **cells, "x": points[where, 0]}, compression=compression)
    drawn, values = studio.cloud_of("x")
    assert 15 < len(values) <= 20
    assert values.tolist() == drawn[:, 0].tolist()
    assert list(studio.draw()) == ["x: decimated"]


def test_polyhedra_and_walls_are_drawn_at_one_of_their_corners(studio, small_limits, tmp_path):
    sample = simshard.read_run(unpacked("openfoam", tmp_path) / "ascii")
    corners = np.column_stack([sample[f"Coordinate{axis}"] for axis in "XYZ"])
    size = sample["CellCenterFields/V", 0.02].max() ** (1 / 3)
    studio.store(sample)
    for find in (domains_of, walls_of):
        points, distances = studio.cloud_of("C", find)
        assert (abs(np.linalg.norm(points, axis=1) - distances) < 2 * size).all()
        assert len(points) > 5
        assert {tuple(point) for point in points} <= set(map(tuple, corners))


def test_a_structured_zone_becomes_a_coarser_grid(studio, small_limits, monkeypatch):
    monkeypatch.setattr(bodies, "DECIMATED_POINTS", 200)
    seen = studio.store(structured((30, 20), ghosts=1)).draw()["i: decimated"]
    assert 10 < len(np.unique(seen.values.round())) < 20
    assert abs(seen.values - seen.places[:, 0]).max() <= 2
    assert len(seen.pixels) * seen.camera.pixel.prod() == pytest.approx(29 * 19, rel=0.01)


def test_an_array_is_drawn_coarser_and_is_still_checked(studio, out):
    values = np.random.default_rng(0).random((5, 1498, 999), np.float32)
    seen = studio.store({"u": values}).draw()["u[2, :, :]"]
    assert np.array_equal(seen.values, values[2, ::3, ::2])
    (shard,) = out.glob("data/train/*.tar")
    flip(shard, shard.stat().st_size // 4)
    with pytest.raises(simshard.DamageError, match="checksum"):
        studio.draw()


def test_drawing_stops_when_it_has_read_its_share_and_says_so(studio, monkeypatch):
    points, triangles = square(20)
    monkeypatch.setattr(steps, "MAX_READ_BYTES", points.nbytes + triangles.nbytes + 5000)
    assert list(studio.store(arrays(0, side=20, steps=3)).draw()) == ["pressure: t = 0.5"]
    assert studio.notes == ["The sample is too large to draw all of the mesh."]


def test_no_array_of_a_large_mesh_is_held_whole(studio, small_limits):
    mesh = block(*[np.arange(60.0)] * 3)
    studio.store(mesh | {"x": mesh["points"][:, 0]})
    studio.cloud_of("x")  # so that the bytes which the chunks are cut from do not count
    tracemalloc.start()
    try:
        studio.cloud_of("x")
        assert tracemalloc.get_traced_memory()[1] < mesh["points"][:, 0].nbytes / 2
    finally:
        tracemalloc.stop()
