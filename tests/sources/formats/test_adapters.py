"""EnSight, VTKHDF and Fluent files that the tests write, with what VTK alone would lose."""

import h5py
import numpy as np
import pytest
from ingests import stored
from meshes import read_noting, zone_of, zones
from vtk_files import CUBE, cube, write
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.vtkIOHDF import vtkHDFWriter

import simshard
from simshard.model.errors import SampleError


def lines(*items):
    forms = {float: "{:12.5e}\n", int: "{:10d}\n", str: "{}\n"}
    return "".join(forms[type(item)].format(item) for item in items)


def binary(*items):
    def packed(item):
        if isinstance(item, str):
            return item.encode().ljust(80, b"\0")
        return np.array(item, "<i4" if isinstance(item, int) else "<f4").tobytes()

    return b"".join(map(packed, items))


def ensight(folder, name="a", form="ascii", start=0.0):
    """A triangle with p at two times, q at the second of them and a third, and two constants."""
    folder.mkdir(exist_ok=True)
    triangle = [
        "part",
        1,
        "wing",
        "coordinates",
        3,
        0.0,
        1.0,
        *[0.0] * 3,
        1.0,
        *[0.0] * 3,
        "tria3",
        1,
    ]
    header = ["a", "b", "node id off", "element id off"]
    files = {f"p{n}": ["d", "part", 1, "coordinates", start + n, 8.0, 9.0] for n in range(3)}
    if form == "ascii":
        (folder / f"{name}.geo").write_text(lines(*header, *triangle, f"{1:10}{2:10}{3:10}"))
    else:
        (folder / f"{name}.geo").write_bytes(binary("C Binary", *header, *triangle, 1, 2, 3))
    for suffix, items in files.items():
        content = lines(*items).encode() if form == "ascii" else binary(*items)
        (folder / f"{name}.{suffix}").write_bytes(content)
    (folder / f"{name}.case").write_text(
        f"# made by a test\nFORMAT\ntype: ensight gold\nGEOMETRY\nmodel: {name}.geo\nVARIABLE\n"
        "constant per case: Mach 0.3\nconstant per case: 1 Cd 0.5 0.6\n"
        f"scalar per node: 1 p {name}.p*\nscalar per node: 2 q {name}.p*\n"
        "TIME\ntime set: 1\nnumber of steps: 2\nfilename start number: 0\nfilename increment: 1\n"
        "time values: 0.1\n0.7\n"
        "time set: 2\nnumber of steps: 2\nfilename numbers: 0 2\ntime values: 0.7 5\n"
    )
    return folder / f"{name}.case"


@pytest.mark.parametrize("form", ["ascii", "binary"])
def test_ensight_keeps_its_constants_and_each_variable_at_its_own_times(tmp_path, form):
    ensight(tmp_path, form=form)
    sample = simshard.read_run(tmp_path)
    steps = {time: simshard.Sample({time: tree}) for time, tree in sample.data.items()}
    found = {
        time: {name: float(step[name][0]) for name in ("p", "q", "Cd", "Mach") if name in step}
        for time, step in steps.items()
    }
    assert found == {
        0.1: {"p": 0, "Cd": 0.5, "Mach": 0.3},
        0.7: {"p": 1, "q": 0, "Cd": 0.6},
        5: {"q": 2},
    }


@pytest.mark.parametrize("form", ["ascii", "binary"])
@pytest.mark.parametrize(
    ("name", "lost"), [("a.p1", 13), ("a.p1", 16), ("a.geo", 11), ("a.geo", 4)]
)
def test_an_ensight_file_that_is_cut_short_is_refused(tmp_path, form, name, lost):
    case = ensight(tmp_path, form=form)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-lost])
    with pytest.raises(SampleError, match="cut short"):
        simshard.read_run(case)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (" 0.12345+100", r"the number 1.2345e\+99 in the 3 nodes of part 1, which is no float32"),
        ("*" * 12, r"a\.p1 has a word that is no number.*\*\*\*"),
        (" 9.00000e+00\n 1.00000e+00", "more numbers than the 3 nodes of part 1 need: 1 are"),
    ],
)
def test_ensight_values_that_are_no_numbers_or_too_many_are_refused(tmp_path, last, message):
    case, values = ensight(tmp_path), tmp_path / "a.p1"
    values.write_text(values.read_text().replace(" 9.00000e+00", last))
    with pytest.raises(SampleError, match=message):
        simshard.read_run(case)


def many_steps(form, *steps):
    """Return the content of a file that holds `steps`, which are those of files of one step."""
    marks = ("BEGIN TIME STEP", "END TIME STEP")
    begin, end = (lines(mark).encode() if form == "ascii" else binary(mark) for mark in marks)
    return b"".join(begin + step + end for step in steps)


