"""A change to any file that a run's reading has used counts as a change to the run."""

import os
import shutil

import h5py
import numpy as np
import pytest
from ingests import reads, reasons
from meshes import unpacked
from samples import write_run, write_runs
from vtk_files import cube, listing, write

import simshard
from simshard.model.handoffs import IngestOptions
from simshard.sources.entries import without_links
from simshard.stages.discover import RunSurvey
from simshard.stages.stored_runs import source_of
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER
from simshard.store.state.small_files import IDENTITIES


def hdf5(path, **items):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, item in items.items():
            file[name] = item


def target(runs, value):
    hdf5(runs.parent / "shared/target.h5", p=np.full(5, float(value)))
    os.utime(runs.parent / "shared/target.h5", (value, value))


def external_link(runs, name="a"):
    hdf5(runs / f"{name}.h5", p=h5py.ExternalLink("../shared/target.h5", "p"), q=ord(name))


def absolute_link(runs):
    hdf5(runs / "a.h5", p=h5py.ExternalLink(str(runs.parent / "shared/target.h5"), "p"))


def chain(runs):
    hdf5(runs.parent / "shared/between.h5", p=h5py.ExternalLink("target.h5", "p"))
    hdf5(runs / "a.h5", p=h5py.ExternalLink("../shared/between.h5", "p"))


def virtual_dataset(runs):
    layout = h5py.VirtualLayout((5,), float)
    layout[:] = h5py.VirtualSource("../shared/target.h5", "p", (5,))
    hdf5(runs / "a.h5")
    with h5py.File(runs / "a.h5", "a") as file:
        file.create_virtual_dataset("p", layout)


def external_storage(runs):
    with h5py.File(runs.parent / "shared/target.h5") as file:
        place = file.filename, file["p"].id.get_offset(), 40
    hdf5(runs / "a.h5")
    with h5py.File(runs / "a.h5", "a") as file:
        file.create_dataset("p", (5,), float, external=[place])


def xdmf(runs):
    (runs / "a").mkdir(parents=True)
    (runs / "a/result.xdmf").write_text(
        '<Xdmf><Domain><Grid><Topology TopologyType="Polyvertex" NumberOfElements="5"/>'
        '<Geometry GeometryType="XY"><DataItem Dimensions="5 2">0 0 1 0 2 0 3 0 4 0</DataItem>'
        '</Geometry><Attribute Name="p"><DataItem Dimensions="5" Precision="8" Format="HDF">'
        "../../shared/target.h5:/p</DataItem></Attribute></Grid></Domain></Xdmf>"
    )


RELATIVE = [external_link, chain, virtual_dataset, xdmf]


def values(out):
    return {s.run: s["p"].flat[0].item() for s in simshard.open_dataset(out)["train"]}


def survey(stages, **settings):
    return RunSurvey(stages.config(**settings), IngestOptions())


def states(stages, **settings):
    return {run: own.state for run, own in survey(stages, **settings).decisions.items()}


@pytest.fixture
def linked(stages, runs):
    """A stored run, `a`, whose `p` is a link to a file outside the folder of runs."""
    target(runs, 1)
    external_link(runs)
    stages.ingest()


@pytest.mark.parametrize("make", [*RELATIVE, absolute_link, external_storage])
def test_a_changed_target_replaces_the_sample_and_its_path_is_not_published(
    stages, runs, out, make
):
    settings = {"shared_folders": [runs.parent / "shared"]}
    target(runs, 2)
    make(runs)
    stages.ingest(**settings)
    assert stages.ingest(**settings).was_idle
    target(runs, 1)
    assert stages.ingest(**settings).replaced == 1
    assert values(out) == {"a": 1}
    assert stages.ingest(**settings).was_idle
    folder = LocalStore(out)
    assert "target" not in str(read_catalog(folder, folder.current().shards).to_pylist())


@pytest.mark.parametrize("form", ["adf", "hdf5"])
def test_a_cgns_link_is_followed(stages, runs, tmp_path, form):
    runs.mkdir(exist_ok=True)
    shutil.copytree(unpacked("cgns", tmp_path / "unpacked") / form, runs, dirs_exist_ok=True)
    stages.ingest(pattern="flow.cgns")
    assert states(stages, pattern="flow.cgns") == {"flow": "stored"}
    (runs / "grid.cgns").unlink()
    (held,) = stages.ingest(pattern="flow.cgns").held
    assert "grid.cgns" in held.reason


