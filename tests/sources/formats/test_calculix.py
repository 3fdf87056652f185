"""CalculiX's `.frd`, on files that ccx writes here, against the `.dat` that it prints."""

import json
import re

import numpy as np
import pytest
from ccx import ELEMENTS, LOAD, MODES, NODES, OUTPUT, STATIC, printed_displacements, solve, step
from ccx import material as ccx_material
from ccx import run as run_program
from meshes import (
    assert_straight_cells_are_in_cgns_order,
    elements_of,
    members_of,
    points_of,
    read_noting,
    volumes,
    zone_of,
)
from samples import assert_same, shared_data

import simshard
from simshard.model.errors import SampleError
from simshard.model.tree import GLOBAL, child, children, text_of, value_of
from simshard.sources.formats.structural.calculix import read_calculix

both_encodings = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])
DAMPED = f"*MODAL DAMPING\n1,4,0.02\n{LOAD}".strip()


def read(path):
    sample, warned = read_noting(path)
    assert not warned
    return sample


def field(sample, name, time=None, holder="VertexFields"):
    arrays = children(child(zone_of(sample, time), holder), "DataArray_t")
    return np.column_stack([n[1] for n in arrays if re.fullmatch(rf"{name}(_\d)?", n[0])])


def names(sample, time=None):
    arrays = children(child(zone_of(sample, time), "VertexFields"), "DataArray_t")
    return {re.sub(r"_\d$", "", node[0]) for node in arrays}


def labels(sample, name):
    return [value_of(child(sample.data[time], GLOBAL), name).item() for time in sample.times]


def assert_matches_dat(sample, frd):
    tables = printed_displacements(frd)
    for time, table in zip(sample.times, tables, strict=True):
        printed = [table[node] for node in field(sample, "node_num_map", time).ravel()]
        assert np.abs(printed).max() > 0
        np.testing.assert_allclose(field(sample, "DISP", time), printed, rtol=1e-5, atol=1e-30)


@both_encodings
def test_a_static_job_keeps_its_numbers_materials_and_only_its_own_fields(binary, tmp_path):
    sample = read(frd := solve(tmp_path / "job", STATIC, binary=binary))
    zone = zone_of(sample)
    assert_matches_dat(sample, frd)
    assert names(sample) == {"DISP", "STRESS", "ERROR", "node_num_map"}
    assert field(sample, "node_num_map").ravel().tolist() == list(NODES)
    assert points_of(zone).tolist() == list(map(list, NODES.values()))
    assert field(sample, "elem_num_map", holder="CellCenterFields").ravel().tolist() == ELEMENTS
    regions = {n[0]: members_of(n).tolist() for n in children(zone, "ZoneSubRegion_t")}
    assert regions == {"STEEL": [1], "ALU": [2, 3]}


@both_encodings
def test_modes_of_one_frequency_stay_apart(binary, tmp_path):
    sample = read(frd := solve(tmp_path / "job", MODES, binary=binary))
    first, second, *_ = labels(sample, "frequency")
    assert (first, labels(sample, "mode")) == (second, [1, 2, 3, 4])
    assert_matches_dat(sample, frd)


@pytest.mark.parametrize(
    ("steps", "kind", "load_steps"),
    [
        (step(f"*STATIC,DIRECT\n.5,1\n{LOAD}".strip(), options=",NLGEOM"), "time", None),
        (step(f"*DYNAMIC,DIRECT\n1e-6,2e-6\n{LOAD}".strip()), "time", None),
        (2 * step(f"*STATIC,TIME RESET\n{LOAD}".strip()), "load_case", [1, 2]),
        (MODES, "mode", [1] * 4),
        (STATIC + step("*BUCKLE\n2\n*CLOAD\nTIP,1,-1.") + STATIC, "step", [1, 2, 2, 2, 3]),
    ],
    ids=["increments", "dynamic", "load cases at one time", "modes", "buckling"],
)
def test_the_kind_of_analysis_says_what_the_steps_are(steps, kind, load_steps, tmp_path):
    frd = solve(tmp_path / "job", steps)
    lazy, sample = read_calculix(frd, []), read(frd)
    assert (lazy.step_kind, lazy.is_whole) == (kind, True)
    assert len(sample.times) == len(load_steps or "ab")
    assert not load_steps or labels(sample, "load_step") == load_steps
    if "BUCKLE" in steps:
        printed = re.findall(r"\n +[12] +(\S+E\S+)(?=\n)", frd.with_suffix(".dat").read_text())
        factors = np.array(labels(sample, "buckling_factor"))
        assert labels(sample, "mode") == [0, 0, 1, 2, 0]
        assert factors[2:4] == pytest.approx(list(map(float, printed)), rel=1e-6)


