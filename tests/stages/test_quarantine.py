"""When a quarantined run is tried again, and when failures stop an ingest."""

import pytest
from ingests import NAN, reads, reasons, stored
from samples import write_run, write_runs

from simshard.cli.commands.inspection import describe_dataset
from simshard.model.reports import IngestRefusedError


def test_a_quarantined_run_is_tried_again_only_when_its_files_or_the_checks_change(
    stages, counting, runs, out
):
    settings = {"reader": counting()}
    write_runs(runs, range(3))
    write_run(runs, "nan", 7, pressure=NAN)
    write_run(runs, "cut", 8).write_bytes(b"PK")
    write_run(runs, "lost", 9).write_bytes(b"PK")
    assert set(reasons(stages.ingest(**settings))) == {"cut", "lost", "nan"}
    assert set(reasons(stages.ingest(**settings))) == {"cut", "lost", "nan"}
    assert len(reads(runs)) == 6

    write_run(runs, "cut", 8)
    assert set(reasons(stages.ingest(**settings))) == {"lost", "nan"}
    assert reads(runs).count("nan") == 1

    report = stages.ingest(**settings, checks={"fields": {"pressure": {"allow_nan": True}}})
    assert (report.added, report.failed, set(reasons(report))) == (1, 0, {"lost"})
    assert stored(out)[3:] == ["cut", "nan"]

    (runs / "lost.npz").unlink()
    assert stages.ingest(**settings).quarantined == describe_dataset(out).quarantined == []


def test_more_than_half_failing_commits_nothing_however_often_it_is_run(stages, runs, out):
    write_runs(runs, [0])
    stages.ingest()
    write_runs(runs, [1])
    write_run(runs, "bad_1", 2, pressure=NAN)
    write_run(runs, "bad_2", 3, pressure=-NAN)
    for _ in range(2):
        with pytest.raises(IngestRefusedError, match=r"2 of 3 runs failed.*Nothing was committed"):
            stages.ingest()
        assert stored(out) == ["run_0"]
    assert len(describe_dataset(out).quarantined) == 2
    assert stages.ingest(checks={"max_failed_share": 0.7}).added == 1


def test_a_lone_failure_does_not_hold_up_the_next_good_run(stages, runs):
    write_runs(runs, [0])
    stages.ingest()
    for number in (1, 2):
        write_run(runs, f"bad_{number}", number, pressure=NAN)
        with pytest.raises(IngestRefusedError, match="1 of 1 run failed"):
            stages.ingest()
    write_runs(runs, [3])
    report = stages.ingest()
    assert (report.added, len(report.quarantined)) == (1, 2)


@pytest.mark.parametrize("share", [0.5, 1])
def test_no_dataset_is_made_of_failures_alone(stages, runs, out, share):
    write_run(runs, "bad", 0, pressure=NAN)
    for _ in range(2):
        with pytest.raises(IngestRefusedError) as caught:
            stages.ingest(checks={"max_failed_share": share})
        assert "16 NaN values" in reasons(caught.value)["bad"]
    assert not (out / "manifest.json").exists()


def test_correcting_the_reader_gives_quarantined_runs_another_try(stages, counting, runs):
    write_runs(runs, range(2))
    assert stages.ingest(reader=counting("assert path.stem == 'run_0'")).added == 1
    assert stages.ingest(reader=counting()).added == 1


def test_a_duplicate_gets_in_once_its_original_has_changed(stages, runs):
    write_runs(runs, range(2))
    write_run(runs, "run_2", 0)
    assert len(stages.ingest().quarantined) == 1
    write_run(runs, "run_0", 50)
    stages.ingest()
    assert stages.ingest().num_samples == {"train": 3}


def test_a_change_to_a_module_beside_the_reader_tries_the_quarantine_again(stages, reader, runs):
    write_runs(runs, range(2))
    helper = runs.parent / "limits.py"
    helper.write_text("BAD = 'run_1'")
    own = reader(
        "import numpy, runpy\n"
        "def read(path):\n"
        f"    assert path.stem != runpy.run_path({str(helper)!r})['BAD']\n"
        "    return dict(numpy.load(path))\n"
    )
    assert len(stages.ingest(reader=own).quarantined) == 1
    helper.write_text("BAD = None")
    assert stages.ingest(reader=own).added == 1


def arrive(stages, *names, **settings):
    """Ingest these runs as `serve` would. Those whose name starts with "bad" fail."""
    for name in names:
        seed = len(list(stages.runs.glob("*.npz")))
        write_run(stages.runs, name, seed, **({"pressure": NAN} if name[:3] == "bad" else {}))
        (stages.runs / f"{name}.done").touch()
    return stages.ingest(unattended=True, finished="notify", **settings)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_unattended_one_or_two_bad_runs_stop_nothing(stages, out, share):
    arrivals = ["bad_0", "a", "bad_1", "bad_2", "b", "bad_3", "bad_4 bad_5 c", "bad_6 bad_7"]
    for names in map(str.split, arrivals):
        report = arrive(stages, *names, checks={"max_failed_share": share})
        assert report.added + report.failed == len(names)
    assert (stored(out), len(report.quarantined)) == (["a", "b", "c"], 8)


@pytest.mark.parametrize("before", [[], ["a"]])
def test_unattended_runs_that_all_fail_stop_it_though_they_come_one_by_one(stages, out, before):
    for name in (*before, "bad_0", "bad_1"):
        arrive(stages, name)
    for count in range(3, 7):
        with pytest.raises(IngestRefusedError, match=f"The last {count} runs all failed") as caught:
            arrive(stages, f"bad_{count - 1}")
        assert list(reasons(caught.value)) == [f"bad_{number}" for number in range(count)]
        assert 'bad_0: field "pressure" has 16 NaN values' in str(caught.value)
        assert arrive(stages).failed == 0
    assert (arrive(stages, "b").added, arrive(stages, "bad_9").failed) == (1, 1)
    assert stored(out) == [*before, "b"]


def test_unattended_a_run_that_has_left_the_quarantine_no_longer_counts(stages, runs):
    for name in ("a", "bad_0", "bad_1"):
        arrive(stages, name)
    (runs / "bad_0.npz").unlink()
    assert arrive(stages, "bad_2").failed == 1
    stages.remove("bad_1")
    assert arrive(stages, "bad_3").failed == 1


def test_unattended_the_limit_holds_for_many_failures_and_at_its_ends(stages):
    assert arrive(stages, "bad_0", "bad_1", "bad_2", checks={"max_failed_share": 1}).failed == 3
    with pytest.raises(IngestRefusedError, match="1 of 2 runs failed"):
        arrive(stages, "a", "bad_3", checks={"max_failed_share": 0})
    with pytest.raises(IngestRefusedError, match=r"3 of 4 runs failed.*held back: a\. Failed:\n"):
        arrive(stages, "bad_4", "bad_5")


def test_unattended_a_correction_that_is_wrong_too_stops_it_again(stages, out):
    for field, names in {"presure": "abc", "pressur": ""}.items():
        with pytest.raises(IngestRefusedError, match=f"(?s)3 runs.*{field}"):
            arrive(stages, *names, checks={"required": [field]})
        assert arrive(stages, checks={"required": [field]}).failed == 0
    assert arrive(stages, checks={"required": ["pressure"]}).added == 3
