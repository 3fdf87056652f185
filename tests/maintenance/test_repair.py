"""Damage is named, and rebuilt from the runs."""

import shutil
import tarfile

import h5py
import numpy as np
import pytest
from commands import run
from in_process import invoke
from samples import arrays, contents, flip, write_run, write_runs

import simshard
from simshard.maintenance.remove import allow_again
from simshard.sources.formats.lazy_sample import LazySample


@pytest.fixture
def files(stages, runs, out):
    """The first of two shards, whose three samples share a mesh."""
    write_runs(runs, range(4), side=40)
    stages.ingest(shard_samples=3)
    return {kind: min(out.glob(f"*/train/train-*.{kind}")) for kind in ("tar", "json", "parquet")}


def spoil(files, number):
    pressure = arrays(number, side=40)["pressure"].tobytes()
    flip(files["tar"], files["tar"].read_bytes().index(pressure))


def test_a_flipped_byte_anywhere_names_the_shard_and_samples(stages, files):
    for file in files.values():
        size = file.stat().st_size
        for offset in [*range(0, size, size // 23), size - 1]:
            flip(file, offset)
            (damage,) = stages.audit().damage
            assert files["tar"].name in damage.problem
            assert damage.samples
            assert all("(run run_" in each for each in damage.samples)
            flip(file, offset)


HARMS = {
    "a field": lambda files: spoil(files, 1),
    "a header": lambda files: flip(files["tar"], 10),
    "the shared mesh": lambda files: flip(files["tar"], 20_000),
    "cut short": lambda files: files["tar"].write_bytes(files["tar"].read_bytes()[:90_000]),
    "no tar": lambda files: files["tar"].unlink(),
    "the index": lambda files: flip(files["json"], 50),
    "tar and index": lambda files: (spoil(files, 2), files["json"].unlink()),
    "no data folder": lambda files: shutil.rmtree(files["tar"].parents[1]),
}


@pytest.mark.parametrize("harm", HARMS)
def test_repair_gives_back_the_same_bytes_and_makes_no_version(stages, files, out, harm):
    whole = contents(out, "[!.]*/**/*")
    HARMS[harm](files)
    assert not stages.audit().ok
    repaired = stages.repair()
    assert (repaired.ok, bool(repaired.repaired), repaired.version) == (True, True, 1)
    assert contents(out, "[!.]*/**/*") == whole


@pytest.mark.parametrize("lost", [["json"], ["parquet"], ["json", "parquet"]])
def test_index_and_catalog_are_rebuilt_without_the_runs(stages, files, runs, out, lost):
    stats, away = simshard.open_dataset(out)["train"].stats, runs.rename(runs.with_name("away"))
    for kind in lost:
        files[kind].unlink()
    assert stages.repair().ok
    assert (stages.audit().ok, simshard.open_dataset(out)["train"].stats) == (True, stats)
    away.rename(runs)
    after = stages.ingest()
    assert (after.added, after.replaced, after.quarantined) == (0, 0, [])


def test_what_cannot_be_rebuilt_is_named_and_can_be_removed(stages, files, runs):
    for number in range(3):
        spoil(files, number)
    (runs / "run_0.npz").unlink()
    write_run(runs, "run_1", 50, side=40)
    failed = stages.repair()
    assert (failed.ok, {each.run: each.reason for each in failed.lost}) == (
        False,
        {"run_0": "its source is gone.", "run_1": "its source no longer gives the stored sample."},
    )
    with pytest.raises(simshard.DamageError, match=r"run_1 cannot be rebuilt.*Nothing was removed"):
        stages.remove("run_0")
    stages.remove("run_0", "run_1")
    assert stages.repair().lost_versions == [1]
    assert (stages.audit().ok, stages.ids()) == (True, ["run_2", "run_3"])


def test_a_dataset_cannot_make_a_repair_run_the_reader_it_names(
    stages, reader, runs, out, tmp_path
):
    write_runs(runs, [0])
    witness = tmp_path / "imported"
    source = (
        f"import numpy\nopen({str(witness)!r}, 'w').close()\nread = lambda p: dict(numpy.load(p))"
    )
    stages.ingest(reader=reader(source))
    witness.unlink()
    next(out.glob("data/*/*")).unlink()
    refused = run("verify", "out", "--repair", cwd=tmp_path, status=1)
    assert ("run_0: it needs your reader" in refused.stdout, witness.exists()) == (True, False)

    (tmp_path / "simshard.yaml").write_text("runs: runs\noutput: out\nreader: my_reader:read\n")
    assert "Repaired:" in run("verify", "simshard.yaml", "--repair", cwd=tmp_path).stdout
    assert stages.audit().ok


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_an_older_versions_copy_does_not_hide_damage(stages, runs, out, layout):
    for seed in (0, 1, 0):
        write_run(runs, "run_0", seed)
        stages.ingest(layout=layout)
    assert stages.ids(version=1) == ["run_0"]
    next(out.glob("data/**/*.tar")).unlink()
    assert not stages.audit().ok


@pytest.mark.parametrize("layout", ["sharded", "single"])
@pytest.mark.parametrize("lost", ["tar", "tar and catalog"])
def test_samples_that_an_older_version_has_need_no_run(stages, runs, out, layout, lost):
    for number in range(3):
        write_runs(runs, [number])
        stages.ingest(layout=layout)
    stages.compact()
    stages.remove("run_2")
    shutil.rmtree(runs)
    (tar,) = out.glob("data/**/*.tar")
    whole = tar.read_bytes()
    tar.unlink()
    if lost == "tar and catalog":
        next(out.glob("index/train/*.parquet")).unlink()
    assert (stages.repair().ok, stages.audit().ok, tar.read_bytes()) == (True, True, whole)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_damaged_header_of_an_array_is_repaired(stages, runs, out, compression):
    write_runs(runs, range(2))
    stages.ingest(compression=compression)
    (shard,) = out.glob("data/train/*.tar")
    whole = shard.read_bytes()
    with tarfile.open(shard) as tar:
        member = next(each for each in tar if "pressure.npy" in each.name)
    flip(shard, member.offset_data + 12)
    stages.repair()
    assert [each.read_bytes() for each in out.glob("data/train/*.tar")] == [whole]


# A reader whose result can change while its code and the run's files stay the same, as a library's
# does with an upgrade.
SWITCHED = """
import numpy, pathlib, simshard
def read(path):
    arrays, extras = dict(numpy.load(path)), {"log.txt": "converged"}
    exec(pathlib.Path(path.parent.parent, "change.txt").read_text())
    return simshard.Sample.from_arrays(arrays, extras=extras)
"""
SHIFT = "arrays['pressure'] = arrays['pressure'] + 1"


@pytest.fixture
def upgraded(stages, runs, out, tmp_path, reader):
    """Return a function that ingests two runs, loses their shard, and changes their reading."""

    def upgrade(change, **settings):
        write_runs(runs, range(2), steps=4)
        (tmp_path / "change.txt").write_text("")
        settings = {"reader": reader(SWITCHED)} | settings
        assert stages.ingest(**settings).added == 2
        next(out.glob("data/**/*.tar")).unlink()
        (tmp_path / "change.txt").write_text(change)
        return settings

    return upgrade


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_unchanged_runs_that_read_differently_are_stored_as_a_new_version(
    stages, out, upgraded, layout
):
    settings = upgraded(SHIFT, layout=layout, times={"stride": 2})
    repair = stages.repair(**settings | {"times": {}})
    assert (repair.ok, repair.version, repair.replaced) == (True, 2, ["run_0", "run_1"])
    stored = simshard.open_dataset(out)["train"][1]
    assert stored.times == [0, 0.5]  # by its own recipe
    assert (stored["pressure"] == arrays(1, steps=4)["pressure"][0] + 1).all()
    after = stages.ingest(**settings)
    assert (after.version, after.outdated, stages.audit().ok) == (2, 0, True)


COARSER = (
    "arrays.update(points=arrays['points'][:8], triangles=arrays['triangles'][:6], "
    "pressure=arrays['pressure'][:, :8])"
)
SHORTER = "arrays.update({k: v[:2] for k, v in arrays.items() if v.shape[:1] == (4,)})"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("arrays['p'] = arrays.pop('pressure')", "would lose Base_2_2/Zone/VertexFields/pressure"),
        ("extras.clear()", "would lose log.txt"),
        (SHORTER, "would lose 2 steps"),
        ("arrays['pressure'] = arrays['pressure'].astype('f4')", "would lose digits of"),
        (COARSER, "would lose values of"),
        ("arrays['pressure'][1, 1] = numpy.nan", "has 1 NaN value"),
    ],
    ids=["a field", "an extra", "steps", "digits", "values", "a check"],
)
def test_a_reading_that_is_worse_replaces_nothing(stages, upgraded, change, reason):
    repair = stages.repair(**upgraded(change))
    assert (repair.ok, repair.version, repair.replaced, len(repair.lost)) == (False, 1, [], 2)
    assert reason in repair.lost[0].reason