@both_encodings
def test_a_harmonic_response_keeps_its_frequencies_and_all_twelve_values(binary, tmp_path):
    output = "*NODE FILE\nU\n*EL FILE\nS,PHS\n"
    response = step(f"*STEADY STATE DYNAMICS\n1e3,2e3,2\n{DAMPED}", output)
    sample = read(solve(tmp_path / "job", MODES + response, binary=binary))
    assert labels(sample, "frequency")[4:] == [1e3, 2e3]
    assert labels(sample, "mode") == [1, 2, 3, 4, 0, 0]
    size, phase = np.split(field(sample, "PSTRESS"), 2, axis=1)
    stress = field(sample, "STRESS") + 1j * field(sample, "STRESSI")
    np.testing.assert_allclose(size * np.exp(1j * np.radians(phase)), stress, atol=1e-3)


def test_a_periodic_response_has_times_and_the_frequency_of_its_load(tmp_path):
    response = step(f"*STEADY STATE DYNAMICS,HARMONIC=NO\n1e3,2e3,2,1,2,0.,1.\n{DAMPED}")
    sample = read(solve(tmp_path / "job", step("*FREQUENCY,STORAGE=YES\n4", "") + response))
    assert labels(sample, "solver_time") == [0, 5e-4, 0, 2.5e-4]
    assert labels(sample, "load_frequency") == [1e3, 1e3, 2e3, 2e3]


@both_encodings
def test_nodes_without_output_are_nan_and_the_run_is_ingested(binary, runs, stages):
    partial = step(f"*STATIC\n{LOAD}".strip(), OUTPUT.replace("NODE FILE", "NODE FILE,NSET=TIP"))
    frd = solve(runs / "tip" / "job", partial, binary=binary)
    stages.ingest()
    dataset = simshard.open_dataset(stages.out)
    moved, (table,) = field(dataset["train"][0], "DISP"), printed_displacements(frd)
    assert np.isnan(moved[:-4]).all()
    np.testing.assert_allclose(moved[-4:], [table[node] for node in range(31, 35)], rtol=1e-5)
    assert list(dataset.schema["DISP"].components) == ["x", "y", "z"]
    assert list(dataset.schema["STRESS"].components) == ["xx", "yy", "zz", "xy", "yz", "xz"]


def test_a_stress_component_is_the_one_that_it_is_named(tmp_path):
    shear = "".join(f"{n},1,1,{z / 1e3}\n{n},2,3,0.\n" for n, (_, _, z) in NODES.items())
    sample = read(solve(tmp_path / "job", step(f"*STATIC\n*BOUNDARY\n{shear}".strip())))
    arrays = children(child(zone_of(sample), "VertexFields"), "DataArray_t")
    stress = {text_of(n, "ComponentNames"): n[1].min() for n in arrays if "STRESS" in n[0]}
    assert [name for name, least in stress.items() if least > 1] == ["xz"]


@both_encodings
def test_a_file_that_is_cut_anywhere_is_refused_by_name(binary, tmp_path):
    whole = solve(tmp_path / "job", STATIC, binary=binary).read_bytes()
    ends = {found.end() for found in re.finditer(b"\n", whole[:-1])} | set(range(0, len(whole), 97))
    for end in {*ends, len(whole) - 2} - {len(whole) - 1}:
        (tmp_path / "cut.frd").write_bytes(whole[:end])
        with pytest.raises(SampleError, match=r"cut\.frd is"):
            simshard.read_run(tmp_path / "cut.frd")


