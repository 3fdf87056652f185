"""OpenFOAM cases that were rerun or restarted in place. `data/make_reruns.sh` has them."""

import os
import re
import shutil
import tarfile
import time
from pathlib import Path

import pytest
from meshes import read_noting

import simshard
from simshard.model.errors import MissingFileError, SampleError
from simshard.sources.formats.openfoam.reader import read_case
from simshard.sources.formats.openfoam.stale_tables import refuse_stale_tables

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


def files_of(case):
    return sorted(path for path in case.rglob("*") if path.is_file())


def redate(case, dates):
    """Give the files the dates that they have after a move."""
    files = files_of(case)
    if dates in ("east", "west"):
        shift = 9.5 * 3600 if dates == "west" else -9.5 * 3600
        for file in files:
            os.utime(file, (0, file.stat().st_mtime + shift))
    elif dates == "whole_seconds":
        for file in files:
            os.utime(file, (0, int(file.stat().st_mtime)))
    elif dates != "kept":
        # A slow copy, a month after the run.
        start = max(file.stat().st_mtime for file in files) + 30 * 86400
        for number, file in enumerate(files if dates == "copied" else files[::-1]):
            os.utime(file, (0, start + number))


def purge(case, *patterns):
    for path in [path for pattern in patterns for path in case.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def variants(copy, name):
    """Yield a case with each kind of dates, and each combination of missing evidence."""
    # Most versions and solvers of OpenFOAM do not write the continuity error.
    for lost in ([], ["log.*"], ["**/cumulativeContErr*"], ["log.*", "**/cumulativeContErr*"]):
        for dates in ("kept", "whole_seconds", "east", "west", "copied", "copied_backwards"):
            case = copy(name)
            purge(case, *lost)
            redate(case, dates)
            yield case, lost, dates


def refusal(case):
    try:
        read_case(case, [])
    except SampleError as error:
        return str(error)
    return ""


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
    print('WRONG', name, kind, pause, [(k, sorted(v)) for k, v in wrong.items()] )
    assert wrong == {}