def test_a_file_that_a_collection_names_is_followed(stages, runs, out):
    (runs / "a").mkdir(parents=True)
    listing(runs / "a/all.pvd", "Collection", '<DataSet timestep="0" file="../../0.vtu"/>')
    for value in (1, 22):
        write(cube(value), runs.parent / "0.vtu", DataMode=0)
        stages.ingest()
        assert values(out) == {"a": value}


def test_an_openfoam_include_is_followed(stages, runs, tmp_path):
    case = shutil.copytree(unpacked("openfoam", tmp_path / "unpacked") / "ascii", runs / "a")
    with (case / "0.02/p").open("a") as field:
        field.write('\n#includeIfPresent "$FOAM_CASE/../../common"\n')
    settings = {"shared_folders": [runs.parent]}
    stages.ingest(**settings)
    assert states(stages, **settings) == {"a": "stored"}
    (runs.parent / "common").write_text("internalField uniform 7;\n")
    assert stages.ingest(**settings).replaced == 1


def test_a_marker_file_stands_for_its_whole_case(stages, runs, tmp_path):
    case = shutil.copytree(unpacked("openfoam", tmp_path / "unpacked") / "ascii", runs / "a")
    (case / "case.foam").write_text("\n")
    stages.ingest(pattern="*/case.foam")
    assert states(stages, pattern="*/case.foam") == {"a/case": "stored"}
    shutil.rmtree(case / "0.01")
    assert states(stages, pattern="*/case.foam") == {"a/case": "changed"}


def test_the_runs_in_one_file_follow_its_links(stages, runs, out):
    hdf5(runs / "all.h5", p=h5py.ExternalLink("../shared/target.h5", "p"))
    for rows in ([1, 2], [3, 4, 5]):
        hdf5(runs.parent / "shared/target.h5", p=np.outer(rows, np.ones(7 + len(rows))))
        stages.ingest(samples={"axis": 0})
        assert list(values(out).values()) == rows
        assert stages.ingest(samples={"axis": 0}).was_idle


READERS = {
    "read_run": "return simshard.read_run(path.parent / '../shared/target.h5')",
    "h5py": "return {'p': h5py.File(path)['p'][()]}",
    "generator": "p = simshard.read_run(path)['p']; yield 0, {'p': p}; yield 1, {'p': p, 'n': 1}",
}


@pytest.mark.parametrize("body", READERS.values(), ids=READERS)
def test_a_users_reader_is_followed(stages, reader, runs, out, body):
    function = reader(f"import h5py, simshard\ndef read(path):\n    {body}\n")
    external_link(runs)
    for value in (1, 2):
        target(runs, value)
        stages.ingest(reader=function)
        assert set(values(out).values()) == {value}


def test_what_a_reader_unpacks_and_deletes_is_no_link(stages, reader, runs):
    function = reader(
        "import shutil, simshard, tempfile\n"
        "def read(path):\n"
        "    with tempfile.TemporaryDirectory() as folder:\n"
        "        return simshard.read_run(shutil.copy(path, folder))\n"
    )
    write_runs(runs, [0])
    assert stages.ingest(reader=function).added == 1
    assert stages.ingest(reader=function).was_idle


def test_a_reader_may_convert_its_run_to_a_file_that_it_keeps(stages, reader, runs):
    function = reader(
        "import shutil, simshard\n"
        "def read(path):\n"
        "    return simshard.read_run(shutil.copy(path, path.parents[1]))\n"
    )
    write_runs(runs, [0])
    stages.ingest(reader=function)
    write_run(runs, "run_0", 5, side=6)
    assert stages.ingest(reader=function).replaced == 1


