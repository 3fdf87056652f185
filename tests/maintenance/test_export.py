"""`simshard export` and `Sample.to_pyvista`, as VTK reads them back."""

import json
from functools import partial

import numpy as np
import pytest
import pyvista
from in_process import invoke
from meshes import elements_of, read_noting, unpacked, zones
from samples import sample, shared_data
from shapes import KINDS, SIZE, box, cube_surface, one_cell, sample_of

import simshard
from simshard.model.meshes.elements import dimension_of
from simshard.model.meshes.zone_view import zones_in
from simshard.model.tree import children, holds_fields, text_of, walk


def exported(tmp_path, made, *options):
    simshard.save_to_disk(tmp_path / "data", lambda _: made, {"train": ["a"]}, overwrite=True)
    run = simshard.open_dataset(tmp_path / "data")["train"][0].run
    result = invoke("export", "data", run, "-o", "a.vtm", "--json", *options, cwd=tmp_path)
    return json.loads(result.stdout)["path"]


def steps_in(path):
    """Yield the time and the blocks of each step."""
    if path.endswith(".vtm"):
        yield None, pyvista.read(path)
        return
    reader = pyvista.get_reader(path)
    for time in reader.time_values:
        reader.set_active_time_value(time)
        yield time, reader.read()[0]


def columns_in(data):
    """Each component of each array, under the name that it is stored by."""
    found = {}
    for name in data:
        values = np.asarray(data[name])
        found[name] = values
        for number, column in enumerate(values.T if values.ndim > 1 else ()):
            found[f"{name}_{number}"] = found[f"{name}_{number // 3}_{number % 3}"] = column
    return found


def assert_shows(blocks, made, time):
    """Every zone's points and cells, and the values of every field, are in the blocks."""
    own = zones(made, time)
    for path, zone in own.items():
        name = zone[0] if [each[0] for each in own.values()].count(zone[0]) == 1 else path
        block = blocks[name]
        axes = children(children(zone, "GridCoordinates_t")[0], "DataArray_t")
        for axis, (_, values, *_) in enumerate(axes):
            assert np.array_equal(block.points[:, axis], values.ravel("F"))
        if text_of(zone, "ZoneType") == "Structured":
            assert block.dimensions[: len(zone[1])] == tuple(zone[1][:, 0])
        elif elements := elements_of(zone):
            assert_has_cells(block, elements)
        for holder_path, holder in walk(zone):
            for field, values, *_ in (
                children(holder, "DataArray_t") if holds_fields(holder) else ()
            ):
                patch = holder[0] if len(own) == 1 else f"{name}/{holder[0]}"
                shown = blocks[patch] if patch in blocks.keys() else block  # noqa: SIM118
                found = [
                    columns_in(data).get(field) for data in (shown.point_data, shown.cell_data)
                ]
                found.append(columns_in(block.field_data).get(f"{holder_path}/{field}"))
                assert any(is_same(each, values, shown is block) for each in found), (
                    path,
                    holder_path,
                    field,
                )


def is_same(shown, stored, in_order):
    if shown is None:
        return False
    stored = stored if stored.shape == shown.shape else stored.ravel("F")
    # A patch's faces are in the order of the zone's elements, each once.
    shown, stored = (shown, stored) if in_order else (np.unique(shown), np.unique(stored))
    return np.array_equal(shown, stored, equal_nan=True)


