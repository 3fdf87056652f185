"""A run cannot pull in the bytes of a file outside the folder of runs. Shared meshes still work."""

import os
import shutil

import h5py
import numpy as np
import pytest
import zarr
from campaigns import ship_in_parts, write_netcdf
from ingests import reasons
from meshes import unpacked
from samples import flip, write_run
from test_adapters import ensight, fluent_case, fluent_data, vtkhdf
from test_exodus import two_blocks
from vtk_files import cube, listing, write

import simshard
from simshard import SampleError
from simshard.maintenance.check import check
from simshard.model.reports import IngestRefusedError

REFUSED = "which is outside the folder of runs"
SECRET = "hunter2"


def move_out(file, name, raw):
    """Give a dataset external storage in `raw`, with the values that it had."""
    with h5py.File(file, "a") as opened:
        values, attributes = opened[name][()], dict(opened[name].attrs)
        del opened[name]
        raw.write_bytes(values.tobytes())
        storage = [(str(raw), 0, values.nbytes)]
        dataset = opened.create_dataset(name, values.shape, values.dtype, external=storage)
        dataset.attrs.update({k: v for k, v in attributes.items() if k != "DIMENSION_LIST"})


def link_out(path, raw):
    """Move a file to `raw`, and leave a symbolic link."""
    shutil.move(path, raw)
    path.symlink_to(raw)


def arrays(path):
    with h5py.File(path, "w") as file:
        file["x"] = np.arange(3.0)
    return path


def xdmf(path, item):
    points = '<DataItem Dimensions="3 2">0 0 1 0 0 1</DataItem>'
    path.write_text(
        '<Xdmf xmlns:xi="http://www.w3.org/2001/XInclude"><Domain><Grid>'
        '<Topology TopologyType="Triangle"><DataItem DataType="Int" Dimensions="1 3">0 1 2'
        f'</DataItem></Topology><Geometry GeometryType="XY">{points}</Geometry>'
        f'<Attribute Name="x">{item}</Attribute></Grid></Domain></Xdmf>'
    )


def foam_case(run):
    cases = unpacked("openfoam", run.parents[1] / "cases")
    shutil.copytree(cases / "ascii", run, dirs_exist_ok=True)


def add_include(file, name):
    file.write_text(file.read_text() + f'\n#include "{name}"\n')


# Each of these writes a run that takes raw bytes from `raw`, and returns any settings it needs.


def hdf5_storage(run, raw):
    move_out(arrays(run / "a.h5"), "x", raw)


def hdf5_link_to_storage(run, raw):
    (linked := raw.parent / "other/b.h5").parent.mkdir()
    move_out(arrays(linked), "x", raw)
    with h5py.File(run / "a.h5", "w") as file:
        file["x"] = h5py.ExternalLink(str(linked), "x")


def virtual(path, source):
    layout = h5py.VirtualLayout((3,), "f8")
    layout[:] = h5py.VirtualSource(str(source), "x", (3,))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)


def hdf5_virtual_storage(run, raw):
    move_out(arrays(run / ".b.h5"), "x", raw)
    virtual(run / "a.h5", "/moved/away/.b.h5")


def hdf5_storage_behind_a_symbolic_link(run, raw):
    move_out(arrays(run / "a.h5"), "x", run / "x.raw")
    link_out(run / "x.raw", raw)


def stacked(run, raw):
    with h5py.File(run / "a.h5", "w") as file:
        file["case_1/x"] = np.arange(3.0)
    move_out(run / "a.h5", "case_1/x", raw)
    return {"samples": {"groups": "case_*"}}


def netcdf(run, raw):
    write_netcdf(run / "a.nc")
    with h5py.File(run / "a.nc", "a") as file:
        file["extra"] = np.arange(7.0)
    move_out(run / "a.nc", "extra", raw)
    return {"formats": ["netcdf"]}


