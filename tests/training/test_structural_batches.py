"""A loader on a structure's solids, shells and beams, and on steps that are not times."""

import numpy as np
import pytest
from structures import run_of, structure

import simshard
from simshard.model.errors import UsageError


def split_of(out, run):
    simshard.save_to_disk(out, [run].__getitem__, {"train": [0]})
    return simshard.open_dataset(out)["train"]


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    run = run_of(structure(), structure(2, deleted=[3]))
    return split_of(tmp_path_factory.mktemp("crash") / "dataset", run)


@pytest.fixture(scope="module")
def modes(tmp_path_factory):
    meshes = [structure(1), structure(2)]
    for mesh in meshes:
        mesh.cell_fields = {"elem_num_map": mesh.cell_fields["elem_num_map"]}
    return split_of(tmp_path_factory.mktemp("modes") / "dataset", run_of(*meshes, analysis="modal"))


def test_the_solvers_numbers_are_no_input_and_do_not_say_where_the_nodes_are(modes):
    pytest.importorskip("torch_geometric")
    (batch,) = modes.loader(collate="concat", times=1)
    graph = batch.to_pyg(y=["frequency"])
    assert graph.x[-1].tolist() == [12, 12, 12, 2]  # DISP and the mode
    assert {(8, 12), (14, 16)} <= set(map(tuple, graph.edge_index.T.tolist()))


def test_meshes_whose_parts_differ_in_size_are_concatenated(out):
    meshes = [structure(), structure(2)]
    meshes[1].regions[0].members = np.array([3])
    simshard.save_to_disk(out, lambda number: run_of(meshes[number]), {"train": [0, 1]})
    train = simshard.open_dataset(out)["train"]
    (batch,) = train.loader(features="sheet", collate="concat", shuffle=False)
    assert batch["sheet/PointList"].tolist() == [[3, 4], [4, 0]]


def test_points_are_taken_where_the_results_are(modes, recwarn):
    (batch,) = modes.loader(points=10)
    assert batch["DISP"].shape == (1, 2, 10, 3)
    assert not [own for own in recwarn if "leaves out" in str(own.message)]


def test_shells_beside_solids_are_never_left_out_in_silence(crash):
    with pytest.warns(
        UserWarning, match='without the shells or beams in "FaceCenterFields/stress"'
    ):
        (batch,) = crash.loader(features="stress", collate="concat")
    with pytest.raises(UsageError, match="the cells of Base_3_3/Zone, the shells of"):
        _ = batch.edge_index
    with pytest.warns(UserWarning, match="leaves out the shells of"):
        crash.loader(features="stress", points=2)


@pytest.mark.parametrize(
    ("holder", "centres", "numbers", "edges"),
    [
        ("CellCenterFields", [0.5, 1.5], [3, 5], [[0, 1], [1, 0]]),
        ("FaceCenterFields", [2.5, 3.5], [2, 4], [[0, 1], [1, 0]]),
        ("EdgeCenterFields", [5], [1], [[], []]),
    ],
)
def test_each_kind_of_element_has_a_graph(crash, holder, centres, numbers, edges):
    (batch,) = crash.loader(features=holder, collate="concat", times=0)
    stacked = batch.stack(["points", "elem_num_map"])
    np.testing.assert_allclose(stacked[:, [0, 3]].T, [centres, numbers])
    assert (batch.edge_index.tolist(), len(batch.node_types)) == (edges, len(centres))


def test_undefined_values_stay_nan_and_count_in_no_statistics(crash):
    (batch,) = crash.loader(features="FaceCenterFields", normalize=True, scaling="minmax")
    np.testing.assert_array_equal(batch["stress"][0, :, :, 0], [[0, 1], [1, np.nan]])


@pytest.mark.parametrize("option", [{"window": 2}, {"time_range": (1, 2)}])
def test_modes_are_not_taken_for_times_in_silence(modes, option):
    with pytest.warns(UserWarning, match="runs over modes here, and not over times"):
        modes.loader(**option)


def test_each_mode_can_be_an_item(modes, recwarn):
    (batch,) = modes.loader(window=1, shuffle=False)
    assert (batch["frequency"].ravel().tolist(), recwarn.list) == ([10, 20], [])