XDMF = """<Xdmf><Domain><Grid>
<Topology TopologyType="Triangle" NumberOfElements="1">
<DataItem Dimensions="1 3" NumberType="Int">0 1 2</DataItem></Topology>
<Geometry GeometryType="XY">
<DataItem Dimensions="3 2" Precision="8" Format="HDF">../../mesh.h5:/xy</DataItem></Geometry>
<Attribute Name="p"><DataItem Dimensions="3">1 2 3</DataItem></Attribute>
</Grid></Domain></Xdmf>"""


def test_old_results_are_not_put_on_a_shared_mesh_that_has_changed(stages, runs, out):
    def write_mesh(height):
        with h5py.File(runs.parent / "mesh.h5", "w") as file:
            file["xy"] = np.array([[0, 0], [1, 0], [0, height]], float)

    (runs / "a").mkdir(parents=True)
    (runs / "a/result.xdmf").write_text(XDMF)
    write_mesh(1)
    assert stages.ingest(shared_folders=[runs.parent]).added == 1
    next(out.glob("data/*/*")).unlink()
    write_mesh(2)
    repair = stages.repair()
    assert (repair.replaced, repair.version) == ([], 1)
    assert "another mesh" in repair.lost[0].reason
    write_mesh(1)
    assert (stages.repair().ok, stages.audit().version) == (True, 1)


