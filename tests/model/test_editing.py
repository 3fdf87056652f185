"""Setting and deleting a sample's fields, and reading vectors whole."""

import numpy as np
import pytest
from batches import whole
from meshes import read_noting, unpacked
from samples import assert_same, sample
from shapes import box, one_cell, sample_of

import simshard
from simshard import SampleError


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return unpacked("ramp", tmp_path_factory.mktemp("ramp")) / "runs" / "case_01"


def test_a_new_field_goes_where_its_size_fits():
    made = sample_of(box())
    made["a"], made["b"], made["c"] = np.zeros(125), np.zeros((64, 3)), np.zeros(16)
    made["Cd"], made["solver"], made["Global/history"] = 0.3, "simple", np.zeros(125)
    made["stress"] = np.arange(64 * 9).reshape(64, 3, 3)
    for path in (
        "VertexFields/a",
        "CellCenterFields/b_2",
        "floor/c",
        "Global/history",
        "stress_2_1",
    ):
        assert path in made
    assert (made["Global/Cd"].tolist(), made["solver"].tobytes()) == ([0.3], b"simple")
    assert made["stress"][1].tolist() == [[9, 10, 11], [12, 13, 14], [15, 16, 17]]
    assert made["stress_2"][1].tolist() == [15, 16, 17]


def test_a_size_that_fits_nowhere_or_twice_is_refused_with_the_places():
    made = sample_of(box())
    with pytest.raises(SampleError, match=r'\(7,\), which fits nowhere.*\(125,\).*"Global/x"'):
        made["x"] = np.zeros(7)
    with pytest.raises(SampleError, match=r"cannot replace Base_3_3/Zone/VertexFields/T \(125,\)"):
        made["T"] = np.zeros(64)
    with pytest.raises(SampleError, match="is in no zone"):
        made["Wing/x"] = np.zeros(64)
    other = box()
    other.name = "Wing"
    twice = sample_of(box(), other)
    with pytest.raises(SampleError, match='"Base_3_3/Zone/CellCenterFields/x", "Base_3_3/Wing/'):
        twice["x"] = np.zeros(64)
    twice["Wing/x"] = np.zeros(64)
    assert "Wing/CellCenterFields/x" in twice
    assert_same(made, sample_of(box()))


def test_a_vector_is_read_set_and_deleted_whole(case):
    made = read_noting(case)[0]
    velocity = made["CellCenterFields/U", 48]
    assert velocity.shape == (128, 3)
    assert np.array_equal(velocity[:, 1], made["CellCenterFields/U_1", 48])
    assert np.array_equal(made["U", 48], velocity)
    made["U", 48] = 2 * velocity
    assert np.array_equal(made["CellCenterFields/U", 48], 2 * velocity)
    assert made["CellCenterFields/U_0/Dimensions", 48].tobytes() == b"[0 1 -1 0 0 0 0]"
    made["CellCenterFields/U", 48] = velocity[:, :2]
    with pytest.raises(KeyError, match="at time 48"):
        made["CellCenterFields/U_2", 48]
    del made["CellCenterFields/U"]
    assert not [path for path in made.features if "CellCenterFields/U" in path]
    assert "ramp/U" in made
    with pytest.raises(KeyError, match='no feature "CellCenterFields/U"'):
        del made["CellCenterFields/U"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("k", (125,)),
        ("boundary/k", (64,)),
        ("Base_3_3/boundary/k", (125, 3)),
        ("boundary/k", (16,)),
        ("floor/T", (16,)),
        ("boundary/T", (125,)),
        ("boundary/Δp", (64, 2)),
        ("boundary/a_tensor_whose_name_is_too_long_for_cgns", (64, 2, 2)),
        ("k", (64, 2, 2, 2)),
        ("floor", (1,)),
        ("Global/k", (7,)),
    ],
)
def test_what_is_assigned_by_a_name_is_read_replaced_and_deleted_by_it(name, shape, out):
    mesh = box()
    mesh.name = "boundary"
    made, value = sample_of(mesh), np.random.default_rng(0).random(shape)
    for own in (value, 2 * value):
        made[name] = own
        assert np.array_equal(made[name], own)
    simshard.save_to_disk(out, lambda _: made, {"train": [0]})
    train = simshard.open_dataset(out)["train"]
    assert np.array_equal(train.read(0, [name])[name], 2 * value)
    assert np.array_equal(whole(train, features=[name])[name][0], 2 * value)
    before = made.features
    del made[name]
    assert len(before) - len(made.features) == np.prod(shape[1:])


def test_a_name_never_replaces_a_field_other_than_the_one_that_it_gives(case):
    made = read_noting(case)[0]
    with pytest.raises(SampleError, match="cannot replace Base_3_3/Zone/CellCenterFields/p"):
        made["p", 48] = made["inlet/p", 48][:1].repeat(len(made["ramp/p", 48]))
    both = sample_of(box())
    both["CellCenterFields/T"] = np.zeros(64)
    with pytest.raises(KeyError, match="could be any of"):
        both["T"] = np.ones(64)