@pytest.mark.parametrize("form", ["ascii", "binary"])
def test_only_some_ensight_files_may_hold_many_steps_and_must_have_them_all(tmp_path, form):
    case, steps = ensight(tmp_path, form=form), tmp_path / "a.steps"
    text = case.read_text().replace("1 p a.p*", "1 1 p a.steps")
    case.write_text(text + "FILE\nfile set: 1\nnumber of steps: 2\n")
    own = [(tmp_path / f"a.p{n}").read_bytes() for n in (2, 1)]
    steps.write_bytes(many_steps(form, *own))
    sample = simshard.read_run(case)
    assert [sample["p", time][0] for time in (0.1, 0.7)] == [2, 1]
    assert sample["q", 5][0] == 2
    steps.write_bytes(many_steps(form, *own)[:-90])
    with pytest.raises(SampleError, match=r"a\.steps is cut short: it has 1 whole steps"):
        simshard.read_run(case)
    steps.write_bytes(own[0])
    with pytest.raises(SampleError, match='has no "BEGIN TIME STEP"'):
        simshard.read_run(case)
    case.write_text(text + "FILE\nfile set: 1\nnumber of steps: 1\n")
    with pytest.raises(SampleError, match="has 1 steps, and its time set has 2"):
        simshard.read_run(case)


def test_an_ensight_file_set_may_span_files(tmp_path):
    case = ensight(tmp_path)
    own = [(tmp_path / f"a.p{n}").read_bytes() for n in range(3)]
    (tmp_path / "s4").write_bytes(many_steps("ascii", *own[:2]))
    (tmp_path / "s7").write_bytes(many_steps("ascii", own[2]))
    case.write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\nVARIABLE\nscalar per node: 1 1 p s*\n"
        "TIME\ntime set: 1\nnumber of steps: 3\ntime values: 1 2 3\nFILE\nfile set: 1\n"
        "filename index: 4\nnumber of steps: 2\nfilename index: 7\nnumber of steps: 1\n"
    )
    sample = simshard.read_run(case)
    assert [sample["p", time][0] for time in (1, 2, 3)] == [0, 1, 2]


@pytest.mark.parametrize("form", ["ascii", "binary"])
def test_an_ensight_geometry_that_only_moves_keeps_its_cells(tmp_path, form):
    case = ensight(tmp_path, form=form)
    (tmp_path / "a.geo").rename(tmp_path / "a.geo0")
    moved = ["a", "b", "node id off", "element id off", "part", 1, "wing", "coordinates", 3]
    moved += [0.0, 4.0, *[0.0] * 3, 1.0, *[0.0] * 3]
    content = lines(*moved).encode() if form == "ascii" else binary("C Binary", *moved)
    (tmp_path / "a.geo1").write_bytes(content)
    case.write_text(case.read_text().replace("a.geo", "1 a.geo* change_coords_only 0"))
    sample = simshard.read_run(case)
    assert [sample["CoordinateX", time][1] for time in sample.times] == [1, 4, 4]
    last = simshard.Sample({5: sample.data[5]})
    assert last["Elements_TRI_3/ElementConnectivity"].tolist() == [1, 2, 3]


def test_ensight_variables_keep_unusual_names(tmp_path):
    case = ensight(tmp_path)
    (tmp_path / "a.p2").rename(tmp_path / "my values")
    case.write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\nVARIABLE\n"
        'scalar per node: 2nd_moment "my values"\ncomplex scalar per node: z a.p0 a.p1 50\n'
    )
    sample = simshard.read_run(case)
    assert (sample["2nd_moment"][0], sample["z_0"][0], sample["z_1"][0]) == (2, 0, 1)


def test_ensight_6_is_refused_and_measured_particles_are_named(tmp_path):
    case = ensight(tmp_path)
    text = case.read_text()
    case.write_text(text.replace("VARIABLE\n", "measured: a.mgeo\nVARIABLE\n"))
    assert "Not carried from EnSight: its measured particles" in read_noting(case)[1]
    case.write_text(text.replace("ensight gold", "ensight"))
    with pytest.raises(SampleError, match="EnSight 6 format, which is not read"):
        simshard.read_run(case)


def test_what_an_ensight_case_lacks_or_has_unread_is_named(tmp_path):
    case = ensight(tmp_path)
    case.write_text(case.read_text().replace("TIME\n", "constant per part: area a.area\nTIME\n"))
    assert "Not carried from EnSight: its constant per part" in read_noting(case)[1]
    (tmp_path / "a.p2").unlink()
    with pytest.raises(SampleError, match=r"refers to a\.p2, which is not there"):
        simshard.read_run(case)


