"""OpenFOAM cases that were rerun or restarted in place. `data/make_reruns.sh` has them."""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from meshes import read_noting

import simshard
from simshard.model.errors import MissingFileError, SampleError
from simshard.sources.formats.openfoam.reader import read_case
from simshard.sources.formats.openfoam.stale_tables import refuse_stale_tables
from simshard.sources.formats.openfoam.table_values import with_tables
from simshard.sources.formats.openfoam.tables import read_tables

STEP = {"steady": 1, "transient": 0.1}
TO_6, TO_12 = [2, 4, 6], [2, 4, 6, 8, 10, 12]
# The steps that each case holds, and whether that is provably all that one run wrote.
GOOD = {
    "once": (TO_12, True),
    "ends_between_writes": ([3, 6, 9], False),
    "binary": (TO_6, True),
    "compressed": (TO_6, True),
    "purge_write": ([10, 12], False),
    "prepared": (TO_6, True),
    "post_processed": (TO_6, True),
    "edited_afterwards": (TO_6, False),
    "restart": (TO_12, False),
    "restart_appended": ([2, 4, 6, 9, 12], False),
    "restart_second_log": ([3, 6, 8, 10, 12], False),
    "restart_less_often": ([2, 4, 8, 12], False),
    "restart_from_earlier": (TO_12, False),
    "restart_without_log": (TO_12, False),
    "restart_at_the_end": (TO_6, False),
    "continued_in_parallel": (TO_12, False),
    "continued_in_serial": (TO_12, False),
    "decomposed": (TO_6, True),
    "decomposed_afterwards": (TO_6, True),
    "reconstructed": (TO_6, True),
    "last_reconstructed": (TO_6, True),
    "collated": (TO_6, True),
    "overwritten": (TO_12, True),
}
# The steps of the stale folders, and where those are.
STALE = {
    "last_reconstructed": ([2, 4], ""),
    "other_interval": ([2, 4], ""),
    "other_interval_appended": ([2, 4], ""),
    "double_interval": ([2, 6], ""),
    "old_processors": (TO_6, "processor*/"),
    "old_serial": (TO_6, ""),
    "shorter": ([8, 10, 12], ""),
    "then_restarted": ([2, 4], ""),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reruns")
    with tarfile.open(Path(__file__).parents[2] / "data/reruns.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=STEP)
def kind(request):
    return request.param


@pytest.fixture
def copy(originals, kind, tmp_path):
    """Copy a case with its dates."""

    def copy(name, to="case"):
        shutil.rmtree(tmp_path / to, ignore_errors=True)
        return shutil.copytree(originals / kind / name, tmp_path / to, symlinks=True)

    return copy


def moved_dates(dates):
    """Yield the dates that files have after each way of moving them."""
    yield "kept", dates
    yield "in whole seconds", [int(date) for date in dates]
    yield "from the east", [date - 9.5 * 3600 for date in dates]
    yield "from the west", [date + 9.5 * 3600 for date in dates]
    copied = [max(dates) + 30 * 86400 + number for number in range(len(dates))]
    yield "copied slowly", copied
    yield "copied backwards", copied[::-1]


def purge(case, *patterns):
    for path in [path for pattern in patterns for path in case.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def variants(copy, name):
    """Yield a case with each kind of dates, and each combination of missing evidence."""
    # Most versions and solvers of OpenFOAM do not write the continuity error.
    for lost in ([], ["log.*"], ["**/cumulativeContErr*"], ["log.*", "**/cumulativeContErr*"]):
        case = copy(name)
        purge(case, *lost)
        files = sorted(path for path in case.rglob("*") if path.is_file())
        for how, dates in moved_dates([file.stat().st_mtime for file in files]):
            for file, date in zip(files, dates, strict=True):
                os.utime(file, (date, date))
            yield case, lost, how


def refusal(case):
    try:
        read_case(case, [])
    except SampleError as error:
        return str(error)
    return ""


def edit(path, old, new):
    """Replace the first match of a pattern in a file, and keep the file's date."""
    date = path.stat().st_mtime
    text, count = re.subn(old, new, path.read_text(), count=1)
    assert count
    path.write_text(text)
    os.utime(path, (date, date))


def folder(kind, step):
    return f"{step * STEP[kind]:g}"


@pytest.mark.parametrize("name", GOOD)
def test_a_good_case_has_the_values_of_a_clean_run(originals, kind, name):
    steps, is_whole = GOOD[name]
    case = originals / kind / "good" / name
    sample, truth = read_noting(case)[0], read_noting(originals / kind / "truth")[0]
    assert sample.times == [float(folder(kind, step)) for step in (0, *steps)]
    for step in sample.times[1:]:
        key = "CellCenterFields/U_0", step
        assert sample[key] == pytest.approx(truth[key], abs=2e-3)
    assert read_case(case, []).is_whole == is_whole


@pytest.mark.parametrize("name", GOOD)
def test_a_good_case_passes_whatever_its_dates_and_without_its_log(copy, name):
    found = {(*lost, dates): refusal(case) for case, lost, dates in variants(copy, f"good/{name}")}
    assert {variant: reason for variant, reason in found.items() if reason} == {}


@pytest.mark.parametrize("pause", ["soon", "later"])
@pytest.mark.parametrize("name", STALE)
def test_the_stale_folders_of_a_rerun_are_named(copy, kind, name, pause):
    steps, place = STALE[name]
    stale, wrong = {place + folder(kind, step) for step in steps}, {}
    for case, lost, dates in variants(copy, f"{pause}/{name}"):
        found = re.search(r"do not fit: (.*?)\. Delete", refusal(case))
        named = set(found[1].split(", ")) if found else set()
        # Without a log, either copy of a time may be the stale one.
        if not (named >= stale if lost else named == stale):
            wrong[*lost, dates] = named
    assert wrong == {}


def test_a_field_that_was_made_from_the_earlier_run_is_named(copy, kind):
    assert f"fit: {folder(kind, 6)}/mag(U). " in refusal(copy("later/old_field"))


@pytest.mark.parametrize("name", ["other_interval", "shorter", "old_processors", "old_serial"])
def test_a_rerun_passes_once_the_named_folders_are_deleted(originals, copy, kind, name):
    case = copy(f"later/{name}")
    purge(case, *re.search(r"fit: (.*?)\. Delete", refusal(case))[1].split(", "))
    sample, truth = read_noting(case)[0], read_noting(originals / kind / "truth")[0]
    key = "CellCenterFields/U_0", sample.times[-1]
    assert sample[key] == pytest.approx(truth[key], abs=2e-3)
    assert read_case(case, []).is_whole


def test_a_rerun_without_a_log_that_was_killed_is_found_by_its_dates(copy, kind):
    case = copy("later/shorter")
    purge(case, "log.*")
    control = case / "system/controlDict"
    control.write_text(re.sub(r"endTime [\d.]+", "endTime 100", control.read_text()))
    assert ", ".join(folder(kind, step) for step in (8, 10, 12)) in refusal(case)


def test_an_earlier_runs_table_quarantines_a_case_only_if_it_is_asked_for(copy, stages, runs):
    copy("later/old_table", runs / "a")
    copy("truth", runs / "b")
    checks = {"max_failed_share": 1}
    (entry,) = stages.ingest(post_processing=["drag"], checks=checks).quarantined
    assert (entry.run, "postProcessing/drag/0/force.dat" in entry.reason) == ("a", True)
    assert refusal(runs / "a") == ""


def test_an_earlier_restarts_table_is_named_if_no_log_rules_it_out(copy):
    case = copy("soon/old_restart_table")
    refuse_stale_tables(case, ["drag"])
    purge(case, "log.*")
    with pytest.raises(SampleError, match=r"postProcessing/drag/(0\.)?4/force\.dat"):
        refuse_stale_tables(case, ["drag"])


@pytest.mark.parametrize("name", GOOD)
def test_the_tables_of_a_good_case_pass(copy, name):
    case = copy(f"good/{name}")
    assert refuse_stale_tables(case, ["*"]) is None
    purge(case, "log.*")
    assert refuse_stale_tables(case, ["*"]) is None


@pytest.mark.parametrize("converged", [False, True])
def test_an_ingest_quarantines_the_stale_cases_and_stores_the_others(
    copy, stages, runs, out, converged
):
    for name in ("last_reconstructed", "other_interval", "old_processors", "shorter"):
        copy(f"soon/{name}", runs / name)
    for name in ("restart", "restart_without_log", "continued_in_parallel"):
        copy(f"good/{name}", runs / name)
    checks = {"converged": converged, "allow_duplicates": True, "max_failed_share": 1}
    report = stages.ingest(checks=checks)
    assert {entry.run: "do not fit" in entry.reason for entry in report.quarantined} == (
        dict.fromkeys(["last_reconstructed", "other_interval", "old_processors", "shorter"], True)
    )
    assert len(simshard.open_dataset(out)["train"]) == 3


@pytest.mark.parametrize("kind", ["transient"])
@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("binary", []),
        ("decomposed", []),
        *(("binary", [lost]) for lost in ("0", "0.2", "0.4", "0.6", "0.[46]", "log.*")),
        *(
            ("binary", [lost])
            for lost in ("0.4/p", "0.*/p", "0*/p", "0.*/phi", "0.4/*", "constant")
        ),
        *(("decomposed", [f"processor{lost}"]) for lost in ("*", "0", "1", "*/0.4", "1/0.6")),
        ("last_reconstructed", ["processor*"]),
        ("purge_write", []),
    ],
)
def test_a_shorter_rerun_replaces_its_sample_only_if_it_is_whole(
    copy, stages, runs, out, name, lost
):
    copy("wrong", runs / "a")
    stages.ingest()
    purge(copy(f"good/{name}", runs / "a"), *lost)
    report = stages.ingest()
    is_whole = not lost and name != "purge_write"
    assert ([entry.run for entry in report.held], report.quarantined) == (
        [] if is_whole else ["a"],
        [],
    )
    assert len(simshard.open_dataset(out)["train"][0].times) == (4 if is_whole else 7)


@pytest.mark.parametrize("kind", ["steady"])
@pytest.mark.parametrize(
    "lost", ["processor0", "processor1", "processor1/4", "processor1/constant", "**/polyMesh"]
)
def test_a_missing_part_is_reported_as_a_missing_file(copy, lost):
    purge(case := copy("good/decomposed"), lost)
    with pytest.raises(MissingFileError):
        [read(time) for time, read in read_case(case, []).steps.items()]


@pytest.mark.parametrize("kind", ["transient"])
def test_only_the_stale_folders_are_named_among_uneven_steps(copy):
    for case, _, _ in variants(copy, "adjusted"):
        assert "fit: 0.37, 0.74, 1.11, 1.48. " in refusal(case)


@pytest.mark.parametrize("kind", ["steady"])
def test_a_calculated_field_has_no_values_on_an_empty_patch(copy):
    case = copy("good/once")
    # As `checkMesh -writeAllFields` writes it.
    edit(case / "2/p", "type +empty;", "type calculated; patchType empty; value nonuniform 0();")
    sample, truth = read_noting(case)[0], read_noting(copy("good/once", "truth"))[0]
    assert sample["CellCenterFields/p", 2.0] == pytest.approx(truth["CellCenterFields/p", 2.0])


@pytest.mark.parametrize("kind", ["steady"])
@pytest.mark.parametrize(
    ("step", "line"),
    [
        (5, "    Writing fields - step 1"),
        (4, "sigWriteNow : setting up write at end of the next iteration"),
    ],
)
def test_a_write_that_the_log_asks_for_is_not_stale(copy, step, line):
    case = copy("truth")
    purge(case, "[1379]", "11")
    edit(case / "system/controlDict", "writeInterval 1;", "writeInterval 2;")
    assert "fit: 5. " in refusal(case)
    edit(case / "log.simpleFoam", f"\nTime = {step}\n", f"\\g<0>{line}\n")
    assert read_case(case, []).is_whole


@pytest.mark.parametrize("kind", ["steady"])
def test_settings_that_were_edited_during_the_run_say_nothing_of_its_writes(copy):
    case = copy("good/once")
    log, control = case / "log.simpleFoam", case / "system/controlDict"
    start = log.stat().st_mtime
    edit(log, r"(?s)(.*ClockTime = )\d+", r"\g<1>600")
    os.utime(log, (start + 600, start + 600))
    edit(control, "writeInterval 2;", "writeInterval 4;")
    assert "fit: 2, 6, 10. " in refusal(case)
    os.utime(control, (start + 300, start + 300))
    assert refusal(case) == ""


def with_moving_mesh(case):
    """Give each written time its own points and the flux of their motion."""
    for flux in case.glob("0.*/phi"):
        shutil.copy(flux, flux.with_name("meshPhi"))
        flux.with_name("polyMesh").mkdir()
        shutil.copy(case / "constant/polyMesh/points", flux.with_name("polyMesh"))
    return case


@pytest.mark.parametrize("kind", ["transient"])
@pytest.mark.parametrize(
    "lost", [[], ["0.4/polyMesh"], ["0.*/polyMesh/points"], ["0.*/meshPhi", "0.4/polyMesh"]]
)
def test_a_moving_mesh_is_whole_only_with_all_its_points(copy, lost):
    purge(case := with_moving_mesh(copy("good/binary")), *lost)
    assert read_case(case, []).is_whole == (not lost)
    if len(lost) == 1:
        with pytest.raises(simshard.SampleError, match="/polyMesh/points is missing"):
            simshard.read_run(case)


@pytest.mark.parametrize("kind", ["transient"])
def test_the_points_of_an_earlier_runs_moving_mesh_are_named(copy):
    case = with_moving_mesh(copy("good/binary"))
    os.utime(case / "0.4/polyMesh/points", (0, 0))
    assert "fit: 0.4/polyMesh. " in refusal(case)


@pytest.mark.parametrize("kind", ["transient"])
@pytest.mark.parametrize("lost", ["nothing", "a function", "last rows", "all rows"])
def test_a_shorter_rerun_is_whole_only_with_its_tables(copy, stages, runs, lost):
    def with_lift(name):
        case = copy(name, runs / "a")
        shutil.copytree(case / "postProcessing/drag", case / "postProcessing/lift")
        edit(case / "system/controlDict", "functions {", "functions { lift { type forces; }")
        return case

    with_lift("wrong")
    stages.ingest(post_processing=["*"])
    case = with_lift("good/binary")
    if lost == "a function":
        purge(case, "postProcessing/lift")
    elif lost != "nothing":
        first = "0.5" if lost == "last rows" else "0.1"
        edit(case / "postProcessing/lift/0/force.dat", rf"(?s)\n{first}\s.*", "\n")
    report = stages.ingest(post_processing=["*"])
    assert [entry.run for entry in report.held] == ([] if lost == "nothing" else ["a"])
    assert with_tables(read_case(case, []), case, ["drag"], []).is_whole


def test_a_restart_without_a_log_has_the_rows_of_both_runs(copy):
    case = copy("good/restart_without_log")
    assert len(read_tables(case, ["drag"], [])["drag", "force"].times) == 12


@pytest.mark.parametrize(
    ("name", "is_good"), [("good/restart_without_log", True), ("later/shorter", False)]
)
def test_the_dates_show_a_restart_without_a_log_that_stopped_before_the_end(copy, name, is_good):
    case = copy(name)
    edit(case / "system/controlDict", r"startFrom \w+", "startFrom latestTime")
    edit(case / "system/controlDict", r"endTime [\d.]+", "endTime 100")
    assert (refusal(case) == "") == is_good


@pytest.mark.parametrize("kind", ["transient"])
def test_both_folders_are_named_if_either_uneven_step_may_be_the_write(copy):
    purge(case := copy("good/once"), "log.*")
    # The earlier run's step is the nearer one to the write at 0.4.
    shutil.copytree(case / "0.4", case / "0.39")
    edit(case / "0.39/uniform/time", r"deltaT +[\d.]+", "deltaT 0.09")
    (case / "0.4").rename(case / "0.42")
    assert "fit: 0.39, 0.42. " in refusal(case)


def test_a_restart_from_an_earlier_runs_folder_is_found_by_the_log_before_it(copy, kind):
    case = copy("good/restart_second_log")
    # The first log ends at step 3, and the folder that the second starts from is older than it.
    (log,) = case.glob("log.*Foam")
    edit(log, rf"(?s)\nTime = {folder(kind, 4)}\n.*", "\nEnd\n")
    assert refusal(case) == ""
    for path in (case / folder(kind, 6)).rglob("*"):
        os.utime(path, (0, 0))
    assert f"fit: {folder(kind, 6)}. " in refusal(case)


@pytest.mark.parametrize("kind", ["steady"])
def test_a_table_is_whole_if_no_row_was_due_at_the_last_step(copy):
    case = copy("good/once")
    table = case / "postProcessing/drag/0/force.dat"
    lines = table.read_text().splitlines(keepends=True)
    table.write_text("".join(line for line in lines if line.split()[0] in ("#", "5", "10")))
    assert with_tables(read_case(case, []), case, ["drag"], []).is_whole


def test_a_table_that_goes_on_after_the_log_is_named_without_its_date(originals, copy, kind):
    case = copy("good/binary")
    table = "postProcessing/drag/0/force.dat"
    shutil.copy(originals / kind / "wrong" / table, case / table)
    with pytest.raises(SampleError, match=f"did not write: {table}. Delete"):
        refuse_stale_tables(case, ["drag"])
