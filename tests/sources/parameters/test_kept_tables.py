"""Tables as people keep them: with units, keys of several columns, summaries, or no ids."""

import json

import pytest
from samples import write_runs
from test_tables import workbook

import simshard
from simshard.config.sources import SourceConfig
from simshard.model.errors import AmbiguousError, UsageError
from simshard.sources.entries import Entry
from simshard.sources.parameters.join import join_parameters
from simshard.sources.parameters.matching import match
from simshard.sources.parameters.run_order import in_order


@pytest.fixture
def joined(tmp_path):
    """Return a function that joins tables, given as text, to runs, given as their ids."""

    def join(runs, *tables, **settings):
        files = [tmp_path / f"t{number}.csv" for number in range(len(tables))]
        for file, table in zip(files, tables, strict=True):
            file.write_text(table, "utf-8")
        config = SourceConfig(runs=tmp_path, parameters={"file": files, **settings})
        return join_parameters(config, [Entry(run, tmp_path / run) for run in runs.split()], ())

    return join


@pytest.mark.parametrize(
    "table",
    [
        "run,U [m/s],Cd [-],wing\na,3,0.5,naca\n",
        "run,U (m/s),Cd (-),wing\na,3,0.5,naca\n",
        "run,U(m/s),Cd[-],wing\na,3,0.5,naca\n",
        "run,U,Cd,wing\n,m/s,-,\na,3,0.5,naca\n",
        "run,U,Cd,wing\n,m/s,1\na,3,0.5,naca\n",
        "run;U;Cd;wing\nUnits;m/s;-;-\na;3;0,5;naca\n",
        "run,U,Cd,wing\n[-],[m/s],[-],[-]\na,3,0.5,naca\n",
        "# run U Cd wing\n# - m/s - -\na 3 0.5 naca\n",
        "run U [m/s] Cd [-] wing\na 3 0.5 naca\n",
    ],
)
def test_units_are_taken_from_brackets_or_from_their_row(joined, table):
    found = joined("a", table)
    assert repr(found.values) == repr({"a": {"U": 3, "Cd": 0.5, "wing": "naca"}})
    assert (found.units, found.warnings) == ({"a": {"U": "m/s", "Cd": "1"}}, [])


def test_workbooks_and_json_state_units_too(joined, tmp_path):
    workbook(tmp_path / "t.xlsx", plan=[["run", "U", "T [°C]"], [None, "m/s"], ["a", 3, 20]])
    (tmp_path / "t.json").write_text(json.dumps({"a": {"U [m/s]": 3, "T (°C)": 20}}))
    for name in ("t.xlsx", "t.json"):
        found = joined("a", file=tmp_path / name)
        assert found.values == {"a": {"U": 3, "T": 20}}
        assert found.units == {"a": {"U": "m/s", "T": "°C"}}


@pytest.mark.parametrize(
    "names",
    ["u(1),u(2)", "u[0],k", "Cd (front),Cd [top]", "T (in),Cp (min)", "u(t),p (A)", "F (N),F (S)"],
)
def test_an_index_or_a_label_in_brackets_is_no_unit(joined, names):
    found = joined("a", f"run,{names}\na,1,2\n")
    assert (list(found.values["a"]), found.units) == (names.split(","), {})


@pytest.mark.parametrize("unit", ["Kelvin", "kg m^-3", "W/(m²·K)", "m3", "1/min", "N-m", "µPa s"])
@pytest.mark.parametrize("table", ["run,k ({})\na,1\n", "run,k\n,{}\na,1\n"])
def test_a_unit_that_the_schema_knows_is_known_in_a_table(joined, table, unit):
    assert joined("a", table.format(unit)).units == {"a": {"k": unit}}


def test_columns_that_differ_only_in_their_units_keep_their_names(joined):
    found = joined("a", "run,T [K],T [°C]\na,300,27\n")
    assert found.units["a"] == {"T [K]": "K", "T [°C]": "°C"}


@pytest.mark.parametrize("row", ["a,-,", "a,m,x", "a,,N"])
def test_the_first_runs_row_is_never_taken_for_units(joined, row):
    found = joined("a b", f"run,k,note\n{row}\nb,2,y\n")
    assert (list(found.values), found.units) == (["a", "b"], {})


def test_a_row_of_missing_values_is_no_row_of_units(joined):
    assert joined("flap", "run,k\nwing,N/A\nflap,2\n").units == {}


def test_a_unit_may_be_spelt_like_a_run(joined):
    assert joined("A B", "run,I\n,A\nA,1\nB,2\n").units["A"] == {"I": "A"}


def test_a_header_and_a_row_of_units_must_agree(joined):
    with pytest.raises(UsageError, match='"L" is in mm, but the row below says m'):
        joined("a", "run,L [mm]\n,m\na,1\n")


