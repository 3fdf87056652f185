"""Whatever a stage or the orchestrator loses on the way, nothing is committed without it."""

import numpy as np
import pytest
from samples import contents, write_run, write_runs

import simshard
from simshard.flows.order import Tasks
from simshard.maintenance import compact
from simshard.writing.workspace import workspace


def altering(stage, alter):
    real = getattr(Tasks(), stage)
    return Tasks(**{stage: lambda *arguments: alter(real(*arguments))})


def without_last_batch(waves):
    return [*waves[:-1], waves[-1][:-1]]


def test_a_lost_batch_fails_the_ingest_and_the_next_one_takes_it(stages, runs, out):
    write_runs(runs, range(4))
    with pytest.raises(simshard.SimshardError, match=r"1 run would be neither .*: run_3\."):
        stages.ingest(tasks=altering("validate", without_last_batch))
    assert not (out / "manifest.json").exists()
    assert stages.ingest().added == 4


def test_a_lost_replacement_does_not_pass_for_its_earlier_result(stages, runs, out):
    write_runs(runs, range(2))
    stages.ingest()
    write_run(runs, "run_1", 50, side=5)
    tasks = altering("validate", without_last_batch)
    with pytest.raises(simshard.SimshardError, match=r"neither stored nor quarantined: run_1\."):
        stages.ingest(tasks=tasks)


def test_a_run_lost_from_a_later_wave_stops_even_the_first(stages, runs, out):
    write_runs(runs, range(4))
    tasks = altering("validate", lambda waves: waves[:-1])
    with pytest.raises(simshard.SimshardError, match=r"2 runs would be .*: run_2, run_3\."):
        stages.ingest(tasks=tasks, wave_size=2 * (runs / "run_0.npz").stat().st_size)
    assert not (out / "manifest.json").exists()


def test_a_run_that_passed_but_got_no_shard_fails_the_ingest(stages, runs):
    write_runs(runs, range(3))
    tasks = altering("screen", lambda s: s.model_copy(update={"plans": s.plans[:1]}))
    with pytest.raises(simshard.SimshardError, match=r"neither stored nor quarantined: run_2\."):
        stages.ingest(tasks=tasks, shard_samples=2)


def test_a_quarantine_that_forgets_a_run_is_not_written(stages, runs, out):
    write_runs(runs, range(2))
    write_run(runs, "diverged", 7, pressure=np.full(16, np.nan))
    stages.ingest()
    before = contents(out)
    write_runs(runs, [2])
    tasks = altering("discover", lambda found: found.model_copy(update={"forgotten": ["diverged"]}))
    with pytest.raises(simshard.SimshardError, match=r"neither stored nor quarantined: diverged\."):
        stages.ingest(tasks=tasks)
    assert before.items() <= contents(out).items()


def test_a_planned_shard_that_was_not_verified_fails_the_ingest(stages, runs, out):
    real = Tasks().commit

    def without_last_shard(config, discovery, screening, verified, later_waves):
        return real(config, discovery, screening, verified[:-1], later_waves)

    write_runs(runs, range(3))
    tasks = Tasks(commit=without_last_shard)
    with pytest.raises(simshard.SimshardError, match="not the planned ones"):
        stages.ingest(tasks=tasks, shard_samples=2)
    assert not (out / "manifest.json").exists()


def test_a_compaction_whose_shards_were_not_verified_fails(stages, runs):
    for number in range(2):
        write_runs(runs, [number])
        stages.ingest()
    with workspace(stages.config()):
        merging = compact.plan_merging(stages.config())
        with pytest.raises(simshard.SimshardError, match="not the planned ones"):
            compact.commit_merging(stages.config(), merging, [])


def test_runs_that_change_while_they_are_read_wait_in_any_wave(stages, reader, runs):
    write_runs(runs, range(4))
    touching = reader(
        "import numpy, os\n"
        "def read(path):\n"
        "    if path.stem in ('run_0', 'run_3'):\n"
        "        os.utime(path, (1, 1))\n"
        "    return dict(numpy.load(path))\n"
    )
    report = stages.ingest(reader=touching, wave_size=2 * (runs / "run_0.npz").stat().st_size)
    assert (report.added, report.waiting, stages.ids()) == (2, 2, ["run_1", "run_2"])