def test_a_run_waits_if_its_target_changes_while_it_is_read(stages, reader, runs):
    function = reader(
        "import os, simshard\n"
        "def read(path):\n"
        "    sample = simshard.read_run(path)\n"
        "    os.utime(path.parents[1] / 'shared/target.h5', (5, 5))\n"
        "    return sample\n"
    )
    target(runs, 1)
    external_link(runs)
    report = stages.ingest(reader=function)
    assert (report.added, report.changed) == (0, ["a"])
    assert stages.ingest(reader=function).added == 1


def test_a_run_waits_until_its_target_is_quiet(stages, linked, runs):
    os.utime(runs / "a.h5", (1, 1))
    stages.ingest()
    os.utime(runs.parent / "shared/target.h5")
    assert states(stages, finished={"quiet": 600}) == {"a": "waiting"}


def test_a_quarantined_run_is_tried_again_when_its_target_appears(stages, runs, out):
    write_runs(runs, range(3))
    external_link(runs)
    assert "not there" in reasons(stages.ingest())["a"]
    assert stages.ingest().was_idle
    target(runs, 1)
    assert stages.ingest().added == 1


def test_a_run_is_held_while_its_target_is_gone(stages, linked, runs, out):
    (runs.parent / "shared/target.h5").unlink()
    assert [held.run for held in stages.ingest().held] == ["a"]
    assert stages.ingest().was_idle
    target(runs, 2)
    assert (stages.ingest().held, values(out)) == ([], {"a": 2})


@pytest.mark.parametrize("content", [None, "{", '["other.h5"]'])
def test_a_run_is_read_again_if_its_list_of_links_is_lost(stages, linked, out, content):
    (file,) = out.glob(".simshard/links/*")
    file.write_text(content) if content else file.unlink()
    assert stages.ingest().unchanged == 1
    assert stages.ingest().was_idle


@pytest.mark.parametrize("make", RELATIVE)
def test_a_copied_campaign_is_unchanged_and_follows_its_own_targets(stages, tmp_path, make):
    stages.runs = tmp_path / "first/runs"
    target(stages.runs, 1)
    make(stages.runs)
    stages.ingest()
    stages.runs = shutil.copytree(tmp_path / "first", tmp_path / "second") / "runs"
    assert states(stages) == {"a": "stored"}
    target(stages.runs, 2)
    assert states(stages) == {"a": "changed"}


def test_a_copied_campaign_follows_an_absolute_link_into_the_original(stages, tmp_path, out):
    first = stages.runs = tmp_path / "first/runs"
    hdf5(first / ".target.h5", p=[1.0, 1.0])
    hdf5(first / "a.h5", p=h5py.ExternalLink(str(first / ".target.h5"), "p"))
    stages.ingest()
    stages.runs = shutil.copytree(first, tmp_path / "second")
    stages.ingest()
    hdf5(first / ".target.h5", p=[2.0, 2.0, 2.0])
    stages.ingest()
    assert values(out) == {"a": 2}


def test_a_recipe_may_drop_a_field_together_with_its_link(stages, runs, out):
    (runs / "a").mkdir(parents=True)
    target(runs, 1)
    hdf5(runs / "a/linked.h5", p=h5py.ExternalLink("../../shared/target.h5", "p"))
    hdf5(runs / "a/own.h5", q=np.arange(5.0))
    stages.ingest()
    report = stages.ingest(files=["own.h5"], reread=True)
    assert (report.replaced, report.held) == (1, [])


def test_a_repair_does_not_store_the_values_of_a_changed_target(stages, linked, runs, out):
    next(out.glob("data/*/*")).unlink()
    target(runs, 2)
    repair = stages.repair()
    assert (repair.replaced, repair.version) == ([], 1)
    assert "links to" in repair.lost[0].reason


def test_a_run_needs_its_targets_and_each_symbolic_link_on_the_way(stages, linked, runs):
    root = runs.parent.resolve()
    write_run(root / "far", "result", 0)
    (root / "between").symlink_to("far")
    (runs / "b").mkdir()
    (runs / "b/result.npz").symlink_to("../../between/result.npz")
    found = survey(stages)
    assert [found.files.needed_by(run) for run in found.runs] == [
        {root / "shared/target.h5"},
        {root / "between", root / "far/result.npz"},
    ]


