"""The text encodings of tables, of the runs' own files and of `simshard.yaml`."""

import pytest
from samples import write_runs
from test_parameters import values

import simshard
from simshard.cli.init.survey import survey
from simshard.config.loader import load_config
from simshard.model.errors import UsageError

RUSSIAN = "run;материал;толщина\nrun_0;сталь;0,5\nrun_1;алюминий;0,7\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize("rows", [2, 2000])
@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "cp1252") for word in ("20 °C", "µm", "m²", "Größe", "température")),
        *((word, each) for word in ("20 °C", "Δp", "сталь", "翼型", "🚀") for each in UNICODE),
    ],
)
def test_the_usual_encodings_are_detected(tmp_path, word, encoding, rows):
    lines = [f"run_{n},{n}.5,{word if n == 1 else 'none'}\r\n" for n in range(rows)]
    content = f"run,mach,note\r\n{''.join(lines)}\x1a".encode(encoding)
    assert values(tmp_path / "t.csv", content)["run_1"] == {"mach": 1.5, "note": word}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("word", ["CO₂", "Δp", "k-ω", "y⁺"])
def test_utf_8_is_read_as_utf_8_however_little_it_looks_like_prose(tmp_path, word, encoding):
    content = "run,model\n" + "".join(f"{number},{word}\n" for number in range(20))
    assert values(tmp_path / "t.csv", content.encode(encoding))["7"] == {"model": word}


def test_a_cyrillic_code_page_is_refused_until_it_is_named(tmp_path):
    table, content = tmp_path / "t.csv", RUSSIAN.encode("cp1251")
    with pytest.raises(UsageError, match=r"t\.csv .*name its encoding in parameters\.encoding"):
        values(table, content)
    assert values(table, content, encoding="cp1251")["run_0"]["материал"] == "сталь"


@pytest.mark.parametrize(
    ("saved", "named"), [("utf-8", "utf-8"), ("utf-16-le", "utf-16-le"), ("utf-8", "cp1251")]
)
def test_a_byte_order_mark_is_not_part_of_the_first_name(tmp_path, saved, named):
    content = '\ufeff"материал",run\nсталь,a\n'.encode(saved)  # noqa: RUF001
    assert values(tmp_path / "t.csv", content, encoding=named) == {"a": {"материал": "сталь"}}


@pytest.mark.parametrize(("saved", "named"), [("cp1251", "utf-8"), ("utf-16", "cp1251")])
def test_a_file_that_is_not_in_the_named_encoding_is_refused(tmp_path, saved, named):
    with pytest.raises(UsageError, match=rf"not a text file in {named}\..*parameters\.encoding"):
        values(tmp_path / "t.csv", RUSSIAN.encode(saved), encoding=named)


def test_the_encoding_applies_to_each_runs_own_file(stages, runs, out):
    write_runs(runs, [0])
    (runs / "run_0.yaml").write_text("alloy: сталь\n", "cp1251")
    stages.ingest(parameters={"run_file": "{run}.yaml", "encoding": "windows-1251"})
    assert simshard.open_dataset(out)["train"][0]["alloy"].tobytes().decode() == "сталь"


@pytest.mark.parametrize("source", ["file", "run_file"])
def test_a_guess_of_windows_1252_warns_once_until_the_encoding_is_named(
    stages, runs, out, tmp_path, source
):
    write_runs(runs, range(3))
    if source == "file":
        rows = "run,material,mach\nrun_0,сталь,0.8\nrun_1,steel,0.9\nrun_2,iron,1.0\n"
        (tmp_path / "t.csv").write_text(rows, "cp1251")
        parameters = {"file": tmp_path / "t.csv"}
    else:
        for number in range(3):
            text = f'{{"mach": 0.{number}, "material": "сталь"}}'
            (runs / f"run_{number}.json").write_text(text, "cp1251")
        parameters = {"run_file": "{run}.json"}
    (warning,) = stages.ingest(parameters=parameters).warnings
    assert 'read as Windows-1252: "ñòàëü". Set parameters.encoding' in warning

    assert stages.ingest(parameters=parameters | {"encoding": "cp1251"}).warnings == []
    assert simshard.open_dataset(out)["train"][0]["material"].tobytes().decode() == "сталь"


def test_init_passes_the_advice_on(runs, tmp_path):
    write_runs(runs, [0, 1])
    (tmp_path / "plan.csv").write_text(RUSSIAN, "cp1251")
    for name in ("run_0.yaml", "run_1.yaml"):
        (runs / name).write_text("материал: алюминий\n", "cp1251")
    warnings = survey(runs, tmp_path / "simshard.yaml").warnings
    advised = [each.split()[0] for each in warnings if "parameters.encoding" in each]
    assert advised == ["plan.csv", "{run}.yaml"]


def test_the_configuration_is_not_in_the_encoding_that_it_names(tmp_path):
    file = tmp_path / "simshard.yaml"
    text = "runs: r\noutput: o\nparameters:\n  file: {}.csv\n  encoding: cp1252\n"
    file.write_text(text.format("données"), "utf-8")
    assert load_config(file).parameters.file.name == "données.csv"
    file.write_text(text.format("параметры расчётов обтекания крыла"), "cp1251")
    with pytest.raises(UsageError, match=r"simshard\.yaml .*Save it as UTF-8 text\.$"):
        load_config(file)