def matlab(run, raw):
    with h5py.File(run / "a.mat", "w", userblock_size=512) as file:
        file["x"] = np.ones((3, 2))
    move_out(run / "a.mat", "x", raw)
    with (run / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return {"formats": ["matlab"]}


def vtk_hdf(run, raw):
    move_out(vtkhdf(cube(), run / "a.vtkhdf"), "VTKHDF/Points", raw)
    return {"formats": ["vtkhdf"]}


def fluent_mesh(run, raw):
    move_out(fluent_case(run / "a.cas.h5"), "meshes/1/faces/c1/1", raw)


def fluent_values(run, raw):
    fluent_case(run / "a.cas.h5")
    fluent_data(run / "a.dat.h5", 1)
    move_out(run / "a.dat.h5", "results/1/phase-1/cells/SV_T/1", raw)


def exodus(run, raw):
    move_out(two_blocks(run / "a.e", "NETCDF4"), "vals_nod_var1", raw)


def cgns(run, raw):
    shutil.copytree(unpacked("cgns", run.parents[1] / "cases") / "hdf5", run, dirs_exist_ok=True)
    with h5py.File(run / "grid.cgns") as file:
        name = file.visit(lambda name: name if name.endswith("CoordinateX/ data") else None)
    move_out(run / "grid.cgns", name, raw)


def xdmf_heavy_data(run, raw):
    move_out(arrays(run / "a.h5"), "x", raw)
    xdmf(run / "a.xmf", '<DataItem Format="HDF" Dimensions="3">a.h5:/x</DataItem>')


def xdmf_binary(run, raw):
    np.arange(3, dtype="f4").tofile(raw)
    name = os.path.relpath(raw, run)
    xdmf(run / "a.xmf", f'<DataItem Format="Binary" Dimensions="3">{name}</DataItem>')


def xdmf_include(run, raw):
    raw.write_text('<own><item><DataItem Dimensions="3">1 2 3</DataItem></item></own>')
    xdmf(run / "a.xmf", f'<xi:include href="{raw}" xpointer="xpointer(/own/item/DataItem)"/>')


def ensight_times(run, raw):
    case = ensight(run)
    raw.write_text("0.7 5")
    case.write_text(case.read_text().replace("time values: 0.7 5", f"time values file: {raw}"))
    return {"formats": ["ensight"]}


def openfoam_include(run, raw):
    foam_case(run)
    raw.write_text("other 1;")
    add_include(run / "0.02/p", raw)


def openfoam_parameter(run, raw):
    foam_case(run)
    raw.write_text("token 5;")
    (run / "system/own").write_text(f'#include "{raw}"')
    return {"parameters": {"openfoam": {"token": "system/own:token"}}}


def openfoam_control(run, raw):
    foam_case(run)
    raw.write_text("other 1;")
    add_include(run / "system/controlDict", raw)
    return {"checks": {"converged": True}}


def zarr_chunk(run, raw):
    zarr.create_array(run / "a.zarr", name="x", data=np.arange(3.0), compressors=None)
    link_out(run / "a.zarr/x/c/0", raw)
    return {"formats": ["zarr"]}


def shipped_part(run, raw):
    ship_in_parts(write(cube(), run / "a.vtu"))
    link_out(max(run.glob("*.part")), raw)


def run_file(run, raw):
    write_run(run, "a", 0)
    raw.write_text('{"token": 5}')
    (run / "own.json").symlink_to(raw)
    return {"parameters": {"run_file": "own.json"}}


WAYS = [
    *(hdf5_storage, hdf5_link_to_storage, hdf5_virtual_storage),
    *(hdf5_storage_behind_a_symbolic_link, stacked, netcdf, matlab, vtk_hdf, fluent_mesh),
    *(fluent_values, exodus, cgns, xdmf_heavy_data, xdmf_binary, xdmf_include, ensight_times),
    *(openfoam_include, openfoam_parameter, openfoam_control, zarr_chunk, shipped_part, run_file),
]


@pytest.fixture
def run(runs):
    (runs / "r1").mkdir()
    return runs / "r1"


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return tmp_path / "elsewhere"


def failures(stages, **settings):
    try:
        return " ".join(reasons(stages.ingest(**settings)).values())
    except IngestRefusedError as error:
        return str(error)


@pytest.mark.parametrize("way", WAYS)
def test_raw_bytes_from_outside_are_refused_until_their_folder_is_listed(
    stages, run, elsewhere, way
):
    settings = way(run, elsewhere / "private") or {}
    assert f"{elsewhere / 'private'}, {REFUSED}" in failures(stages, **settings)
    assert not (stages.out / "data").exists()
    assert failures(stages, **settings, shared_folders=[elsewhere]) == ""
    assert len(stages.ids()) == 1


@pytest.mark.parametrize("way", WAYS)
def test_raw_bytes_from_anywhere_in_the_folder_of_runs_are_read(stages, runs, run, way):
    (runs / "common").mkdir()
    settings = way(run, runs / "common/data") or {}
    assert failures(stages, **settings, exclude="common") == ""
    assert len(stages.ids()) == 1


def test_read_run_takes_raw_bytes_from_the_runs_own_folder(runs, run):
    hdf5_storage(run, run / "x.raw")
    assert simshard.read_run(run / "a.h5")["x"].tolist() == [0, 1, 2]
    hdf5_storage(run, runs / "x.raw")
    with pytest.raises(SampleError, match=REFUSED):
        simshard.read_run(run)
    assert simshard.read_run(run, shared_folders=[runs])["x"].tolist() == [0, 1, 2]


def test_hidden_files_are_not_inside(run):
    (run / ".ssh").mkdir()
    hdf5_storage(run, run / ".ssh/key")
    with pytest.raises(SampleError, match="which is hidden"):
        simshard.read_run(run / "a.h5")


def test_a_relative_name_of_storage_is_judged_where_hdf5_looks(run, elsewhere, monkeypatch):
    with h5py.File(run / "a.h5", "w") as file:
        file.create_dataset("x", (3,), "u1", external=[("x.raw", 0, 3)])
    for folder in (run, elsewhere):
        (folder / "x.raw").write_bytes(b"abc")
    monkeypatch.chdir(run)
    assert simshard.read_run(run / "a.h5")["x"].tobytes() == b"abc"
    monkeypatch.chdir(elsewhere)
    with pytest.raises(SampleError, match=f"from the current folder.*{REFUSED}"):
        simshard.read_run(run / "a.h5")


def test_names_that_cannot_be_checked_are_refused(run, elsewhere):
    (elsewhere / "private").write_bytes(b"abc")
    # All that h5py shows of this name lies inside the run.
    name = f"{run}/x/{'../x/' * 60}../../../elsewhere/private"
    (run / "x").mkdir()
    with h5py.File(run / "a.h5", "w") as file:
        file.create_dataset("x", (3,), "u1", external=[(name, 0, 3)])
    with pytest.raises(SampleError, match="too long a name"):
        simshard.read_run(run)

    space = h5py.h5s.create_simple((3,), (h5py.h5s.UNLIMITED,))
    space.select_hyperslab((0,), (h5py.h5s.UNLIMITED,), (3,), (3,))
    layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    layout.set_virtual(space, b"part_%b.h5", b"x", h5py.h5s.create_simple((3,)))
    with h5py.File(run / "a.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_DOUBLE, space, dcpl=layout)
    with pytest.raises(SampleError, match="by a pattern"):
        simshard.read_run(run)


def listed_by_vtk(run, private):
    listing(run / "a.pvd", "Collection", f'<DataSet file="{private}"/>')


def block_of_vtk(run, private):
    listing(run / "a.vtm", "vtkMultiBlockDataSet", f'<DataSet file="{private}"/>')


def linked_as_a_result(run, private):
    (run / "a.vtu").symlink_to(private)


def ensight_variable(run, private):
    ensight(run)
    (run / "a.p0").unlink()
    (run / "a.p0").symlink_to(private)


def ensight_geometry(run, private):
    case = ensight(run)
    case.write_text(case.read_text().replace("a.geo", str(private)))


def openfoam_field(run, private):
    foam_case(run)
    (run / "0.02/T").symlink_to(private)


@pytest.mark.parametrize(
    "way",
    [
        *(listed_by_vtk, block_of_vtk, linked_as_a_result),
        *(ensight_variable, ensight_geometry, openfoam_field),
    ],
)
def test_no_error_quotes_a_file_from_outside(run, elsewhere, way):
    (elsewhere / "private").write_text(f"{SECRET} {SECRET}\n" * 9)
    way(run, elsewhere / "private")
    with pytest.raises(SampleError, match=REFUSED) as caught:
        simshard.read_run(run)
    assert SECRET not in str(caught.value)


def test_no_note_quotes_a_file_from_outside(run, elsewhere):
    write_run(run, "a", 0)
    (elsewhere / "private").write_text(SECRET)
    (run / "job.e").symlink_to(elsewhere / "private")
    with pytest.warns(UserWarning, match=r"job\.e is passed over") as caught:
        sample = simshard.read_run(run)
    assert SECRET not in repr([sample["ReaderNotes"].tobytes(), *(w.message for w in caught)])


def hdf5_mesh(run, shared):
    with h5py.File(run / "a.h5", "w") as file:
        file["x"] = h5py.ExternalLink(str(arrays(shared / "mesh.h5")), "x")
        file["again"] = h5py.ExternalLink("../r1/a.h5", "x")


def virtual_mesh(run, shared):
    virtual(run / "a.h5", arrays(shared / "mesh.h5"))


def xdmf_mesh(run, shared):
    heavy = f'<DataItem Format="HDF" Dimensions="3">{arrays(shared / "mesh.h5")}:/x</DataItem>'
    (shared / "mesh.xmf").write_text(f'<?xml version="1.0"?>\n<Xdmf>{heavy}</Xdmf>')
    pointer = "xpointer(/Xdmf/DataItem)"
    xdmf(run / "a.xmf", f'<xi:include href="{shared}/mesh.xmf" xpointer="{pointer}"/>')


def vtk_mesh(run, shared):
    block_of_vtk(run, write(cube(), shared / "mesh.vtu"))


def cgns_mesh(run, shared):
    shutil.copytree(unpacked("cgns", shared / "cases") / "hdf5", run, dirs_exist_ok=True)
    link_out(run / "grid.cgns", shared / "grid.cgns")


def ensight_text(run, shared, form="ascii"):
    ensight(run, form=form)
    for name in ("a.geo", "a.p0"):
        link_out(run / name, shared / name)


def ensight_binary(run, shared):
    ensight_text(run, shared, "binary")


def openfoam_mesh(run, shared):
    foam_case(run)
    link_out(run / "constant/polyMesh", shared / "polyMesh")


def zarr_mesh(run, shared):
    zarr.create_array(run / "a.zarr", name="x", data=np.arange(3.0))
    link_out(run / "a.zarr/x", shared / "x")


@pytest.mark.parametrize(
    "way",
    [
        *(hdf5_mesh, virtual_mesh, xdmf_mesh, vtk_mesh, cgns_mesh),
        *(ensight_text, ensight_binary, openfoam_mesh, zarr_mesh),
    ],
)
def test_a_shared_mesh_may_lie_outside(stages, run, elsewhere, way):
    way(run, elsewhere)
    assert failures(stages) == ""
    assert stages.ids() == ["r1"]


@pytest.mark.parametrize("pattern", ["r1", "*/r1"])
def test_a_run_that_is_a_link_has_the_raw_bytes_in_its_own_folder(stages, runs, elsewhere, pattern):
    (run := elsewhere / "r1").mkdir()
    if pattern == "r1":
        xdmf_binary(run, run / "x.raw")
        (runs / "r1").symlink_to(run)
    else:
        xdmf_binary(run, elsewhere / "x.raw")
        (runs / "wing").symlink_to(elsewhere)
    assert failures(stages, pattern=pattern) == ""
    assert len(stages.ids()) == 1


@pytest.mark.parametrize("place", ["above", "open to all"])
def test_a_link_does_not_open_up_a_folder_above_the_runs_or_one_like_tmp(
    stages, runs, elsewhere, place
):
    folder = runs.parent if place == "above" else elsewhere
    elsewhere.chmod(0o1777)
    hdf5_storage(folder, folder / "private")
    (runs / "a.h5").symlink_to(folder / "a.h5")
    assert REFUSED in failures(stages)


def linked_copy(source, target):
    """Do what `cp -rs` does."""
    shutil.copytree(source, target, copy_function=os.symlink, dirs_exist_ok=True)


def own_include(run, raw):
    foam_case(run)
    (run / "0.02/include").mkdir()
    (run / "0.02/include/start").write_text("other 1;")
    add_include(run / "0.02/p", "include/start")


def include_among_the_fields(run, raw):
    foam_case(run)
    (run / "0.02/start").write_text("other 1;")
    add_include(run / "0.02/p", "start")


def include_by_case(run, raw):
    own_include(run, raw)
    add_include(run / "0.02/p", "$FOAM_CASE/0.02/include/start")


def own_parameters(run, raw, name="own.json"):
    write_run(run, "a", 0)
    (run / "own.json").write_text('{"speed": 5}')
    return {"parameters": {"run_file": name}}


def parameters_by_pattern(run, raw):
    return own_parameters(run, raw, "*.json")


def parameters_of_a_case(run, raw):
    foam_case(run)
    (run / "own.json").write_text('{"speed": 5}')
    return {"parameters": {"run_file": "own.json"}}


def own_chunks(run, raw):
    zarr.create_array(run / "a.zarr", name="x", data=np.arange(3.0))
    return {"formats": ["zarr"]}


def own_parts(run, raw):
    ship_in_parts(write(cube(), run / "a.vtu"))


@pytest.mark.parametrize(
    "way",
    [
        *(hdf5_storage, xdmf_binary, ensight_times, own_include, include_by_case, own_chunks),
        *(own_parts, own_parameters, parameters_by_pattern, parameters_of_a_case),
        include_among_the_fields,
    ],
)
def test_a_run_whose_files_are_all_links_has_its_own_raw_bytes(stages, run, elsewhere, way):
    (real := elsewhere / "r1").mkdir()
    settings = way(real, real / "x.raw") or {}
    linked_copy(real, run)
    assert failures(stages, **settings) == ""
    assert stages.ids() == ["r1"]


def test_runs_that_are_linked_files_have_their_parameters_beside_them(stages, runs, elsewhere):
    write_run(elsewhere, "r1", 0)
    (elsewhere / "r1.json").write_text('{"speed": 5}')
    linked_copy(elsewhere, runs)
    assert failures(stages, parameters={"run_file": "{run}.json"}) == ""


def test_a_result_in_a_linked_folder_has_the_raw_bytes_beside_it(stages, runs, run, elsewhere):
    xdmf_binary(elsewhere, elsewhere / "x.raw")
    (run / "out").symlink_to(elsewhere)
    own_include(case := runs / "r2", None)
    link_out(case / "0.02", elsewhere.with_name("template"))
    assert failures(stages) == ""
    assert stages.ids() == ["r1", "r2"]


# Each of these links a run to a result in `home`, and tries to get `home/secret.json` with it.


def swapped_binary(run, home):
    xdmf_binary(home, home / "x.raw")
    (run / "a.xmf").symlink_to(home / "a.xmf")
    (run / "x.raw").symlink_to(home / "secret.json")


def swapped_binary_of_a_file(run, home):
    run.rmdir()
    swapped_binary(run.parent, home)
    return {"pattern": "*.xmf"}


def named_by_another_result(run, home):
    (run / "mesh.h5").symlink_to(arrays(home / "mesh.h5"))
    xdmf(run / "a.xmf", f'<DataItem Format="Binary" Dimensions="3">{home}/secret.json</DataItem>')


def named_by_an_include(run, home, text='#include "{}"'):
    foam_case(run)
    add_include(run / "0.02/p", "../system/own")
    add_include(run / "0.02/p", "$chosen")
    link_out(run / "0.02/p", home / "p")
    (run / "system/own").write_text(text.format(home / "secret.json"))


def named_by_a_macro(run, home):
    named_by_an_include(run, home, 'chosen "{}";')


def renamed_parameters(run, home):
    (run / "a.h5").symlink_to(arrays(home / "a.h5"))
    (run / "own.json").symlink_to(home / "secret.json")
    return {"parameters": {"run_file": "own.json"}}


def chosen_parameters(run, home, name="*.json"):
    (home / "letters").mkdir()
    (run / "a.h5").symlink_to(arrays(home / "a.h5"))
    (run / "secret.json").symlink_to(home / "secret.json")
    return {"parameters": {"run_file": name}}


def parameters_by_id(run, home):
    return chosen_parameters(run.rename(run.with_name("secret")), home, "{run}.json")


def parameters_by_id_of_a_file(run, home):
    run.rmdir()
    run.with_name("secret.h5").symlink_to(arrays(home / "a.h5"))
    run.with_name("secret.json").symlink_to(home / "secret.json")
    return {"parameters": {"run_file": "{run}.json"}}


def parameters_for_own_results(run, home):
    write_run(run, "own", 0)
    return chosen_parameters(run, home, "secret.json")


@pytest.mark.parametrize(
    "way",
    [
        *(swapped_binary, swapped_binary_of_a_file, named_by_another_result, named_by_an_include),
        *(named_by_a_macro, renamed_parameters, chosen_parameters, parameters_by_id),
        *(parameters_by_id_of_a_file, parameters_for_own_results),
    ],
)
def test_a_link_to_a_result_gives_no_other_file_beside_it(stages, run, elsewhere, way):
    (elsewhere / "secret.json").write_text('{"token": 1234567}')
    assert f"secret.json, {REFUSED}" in failures(stages, **way(run, elsewhere) or {})


def quoted_log(run, raw):
    write_run(run, "a", 0)
    raw.write_text("a warning")
    (run / "job.e").symlink_to(raw)


@pytest.mark.parametrize("way", [xdmf_binary, stacked, run_file, openfoam_parameter, quoted_log])
def test_a_repair_that_lacks_only_a_shared_folder_says_so(stages, run, elsewhere, way):
    settings = way(run, elsewhere / "private") or {}
    stages.ingest(**settings, shared_folders=[elsewhere])
    (shard,) = stages.out.glob("data/train/*.tar")
    whole = shard.read_bytes()
    flip(shard, whole.rindex(b"\x93NUMPY") + 130)
    assert "shared_folders" in repr(stages.repair(**settings, shared_folders=[]))
    stages.repair(**settings, shared_folders=[elsewhere])
    assert shard.read_bytes() == whole


def test_check_follows_includes_within_the_folder_of_runs(stages, runs, run):
    settings = openfoam_control(run, runs / "common") | {"exclude": "common"}
    stages.ingest(**settings)
    assert check(stages.config(**settings)).failed == []


def test_a_plaid_dataset_takes_no_infos_from_outside(stages, runs, elsewhere):
    (runs / "data").mkdir()
    (elsewhere / "private").write_text(f"token: {SECRET}")
    (runs / "infos.yaml").symlink_to(elsewhere / "private")
    with pytest.raises(simshard.SimshardError, match=REFUSED):
        stages.ingest()


def test_init_follows_includes_within_the_folder_of_runs(init, run):
    foam_case(run)
    (run / "system/own").write_text("other 1;")
    add_include(run / "system/fvSchemes", "own")
    _, report = init()
    assert report.num_samples == {"train": 1}