def overwrite_unseen(runs, name, seed):
    """Put other content in a run's place, with the same size and modification time."""
    before = (runs / f"{name}.npz").stat()
    write_run(runs, "next", seed)
    os.utime(runs / "next.npz", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (runs / "next.npz").replace(runs / f"{name}.npz").stat().st_size == before.st_size


def test_other_content_with_the_same_size_and_time_is_read(stages, runs):
    write_runs(runs, range(3))
    stages.ingest()
    overwrite_unseen(runs, "run_1", 9)
    assert stages.ingest().replaced == 1
    assert stages.ingest().was_idle


def test_a_symbolic_link_that_leads_to_a_lookalike_is_read(stages, runs, tmp_path):
    write_runs(runs, [0])
    for seed in (1, 2):
        write_run(tmp_path / "far", str(seed), seed)
        os.utime(tmp_path / f"far/{seed}.npz", (1, 1))
    for seed in (1, 2):
        (runs / "a.npz").unlink(missing_ok=True)
        (runs / "a.npz").symlink_to(tmp_path / f"far/{seed}.npz")
        report = stages.ingest()
    assert report.replaced == 1


def test_a_campaign_with_new_permissions_is_in_doubt_until_a_reread(stages, counting, runs):
    function = counting()
    write_runs(runs, range(3))
    stages.ingest(reader=function)
    assert not survey(stages, reader=function).files.doubts
    for file in runs.iterdir():
        file.chmod(0o600)
    overwrite_unseen(runs, "run_1", 9)
    assert stages.ingest(reader=function).was_idle
    assert len(survey(stages, reader=function).files.doubts) == len(reads(runs)) == 3
    assert stages.ingest(reader=function, reread=True).replaced == 1
    assert not survey(stages, reader=function).files.doubts


def test_an_unrecorded_run_that_can_link_is_in_doubt_until_a_reread(stages, linked, runs, out):
    write_runs(runs, [0])
    stages.ingest()
    IDENTITIES.path(LocalStore(out)).unlink()
    assert stages.ingest().was_idle
    assert list(survey(stages).files.doubts) == ["a"]
    assert stages.ingest(reread=True).unchanged == 1
    assert not survey(stages).files.doubts


def as_released(stages, out, **settings):
    """Leave of the stored runs what the last release knew: a fingerprint without their links."""
    folder = LocalStore(out)
    found = survey(stages, **settings)
    confirmed = {
        run["id"]: source_of(run) | {"fingerprint": without_links(run["fingerprint"])}
        for run in found.runs
    }
    LEDGER.write(folder, found.records.ledger.model_copy(update={"confirmed": confirmed}))
    IDENTITIES.path(folder).unlink()
    shutil.rmtree(folder.private / "links")


@pytest.mark.parametrize("is_changed_before", [False, True])
@pytest.mark.parametrize("make", [*RELATIVE, absolute_link, external_storage])
def test_the_links_of_a_released_sample_are_followed(stages, runs, out, make, is_changed_before):
    settings = {"shared_folders": [runs.parent / "shared"]}
    target(runs, 1)
    make(runs)
    stages.ingest(**settings)
    as_released(stages, out, **settings)
    if not is_changed_before:
        assert stages.ingest(**settings).was_idle
    target(runs, 2)
    assert stages.ingest(**settings).replaced == 1
    assert values(out) == {"a": 2}
    assert stages.ingest(**settings).was_idle


@pytest.mark.parametrize("form", ["adf", "hdf5"])
def test_the_cgns_link_of_a_released_sample_is_followed(stages, runs, out, tmp_path, form):
    shutil.copytree(unpacked("cgns", tmp_path / "unpacked") / form, runs, dirs_exist_ok=True)
    stages.ingest(pattern="flow.cgns")
    as_released(stages, out, pattern="flow.cgns")
    (runs / "grid.cgns").touch()
    assert stages.ingest(pattern="flow.cgns").unchanged == 1
    assert stages.ingest(pattern="flow.cgns").was_idle


def test_a_released_sample_is_not_held_for_a_target_that_had_gone(stages, linked, runs, out):
    as_released(stages, out)
    (runs.parent / "shared/target.h5").unlink()
    assert stages.ingest().was_idle
