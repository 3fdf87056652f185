"""An ambiguity of the campaign stops an ingest. That of one odd run quarantines the run."""

import pytest

import simshard
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER

SETTLED = {"schema": {"Z": {"axes": ["point"]}}}


def write_run(runs, number, is_ambiguous):
    names = "X T Z" if is_ambiguous else "X T p"
    text = f"VARIABLES={names}\nZONE I=2 F=POINT\n0 1 2\n1 2 {number}\n"
    (runs / f"run_{number}.tec").write_text(text)


@pytest.mark.parametrize("clear", [[], [0], [3, 5]])
def test_an_ambiguous_campaign_stops_with_the_line_and_quarantines_nothing(stages, runs, clear):
    for number in range(7):
        write_run(runs, number, is_ambiguous=number not in clear)
    with pytest.raises(simshard.UsageError, match=r"(?s)^run_.: .*\n  schema: {Z: {axes: \[point"):
        stages.ingest()
    assert not (stages.out / "manifest.json").exists()
    assert LEDGER.read(LocalStore(stages.out)).quarantined == {}
    assert stages.ingest(**SETTLED).added == 7


def test_a_dry_run_stops_where_the_ingest_would(stages, runs):
    for number in range(3):
        write_run(runs, number, is_ambiguous=True)
    with pytest.raises(simshard.UsageError, match=r"schema: {Z:"):
        stages.preview()
    assert len(stages.preview(**SETTLED).add) == 3


def test_one_ambiguous_run_waits_in_quarantine_until_it_is_settled(stages, runs):
    for number in range(3):
        write_run(runs, number, is_ambiguous=False)
    stages.ingest()
    write_run(runs, 3, is_ambiguous=True)
    write_run(runs, 4, is_ambiguous=False)
    (odd,) = stages.ingest().quarantined
    assert odd.run == "run_3"
    assert "`schema: {Z: {axes: [point]}}` (a field)" in odd.reason
    report = stages.ingest(**SETTLED)
    assert (report.added, report.quarantined) == (1, [])