def test_the_files_of_ensight_cases_in_one_folder_are_no_runs(stages, runs, out):
    for number, name in enumerate(("left", "right")):
        ensight(runs, name, start=float(10 * number))
    report = stages.ingest()
    assert (stored(out), report.warnings) == (["left", "right"], [])


def test_ensight_is_read_beside_another_result_only_on_request(tmp_path):
    ensight(tmp_path)
    write(cube(), tmp_path / "b.vtu")
    sample, notes = read_noting(tmp_path)
    assert (len(zones(sample)), "set formats: [ensight]" in notes) == (1, True)
    assert len(zones(simshard.read_run(tmp_path, formats=["ensight"]))) == 2


def vtkhdf(data, path):
    writer = vtkHDFWriter()
    writer.SetInputData(data)
    writer.SetFileName(str(path))
    assert writer.Write()
    return path


def test_vtkhdf_keeps_every_step(tmp_path):
    path = vtkhdf(cube(), tmp_path / "a.vtkhdf")
    with h5py.File(path, "a") as file:
        root = file["VTKHDF"]
        del root["CellData/p"], root["PointData/x"]
        root["CellData/p"] = [5.0, 6.0, 7.0]
        steps = root.create_group("Steps")
        steps.attrs["NSteps"] = 3
        steps["Values"], steps["CellDataOffsets/p"] = [0.1, 0.2, 0.4], [0, 1, 2]
        steps["NumberOfParts"] = [1] * 3
        for name in ("Part", "Point", "Cell", "ConnectivityId"):
            steps[f"{name}Offsets"] = np.zeros(3, int)
    sample = simshard.read_run(path)
    assert {time: sample["p", time].item() for time in sample.times} == {0.1: 5, 0.2: 6, 0.4: 7}


def test_a_vtkhdf_file_of_one_step_may_state_its_time(tmp_path):
    assert simshard.read_run(vtkhdf(cube(TimeValue=[7.5]), tmp_path / "a.vtkhdf")).times == [7.5]


def test_the_partitions_of_vtkhdf_are_joined_and_its_blocks_are_zones(tmp_path):
    pieces = model.vtkPartitionedDataSet()
    for number in range(2):
        pieces.SetPartition(number, cube(float(number), shift=number))
    sample = simshard.read_run(vtkhdf(pieces, tmp_path / "a.vtkhdf"))
    assert (zone_of(sample)[1].tolist(), sample["p"].tolist()) == ([[12, 2, 0]], [0, 1])

    blocks = model.vtkMultiBlockDataSet()
    for number, name in enumerate(("fluid", "solid")):
        blocks.SetBlock(number, cube(float(number)))
        blocks.GetMetaData(number).Set(blocks.NAME(), name)
    sample = simshard.read_run(vtkhdf(blocks, tmp_path / "b.vtkhdf"))
    assert sample["solid/CellCenterFields/p"].tolist() == [1]


def test_a_vtkhdf_array_whose_source_is_gone_is_refused(tmp_path):
    layout = h5py.VirtualLayout((len(CUBE),), "f8")
    layout[:] = h5py.VirtualSource("gone.h5", "T", (len(CUBE),))
    with h5py.File(path := vtkhdf(cube(), tmp_path / "a.vtkhdf"), "a") as file:
        file["VTKHDF/PointData"].create_virtual_dataset("T", layout)
    with pytest.raises(SampleError, match=r"refers to gone\.h5"):
        simshard.read_run(path)


def section(group, name, values, first=1, **attributes):
    """Add a numbered section to a group, as Fluent stores the values of a range of ids."""
    holder = group.require_group(name)
    holder.attrs["nSections"] = np.array([len(holder) + 1], "u8")
    number = str(len(holder) + 1)
    item = (
        holder.create_group(number)
        if isinstance(values, int)
        else holder.create_dataset(number, data=values)
    )
    count = values if isinstance(values, int) else len(values)
    for key, value in {"minId": first, "maxId": first + count - 1, **attributes}.items():
        item.attrs[key] = np.array([value], "u8")
    return item


def topology(group, names, **columns):
    zones = group.create_group("zoneTopology")
    zones.attrs["nZones"] = np.array([len(columns["id"])], "u8")
    zones["name"] = np.array([names], "S")
    zones.update({key: np.array(values, "i4") for key, values in columns.items()})


