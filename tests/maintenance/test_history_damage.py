"""Whatever blocks a command is found by `verify`, and freed by a repair."""

import json

import pytest
from in_process import invoke
from samples import contents, flip, sample, write_run, write_runs

import simshard
from simshard.cli.commands.inspection import describe_dataset
from simshard.maintenance import audit
from simshard.model.errors import DamageError, explain


@pytest.fixture(params=["sharded", "single"])
def layout(request):
    return request.param


@pytest.fixture
def dataset(stages, runs, out, layout):
    """Version 3. Only version 1 has run_0."""
    write_runs(runs, [0, 1])
    stages.ingest(layout=layout)
    stages.remove("run_0")
    write_runs(runs, [2])
    stages.ingest(layout=layout)
    return out


def first_versions(dataset, suffix):
    """Return the retired file of that kind which version 1 has."""
    (shard,) = json.loads((dataset / "versions/000001.json").read_text())["splits"]["train"][
        "shards"
    ]
    kind = {"tar": "tar", "json": "index", "parquet": "catalog"}[suffix]
    (file,) = dataset.glob(f".simshard/retired/**/*{shard[kind]['xxh3'][:16]}*.{suffix}")
    return file


def assert_nothing_is_blocked(stages, dataset):
    assert (stages.audit().ok, describe_dataset(dataset).damage) == (True, [])
    invoke("log", dataset, cwd=stages.runs)
    assert stages.compact().num_samples == {"train": 2}


@pytest.mark.parametrize("suffix", ["tar", "json"])
@pytest.mark.parametrize("how", ["emptied", "deleted"])
def test_an_older_versions_shard_is_rebuilt(stages, dataset, suffix, how):
    file, whole = first_versions(dataset, suffix), contents(dataset, ".simshard/retired/**/*")
    file.write_bytes(b"") if how == "emptied" else file.unlink()
    (damage,) = stages.audit().damage
    assert (dataset / damage.file, damage.versions) == (file, [1])
    assert describe_dataset(dataset).damage == [damage]
    repair = stages.repair()
    assert (repair.ok, repair.repaired, repair.lost_versions) == (True, [damage], [])
    assert contents(dataset, ".simshard/retired/**/*") == whole
    assert_nothing_is_blocked(stages, dataset)


def test_without_its_run_the_repair_gives_that_version_up_and_says_so(stages, dataset, runs):
    first_versions(dataset, "tar").write_bytes(b"")
    (runs / "run_0.npz").unlink()
    printed = invoke("verify", dataset, cwd=runs, status=1).stdout
    assert "version 3, is whole, but its history is damaged" in printed
    assert "needed only by version 1" in printed
    assert "History lost: version 1 " in invoke("verify", "--repair", dataset, cwd=runs).stdout
    assert stages.ids(2) == ["run_1"]
    assert_nothing_is_blocked(stages, dataset)
    # The version's manifest, tar, index and catalog outlive the compaction.
    aside = [name.partition("/")[0] for name in contents(dataset / ".simshard/set-aside")]
    assert aside == ["retired", "retired", "retired", "versions"]


@pytest.mark.parametrize("command", ["log", "report", "compact"])
@pytest.mark.parametrize("how", ["cut", "another version", "a later format"])
def test_a_damaged_copy_of_an_older_manifest_is_shown_and_freed(
    stages, dataset, runs, command, how
):
    other = (dataset / "versions/000002.json").read_bytes()
    later = other.replace(b'"format_version":1', b'"format_version":5')
    spoilt = {"cut": other[:6], "another version": other, "a later format": later}[how]
    (dataset / "versions/000001.json").write_bytes(spoilt)
    failed = invoke(command, dataset, cwd=runs.parent, status=1)
    assert failed.stderr.splitlines()[-1] == f"  simshard verify --repair {dataset}"
    (damage,) = describe_dataset(dataset).damage
    assert (damage.file, stages.audit().damage) == ("versions/000001.json", [damage])
    assert stages.repair().lost_versions == [1]
    assert_nothing_is_blocked(stages, dataset)


def test_a_missing_current_copy_after_a_damaged_one_stops_no_writer(stages, dataset, runs, layout):
    (dataset / "versions/000003.json").unlink()
    flip(dataset / "versions/000002.json", 200)
    assert [damage.versions for damage in stages.audit().damage] == [[2]]
    write_run(runs, "run_2", 50)
    assert stages.ingest(layout=layout).replaced == 1
    assert (stages.repair().lost_versions, stages.ids(1)) == ([2], ["run_0", "run_1"])
    assert_nothing_is_blocked(stages, dataset)


def test_pruning_ends_the_record_of_an_older_versions_damage(stages, dataset):
    flip(first_versions(dataset, "tar"), 600)
    assert not stages.audit().ok
    assert stages.compact(retention={"versions": 1}).damage == []


def test_history_stays_while_the_current_version_lacks_samples(stages, dataset, runs):
    for file in [first_versions(dataset, "tar"), *dataset.glob("data/**/*.tar")]:
        file.write_bytes(b"")
    for run in runs.glob("*.npz"):
        run.unlink()
    repair = stages.repair()
    assert (repair.ok, repair.lost_versions) == (False, [])
    assert [1] in [damage.versions for damage in repair.damage]


@pytest.mark.parametrize("name", ["quarantine.json", "settings.json"])
def test_a_damaged_record_of_ingests_is_found_and_set_aside(stages, dataset, runs, name, layout):
    (dataset / ".simshard" / name).write_text("{")
    with pytest.raises(DamageError) as caught:
        stages.ingest(layout=layout)
    assert "verify --repair" in explain(caught.value)
    assert name in invoke("verify", dataset, cwd=runs, status=1).stdout
    assert "set-aside" in invoke("verify", "--repair", dataset, cwd=runs).stdout
    assert contents(dataset / ".simshard/set-aside") == {name: b"{"}
    assert stages.ingest(layout=layout).version == 3
    assert_nothing_is_blocked(stages, dataset)


@pytest.mark.parametrize("suffix", ["tar", "json", "parquet"])
@pytest.mark.parametrize("writer", ["ingest", "compact"])
def test_damage_that_a_writer_meets_is_recorded_with_its_repair(stages, runs, out, writer, suffix):
    for numbers in ([0, 1], [2]):
        write_runs(runs, numbers)
        stages.ingest()
    file = min(out.glob(f"[di]*/train/*.{suffix}"))
    flip(file, 600 if suffix == "tar" else 60)
    write_run(runs, "run_1", 50)
    with pytest.raises(DamageError) as caught:
        getattr(stages, writer)()
    assert explain(caught.value).splitlines()[-1] == f"  simshard verify --repair {out}"
    assert [out / damage.file for damage in describe_dataset(out).damage] == [file]


def test_an_audit_beside_an_overwrite_finds_no_damage(stages, dataset, monkeypatch):
    def overwrite_first(folder):
        monkeypatch.undo()
        simshard.save_to_disk(dataset, sample, {"train": [5]}, overwrite=True)
        return []

    monkeypatch.setattr(audit, "manifest_damage", overwrite_first)
    result = stages.audit()
    assert (result.ok, result.version) == (True, 4)
