"""Edges, node types and torch_geometric's batches."""

import pickle
from copy import deepcopy
from unittest import mock

import numpy as np
import pytest
from batches import whole
from meshes import unpacked
from samples import sample
from shapes import KINDS, box, linear, one_cell, ring, sample_of

import simshard
from simshard.model.meshes.graphs import edges_of
from simshard.transforms import geometry, grid, point_cloud


def graph(split, **options):
    return whole(split, collate="concat", **options)


def pairs(batch):
    found = list(map(tuple, batch.edge_index.T.tolist()))
    assert found == sorted(set(found)) == sorted((b, a) for a, b in found)
    return {(a, b) for a, b in found if a < b}


@pytest.mark.parametrize(
    ("element", "edges"),
    {
        "BAR_2": 1, "BAR_3": 2, "TRI_3": 3, "TRI_6": 6, "QUAD_4": 4, "QUAD_8": 8, "QUAD_9": 12,
        "TETRA_4": 6, "TETRA_10": 12, "PYRA_5": 8, "PYRA_13": 16, "PYRA_14": 20, "PENTA_6": 9,
        "PENTA_15": 18, "PENTA_18": 30, "HEXA_8": 12, "HEXA_20": 24, "HEXA_27": 54,
    }.items(),
)  # fmt: skip
def test_each_kind_of_cell_gives_its_edges_and_no_diagonal(saved, element, edges):
    batch = graph(saved(sample_of(one_cell(element))))
    assert len(pairs(batch)) == edges
    assert set(batch.edge_index[0]) == set(range(len(batch.points)))
    if element.startswith(("QUAD", "HEXA")):
        start, end = batch.points[batch.edge_index]
        assert ((start != end).sum(axis=1) == 1).all()


def test_polyhedra_give_the_edges_of_the_hexahedra_that_they_are(saved):
    hexahedra, polyhedra = (graph(saved(sample_of(box(kind)))) for kind in KINDS[::2])
    assert pairs(hexahedra) == pairs(polyhedra)
    assert len(pairs(hexahedra)) == 3 * 4 * 25


@pytest.mark.parametrize("kind", KINDS)
def test_cells_are_joined_across_their_faces_and_typed_by_their_outer_ones(saved, kind):
    batch = graph(saved(geometry(sample_of(box(kind)))), features=["volume", "centre"])
    # Six pyramids in place of a hexahedron have 12 faces between them.
    assert len(pairs(batch)) == 3 * 3 * 16 + 22 * 12 * (kind == "mixed")
    assert (batch.points == batch["centre"]).all()
    assert batch.node_type_names == ["interior", "floor"]
    assert batch.node_types.sum() == 16
    assert batch.points[batch.node_types == 1, 2].max() < 0.125


def test_an_openfoam_case_has_the_solvers_own_neighbours_and_patches(saved, tmp_path):
    case = simshard.read_run(unpacked("openfoam", tmp_path) / "binary")
    batch = graph(saved(case), features=["p", "U"], times=-1)
    faces = np.sort([case["FaceOwner"].ravel(), case["FaceNeighbour"].ravel()], axis=0) - 1
    assert pairs(batch) == set(map(tuple, faces.T.tolist()))
    assert batch.node_type_names[0] == "interior"
    assert all(f"ZoneBC/{name}" in case for name in batch.node_type_names[1:])
    assert len(set(batch.node_types)) > 1


def test_lines_are_joined_where_they_meet(saved):
    star = {"points": np.eye(4)[:, :3], "lines": [[3, 0], [3, 1], [3, 2]], "load": [1.0, 2.0, 3.0]}
    assert pairs(graph(saved(simshard.Sample.from_arrays(star)))) == {(0, 1), (0, 2), (1, 2)}


def test_nodes_are_counted_across_the_batch(saved):
    meshes = [ring(6, 1), ring(8, 2)]
    batch, second = (
        graph(saved(*map(sample_of, own)), features="T") for own in (meshes, meshes[1:])
    )
    assert {(a - 12, b - 12) for a, b in pairs(batch) if b >= 12} == pairs(second)
    assert batch["T"] == pytest.approx(linear(batch.points))
    on_hole = np.isclose(np.linalg.norm(batch.points, axis=1), 1)
    assert (batch.node_types == on_hole).all()


