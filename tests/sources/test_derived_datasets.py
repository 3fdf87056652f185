"""A dataset as the runs of another."""

import shutil

import pytest
from in_process import invoke
from ingests import reasons
from plain import Stages
from samples import assert_same, contents, flip, sample, write_run

import simshard
from simshard import UsageError
from simshard.codec import blocks
from simshard.flows.order import Tasks
from simshard.store.local import LocalStore


@pytest.fixture
def archive(stages, runs):
    for number in range(6):
        write_run(runs, f"run_{number}", number, steps=4, mach=number / 10, wing="ab"[number % 2])
    stages.ingest(shard_samples=2)
    return stages


@pytest.fixture
def derived(archive, tmp_path):
    return Stages(archive.out, tmp_path / "derived")


def test_transforms_selections_a_filter_and_splits_apply_without_the_runs(derived, runs, out):
    shutil.rmtree(runs)
    before = contents(out)
    report = derived.ingest(
        where="mach\N{NO-BREAK SPACE}> 0.15",
        exclude=["run_5"],
        times={"last": 1},
        float32=True,
        transforms=["surface", "geometry"],
        splits={"column": "wing"},
    )
    data = simshard.open_dataset(derived.out)
    assert {name: list(split.catalog["run"]) for name, split in data.items()} == {
        "a": ["run_2", "run_4"],
        "b": ["run_3"],
    }
    edges = data["b"][0]
    assert (edges.times, edges["mach"], edges["area"].sum()) == ([0.75], 0.3, pytest.approx(4))
    assert (edges["pressure"].dtype, edges["pressure"].shape, report.warnings) == ("f4", (12,), [])
    assert "derived from: version 1 of out" in invoke("info", derived.out, cwd=out).stdout
    assert "It is derived from version 1 of out" in (derived.out / "README.md").read_text()
    assert contents(out) == before


def test_a_group_of_the_parent_stays_in_one_split(derived):
    derived.ingest(splits={"fractions": {"x": 0.5, "y": 0.5}, "group": "wing", "seed": 1})
    groups = [set(split.catalog["wing"]) for split in simshard.open_dataset(derived.out).values()]
    assert sum(map(len, groups)) == 2


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_later_ingests_take_only_what_changed_removals_included(archive, derived, runs, layout):
    settings = {"where": "mach < 0.45", "transforms": ["surface"], "shard_samples": 2}
    settings["layout"] = layout
    derived.ingest(**settings)
    archive.compact(shard_samples=100)
    assert derived.ingest(**settings).lines()[0] == "Nothing new."

    archive.remove("run_0", "run_1")
    write_run(runs, "run_2", 2, steps=4, mach=0.9, wing="a")
    write_run(runs, "run_3", 33, steps=4, mach=0.3, wing="b")
    write_run(runs, "run_6", 6, steps=4, mach=0.0)
    version = archive.ingest().version
    assert derived.preview(**settings).remove == ["run_0", "run_1", "run_2"]
    report = derived.ingest(**settings)
    assert report.lines()[0] == "Runs: 1 added, 1 replaced, 3 removed."
    assert derived.ids() == ["run_3", "run_4", "run_6"]
    manifest = LocalStore(derived.out).manifest()
    assert (manifest.parent.version, manifest.removed, derived.audit().ok) == (version, [], True)

    archive.remove("run_4")
    assert derived.ingest(**settings).removed == 1
    assert derived.ingest(**settings | {"where": None}).added == 2
    assert derived.ids() == ["run_3", "run_6", "run_2", "run_5"]


def test_samples_from_elsewhere_are_not_removed_and_a_moved_parent_is_followed(
    archive, derived, tmp_path
):
    write_run(tmp_path / "more", "extra", 99)
    derived.ingest(runs=tmp_path / "more")
    derived.ingest()
    archive.remove("run_0")
    assert derived.ingest(runs=archive.out.rename(tmp_path / "moved")).removed == 1
    assert derived.ids()[:2] == ["extra", "run_1"]


def test_a_sample_in_common_lets_no_parent_remove_those_of_another(archive, derived, tmp_path):
    low, high = (Stages(archive.out, tmp_path / name) for name in ("low", "high"))
    low.ingest(where="mach <= 0.3")
    high.ingest(where="mach >= 0.3")
    derived.ingest(runs=low.out)
    for _ in range(2):
        report = derived.ingest(runs=high.out)
        assert (report.removed, len(derived.ids())) == (0, 6)
        assert "high does not give run_0, run_1, run_2. They stay" in report.warnings[0]


def test_a_parent_that_was_moved_and_read_again_is_still_followed(archive, derived, tmp_path):
    derived.ingest()
    archive.remove("run_0")
    archive.ingest(float32=True, reread=True)
    report = derived.ingest(runs=archive.out.rename(tmp_path / "moved"))
    assert (report.replaced, report.removed) == (5, 1)
    assert "Taken out, since moved no longer gives them: run_0." in report.warnings


def test_exclude_takes_samples_out_and_a_new_rule_for_splits_is_not_ignored(derived):
    derived.ingest(where="accepted is None")
    report = derived.ingest(exclude=["run_1"], splits={"column": "wing"})
    assert (report.removed, report.outdated) == (1, 0)
    assert report.warnings[0].startswith("Stored in another split than the one now given")