def test_a_job_that_died_after_whole_increments_is_refused(tmp_path):
    frd = solve(
        tmp_path / "job", step(f"*STATIC,DIRECT\n.1,1\n{LOAD}".strip(), options=",NLGEOM,INC=2")
    )
    assert frd.read_text().count("DISP") == 2
    with pytest.raises(SampleError, match=r"job\.frd is cut short, or its job failed"):
        simshard.read_run(frd)


def test_a_job_without_output_says_how_to_ask_for_it(tmp_path):
    with pytest.raises(SampleError, match=r"job\.frd holds no results.*\*NODE FILE"):
        simshard.read_run(solve(tmp_path / "job", step(f"*STATIC\n{LOAD}".strip(), "")))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (rb" -1        33 6[^\n]*\n", b""),
        (rb" -1         7 [^\n]*\n -2[^\n]*\n", b""),
        (rb"(\n -2) {9}1", rb"\1        99"),
        (rb"(1ALL\n)[^\n]*\n", rb"\1"),
        (rb"(1ALL\n[^\n]*)E", rb"\1x"),
        (rb" -3\n(    1PSTEP +2)", rb"\1"),
        (rb"(?s).*", rb"\g<0>\g<0>"),
    ],
    ids=["node", "element", "element's node", "values", "digit", "block's end", "two files"],
)
def test_damage_in_the_middle_is_refused_and_never_read_as_zeros(old, new, tmp_path):
    frd = solve(tmp_path / "job", STATIC)
    frd.write_bytes(re.sub(old, new, frd.read_bytes(), count=1))
    with pytest.raises(SampleError, match=r"job\.frd is cut short or damaged"):
        simshard.read_run(frd)


def test_a_file_from_windows_is_read_alike(tmp_path):
    frd = solve(tmp_path / "job", STATIC)
    sample, lines = read(frd), frd.read_bytes().splitlines()
    longer = (re.sub(rb" ?(-?\d\.\d{5}E.)", rb"\g<1>0", line) for line in lines)
    frd.write_bytes(b"\r\n".join([*longer, b""]))
    assert_same(sample, read(frd))


@both_encodings
def test_tetrahedra_may_have_nodes_of_six_digits(binary, tmp_path):
    model = "*NODE,NSET=NALL\n100001,0,0,0\n100002,1,0,0\n100003,0,1,0\n100004,0,0,1\n"
    model += "*ELEMENT,TYPE=C3D4,ELSET=E\n1,100001,100002,100003,100004\n*NSET,NSET=TIP\n100004\n"
    model += ccx_material("STEEL", "E") + "*BOUNDARY\n100001,1,3\n100002,1,3\n100003,1,3\n"
    frd = solve(tmp_path / "job", STATIC, model, binary)
    assert_matches_dat(read(frd), frd)


@both_encodings
def test_each_layer_of_a_composite_shell_is_a_cell(binary, tmp_path):
    places = ["0,0", "2,0", "2,2", "0,2", "1,0", "2,1", "1,2", "0,1"]
    model = "*NODE,NSET=NALL\n" + "".join(f"{n},{xy},0\n" for n, xy in enumerate(places, 1))
    model += "*ELEMENT,TYPE=S8R,ELSET=E\n1,1,2,3,4,5,6,7,8\n*NSET,NSET=TIP\n6\n"
    model += "".join(f"*MATERIAL,NAME={name}\n*ELASTIC\n1000,0.3\n" for name in ("SKIN", "CORE"))
    model += "*SHELL SECTION,ELSET=E,COMPOSITE\n.1,,SKIN\n.2,,CORE\n.1,,SKIN\n"
    model += "*BOUNDARY\n1,1,3\n2,1,3\n4,1,3\n"
    static = step(f"*STATIC\n{LOAD}".strip(), "*NODE FILE,OUTPUT=3D\nU\n")
    zone = zone_of(read(solve(tmp_path / "job", static, model, binary)))
    assert_straight_cells_are_in_cgns_order(zone)
    assert volumes(zone) == pytest.approx([0.4, 0.8, 0.4])