@pytest.mark.parametrize(
    "table",
    [
        "# \n# 01/05/2026 09:30:18\n# The parameters are:\n# ,P1 - width [mm],P2 - ribs\n#\n"
        "# The header refers to them.\nName,P1,P2\nDP 0,5.5,2\nDP 1,6,3\n",
        "# ,P1 - width [mm],P2 - ribs\nPoint,P1,P2\nDP 0,5.5,2\nDP 1,6,3\n",
        "Name\tP1\tP2\nUnits\tmm\t\nDP 0 (Current)\t5.5\t2\nDP 1\t6\t3\n",
    ],
)
def test_the_design_points_of_workbench_find_their_folders(joined, table):
    found = joined("dp0 DP1", table)
    assert found.values == {"dp0": {"P1": 5.5, "P2": 2}, "DP1": {"P1": 6, "P2": 3}}
    assert found.units["DP1"] == {"P1": "mm"}


@pytest.mark.parametrize(("row", "run"), [("a 1 2", "a12"), ("aoa 5", "aoa-5"), ("m 0.5", "m05")])
def test_a_looser_spelling_never_changes_a_number(row, run):
    assert match([row], [run]).rows == {}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", "U [m/s],n\n3,2\n"),
        ("p.csv", "U,n\nm/s,\n3,2\n"),
        ("p.csv", "U (m/s),3\nn,2\n"),
        ("p.csv", "U,3,m/s\nn,2,\n"),
        ("p.csv", "name,value,note,unit\nU,3,inlet,m/s\nn,2,blades\n"),
        ("p.yaml", "U [m/s]: 3\nn: 2\n"),
    ],
)
def test_a_runs_own_file_states_units(joined, tmp_path, name, content):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / name).write_text(content)
    found = joined("a", run_file=name)
    assert (found.values, found.units) == ({"a": {"U": 3, "n": 2}}, {"a": {"U": "m/s"}})


def test_a_name_that_is_declared_or_stored_with_its_unit_keeps_it(stages, runs, out, tmp_path):
    write_runs(runs, [0])
    (table := tmp_path / "t.csv").write_text("run,U [m/s]\nrun_0,3\nrun_1,4\n")
    stages.ingest(parameters={"file": table, "types": {"U [m/s]": "integer"}})
    write_runs(runs, [1])
    report = stages.ingest(parameters=table)
    assert (report.added, report.replaced, report.held) == (1, 0, [])
    assert simshard.open_dataset(out)["train"].catalog["U [m_s]"].tolist() == [3, 4]


KEYED = "design,load,k\n1,1,11\n1,2,12\n2,1,21\n2,2,22\n"


@pytest.mark.parametrize(
    "name",
    [
        "{}_{}",
        "d{}/lc{}",
        "d{}_lc0{}",
        "D{}L{}",
        "{}-{}",
        "train/d{}_l{}",
        "design_{}_load_{}",
        "load{1}/design{0}",
    ],
)
def test_a_key_of_several_columns_finds_its_run(joined, name):
    runs = {
        name.format(d, n): {"design": d, "load": n, "k": 10 * d + n} for d, n in [(1, 2), (2, 1)]
    }
    assert joined(" ".join(runs), KEYED, id_column=["design", "load"]).values == runs


def test_a_key_is_matched_by_the_names_in_run_name(joined):
    settings = {"id_column": ["design", "load"], "run_name": "v3_{load}_{design}_*"}
    assert joined("v3_1_2_fine", KEYED, **settings).values["v3_1_2_fine"]["k"] == 21


@pytest.mark.parametrize("runs", ["d1_l2 d2_l1", "d1_case2 d2_case1"])
def test_a_key_in_the_wrong_order_is_refused(joined, runs):
    with pytest.raises(AmbiguousError, match=r"id_column: \[design, load\]"):
        joined(runs, KEYED, id_column=["load", "design"])


def test_a_row_that_fits_runs_of_two_kinds_is_given_to_neither(joined):
    found = joined("wing1_x2 flap1_x2", KEYED, id_column=["design", "load"])
    assert "could mean flap1_x2, wing1_x2" in found.problems["wing1_x2"]


@pytest.mark.parametrize("run", ["re10k_a2", "re10_5_a2", "re10_a-2", "re1_a02", "re101_a1"])
def test_a_run_gets_no_row_that_has_only_a_piece_of_its_numbers(joined, run):
    found = joined(f"re1_a11 {run}", "re,a,k\n1,11,1\n10,2,2\n11,1,3\n", id_column=["re", "a"])
    assert list(found.values) == ["re1_a11"]


def test_letters_before_a_number_may_be_a_minus_sign(joined):
    found = joined("m1_a4 m1_am2", "m,a,k\n1,4,1\n1,2,2\n1,-2,3\n", id_column=["m", "a"])
    assert list(found.values) == ["m1_a4"]