def test_a_structured_zone_is_counted_as_its_arrays_are_flattened(saved, torch):
    made = grid(sample_of(box(), mach=0.5), [5, 4, 3])
    graphs = graph(saved(made, made), features=["T", "mach"]).to_pyg()
    start, end = graphs.pos[graphs.edge_index]
    assert graphs.num_edges == 2 * 2 * (4 * 12 + 3 * 15 + 2 * 20)
    assert ((start != end).sum(dim=1) == 1).all()
    assert graphs.x[:, 0].numpy() == pytest.approx(linear(graphs.pos.numpy()))


def test_the_edges_of_a_shared_mesh_are_worked_out_once(saved):
    moved = [sample(n, points=np.random.default_rng(n).random((16, 2))) for n in range(5)]
    loader = saved(*moved, sample(5, side=5)).loader(2, features="pressure", collate="concat")
    with mock.patch("simshard.training.shapes.geometry.edges_of", wraps=edges_of) as worked:
        for batch in [*loader, *loader]:
            assert batch.edge_index.max() == len(batch["pressure"]) - 1
            assert (
                len(
                    {
                        each.tobytes()
                        for each in np.split(batch.points, batch.offsets["pressure"][1:-1])
                    }
                )
                == 2
            )
    assert worked.call_count == 2


def test_to_pyg_has_the_problems_inputs_and_outputs(saved, torch):
    made = [sample(n, side=3 + n, steps=2, mach=n / 10, drag=n + 0.5) for n in range(2)]
    problem = {"input_features": ["GridCoordinates", "mach"], "output_features": ["pressure"]}
    batch = graph(saved(*made), problem=problem, features="drag").to(torch.float32)
    graphs = batch.to_pyg()
    assert graphs.validate()
    assert torch.equal(graphs.edge_index, batch.edge_index)
    assert (graphs.ptr.tolist(), graphs.valid.tolist()) == ([0, 9, 25], [True, True])
    assert (graphs.x.shape, graphs.y.shape, graphs.pos.dtype) == (
        (25, 3),
        (25, 2, 1),
        torch.float32,
    )
    assert graphs[1].y[:, 1, 0].numpy() == pytest.approx(made[1]["pressure", 0.25], 1e-6)
    assert graphs[1].x[:, 2].tolist() == pytest.approx([0.1] * 16)
    assert batch.to_pyg(y="drag").y.tolist() == [[0.5], [1.5]]
    assert graph(saved(*made)).to_pyg(y="pressure").x.shape == (25, 2)


def test_what_gives_no_graph_says_why(saved):
    mesh = saved(geometry(sample_of(box())))
    for batch, message in [
        (whole(mesh, features="T"), 'collate="concat"'),
        (graph(mesh), r"the cells of Base_3_3/Zone, the points of .*batch\.part"),
        (graph(saved(point_cloud(sample(0)))), "has no cells"),
        (pickle.loads(pickle.dumps(graph(mesh))), "was pickled"),
        (whole(mesh, collate=None), "only its samples"),
        (graph(saved(simshard.Sample.from_arrays({"u": np.ones(20)}))), "no mesh"),
    ]:
        with pytest.raises(ValueError, match=message):
            _ = batch.edge_index
    assert len(deepcopy(graph(mesh)).part("CellCenterFields").points) == 64


def test_a_new_mesh_has_its_own_edges_and_inherits_no_boundary(saved):
    same, finer = box(cells=2), box(cells=4)
    same.regions = finer.regions = []
    steps = [sample_of(mesh).data[0] for mesh in (box(cells=2), same, finer)]
    train = saved(simshard.Sample(dict(enumerate(steps))))
    assert [graph(train, times=n, features="T").node_types.sum() for n in range(3)] == [9, 9, 0]

    quads = sample(0, triangles=None, quads=np.array([[0, 1, 5, 4]]))
    changing = saved(simshard.Sample({0: sample(0).data[0], 1: quads.data[0]}))
    assert len(pairs(graph(changing, window=1, features="pressure"))) == 33 + 4
    with pytest.raises(ValueError, match="cells of a sample change in time"):
        _ = graph(changing, window=2, features="pressure").edge_index