@pytest.mark.parametrize(
    ("element", "section", "direction", "flat_axis"),
    [("S4", "SHELL", 3, "None"), ("CPS4", "SOLID", 1, "")],
)
def test_a_flat_plate_that_bends_is_a_shell_and_no_2d_domain(
    element, section, direction, flat_axis, tmp_path
):
    model = "*NODE,NSET=NALL\n1,0,0,0\n2,2,0,0\n3,2,2,0\n4,0,2,0\n"
    model += f"*ELEMENT,TYPE={element},ELSET=E\n1,1,2,3,4\n*MATERIAL,NAME=M\n*ELASTIC\n1000,0.3\n"
    model += f"*{section} SECTION,ELSET=E,MATERIAL=M\n.1\n*BOUNDARY\n1,1,3\n2,1,3\n4,1,3\n"
    static = step(f"*STATIC\n*CLOAD\n3,{direction},1", "*NODE FILE,OUTPUT=2D\nU\n")
    zone = zone_of(read(solve(tmp_path / "job", static, model)))
    assert text_of(zone, "FlatAxis") == flat_axis


@pytest.mark.parametrize("case", ["frd_ascii/mesh.frd", "frd_binary/hex8_binary.frd"])
def test_real_files_match_an_independent_parser(case):
    folder = shared_data("structural")
    expected, sample = json.loads((folder / "expected.json").read_text())[case], read(folder / case)
    (block,), zone = expected["blocks"], zone_of(sample)
    assert sample.times == expected["times"]
    assert (len(points_of(zone)), len(elements_of(zone))) == (block["n_points"], block["n_cells"])
    assert_straight_cells_are_in_cgns_order(zone)
    for figures in block["fields"]:
        values = field(sample, figures["name"])
        found = [values.size, values.min(), values.max(), values.sum()]
        assert found == pytest.approx([figures[key] for key in ("size", "min", "max", "sum")])


def test_a_sweep_of_gmsh_and_ccx_goes_through_init_to_the_printed_values(init, runs, tmp_path):
    (runs / "designs.csv").write_text("run,length\nbar_1,2\nbar_2,3\n")
    for run, length in (("bar_1", 2), ("bar_2", 3)):
        (runs / run).mkdir()
        (runs / run / "mesh.geo").write_text(
            "Point(1) = {0, 0, 0};\nedge[] = Extrude {0, 1, 0} {Point{1};};\n"
            "face[] = Extrude {0, 0, 1} {Line{edge[1]};};\n"
            f"body[] = Extrude {{{length}, 0, 0}} {{Surface{{face[1]}};}};\n"
            'Physical Volume("BODY") = {body[1]};\nMesh.MeshSizeMin = 1;\nMesh.ElementOrder = 2;\n'
            'Mesh 3;\nSave "mesh.msh";\nSave "mesh.inp";\n'
        )
        run_program("gmsh", "mesh.geo", "-", cwd=runs / run)
        nodes = re.findall(r"(?m)^(\d+), (\S+), \S+, \S+$", (runs / run / "mesh.inp").read_text())
        model = "*INCLUDE,INPUT=mesh.inp\n" + ccx_material("STEEL", "BODY")
        for name, x in (("NALL", None), ("FIX", 0), ("TIP", length)):
            model += f"*NSET,NSET={name}\n"
            model += "".join(f"{node}\n" for node, own in nodes if x in (None, float(own)))
        solve(runs / run / "job", STATIC, model + "*BOUNDARY\nFIX,1,3\n")
    _, report = init()
    assert (report.quarantined, report.warnings) == ([], [])
    samples = list(simshard.open_dataset(tmp_path / "dataset")["train"])
    assert [sample["length"].item() for sample in samples] == [2, 3]
    for sample in samples:
        assert {kind for kind, _ in elements_of(zone_of(sample)).values()} == {"TETRA_10"}
        assert_straight_cells_are_in_cgns_order(zone_of(sample))
        assert_matches_dat(sample, runs / sample.run / "job.frd")


def test_init_offers_to_make_each_mode_a_sample(init, runs, tmp_path):
    solve(runs / "bar" / "job", MODES)
    shown, report = init()
    assert re.search(r"(?m)^Steps +\d modes", shown)
    assert not report.quarantined
    written = (tmp_path / "simshard.yaml").read_text()
    assert "\n# samples: {axis: mode}\n" in written
    assert "end_time" not in written