def test_a_number_under_a_title_is_the_one_that_the_title_labels(joined):
    table = "design,span\n1,1.5\n2,2.5\n"
    nested = joined("design_1/load_1 design_1/load_2", table)
    assert list(nested.values.values()) == [{"span": 1.5}] * 2
    assert "d1_l2" in joined("d1_l1 d1_l2", table, id_column="design").problems
    found = joined("design_1", table, "load,force\n1,5\n", id_column=["design", "load"])
    assert found.values == {}


@pytest.mark.parametrize("rows", ["design_1,case_3,5\ndesign_2,case_1,6", "1,1,5\n2,2,6"])
def test_one_column_of_a_key_is_not_taken_for_the_ids(joined, rows):
    with pytest.raises(UsageError, match="no column that names the runs"):
        joined("design_1/case_1 design_1/case_2", f"design,case,k\n{rows}\n")


def test_a_labelled_column_is_not_enough_where_ids_have_a_second_number(joined):
    with pytest.raises(UsageError, match="no column that names the runs"):
        joined("design1/2", "design,load,k\n1,1,0.5\n")


def test_a_table_is_not_matched_through_another(joined):
    tables = "design,k\n1,1\n2,2\n", "run,design\nrun_1,2\nrun_2,1\n"
    with pytest.raises(UsageError, match="not through another table"):
        joined("run_1 run_2", *tables, id_column="design")


def test_tables_may_call_the_runs_numbers_differently(joined):
    found = joined("r1 r2", "sim,k\n1,5\n2,6\n", "job,f\n2,7\n1,8\n", id_column=["sim", "job"])
    assert (found.values["r1"]["k"], found.values["r1"]["f"]) == (5, 8)


def test_a_table_of_runs_may_repeat_the_key_of_another(joined):
    tables = "design,k\n1,5\n", "run,design,f\ndesign_1/a,1,7\ndesign_1/b,1,8\n"
    found = joined("design_1/a design_1/b", *tables, id_column="design")
    assert found.values["design_1/b"] == {"k": 5, "design": 1, "f": 8}


def test_each_table_is_matched_by_its_own_part_of_the_key(joined):
    tables = "design,span\n1,10\n2,20\n", "load,force [N]\n1,0.1\n2,0.2\n"
    found = joined("d1_l2 d2_l1 d3_l1", *tables, id_column=["design", "load"])
    assert found.values["d1_l2"] == {"design": 1, "span": 10, "load": 2, "force": 0.2}
    assert found.values["d2_l1"] == {"design": 2, "span": 20, "load": 1, "force": 0.1}
    assert found.problems["d3_l1"].startswith("t0.csv has no row for it")


def test_a_part_of_a_key_may_have_several_words(joined):
    tables = "design,span\nwing_a,1\nwing_b,2\n", "load,force\ntake off,3\n"
    found = joined("wing_b_take_off", *tables, id_column=["design", "load"]).values
    assert (found["wing_b_take_off"]["span"], found["wing_b_take_off"]["force"]) == (2, 3)


def test_a_hyphen_is_a_minus_sign_where_the_table_has_negative_numbers(joined):
    found = joined("M0p8_a-2", "mach,aoa,k\n0.80,2,1\n0.80,-2,2\n", id_column=["mach", "aoa"])
    assert found.values["M0p8_a-2"]["k"] == 2
    assert match(["2", "-2"], ["a-2"]).rows == {"a-2": "-2"}
    assert match(["2", "-2"], ["aoam2"]).rows == {}


def test_tables_may_share_the_runs_between_them(joined):
    found = joined("a b", "run,k\na,1\n", "case,k\nb,2.5\n")
    assert repr(found.values) == repr({"a": {"k": 1.0}, "b": {"k": 2.5}})


@pytest.mark.parametrize("other", ["run,L [m]\na,2\n", "run,L [mm]\na,1\n"])
def test_tables_that_contradict_each_other_are_refused(joined, other):
    with pytest.raises(UsageError, match=r'a: "L" is both .*t1\.csv, line 2.*t0\.csv, line 2'):
        joined("a", "run,L [m]\na,1\n", other)


BLADES = "blades,mach\n3,0.1\n2,0.2\n1,0.3\n"


def test_numbers_that_fit_are_not_taken_for_ids_and_each_choice_settles_it(joined):
    with pytest.raises(AmbiguousError) as refused:
        joined("run_1 run_2 run_3", BLADES)
    settings = [choice.settings["parameters"] for choice in refused.value.choices]
    assert settings == [{"id_column": "blades"}, {"in_run_order": True}]
    found = [joined("run_1 run_2 run_3", BLADES, **own).values["run_1"] for own in settings]
    assert found == [{"mach": 0.3}, {"blades": 3, "mach": 0.1}]