def assert_has_cells(block, elements):
    highest = max(dimension_of(kind) for kind, _ in elements.values())
    cells = [(kind, row) for kind, row in elements.values() if dimension_of(kind) == highest]
    assert block.n_cells == len(cells)
    offsets, connectivity = block.cell_offsets, block.cell_connectivity
    for number in range(0, len(cells), len(cells) // 500 + 1):
        kind, row = cells[number]
        points = np.concatenate([elements[abs(f)][1] for f in row]) if kind == "NFACE_n" else row
        assert set(connectivity[offsets[number] : offsets[number + 1]] + 1) == set(points)


def real_samples(name):
    folder = shared_data(name)
    if name == "single_tar":
        return [each for split in simshard.open_dataset(folder).values() for each in split]
    paths = sorted(folder.glob("data/*/sample_*"))
    if name != "plaid_cfd":
        paths = [folder / case for case in json.loads((folder / "expected.json").read_text())]
        paths += [*folder.glob("cgns/BC_Q2*"), *folder.glob("ogs_sandwich/*.pvd")]
    assert len(paths) > 10
    return (read_noting(path)[0] for path in paths)


@pytest.mark.parametrize("folder", ["solver_files", "more_formats", "plaid_cfd", "single_tar"])
def test_vtk_reads_back_what_was_stored_of_every_real_file(folder, tmp_path):
    for made in real_samples(folder):
        # Of a long series, the first and the last.
        made.data = {time: made.data[time] for time in {made.times[0], made.times[-1]}}
        if not any(map(zones_in, made.data.values())):
            simshard.save_to_disk(tmp_path / "data", {"a": made}.get, {"b": ["a"]}, overwrite=True)
            run = simshard.open_dataset(tmp_path / "data")["b"][0].run
            assert "has no mesh" in invoke("export", "data", run, cwd=tmp_path, status=2).stderr
            continue
        found = dict(steps_in(exported(tmp_path, made)))
        assert list(found) in ([None], made.times)
        for time, blocks in found.items():
            assert_shows(blocks, made, made.times[0] if time is None else time)


def test_an_openfoam_case_has_its_patches_vectors_and_times(tmp_path):
    case, _ = read_noting(unpacked("ramp", tmp_path) / "runs" / "case_01")
    case["Uinf"], case["solver"] = 1.1, "simpleFoam"
    found = dict(steps_in(exported(tmp_path, case)))
    assert (list(found), found[48].keys()) == (
        [0, 48],
        ["Zone", "inlet", "outlet", "ramp", "top", "sides"],
    )
    volume, ramp = found[48]["Zone"], found[48]["ramp"]
    assert np.array_equal(volume.cell_data["U"], case["CellCenterFields/U", 48])
    assert np.array_equal(ramp.cell_data["p"], case["ramp/p", 48])
    assert (ramp.n_points, ramp.area) == (34, pytest.approx(0.1 * np.hypot(4, 0.4)))
    assert (volume.field_data["Uinf"], volume.field_data["solver"][0]) == (1.1, "simpleFoam")
    assert_shows(found[48], case, 48)


@pytest.mark.parametrize(
    "element",
    [
        "BAR_3",
        "TRI_6",
        "QUAD_8",
        "QUAD_9",
        "TETRA_4",
        "TETRA_10",
        "PYRA_5",
        "PYRA_13",
        "PENTA_6",
        "PENTA_15",
        "PENTA_18",
        "HEXA_8",
        "HEXA_20",
        "HEXA_27",
    ],
)
def test_each_element_has_its_nodes_where_vtk_expects_them(element, tmp_path):
    made = sample_of(one_cell(element))
    (block,) = pyvista.read(exported(tmp_path, made))
    cell = block.GetCell(0)
    nodes = np.reshape(cell.GetParametricCoords(), (-1, 3))
    if "PYRA" not in element:  # whose apex is elsewhere in VTK
        assert np.array_equal(block.points[block.cell_connectivity], nodes)
    if cell.GetCellDimension() == 3:
        assert block.compute_cell_sizes()["Volume"] > 0
    read, _ = read_noting(tmp_path / "a.vtm")
    assert np.array_equal(read["ElementConnectivity"], made["ElementConnectivity"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_prediction_can_be_set_on_a_sample_and_looked_at(kind):
    made = sample_of(box(kind), cube_surface(0, [1, 1, 1]))
    made["predicted"] = made["T"] + 1
    blocks = made.to_pyvista()
    assert blocks.keys() == ["Zone", "Zone/floor", "body"]
    assert blocks["Zone"].compute_cell_sizes()["Volume"].sum() == pytest.approx(SIZE.prod())
    assert np.array_equal(blocks["Zone"]["predicted"], made["T"] + 1)
    assert np.array_equal(blocks["Zone/floor"]["T"], made["T"][:25])
    with pytest.raises(KeyError, match="no time 3"):
        made.to_pyvista(3)


def test_components_with_letters_are_shown_whole_too():
    names = [
        "displ_x",
        "displ_y",
        "displ_z",
        "VelocityX",
        "VelocityY",
        "StressXX",
        "StressXY",
        "flux",
    ]
    made = sample_of(one_cell("TETRA_4"))
    for number, name in enumerate(names):
        made[name] = np.full(4, number)
    data = made.to_pyvista()["Zone"].point_data
    assert {name: data[name][0].tolist() for name in data if name not in names} == {
        "displ": [0, 1, 2],
        "Velocity": [3, 4],
    }


def test_any_name_and_dtype_is_shown(tmp_path):
    made = simshard.transforms.point_cloud(sample_of(one_cell("TETRA_4")))
    name = 'a "b" <c> & d'
    made[name], made["mask"], made["z"] = (
        np.arange(4, dtype=">f2"),
        np.arange(4) > 1,
        np.arange(4) * 1j,
    )
    made["Zone/VertexFields/word"] = np.array(["a", "b", "ü", "d"])
    made.data[0.0][2][1][2][1][0] = "<my> zone"
    blocks = pyvista.read(exported(tmp_path, made))
    cloud = blocks["<my> zone"]
    assert (cloud[name].tolist(), cloud["z_imag"].tolist()) == ([0, 1, 2, 3], [0, 1, 2, 3])
    assert (cloud["mask"].tolist(), cloud["word"][1], cloud.n_cells) == ([0, 0, 1, 1], "b", 4)


def test_export_takes_a_url_and_overwrites_only_an_earlier_export(tmp_path, hub, no_card_picture):
    simshard.save_to_disk(tmp_path / "data", partial(sample, steps=2), {"train": [0], "test": [0]})
    simshard.push_to_hub("me/set", tmp_path / "data")
    run = simshard.open_dataset(tmp_path / "data")["test"][0].run
    export = partial(invoke, "export", "hf://datasets/me/set", cwd=tmp_path)
    assert "Did you mean" in export(f"{run}x", status=2).stderr
    assert "Choose with --split" in export(run, status=2).stderr
    for _ in range(2):
        assert f"2 time steps. Open {run}.pvd" in export(run, "--split", "test").stdout
    assert [time for time, _ in steps_in(str(tmp_path / f"{run}.pvd"))] == [0, 0.25]
    assert "something else" in export(run, "--split", "test", "-o", "data.vtm", status=2).stderr
    assert "Give a name in .vtm" in export(run, "-o", "a.vtu", status=2).stderr


def test_a_step_has_what_holds_there_and_not_the_last_ones_result(tmp_path):
    steps = [sample(0, wall=np.arange(16.0)), sample(1), sample(2, drag=0.5)]
    made = simshard.Sample({float(n): step.data[0.0] for n, step in enumerate(steps)})
    shown = [blocks for _, blocks in steps_in(exported(tmp_path, made))]
    assert [blocks["Zone"]["wall"].tolist() for blocks in shown] == [list(range(16))] * 3
    assert ["drag" in blocks["Zone"].field_data for blocks in shown] == [False, False, True]
