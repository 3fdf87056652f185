"""A change of `exclude` outdates the runs whose results it changes, and no others."""

import json
import shutil

import numpy as np
import pytest
from in_process import invoke
from release.a4c73ae import result_of, unpack

from simshard.config.loader import load_config
from simshard.model.handoffs import IngestOptions
from simshard.stages.discover import RunSurvey


def write(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(file, **{file.stem.strip("_0123456789"): np.full(3, float(value))})


@pytest.fixture
def campaign(runs):
    """Three folders with a log, a geometry and scratch. Only `b` has a second result."""
    for number, run in enumerate("abc"):
        write(runs / run / "flow.npz", number)
        (runs / run / "solver.log").write_text("done")
        (runs / run / "job.e").write_text("no errors")
        (runs / run / "wing.stl").write_text("solid wing\nendsolid wing\n")
        (runs / run / "scratch").mkdir()
        (runs / run / "scratch" / "restart.bin").write_bytes(b"\1\2\3")
    write(runs / "b" / "extra" / "heat.npz", 7)


def outdated(stages, **settings):
    """Return the outdated runs, once every place that counts them is seen to agree."""
    survey = RunSurvey(stages.config(**settings), IngestOptions())
    found = [run for run in survey.records.rows if survey.records[run].outdated_keys]
    file = stages.out.parent / "simshard.yaml"
    file.write_text(json.dumps({"runs": str(stages.runs), "output": str(stages.out), **settings}))

    def by_info(target):
        return json.loads(invoke("info", target, "--json", cwd=file.parent).stdout)["outdated"]

    counts = [stages.preview(**settings).outdated, by_info(file)]
    counts += [stages.ingest(**settings).outdated, by_info(stages.out)]
    assert counts == [len(found)] * 4
    return found


@pytest.mark.parametrize("is_purged", [False, True])
@pytest.mark.parametrize(
    ("exclude", "hit"),
    [
        (["bad_run"], []),
        (["*.log", "*.e", "*.stl", "scratch/", "*/tmp/*"], []),
        (["heat.npz"], ["b"]),
        (["bad_run", "extra"], ["b"]),
        (["c"], ["c"]),
        (["flow.*"], ["a", "b", "c"]),
    ],
)
def test_a_new_pattern_outdates_the_runs_whose_results_it_matches(
    stages, runs, campaign, exclude, hit, is_purged
):
    stages.ingest()
    for run in "abc" if is_purged else "":
        shutil.rmtree(runs / run)
    assert outdated(stages, exclude=exclude) == hit
    assert outdated(stages) == []


@pytest.mark.parametrize("is_purged", [False, True])
def test_taking_a_pattern_out_outdates_the_runs_that_it_had_matched(
    stages, runs, campaign, is_purged
):
    stages.ingest(exclude=["heat.npz", "*.log", "*.stl"])
    for run in "abc" if is_purged else "":
        shutil.rmtree(runs / run)
    assert outdated(stages, exclude=["extra"]) == []
    assert outdated(stages) == ["b"]


def test_a_reread_reads_only_those_and_the_recipes_do_not_count_as_mixed(stages, runs, campaign):
    stages.ingest()
    report = stages.ingest(exclude=["extra"], reread=True)
    assert (report.replaced, report.unchanged, report.outdated) == (1, 0, 0)
    assert not any("other settings" in warning for warning in report.warnings)
    assert outdated(stages) == ["b"]


def test_another_key_still_outdates_every_run(stages, campaign):
    stages.ingest()
    report = stages.ingest(exclude=["bad_run"], float32=True)
    assert (report.outdated, report.outdated_keys) == (3, ["float32"])


def test_an_excluded_result_that_came_later_counts(stages, runs, campaign):
    stages.ingest(exclude=["heat.npz"])
    write(runs / "a" / "heat.npz", 8)
    assert stages.ingest(exclude=["heat.npz"]).unchanged == 1
    assert outdated(stages) == ["a", "b"]


def test_what_a_purge_left_does_not_stand_for_the_stored_run(stages, runs, campaign):
    stages.ingest()
    shutil.rmtree(runs / "b" / "extra")
    assert stages.ingest().newly_held == 1
    assert stages.ingest(exclude=["heat.npz"]).outdated == 1
    assert stages.ingest(exclude=["heat.npz"], reread=True).gone == ["b"]


def test_a_result_is_known_by_its_content_too(stages, runs, campaign):
    (runs / "b" / "extra" / "heat.npz").rename(runs / "b" / "heat.out")
    stages.ingest()
    assert outdated(stages, exclude=["*.out"]) == ["b"]


def test_loose_files_are_named_from_the_folder_of_runs(stages, runs):
    for number, name in enumerate(["a_flow", "a_heat", "b_flow"]):
        write(runs / f"{name}.npz", number)
    settings = {"files": "{run}_*.npz"}
    stages.ingest(exclude=["a_heat.npz"], **settings)
    for file in list(runs.iterdir()):
        file.unlink()
    assert outdated(stages, exclude=["a_heat.npz", "b", "c_*"], **settings) == []
    assert outdated(stages, exclude=["a_heat.npz", "b_*"], **settings) == ["b"]
    assert outdated(stages, **settings) == ["a"]


def test_the_samples_of_a_file_of_many_go_by_that_file(stages, runs):
    for number, name in enumerate("ab"):
        np.savez(runs / f"{name}.npz", u=np.arange(6.0).reshape(2, 3) + 10 * number)
    stages.ingest(samples={"axis": 0})
    assert outdated(stages, samples={"axis": 0}, exclude=["b.npz"]) == ["b/0", "b/1"]


def test_a_reader_is_given_the_whole_folder_whatever_is_excluded(stages, campaign, reader):
    own = reader("import simshard\nread = lambda path: simshard.read_run(path / 'flow.npz')\n")
    stages.ingest(reader=own)
    assert stages.ingest(reader=own, exclude=["*.npz"]).outdated == 0


def test_without_the_record_only_files_that_are_still_there_can_tell(stages, runs, out, campaign):
    stages.ingest(exclude=["heat.npz"])
    shutil.rmtree(out / ".simshard" / "results")
    shutil.rmtree(runs / "a")
    assert outdated(stages, exclude=["bad_run"]) == ["a", "b"]
    shutil.rmtree(runs / "c")
    assert outdated(stages, exclude=["bad_run"]) == ["a", "b"]


def test_a_repair_gives_back_a_sample_from_before_the_pattern(stages, out, campaign):
    stages.ingest()
    stages.ingest(exclude=["bad_run"])
    (tar,) = out.glob("data/train/*.tar")
    stored = tar.read_bytes()
    tar.unlink()
    stages.repair(exclude=["bad_run"])
    assert tar.read_bytes() == stored
    assert outdated(stages, exclude=["bad_run"]) == []


def test_a_released_dataset_is_judged_by_its_runs_files(tmp_path, runs):
    unpack(tmp_path)
    file = tmp_path / "archive.yaml"
    file.write_text(file.read_text() + "exclude: [bad_run, run_03.npz]\n")
    assert result_of("info archive.yaml", tmp_path)["outdated"] == 1
    assert result_of("ingest archive.yaml --dry-run", tmp_path)["outdated"] == 1


def test_a_released_datasets_names_are_saved_by_its_first_ingest(stages, tmp_path):
    unpack(tmp_path)
    file = tmp_path / "archive.yaml"
    stages.ingest(**dict(load_config(file, {"workers": 0})))
    for run in (tmp_path / "runs").glob("*.npz"):
        run.unlink()
    file.write_text(file.read_text() + "exclude: [bad_run, run_03.npz]\n")
    assert result_of("info archive.yaml", tmp_path)["outdated"] == 1


def test_an_ingest_of_one_run_writes_one_part_of_the_names_and_forgets_old_ones(stages, runs, out):
    def parts():
        return {file.name: file.read_bytes() for file in out.glob(".simshard/results/*")}

    for number in range(8):
        write(runs / f"r{number}" / "flow.npz", number)
    stages.ingest()
    sizes = []
    for number in range(10, 13):
        before = parts()
        write(runs / "r0" / "flow.npz", number)
        assert stages.ingest().replaced == 1
        assert len(parts().items() - before.items()) == 1 < len(before)
        sizes.append(sum(map(len, parts().values())))
    assert sizes[0] == sizes[2]


def test_a_damaged_part_of_the_names_is_set_aside_and_made_again(stages, out, campaign):
    stages.ingest()
    for file in out.glob(".simshard/results/*"):
        file.write_text("{")
    assert stages.ingest(exclude=["bad_run"]).outdated == 0
    assert stages.audit().ok
