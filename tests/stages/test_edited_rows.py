"""An edit of stored runs' rows that puts them in quarantine keeps no new run out."""

import pytest
from samples import write_runs


@pytest.mark.parametrize("edited", [",train", "99,train", "1,test"])
def test_stored_runs_with_faulty_rows_do_not_count_against_the_limit(stages, runs, edited):
    table = runs.parent / "table.csv"
    checks = {"fields": {"mach": {"max": 9}}}
    for new, row in ((range(3), "1,train"), ([3], edited)):
        write_runs(runs, new)
        rows = "".join(f"run_{number},{row}\n" for number in range(3))
        table.write_text(f"run,mach,set\n{rows}run_3,1,train\n")
        report = stages.ingest(parameters=table, splits={"column": "set"}, checks=checks)
    assert (report.added, len(report.quarantined)) == (1, 3)