def test_assigning_to_a_lettered_vectors_name_loses_no_component():
    made = sample_of(box(), force_x=1.0, force_y=2.0, torque_x=3.0, torque_y=4.0)
    made["Ux"], made["Uy"] = np.ones(125), np.zeros(125)
    made["U"], made["force"] = made["U"] + 1, made["force"][::-1]
    assert (made["Ux"][0], made["Uy"][0], made["force_x"][0]) == (1, 0, 1)
    # As a transform does that stacks the components itself.
    del made["Ux"], made["Uy"]
    assert (made["U"][0].tolist(), made["force"].tolist()) == ([2, 1], [2, 1])
    made["Vx"], made["Vy"] = np.full(125, 3.0), np.full(125, 4.0)
    made["V"] = np.hypot(made["Vx"], made["Vy"])
    assert (made["V"].tolist(), made["Vx"][0]) == ([5] * 125, 3)
    del made["torque"]
    assert "torque_y" not in made


def with_lettered_steps():
    return sample(0, steps=3, Ux=np.ones((3, 16)), Uy=np.ones((3, 16)))


@pytest.mark.parametrize(
    ("key", "value"), [("U", [2.0]), (("U", 0.0), [2.0] * 16), (("U", 0.5), [2.0] * 16)]
)
def test_a_name_that_one_step_has_stands_for_no_lettered_vector_of_another(key, value):
    made = with_lettered_steps()
    made[key] = value
    assert made["U"].tolist() == value
    del made["U"]
    assert made["Ux", 0.25].all()
    assert made["U"].shape == (16, 2)
    del made["U"]
    assert "Ux" not in made


def test_deleting_a_zones_field_leaves_a_patchs_at_a_step_that_has_only_that():
    first, later = sample_of(box()), sample_of(box())
    for step in (first, later):
        step["floor/k"] = np.ones(16)
    first["VertexFields/k"] = np.ones(125)
    made = simshard.Sample({0.0: first.data[0.0], 1.0: later.data[0.0]})
    del made["k"]
    assert made["k", 0.0].shape == made["k", 1.0].shape == (16,)


def test_several_lettered_vectors_do_not_keep_their_name_from_being_assigned():
    made = sample_of(box())
    for holder, size in (("VertexFields", 125), ("CellCenterFields", 64)):
        made[f"{holder}/Vx"] = made[f"{holder}/Vy"] = np.ones(size)
    made["V"] = np.zeros(64)
    assert made["V"].tolist() == [0] * 64


def test_arrays_of_other_shapes_are_no_components_and_are_not_replaced():
    made = sample_of(box(), x_0=[1.0, 2.0], x_1=[3.0])
    assert "x" not in made
    made["x"] = 4.0
    assert (made["x"], made["x_1"]) == (4, 3)


def test_a_parameter_is_not_lost_to_a_field_of_its_name():
    made = sample_of(box(), U=2.0, inlet_0=1.0, inlet_1=0.5)
    with pytest.raises(SampleError, match="cannot replace Global/U"):
        made["U"] = np.zeros((125, 3))
    made["VertexFields/U"] = np.ones((125, 3))
    assert (made["Global/U"].tolist(), made["VertexFields/U"].shape) == ([2.0], (125, 3))
    made["inlet"] = 2 * made["inlet"]
    assert (made["inlet"].tolist(), made["inlet_1"].tolist()) == ([2.0, 1.0], [1.0])


def test_a_lone_name_with_a_zero_is_no_vector():
    made = sample_of(box(), p_0=1e5)
    made["k_0"] = np.ones(125)
    assert ("p" in made, "k" in made) == (False, False)
    made["p"], made["k"] = 2.0, np.zeros((125, 1))
    assert (made["p_0"], made["k_0"].all(), made["k"].shape) == (1e5, True, (125,))


def test_with_several_steps_a_field_needs_its_time_and_no_other_step_changes():
    made, before = sample(0, steps=3), sample(0, steps=3)
    with pytest.raises(SampleError, match=r'3 time steps.*sample\["pressure", 0.0\]'):
        made["pressure"] = made["pressure"] * 2
    made["mach"] = 0.8
    made["CoordinateX", 0.25] = made["CoordinateX"] + 1
    assert np.array_equal(made["CoordinateX", 0.5], before["CoordinateX"])
    assert np.array_equal(made["CoordinateX", 0.25], before["CoordinateX"] + 1)
    made["energy", 0.25] = 1.0
    with pytest.raises(SampleError, match="say which one"):
        made["energy"] = 2.0


def test_what_is_set_is_a_copy_and_is_stored_under_a_name_that_fits(out):
    made, buffer = sample_of(one_cell("TETRA_4")), np.zeros(4)
    made["Δp [N per m²]"] = buffer
    buffer += 1
    with pytest.raises(SampleError, match="masked"):
        made["m"] = np.ma.masked_array(buffer)
    simshard.save_to_disk(out, lambda _: made, {"train": [0]})
    assert simshard.open_dataset(out)["train"][0]["Δp [N per m²]"].tolist() == [0, 0, 0, 0]


def test_a_field_of_a_grid_keeps_its_axes():
    made = simshard.transforms.grid(sample_of(box()), [4, 3, 2])
    made["U"] = values = np.arange(4 * 3 * 2 * 3).reshape(4, 3, 2, 3)
    assert np.array_equal(made["VertexFields/U_1"], values[..., 1])
    assert np.array_equal(made["U"], values)