def test_a_refusal_offers_a_key_of_several_columns(joined):
    with pytest.raises(AmbiguousError, match=r"id_column: \[wing, load\]"):
        joined("a/up a/down b/up", "wing,load,k\na,up,1\na,down,2\nb,up,3\n")


@pytest.mark.parametrize("title", ["run", "Run no.", "case_number", "design"])
def test_a_title_makes_numbers_ids(joined, title):
    found = joined("design_1 design_2", f"blades,{title}\n1,2\n2,1\n")
    assert found.values["design_1"] == {"blades": 2}


def test_one_column_is_a_table_in_the_runs_order(joined, tmp_path):
    workbook(tmp_path / "t.xlsx", plan=[["inlet speed"], ["m/s"], [0.5], [1.5]])
    (tmp_path / "t.csv").write_text("inlet speed [m/s]\n0.5\n1.5\n")
    for name in ("t.csv", "t.xlsx"):
        found = joined("a b", file=tmp_path / name, in_run_order=True)
        assert (found.values["b"], found.units["b"]) == (
            {"inlet speed": 1.5},
            {"inlet speed": "m/s"},
        )


def test_row_order_does_not_overrule_a_column_of_run_numbers(joined):
    with pytest.raises(AmbiguousError, match="numbers the runs in another order"):
        joined("r1 r2", "run,k\n2,5\n1,6\n", in_run_order=True)


def test_row_order_takes_no_parameter_for_ids_or_for_a_summary(joined):
    found = joined("r1 r2", "kind,restart\nmax load,\nmin load,r1\n", in_run_order=True)
    assert found.values["r2"] == {"kind": "min load", "restart": "r1"}


def test_a_column_of_descriptions_called_case_is_no_column_of_ids(joined):
    with pytest.raises(AmbiguousError, match="in_run_order"):
        joined("r1 r2", "case,k\nhot,5\ncold,6\n")


def test_runs_are_ordered_by_the_values_in_their_names():
    runs = ["a_-10", "a_-5", "a_0.85", "a_0.9", "a_2", "A_10", "b"]
    assert in_order(sorted(runs)) == runs


def test_rows_in_the_runs_order_never_slip_to_another_run(stages, runs, out, tmp_path):
    def ingest(*values):
        rows = "".join(f"{value},x\n" for value in values)
        (tmp_path / "t.csv").write_text(f"k,note\n{rows}Mean,\n")
        return stages.ingest(parameters={"file": tmp_path / "t.csv", "in_run_order": True})

    write_runs(runs, [1, 10])
    with pytest.raises(UsageError, match="has 3 rows for 2 runs"):
        ingest(1, 2, 10)
    ingest(1, 10)
    next(runs.glob("run_1.*")).unlink()
    write_runs(runs, [2])
    with pytest.raises(UsageError, match="run_10 was stored with would now go to run_2"):
        ingest(1, 10, 2)
    assert (ingest(1, 2, 10).added, ingest(5, 2, 10).replaced) == (1, 1)
    catalog = simshard.open_dataset(out)["train"].catalog
    assert dict(zip(catalog["run"], catalog["k"], strict=True)) == {
        "run_1": 5,
        "run_2": 2,
        "run_10": 10,
    }


@pytest.mark.parametrize(
    "row", ["Promedio,2.5,0012", "Q1,2.5,x", ",2.5,", "Checked by JS", "r3,pending,pending"]
)
@pytest.mark.parametrize("other", ["r2", "wing"])
def test_rows_without_a_run_decide_no_types(joined, row, other):
    found = joined(f"r1 {other}", f"run,blades,naca\nr1,2,2412\n{other},3,4412\n{row}\n")
    assert repr(found.values["r1"]) == repr({"blades": 2, "naca": 2412})
    assert "1 row without a run" in found.warnings[0]


@pytest.mark.parametrize("runs", ["r1 r2", "aoa_0 aoa_-2.5"])
def test_a_type_stays_as_the_runs_arrive(joined, runs):
    first, second = runs.split()
    table = f"run,k,n\n{first},1,1\n{second},1.5,2\nMean,1.25,1.5\n"
    early, late = (joined(there, table).values[first] for there in (first, runs))
    assert repr(early) == repr(late) == repr({"k": 1.0, "n": 1})


@pytest.mark.parametrize(("cell", "kind"), [("1.5", "float"), ("0012", "text")])
def test_a_type_that_a_row_without_a_run_once_decided_stays(stages, runs, tmp_path, cell, kind):
    write_runs(runs, [0])
    (table := tmp_path / "t.csv").write_text(f"run,k\nrun_0,1\nother,{cell}\n")
    stages.ingest(parameters={"file": table, "types": {"k": kind}})
    assert stages.ingest(parameters=table).replaced == 0