def test_a_range_of_times_does_not_excuse_lost_steps(stages, upgraded):
    repair = stages.repair(**upgraded(SHORTER, times={"start": 0}))
    assert (repair.replaced, repair.version) == ([], 1)
    assert "would lose 2 steps" in repair.lost[0].reason


def test_a_new_reading_is_not_stored_without_the_checks_of_its_ingest(
    stages, runs, out, monkeypatch
):
    write_runs(runs, [0], steps=4)
    checks = {"end_time": 0.75}
    stages.ingest(checks=checks)
    next(out.glob("data/*/*")).unlink()
    load = LazySample.load

    def with_a_note(*arguments, **options):
        sample = load(*arguments, **options)
        sample.extras["note.txt"] = "of a later release"
        return sample

    monkeypatch.setattr(LazySample, "load", with_a_note)
    (lost,) = stages.repair().lost
    assert "your checks. Give simshard.yaml" in lost.reason
    assert stages.repair(checks=checks).replaced == ["run_0"]


def test_runs_are_not_called_gone_when_only_their_folder_is_unknown(stages, files, out):
    spoil(files, 1)
    (out / ".simshard/settings.json").write_text("{")
    said = invoke("verify", "--repair", out, cwd=out, status=1).stdout
    assert "run_1: the dataset does not record where its runs are. Give simshard.yaml" in said
    assert stages.repair(shard_samples=3).ok


def test_a_new_reading_has_to_pass_the_users_own_checks(stages, upgraded, own_code):
    check = "import simshard\ndef f(sample):\n    if 'x' in sample: raise simshard.Reject('an x')"
    settings = upgraded("arrays['x'] = 1.0", checks={"functions": [own_code(check)]})
    assert [entry.reason for entry in stages.repair(**settings).lost] == ["an x", "an x"]


@pytest.mark.parametrize("workers", [0, 1])
def test_steps_outside_the_range_of_times_are_no_loss(stages, runs, out, monkeypatch, workers):
    """The first release kept the steps within one part in a million, and no recipe."""

    def as_released(times, wanted):
        return [time for time in times if time >= wanted.start - 1e-6 * abs(wanted.start)]

    late = {"times": {"start": 1_699_999_900}}
    write_run(runs, "a", 0, steps=30, time=[1_699_997_900.0 + 100 * n for n in range(30)])
    with monkeypatch.context() as patch:
        patch.setattr("simshard.sources.read.chosen_times", as_released)
        patch.setattr("simshard.stages.generate.recipe_id", lambda recipe: None)
        stages.ingest(**late)
    assert len(simshard.open_dataset(out)["train"][0].times) == 26
    next(out.glob("data/*/*")).unlink()
    assert stages.repair(**late, workers=workers).replaced == ["a"]
    assert len(simshard.open_dataset(out)["train"][0].times) == 10


def test_a_replacement_that_cannot_be_committed_is_not_called_repaired(stages, runs, out, upgraded):
    settings = upgraded(SHIFT, shard_samples=1)
    # The statistics of a new version need the catalog of the other shard, which is beyond repair.
    for path in (*out.glob("data/train/*"), max(out.glob("index/train/*.parquet"))):
        path.unlink()
    (runs / "run_1.npz").unlink()
    repair = stages.repair(**settings)
    assert (repair.replaced, repair.repaired, len(repair.damage)) == ([], [], 3)


@pytest.mark.parametrize("shard_samples", [1, 2])
def test_replacements_that_wait_for_a_lost_run_can_be_removed_with_it(
    stages, runs, out, upgraded, shard_samples
):
    settings = upgraded(SHIFT, shard_samples=shard_samples)
    for shard in out.glob("data/train/*"):
        shard.unlink()
    (runs / "run_1.npz").unlink()
    reasons = {entry.run: entry.reason for entry in stages.repair(**settings).lost}
    assert reasons["run_1"] == "its source is gone."
    assert "can be stored once the lost runs are back" in reasons["run_0"]
    stages.remove(*reasons)
    allow_again(stages.config(**settings), ["run_0"])
    assert (stages.ingest(**settings).added, stages.repair(**settings).ok) == (1, True)
