"""`simshard info`."""

import json
import re

import campaigns
import numpy as np
from in_process import invoke
from samples import write_run


def rows_by_group(out):
    groups = {}
    for line in invoke("info", out, cwd=out).stdout.split("\n\n")[2].splitlines()[1:]:
        if not line.startswith(" "):
            rows = groups[line.removesuffix(":")] = []
        else:
            rows.append(re.split(r"\s{2,}", line.strip()))
    return groups


def test_inputs_and_outputs_come_first_and_a_vector_is_one_row(stages, runs, out):
    fields = {f"field{n}": np.full(16, n) for n in range(50)}
    scalars = {f"scalar{n}": np.float64(n) for n in range(45)}
    write_run(runs, "run", 0, **fields, **scalars, U=np.arange(32.0).reshape(16, 2))
    stages.ingest(
        schema={"U": {"units": "m/s", "components": ["u", "v"]}},
        problem={"inputs": ["scalar44"], "outputs": ["U"]},
    )
    groups = rows_by_group(out)
    assert list(groups) == ["Inputs", "Outputs", "Fields", "Parameters", "Mesh"]
    assert groups["Outputs"] == [
        ["U", "(point, component: 2)", "u v", "m/s", "result", "float64", "1", "0", "31"]
    ]
    assert {row[0] for row in groups["Inputs"] + groups["Parameters"]} == set(scalars)
    assert groups["Fields"][40:] == [["and 11 more, which --json lists"]]

    facts = json.loads(invoke("info", out, "--json", cwd=out).stdout)
    assert (facts["inputs"], facts["outputs"]) == (["scalar44"], ["U"])
    assert list(facts["schema"])[:2] == ["scalar44", "U"]
    assert set(facts["schema"]["U"].pop("paths")) < facts["features"]["train"].keys()
    assert facts["schema"]["U"] == {
        "axes": ["point", "component"],
        "shape": [None, 2],
        "components": ["u", "v"],
        "units": "m/s",
        "origin": "result",
    }


def test_function_objects_do_not_hide_the_fields(stages, runs, out):
    campaigns.openfoam(runs)
    stages.ingest(pattern="run_1", post_processing=["drag", "residuals", "sensors"])
    groups = rows_by_group(out)
    assert next(iter(groups)) == "Fields"
    assert {row[0] for row in groups["Fields"]} == {"U", "p"}
    assert sum(map(len, groups.values())) < 35


def test_a_damaged_ledger_is_not_taken_for_an_empty_quarantine(stages, runs, out):
    write_run(runs, "run", 0)
    stages.ingest()
    (out / ".simshard/quarantine.json").write_text("{")
    assert "quarantined and held runs are unknown" in invoke("info", out, cwd=out).stdout