def test_a_commit_during_the_ingest_gives_no_run_another_runs_sample(archive, derived):
    def validate(*arguments):
        archive.remove("run_0")
        return Tasks().validate(*arguments)

    report = derived.ingest(tasks=Tasks(validate=validate))
    assert (report.added, report.waiting, report.quarantined) == (5, 1, [])
    stored = (simshard.open_dataset(each.out)["train"] for each in (archive, derived))
    for pair in zip(*stored, strict=True):
        assert_same(*pair)


def test_a_large_sample_is_read_a_wanted_step_at_a_time(derived, out, tmp_path, monkeypatch):
    whole = sample(0, steps=4, mach=0.3)
    whole.extras = {"log.txt": "converged"}
    simshard.save_to_disk(out, lambda _: whole, {"train": ["a"]}, overwrite=True)
    small = Stages(out, tmp_path / "small")
    for times in ({}, {"start": 0.5}):
        small.ingest(times=times, reread=True)
        with monkeypatch.context() as patch:
            patch.setattr(blocks, "MAX_HELD_BYTES", 0)
            derived.ingest(times=times, reread=True)
        assert contents(derived.out, "data/**/*") == contents(small.out, "data/**/*")
    stored = simshard.open_dataset(derived.out)["train"][0]
    assert (stored.times, stored["mach"], stored.extras["log.txt"]) == (
        [0.5, 0.75],
        0.3,
        "converged",
    )


@pytest.mark.parametrize("held_bytes", [0, blocks.MAX_HELD_BYTES])
def test_what_only_the_first_step_stores_outlasts_a_later_start(
    derived, out, monkeypatch, held_bytes
):
    whole = sample(0, steps=4, mach=0.3)
    whole["steady", 0] = whole["pressure", 0] + 1
    simshard.save_to_disk(out, lambda _: whole, {"train": ["a"]}, overwrite=True)
    monkeypatch.setattr(blocks, "MAX_HELD_BYTES", held_bytes)
    derived.ingest()
    assert_same(whole, simshard.open_dataset(derived.out)["train"][0])
    derived.ingest(times={"start": 0.5}, reread=True)
    stored = simshard.open_dataset(derived.out)["train"][0]
    assert (stored.times, stored["mach"]) == ([0.5, 0.75], 0.3)
    assert stored["steady", 0.5].tolist() == whole["steady"].tolist()


def test_damage_to_a_later_step_of_a_large_parent_names_its_shard(derived, out, monkeypatch):
    whole = sample(0, steps=4, side=20)
    simshard.save_to_disk(out, lambda _: whole, {"train": ["a"]}, overwrite=True)
    (shard,) = out.glob("data/train/*.tar")
    flip(shard, shard.read_bytes().index(whole["pressure", 0.5].tobytes()))
    monkeypatch.setattr(blocks, "MAX_HELD_BYTES", 0)
    with pytest.raises(simshard.SimshardError, match=f"{shard.name}: sample_000000000 .run a.:"):
        derived.ingest()


def test_a_derived_dataset_is_repaired_from_its_parent(derived, runs):
    derived.ingest(transforms=["point_cloud"], where="mach > 0.25")
    derived.ingest(where="mach > 0.15")
    shutil.rmtree(runs)
    before = contents(derived.out, "data/**/*")
    min(derived.out.glob("data/train/*.tar")).unlink()
    assert derived.repair().ok
    assert contents(derived.out, "data/**/*") == before


def test_damage_in_the_parent_is_quarantined_until_it_is_repaired(archive, derived):
    flip(min(archive.out.glob("data/train/*.tar")), 600)
    assert "does not match its checksum" in reasons(derived.ingest())["run_0"]
    archive.repair()
    assert derived.ingest().added == 1


def test_a_parent_of_mixed_recipes_is_said_to_be(archive, derived, runs):
    write_run(runs, "run_6", 6, steps=4)
    archive.ingest(float32=True)
    assert "were made by several recipes" in derived.ingest().warnings[0]


def test_a_wrong_filter_or_column_is_named_and_removes_nothing(archive, derived):
    derived.ingest()
    with pytest.raises(UsageError, match='Did you mean "mach"'):
        derived.ingest(where="mahc > 0")
    with pytest.raises(UsageError, match="is not allowed"):
        derived.ingest(where="__import__('os').getpid()")
    with pytest.raises(simshard.SimshardError, match="all that came from it would be removed"):
        derived.ingest(where="mach > 9", finished="notify")
    with pytest.raises(simshard.SimshardError, match="No run with mach > 9 was found"):
        derived.ingest(where="mach > 9", output=derived.out.with_name("new"))
    with pytest.raises(UsageError, match=r'no parameter "wng". Did you mean "wing"'):
        derived.ingest(splits={"column": "wng"})
    with pytest.raises(UsageError, match="filters the catalog of a simshard dataset"):
        archive.ingest(where="mach > 0")
    assert len(derived.ids()) == 6


def test_problem_definitions_follow_removals_and_go_with_the_splits(derived, out, tmp_path):
    definitions = {"task": {"train_split": {"train": [0, 2]}}}
    ids = {"train": [0, 1, 2]}
    simshard.save_to_disk(out, sample, ids, pb_defs=definitions, overwrite=True)
    derived.ingest(where="position > 0")
    (kept,) = simshard.open_dataset(derived.out).problem_definitions.values()
    assert kept["train_split"] == {"train": [1]}
    other = Stages(out, tmp_path / "other")
    assert "not kept: task" in other.ingest(splits={"fractions": {"all": 1}}).warnings[0]
    assert simshard.open_dataset(other.out).problem_definitions == {}
