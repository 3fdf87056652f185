"""`simshard info`."""

import numpy as np
from in_process import invoke
from samples import write_run


def test_every_parameter_and_result_comes_before_the_fields(stages, runs, out):
    fields = {f"field_{n}": np.full(16, n) for n in range(50)}
    scalars = {f"scalar_{n}": np.float64(n) for n in range(45)}
    write_run(runs, "run", 0, **fields, **scalars)
    stages.ingest()
    table = invoke("info", out, cwd=out).stdout.split("\n\n")[2].splitlines()[1:]
    names = [line.split()[0].rpartition("/")[2] for line in table]
    assert set(names[:45]) == set(scalars)
    assert set(names[45:85]) <= {*fields, "pressure"}
    assert table[85:] == ["and 14 more, which --json lists"]


def test_a_damaged_ledger_is_not_taken_for_an_empty_quarantine(stages, runs, out):
    write_run(runs, "run", 0)
    stages.ingest()
    (out / ".simshard/quarantine.json").write_text("{")
    assert "quarantined and held runs are unknown" in invoke("info", out, cwd=out).stdout
