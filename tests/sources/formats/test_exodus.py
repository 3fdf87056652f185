"""Exodus II files, written with the netCDF library as the Exodus manual lays them out."""

import netCDF4
import numpy as np
import pytest
from meshes import (
    assert_straight_cells_are_in_cgns_order,
    elements_of,
    members_of,
    points_of,
    read_noting,
    reference,
    volumes,
    zone_of,
)

import simshard
from simshard.model.tree import as_text, child

FORMS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]
CUBE = reference("HEXA_8")
# The manual numbers a HEX27's last nodes: middle, then the faces -z, +z, -x, +x, -y, +y.
LAST = np.array([(1, 1, 1), (1, 1, 0), (1, 1, 2), (0, 1, 1), (2, 1, 1), (1, 0, 1), (1, 2, 1)]) / 2
HEX27 = np.concatenate([reference("HEXA_20"), LAST])


def write(path, points, blocks, form="NETCDF3_64BIT_OFFSET", **variables):
    """Names that start with `vals` or `time` have a step along their first axis."""
    if "coord" not in variables:
        variables |= {f"coord{x}": column for x, column in zip("xyz", points.T, strict=False)}
    variables["eb_prop1"] = 10 * np.arange(1, len(blocks) + 1)
    variables |= {f"connect{n}": nodes for n, (_, nodes) in enumerate(blocks, 1) if nodes}
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("time_step", None)
        file.createDimension("num_dim", points.shape[1])
        for name, values in variables.items():
            values = np.array(values)
            if values.dtype.kind == "U":
                values = values.astype("S40")[:, None].view("S1")
            values = values.astype("i4") if values.dtype.kind == "i" else values
            axes = [
                file.createDimension(f"{name}_{n}", size).name
                for n, size in enumerate(values.shape)
            ]
            axes[0] = "time_step" if name.startswith(("vals", "time")) else axes[0]
            file.createVariable(name, values.dtype, axes)[:] = values
        for number, (kind, _) in enumerate(blocks, 1):
            for name in {f"connect{number}", f"facconn{number}"} & variables.keys():
                file[name].elem_type = kind
    return path


