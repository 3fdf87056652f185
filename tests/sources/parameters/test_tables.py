"""Parameters from workbooks, Parquet and JSON, from each run, and from its name."""

import json
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest
from manual import blocks
from samples import write_run, write_runs
from test_parameters import VALUES, values

import simshard
from simshard.checks.settings import check_settings
from simshard.config.settings import Config
from simshard.config.sources import SourceConfig
from simshard.model.errors import UsageError
from simshard.sources.entries import Entry
from simshard.sources.parameters.join import join_parameters
from simshard.sources.parameters.matching import match
from simshard.sources.runs import list_runs

RECORDS = [{"run": run, **own} for run, own in VALUES.items()]
FRAME = pd.DataFrame(RECORDS)


def saved(path, save):
    save(path)
    return values(path, path.read_bytes())


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.parquet", FRAME.to_parquet),
        ("t.parquet", FRAME.set_index("run").astype({"mach": "f4"}).to_parquet),
        ("t.json", FRAME.to_json),
        ("t.json", lambda path: FRAME.to_json(path, orient="records")),
        ("t.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("t.json", lambda path: path.write_text(json.dumps(VALUES), "utf-16")),
        ("t.json", lambda path: path.write_text(json.dumps(FRAME.to_dict("list")))),
        ("t.json", lambda path: path.write_text(json.dumps({"study": "a", "runs": RECORDS}))),
    ],
)
def test_a_table_reads_the_same_from_any_format(tmp_path, name, save):
    assert repr(saved(tmp_path / name, save)) == repr(VALUES)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet["B4"].number_format = "000"
    book.save(path)
    return path.read_bytes()


def test_a_workbook_with_a_title_a_margin_and_padded_ids(tmp_path):
    path = tmp_path / "t.xlsx"
    rows = [
        ["Wings"],
        [],
        [None, "Run ", "mach", "ok"],
        [None, 7, 0.1, True],
        [],
        [None, 8, "2", False],
    ]
    found = values(path, workbook(path, notes=[["nothing here"]], plan=rows))
    assert found == {"007": {"mach": 0.1, "ok": "true"}, "8": {"mach": 2.0, "ok": "false"}}

    both = workbook(path, plan=rows, old=[["run", "k"], ["a", "=1+1"]])
    assert values(path, both, sheet="plan") == found
    with pytest.raises(UsageError, match="row 2, column B: its formula has no saved result"):
        values(path, both, sheet="old")
    with pytest.raises(
        UsageError, match=r"has the tables plan, old\. Name one in parameters\.sheet"
    ):
        values(path, workbook(path, plan=rows, old=rows))
    with pytest.raises(ValueError, match=r't.xlsx, row 3, column "k": "O.7" is not'):
        values(path, workbook(path, plan=[["run", "k"], ["a", 0.5], ["b", "O.7"]]))


def test_without_openpyxl_the_error_says_what_to_install(tmp_path, monkeypatch):
    content = workbook(tmp_path / "t.xlsx", plan=[["run", "k"]])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UsageError, match=r'pip install "simshard\[excel\]"'):
        values(tmp_path / "t.xlsx", content)


def test_text_stays_text(tmp_path):
    assert values(tmp_path / "t.json", '[{"run": 1, "naca": "2412"}]') == {"1": {"naca": "2412"}}
    content = "run,mesh,day,on\na,coarse,05.01.2026,no\nb,fine,06.01.2026,NA\nc,2,,TRUE\n"
    found = values(tmp_path / "t.csv", content)
    assert [found[run][name] for run, name in zip("cab", found["a"], strict=True)] == [
        "2",
        "05.01.2026",
        "NA",
    ]