def fluent_case(path):
    """Two squares side by side: the zones `air` and `plate`."""
    faces = [[2, 5], [1, 2], [5, 4], [4, 1], [2, 3], [3, 6], [6, 5]]
    with h5py.File(path, "w") as file:
        file["settings/Origin"] = np.array([b"ANSYS_FLUENT"])
        mesh = file.create_group("meshes/1")
        mesh.attrs["dimension"] = [2]
        for kind, count in {"node": 6, "face": 7, "cell": 2}.items():
            mesh.attrs.update({f"{kind}Count": [count], f"{kind}Offset": [0]})
        nodes, sides, cells = map(mesh.create_group, ("nodes", "faces", "cells"))
        topology(nodes, "", id=[1], minId=[1], maxId=[6], dimension=[2])
        section(nodes, "coords", np.array([[x, y] for y in (0, 1) for x in (0, 1, 2)], float))
        both = {"minId": [1, 2], "dimension": [2, 2], "childZoneId": [0, 0]}
        topology(
            cells, "air;plate", id=[2, 3], maxId=[1, 2], cellType=[3, 3], zoneType=[1, 1], **both
        )
        section(cells, "ctype", 2, elementType=3)
        more = {"faceType": [2, 2], "zoneType": [2, 3], "shadowZoneId": [0, 0], "flags": [0, 0]}
        topology(sides, "between;walls", id=[4, 5], maxId=[1, 7], **both, **more)
        rows = section(sides, "nodes", 7)
        rows["nnodes"], rows["nodes"] = np.full(7, 2, "i2"), np.ravel(faces).astype("u4")
        section(sides, "c0", np.array([1, 1, 1, 1, 2, 2, 2], "u4"))
        section(sides, "c1", np.array([2], "u4"))
    return path


def fluent_data(path, time, temperatures=(300.0, 400.0)):
    with h5py.File(path, "w") as file:
        file["settings/Origin"] = np.array([b"ANSYS_FLUENT"])
        file["settings/Data Variables"] = np.array([f"(37 (\n(flow-time {time})\n))"], "S")
        section(file, "results/1/phase-1/cells/SV_T", np.add(temperatures, time))
        section(file, "results/1/phase-1/cells/SV_U", [[1.0, 2.0]])
        section(file, "results/1/phase-2/cells/SV_VOF", [0.5])
    return path


def test_each_data_file_of_a_fluent_case_is_a_step(tmp_path):
    fluent_case(tmp_path / "box.cas.h5")
    for step, time in ((100, 0.25), (200, 0.5)):
        fluent_data(tmp_path / f"box-{step:05}.dat.h5", time)
    sample, notes = read_noting(tmp_path)
    assert sample.times == [0.25, 0.5]
    assert [sample[f"{zone}/CellCenterFields/SV_T", 0.5].item() for zone in ("air", "plate")] == [
        300.5,
        400.5,
    ]
    assert (sample["SV_U_1"].item(), sample["phase-2_SV_VOF"].item()) == (2, 0.5)
    corners = sample["plate/Elements_QUAD_4/ElementConnectivity"] - 1
    assert sample["plate/GridCoordinates/CoordinateX"][corners].mean() == 1.5
    assert "face zones are not carried: between, walls" in notes


def test_data_files_of_one_flow_time_are_steps_only_by_name_or_by_request(tmp_path):
    for folder, names in (("a", ("box-00100", "box-00200")), ("b", ("box-aoa4", "box-aoa8"))):
        (tmp_path / folder).mkdir()
        fluent_case(tmp_path / folder / "box.cas.h5")
        for name in names:
            fluent_data(tmp_path / folder / f"{name}.dat.h5", 0)
    assert read_noting(tmp_path / "a")[0].times == [0, 1]
    with pytest.raises(SampleError, match="series: numbered"):
        simshard.read_run(tmp_path / "b")
    assert read_noting(tmp_path / "b", series="numbered")[0].times == [0, 1]


def test_fluent_cases_in_one_folder_are_runs_with_their_own_data(stages, runs, out):
    for number, name in enumerate(("wing_1", "wing_10")):
        fluent_case(runs / f"{name}.cas.h5")
        fluent_data(runs / f"{name}.dat.h5", 0, (number, number))
    stages.ingest()
    found = {
        each.run: each["air/CellCenterFields/SV_T"].item()
        for each in simshard.open_dataset(out)["train"]
    }
    assert found == {"wing_1": 0, "wing_10": 1}


def test_fluent_files_that_do_not_belong_together_are_named(tmp_path):
    data = fluent_data(tmp_path / "a.dat.h5", 0, [1.0, 2.0, 3.0])
    with pytest.raises(SampleError, match=r"its \.cas\.h5 file is not beside it"):
        simshard.read_run(data)
    fluent_case(tmp_path / "a.cas.h5")
    with pytest.raises(SampleError, match="is for 3 cells, and its case has 2"):
        simshard.read_run(tmp_path)
    data.unlink()
    assert "only its mesh is read" in read_noting(tmp_path)[1]


def test_plain_arrays_that_are_named_like_fluents_data_stay_arrays(tmp_path):
    with h5py.File(tmp_path / "a.dat.h5", "w") as file:
        file["u"] = [1, 2]
    assert simshard.read_run(tmp_path)["u"].tolist() == [1, 2]