def two_blocks(path, form="NETCDF3_64BIT_OFFSET", times=(0.5, 1.5)):
    points = np.concatenate([CUBE, [(0.5, 0.5, 2)]])
    steps = np.array(times)[:, None]
    return write(
        path,
        points,
        [("PYRAMID5", [[5, 6, 7, 8, 9]]), ("NULL", []), ("hex8", [list(range(1, 9))])],
        form,
        time_whole=times,
        eb_names=["roof", "", ""],
        name_nod_var=["disp_x"],
        vals_nod_var1=(steps * np.ones(9)).astype("f4"),
        name_elem_var=["stress", "damage"],
        vals_elem_var1eb1=steps * 10,
        vals_elem_var1eb3=steps * 30,
        vals_elem_var2eb3=steps / 2,
        name_glo_var=["energy", "Time"],
        vals_glo_var=steps * [2, 1],
        ns_prop1=[7],
        ns_names=["bottom"],
        node_ns1=[4, 1, 2, 3],
        ss_prop1=[7],
        ss_names=["bottom"],
        elem_ss1=[2],
        side_ss1=[5],
        name_sset_var=["flux"],
        vals_sset_var1ss1=-steps,
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_step_block_set_and_global_in_every_form_of_netcdf(tmp_path, form):
    path = two_blocks(tmp_path / "a.out", form)
    sample = simshard.read_run(path)
    zone = zone_of(sample)
    assert (sample.times, volumes(zone).round(6).tolist()) == ([0.5, 1.5], [0.333333, 1])
    assert (sample["CoordinateX", 1.5].max(), sample["disp_x", 1.5].dtype) == (1, "f4")
    assert sample["CellCenterFields/stress", 1.5].tolist() == [15, 45]
    assert sample["block_30/damage", 0.5] == [0.25]
    assert (sample["energy", 1.5], sample["Time~2", 1.5], sample["bottom/flux", 1.5]) == (
        3,
        1.5,
        -1.5,
    )
    assert members_of(child(zone, "roof")).tolist() == [1]
    assert sample["bottom_nodeset/PointList"].tolist() == [[4, 1, 2, 3]]
    (face,) = members_of(child(child(zone, "ZoneBC"), "bottom"))
    assert elements_of(zone)[face][1].tolist() == [1, 4, 3, 2]

    whole = path.read_bytes()
    for size in (*range(3, len(whole), len(whole) // 9), len(whole) - 1):
        (tmp_path / "a.e").write_bytes(whole[:size])
        with pytest.raises(simshard.SimshardError, match=r"cut short|not a whole HDF5"):
            simshard.read_run(tmp_path / "a.e")


@pytest.mark.parametrize(
    ("kind", "points", "sides"),
    [
        ("HEX27", HEX27, 6),
        ("HEX", reference("HEXA_20"), 6),
        ("WEDGE18", reference("PENTA_18"), 5),
        ("PYRAMID13", reference("PYRA_13"), 5),
        ("TETRA10", reference("TETRA_10"), 4),
    ],
)
def test_quadratic_elements_and_their_sides_which_close_them(tmp_path, kind, points, sides):
    sets = {"ss_prop1": [1], "elem_ss1": [1] * sides, "side_ss1": range(1, sides + 1)}
    path = write(tmp_path / "a.e", points, [(kind, [range(1, len(points) + 1)])], **sets)
    zone = zone_of(simshard.read_run(path))
    assert_straight_cells_are_in_cgns_order(zone)
    faces = [points_of(zone)[nodes - 1] for _, nodes in list(elements_of(zone).values())[1:]]
    assert len({face.tobytes() for face in faces}) == sides
    for face in faces:
        assert len(face) >= 6
        assert np.cross(face[1] - face[0], face[2] - face[1]) @ (face[0] - points.mean(axis=0)) > 0


def test_polyhedra_get_their_faces_turned_outwards(tmp_path):
    faces = [[1, 2, 3, 4], [5, 6, 7, 8], [1, 2, 6, 5], [4, 3, 7, 8], [1, 4, 8, 5], [2, 3, 7, 6]]
    lists = {"fa_prop1": [1], "fbconn1": np.ravel(faces), "fbepecnt1": [4] * 6}
    path = write(
        tmp_path / "a.e", CUBE, [("NFACED", [])], facconn1=range(1, 7), ebepecnt1=[6], **lists
    )
    assert volumes(zone_of(simshard.read_run(path))) == pytest.approx([1])


def test_a_shell_on_a_solid_keeps_its_own_values_and_number(tmp_path):
    blocks = [("SHELL4", [[5, 6, 7, 8]]), ("HEX8", [range(1, 9)])]
    stress = {"name_elem_var": ["s"], "vals_elem_var1eb1": [[1.0]], "vals_elem_var1eb2": [[2.0]]}
    path = write(tmp_path / "a.e", CUBE, blocks, time_whole=[0.0], elem_num_map=[70, 80], **stress)
    sample = simshard.read_run(path)
    assert [sample[f"block_10/{name}"] for name in ("s", "elem_num_map")] == [1, 70]
    assert [sample[f"CellCenterFields/{name}"] for name in ("s", "elem_num_map")] == [2, 80]


def test_an_old_file_with_its_arrays_together(tmp_path):
    square = CUBE[:4, :2]
    old = {
        "coord": square.T,
        "time_whole": [1.0],
        "vals_nod_var": [square.T],
        "name_nod_var": ["u", "v"],
    }
    sample = simshard.read_run(write(tmp_path / "a.e", square, [("QUAD4", [[1, 2, 3, 4]])], **old))
    assert np.array_equal(sample["Base_2_2/Zone/VertexFields/v"], sample["CoordinateY"])


def test_continuations_are_later_steps_and_what_is_left_out_is_said(tmp_path):
    two_blocks(tmp_path / "out.e")
    two_blocks(tmp_path / "out.e-s002", times=(1.5, 2.5))
    sample, warned = read_noting(tmp_path)
    assert sample.times == [0.5, 1.5, 2.5]
    assert "several steps at t=1.5" in warned

    edges = {"time_whole": [0.0], "vals_edge_var1ed1": [[1.0]]}
    path = write(tmp_path / "b.e", np.ones((11, 3)), [("TETRA11", [range(1, 12)])], **edges)
    assert all(words in read_noting(path)[1] for words in ("on edges", "stored as TETRA_10"))


def test_the_shares_of_a_parallel_run_are_not_taken_for_a_whole(tmp_path):
    for share in range(2):
        two_blocks(tmp_path / f"out.e.2.{share}")
    with pytest.raises(simshard.SimshardError, match="Join the shares with epu"):
        simshard.read_run(tmp_path)


def stamped(path, form, title, clock):
    with netCDF4.Dataset(two_blocks(path, form), "a") as file:
        file.title = title
        records = np.array([["adagio", "4.56", "2020/09/29", clock]], "S33")[..., None].view("S1")
        axes = [file.createDimension(f"qa_{n}", size).name for n, size in enumerate(records.shape)]
        file.createVariable("qa_records", "S1", axes)[:] = records
    return simshard.read_run(path)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_the_title_and_the_programs_are_kept(tmp_path, form):
    sample = stamped(tmp_path / "a.e", form, "Crush at 3.5 m/s", "16:59:05")
    assert as_text(sample["Title"]) == "Crush at 3.5 m/s"
    assert as_text(sample["Programs"]) == "adagio 4.56"


def test_when_and_where_a_result_was_written_does_not_hide_a_duplicate(stages, runs):
    for run, title in enumerate(["a_out.e", "cubit(c): 08/18/2009: 11:48:16"]):
        stamped(runs / f"{run}.e", "NETCDF4", title, f"16:59:0{run}")
    report = stages.ingest()
    assert (report.added, len(report.quarantined)) == (1, 1)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_variable_that_a_step_lacks_is_refused(tmp_path, form, dtype):
    cube, values = [("HEX8", [list(range(1, 9))])], np.ones((2, 8), dtype)
    path = write(
        tmp_path / "a.e",
        CUBE,
        cube,
        form,
        time_whole=[0.0, 1],
        name_nod_var=["u"],
        vals_nod_var1=values,
    )
    with netCDF4.Dataset(path, "a") as file:
        file["time_whole"][2] = 2
    with pytest.raises(simshard.SimshardError, match='"u" was not written at t=2'):
        simshard.read_run(path)


@pytest.mark.parametrize("form", ["NETCDF3_64BIT_OFFSET", "NETCDF4"])
def test_one_share_is_known_by_its_name_or_by_its_dimensions(tmp_path, form):
    with netCDF4.Dataset(two_blocks(tmp_path / "renamed.e", form), "a") as file:
        file.createDimension("num_processors", 4)
        file.createDimension("num_procs_file", 1)
    for path in (tmp_path / "renamed.e", two_blocks(tmp_path / "out.e.4.1", form)):
        with pytest.raises(simshard.SimshardError, match="one processor's share of 4"):
            simshard.read_run(path)
    assert simshard.read_run(two_blocks(tmp_path / "alone.e.1.0", form)).times == [0.5, 1.5]