def test_a_header_in_another_case_is_spelt_as_the_configuration_has_it(tmp_path):
    settings = {"id_column": "job", "types": {"Re": "float"}, "ranges": {"wall_T": {"min": 0}}}
    found = values(tmp_path / "t.csv", "RE,JOB,WALL T,T,t\n1,a,2,3,4\n", **settings)
    assert repr(found) == repr({"a": {"Re": 1.0, "wall_T": 2, "T": 3, "t": 4}})


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("t.csv", b"run,k\n" + b"x" * 20_000_000, "larger than 20 MB"),
        ("t.csv", b"run" + b",k" * 1001, "more than 1,000 columns"),
        ("t.csv", b"run,k\n" + b"a,1\n" * 200_010, "more than 200,000 rows"),
        ("t.json", b"[" * 100_000, "nested more than 16 deep"),
        ("t.json", b"[" + b'{"a":' * 20 + b"1" + b"}" * 20 + b"]", "nested more than 16 deep"),
    ],
    ids=range(5),
)
def test_a_table_beyond_the_limits_is_refused(tmp_path, name, content, limit):
    with pytest.raises(UsageError, match=f"{limit}, which is the limit"):
        values(tmp_path / name, content)


def test_a_workbook_that_unpacks_to_too_much_is_not_opened(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.filelist[0].file_size = 10**9
    with pytest.raises(UsageError, match="unpacks to more than 200 MB"):
        values(tmp_path / "t.xlsx", (tmp_path / "t.xlsx").read_bytes())


@pytest.mark.parametrize(
    ("rows", "runs", "expected"),
    [
        ("7 8.0", "run_007 run_008 run_070", {"run_007": "7", "run_008": "8.0"}),
        ("7", "007", {"007": "7"}),
        ("007 7", "007 7", {"007": "007", "7": "7"}),
        ("RUN_7 runs/b.vtu", "run_007 b", {"run_007": "RUN_7", "b": "runs/b.vtu"}),
        ("1 2", "wing2d_01 wing2d_02", {"wing2d_01": "1", "wing2d_02": "2"}),
        ("7", "7 run_007", {"7": "7"}),
        ("2 7", "case7_v2", {}),
        ("7", "run_007 test_007", {}),
        ("7 07", "run_007", {}),
        ("m0.5", "m0.05", {}),
    ],
)
def test_a_row_finds_its_run_only_where_one_fits(rows, runs, expected):
    assert match(rows.split(), runs.split()).rows == expected


def configured(runs, **settings):
    return Config(runs=runs, output=runs.parent / "out", **settings)


def join(runs, **parameters):
    config = configured(runs, parameters=parameters)
    return join_parameters(config, list_runs(config, config.output), ())


def test_a_doubtful_row_is_named_with_its_file_line_and_column(runs, tmp_path):
    for name in ("run_007", "test_007"):
        write_run(runs, name, 0)
    (tmp_path / "t.csv").write_text("id,k\n7,1\n")
    found = join(runs, file=tmp_path / "t.csv")
    assert found.problems["run_007"].startswith(
        't.csv, line 2, column "id": 7 could mean run_007, test_007'
    )
    assert found.values == {}


def test_everything_wrong_with_a_table_is_reported_at_once(runs, tmp_path):
    write_runs(runs, range(4))
    (tmp_path / "t.csv").write_text("run,k\n0,1\n1,-1\n0,2\n8,1\n9,x\n")
    config = configured(runs, parameters={"file": tmp_path / "t.csv", "ranges": {"k": {"min": 0}}})
    with pytest.raises(UsageError) as refused:
        check_settings(config)
    for words in (
        'line 3, column "k": -1 is below 0',
        'run "0" has 2 rows, on lines 2, 4',
        'line 6, column "k": "x" is not',
        "no row for 2 runs: run_2, run_3",
        "2 rows without a run: 8, 9",
    ):
        assert words in str(refused.value)


SCHEMA = """import pandera.pandas as pa
class read(pa.DataFrameModel):
    mach: float = pa.Field(le=1)
    wing: str = pa.Field(isin=["naca", "rae"])
"""


def test_the_users_schema_is_checked_and_only_checking_imports_it(runs, tmp_path, reader):
    write_runs(runs, range(2))
    parameters = {"file": tmp_path / "t.csv", "pandera": reader(SCHEMA)}
    (tmp_path / "t.csv").write_text("run,MACH,wing\nrun_0,1,naca\nrun_1,0,rae\n")
    join(runs, **parameters)
    assert "my_reader" not in sys.modules
    check_settings(configured(runs, parameters=parameters))

    (tmp_path / "t.csv").write_text("run,mach,wing\nrun_0,1.5,naca\nrun_1,0,clark\n")
    message = r'(?s)line 2, column "mach": 1.5 fails less.*line 3, column "wing": clark fails isin'
    with pytest.raises(UsageError, match=message):
        check_settings(configured(runs, parameters=parameters))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", '{"mach": 1.5e3, "inlet": {"U": [2]}, "naca": "2412", "gas": "NO"}'),
        ("p.yaml", "mach: 1.5D+03\ninlet:\n  <<: {U: [1]}\n  U: [2]\nnaca: '2412'\ngas: NO\n"),
        ("p.csv", "mach,inlet_U_0,naca,gas\n1500.0,2,2412,NO\n"),
        ("p.csv", "Run 0\r\nname;value\r\nmach;1500,0\r\ninlet_U_0;2\r\nnaca;2412\r\ngas;NO\r\n"),
        ("p.tsv", "mach\t1500.0\ninlet_U_0\t2\nnaca\t2412\ngas\tNO\n"),
    ],
)
def test_a_small_file_in_each_run(runs, name, content):
    write_run(runs / "a", "result", 0)
    (runs / "a" / name).write_text(content)
    found = join(runs, run_file=name, types={"naca": "text"} if name.endswith("sv") else {})
    assert repr(found.values) == repr(
        {"a": {"mach": 1500.0, "inlet_U_0": 2, "naca": "2412", "gas": "NO"}}
    )


