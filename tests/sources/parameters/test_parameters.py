"""The parameter table: reading it, checking it, and joining it to the runs."""

import numpy as np
import pytest
from samples import write_run, write_runs

import simshard
from simshard.checks.table import table_faults
from simshard.config.parameters import Parameters
from simshard.sources.parameters.table import read_table

CLEAN = "run,mach,cells,wing,naca\n007,0.1,9007199254740993,café,0012\n8,1500,-2,b,2412\n"
VALUES = {
    "007": {"mach": 0.1, "cells": 9007199254740993, "wing": "café", "naca": "0012"},
    "8": {"mach": 1500.0, "cells": -2, "wing": "b", "naca": "2412"},
}


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table.csv"


def values(table, content, **settings):
    table.write_bytes(content.encode() if isinstance(content, str) else content)
    read = read_table(Parameters(file=table, **settings))
    if faults := table_faults(read):
        raise ValueError("\n".join(faults))
    return {row.id: read.values_of(row) for row in read.rows}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("0.1", "0,1"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n,,,,,\n\n"),
        CLEAN.replace("1500", "1.5D+03"),
        CLEAN.replace("-2", "\N{MINUS SIGN}2"),
        CLEAN.replace(",", ";"),
        "Campaign of March\n\n" + CLEAN,
        "Wings, second round\nExported,2026,,,\n,,,,\n" + CLEAN + "# the end\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN.replace(",", "   "),
        CLEAN.replace(",", "|"),
        CLEAN.replace("run,mach,cells,wing,naca", "RUN,MACH,CELLS,WING,NACA"),
        CLEAN.replace("1500", "1\N{NARROW NO-BREAK SPACE}500"),
        CLEAN.replace("café,", '"café" ,').replace("0.1", "\N{NO-BREAK SPACE}0.1"),
        "," + CLEAN.replace("\n007", "\n0,007").replace("\n8", "\n1,8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, content):
    assert repr(values(table, content)) == repr(VALUES)


def test_the_id_column_is_the_named_one_or_has_a_usual_name(table):
    assert values(table, "k,Run ID\n1,a\n") == {"a": {"k": 1}}
    assert values(table, ",job,k\n0,a,1\n", id_column="job") == {"a": {"k": 1}}
    assert values(table, "id,job\n1,a\n", id_column="job") == {"a": {"id": 1}}


def test_a_declared_type_overrules_the_guess(table):
    found = values(
        table, "run,wing,k\na,2412,1\nb,clarky,2\n", types={"wing": "text", "k": "float"}
    )
    assert repr(found["a"]) == "{'wing': '2412', 'k': 1.0}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("run,k\na,0.5\nb,O.7\n", 'line 3, column "k": "O.7" is not a plain number'),
        ('run,k\na,"1,500"\n', 'line 2, column "k": "1,500" is not a plain number'),
        ("run;k\na;0,5\nb;1.500\n", '"1.500" is not a plain number with a decimal comma'),
        ("run;k\na;900\nb;45.000\n", 'line 3, column "k": the point in "45.000" may separate'),
        ("run,k\na,99999999999999999999\n", "not a 64-bit integer"),
        ("run,k\n,1\n", "line 2, .*the run id is empty"),
        ("run,k\na,1\nb,x\na,3\n", r'(?s)line 3, column "k".*"a" has 2 rows, on lines 2, 4'),
        ("run,k\na,0,5\n", "line 2: its 3 cells do not match the header"),
        ("run,k,m\na,1\n", "line 2: its 2 cells do not match the header"),
        ('run,k,note\na,1,"open\nb,2,x\n', "line 3: unexpected end of data"),
        ("run,k\na,05\nb,1O\n", 'line 3, column "k": "1O" is not'),
        ("run,k,k\na,1,2\n", "two columns are called k"),
        ("", "is not a table"),
        (b"PK\x03\x04\x00\x00", "is cut short, damaged or not an .xlsx"),
        (b"\x89PNG\x00\x00", "is not a text file"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line_and_column(table, content, message):
    with pytest.raises(ValueError, match=message):
        values(table, content)


def test_rows_are_joined_by_id_into_global(stages, runs, out, table):
    table.write_text(CLEAN + "spare,1,1,c,1\n", encoding="utf-8")
    for seed, name in enumerate(["007", "8", "orphan"]):
        write_run(runs, name, seed, steps=2, reynolds=1e6)
    report = stages.ingest(parameters=table)
    assert report.warnings == ["table.csv has 1 row without a run: spare."]
    (orphan,) = report.quarantined
    assert orphan.reason.startswith("table.csv has no row for it. Add one with the id orphan")

    first = simshard.open_dataset(out)["train"][0]
    assert (first.run, first["Global/mach"].tolist(), first["reynolds"][0]) == ("007", [0.1], 1e6)
    assert (first["cells"].dtype, first["cells"][0]) == (np.int64, 9007199254740993)
    assert first["wing"].tobytes().decode() == "café"


def test_a_corrected_row_replaces_only_its_run_and_a_dropped_row_nothing(stages, runs, out, table):
    write_runs(runs, range(3))
    table.write_text("run,k\nrun_0,0.5\nrun_1,1.5\nrun_2,\n")
    (empty,) = stages.ingest(parameters=table).quarantined
    assert 'field "k" has 1 NaN value' in empty.reason

    table.write_text("run,k\nrun_1,2.5\nrun_2,3.5\n")
    report = stages.ingest(parameters=table)
    assert (report.added, report.replaced, report.quarantined) == (1, 1, [])
    assert simshard.open_dataset(out)["train"].catalog["k"].tolist() == [0.5, 2.5, 3.5]

    write_runs(runs, [3])
    with pytest.raises(ValueError, match="have parameters from a table"):
        stages.ingest()


def test_a_runs_own_value_stands_and_must_agree_with_the_table(stages, runs, out, table):
    write_runs(runs, range(2), mach=np.float32(0.8))
    table.write_text("run,mach\nrun_0,0.8\nrun_1,0.9\n")
    (clash,) = stages.ingest(parameters=table).quarantined
    assert 'its own "mach" is [0.8], and the table\'s is 0.9' in clash.reason
    assert simshard.open_dataset(out)["train"][0]["mach"].dtype == np.float32


def test_a_column_called_time_is_stored_under_another_name(stages, runs, table, out):
    write_runs(runs, [0], mach=0.5)
    table.write_text("run,Time\nrun_0,1\n")
    stages.ingest(parameters=table)
    sample = simshard.open_dataset(out)["train"][0]
    assert (sample["Time~2"], sample["Time~2/OriginalName"].tobytes()) == (1, b"Time")