def test_values_before_their_names_are_refused(runs):
    write_run(runs / "a", "result", 0)
    (runs / "a/p.csv").write_text("value,name\n0.8,mach\n2,aoa\n")
    assert "0.8 where a name should be" in join(runs, run_file="p.csv").problems["a"]


def test_a_bad_or_missing_file_quarantines_only_its_run(stages, runs, out):
    write_runs(runs, range(6))
    for number, text in enumerate(
        ['{"k": 1}', '{"K": 0.5}', '{"k": 9}', '{"k": ', '{"k": 1, "k": 2}']
    ):
        (runs / f"run_{number}.json").write_text(text)
    parameters = {"run_file": "{run}.json", "ranges": {"k": {"max": 1}}}
    report = stages.ingest(parameters=parameters, checks={"max_failed_share": 1})
    assert [each.reason for each in report.quarantined] == [
        'run_2.json, "k": 9 is above 1, the max in parameters.ranges.',
        "run_3.json, line 1, column 7: Expecting value.",
        'run_4.json: "k" is there twice.',
        "it has no run_5.json, the parameters.run_file.",
    ]
    train = simshard.open_dataset(out)["train"]
    assert [(each["k"].item(), each["k"].dtype) for each in train] == [(1, "f8"), (0.5, "f8")]


def test_names_and_a_table_give_parameters_together_and_must_agree(stages, runs, out, tmp_path):
    names = ["naca_M0.8_a-2_v1", "rae_M0.75_a4_v2", "rae_M0.7_a4_v1", "trial"]
    for seed, name in enumerate(names):
        write_run(runs, name, seed)
    rows = "".join(f"{name},{aoa},3\n" for name, aoa in zip(names, (-2, 4, 5, 0), strict=True))
    (tmp_path / "t.csv").write_text("run,aoa,U [m/s]\n" + rows)
    parameters = {"file": tmp_path / "t.csv", "run_name": "{wing}_M{mach}_a{aoa}_*"}
    report = stages.ingest(parameters=parameters, splits={"column": "wing"})
    assert [each.reason[:37] for each in report.quarantined] == [
        '"aoa" is both 5 and, in its name, 4. ',
        'its name does not fit "{wing}_M{mach}',
    ]
    (sample,) = simshard.open_dataset(out)["naca"]
    assert (sample["mach"], sample["aoa"], sample["U"]) == (0.8, -2, 3)


def test_the_documented_schema_refuses_what_it_should(runs, tmp_path, reader):
    write_runs(runs, [0])
    schema = reader(*blocks("docs/parameters.md", "python")) | {"function": "my_reader:Campaign"}
    (tmp_path / "t.csv").write_text("run,mach,wing\nrun_0,0.8,2412\n")
    with pytest.raises(UsageError, match='takes "wing" for text'):
        check_settings(configured(runs, parameters={"file": tmp_path / "t.csv", "pandera": schema}))


NAMED = pd.DataFrame({"blades": [3, 1, 2], "mach": [0.1, 0.2, 0.3]}, ["run_1", "run_2", "run_3"])


def joined_to_three_runs(path, **settings):
    entries = [Entry(run, path.parent / run) for run in NAMED.index]
    settings = SourceConfig(runs=path.parent, parameters={"file": path, **settings})
    found = join_parameters(settings, entries, ()).values
    return [(found[run]["blades"], found[run]["mach"]) for run in NAMED.index]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.csv", NAMED.to_csv),
        ("t.json", NAMED.to_json),
        ("t.csv", lambda path: NAMED.assign(folder=NAMED.index).to_csv(path, index=False)),
        ("t.csv", lambda p: NAMED.assign(id=[2, 3, 1], name=NAMED.index).to_csv(p, index=False)),
        ("t.csv", lambda p: NAMED.assign(id=[1, 2, 3], base="run_1").to_csv(p, index=False)),
        ("t.parquet", NAMED.set_axis(pd.RangeIndex(1, 4, name="run")).to_parquet),
    ],
)
def test_the_ids_are_in_the_column_that_names_the_runs(tmp_path, name, save):
    save(tmp_path / name)
    assert joined_to_three_runs(tmp_path / name) == [(3, 0.1), (1, 0.2), (2, 0.3)]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_two_columns_of_numbers_that_could_be_the_ids_are_refused(tmp_path, form):
    getattr(NAMED.set_axis([1, 2, 3]), f"to_{form}")(path := tmp_path / f"t.{form}")
    with pytest.raises(UsageError, match=r"(?s)id_column: index.*id_column: blades"):
        joined_to_three_runs(path)
    assert joined_to_three_runs(path, id_column="index") == [(3, 0.1), (1, 0.2), (2, 0.3)]


def test_a_column_that_names_other_runs_does_not_displace_the_ids(tmp_path):
    (path := tmp_path / "t.csv").write_text("run,restart\n1,run_0\n2,run_1\n3,run_2\n4,run_3\n")
    with pytest.raises(UsageError, match="could both be the run ids"):
        joined_to_three_runs(path)


def test_a_negative_number_in_a_name_keeps_its_sign():
    assert match(["5"], ["aoa_-5"]).rows == {}
    assert match(["5", "-5"], ["aoa_-5", "aoa_5"]).rows == {"aoa_-5": "-5", "aoa_5": "5"}
    assert match(["5"], ["run-5"]).rows == {"run-5": "5"}


def test_a_cell_that_is_merged_down_counts_in_each_row(tmp_path):
    book = openpyxl.Workbook()
    for row in (["run", "wing", "mach"], ["a", "naca", 1], ["b", None, 2], ["c", "rae", 3]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    found = saved(tmp_path / "t.xlsx", book.save)
    assert [own["wing"] for own in found.values()] == ["naca", "naca", "rae"]


def own_file(folder, name, text, **types):
    (folder / name).write_text(text)
    settings = SourceConfig(runs=folder.parent, parameters={"run_file": name, "types": types})
    return join_parameters(settings, [Entry("a", folder)], ())


def test_two_lines_of_two_cells_are_read_by_the_declared_names_or_refused(tmp_path):
    down, across = "model,kOmega\nmach,0.8", "model,mach\nkOmega,0.8"
    for text in (down, across):
        with pytest.raises(UsageError, match=r"(?s)its second parameter could be.*{mach: float}"):
            own_file(tmp_path, "in.csv", text)
        found = own_file(tmp_path, "in.csv", text, mach="float")
        assert found.values["a"] == {"model": "kOmega", "mach": 0.8}


def test_yaml_may_group_thousands(tmp_path):
    found = own_file(tmp_path, "in.yaml", "re: 1_000_000\nmesh: 1_2")
    assert found.values["a"] == {"re": 1_000_000, "mesh": "1_2"}
