"""The text encodings of tables, of the runs' own files and of `simshard.yaml`."""

import pytest
from samples import write_runs
from test_parameters import values

import simshard
from simshard.config.loader import load_config
from simshard.model.errors import AmbiguousError, UsageError

RUSSIAN = "run;материал;толщина\nrun_0;сталь;0,5\nrun_1;алюминий;0,7\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["20 °C", "k-ω", "сталь", "翼型", "🚀"])
def test_utf_8_and_marked_utf_16_need_no_key(tmp_path, word, encoding):
    lines = [f"run_{n},{n}.5,{word if n == 1 else 'none'}\r\n" for n in range(2)]
    content = f"run,mach,note\r\n{''.join(lines)}\x1a".encode(encoding)
    assert values(tmp_path / "t.csv", content)["run_1"] == {"mach": 1.5, "note": word}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("word", "encoding"), [("Größe", "cp1252"), ("сталь", "cp1251")])
def test_a_code_page_is_refused_with_its_line_until_it_is_named(tmp_path, word, encoding, end):
    table, content = tmp_path / "t.csv", f"run,k{end}a,x{end}b,{word}{end}".encode(encoding)
    with pytest.raises(AmbiguousError, match=r"line 3 .*parameters\.encoding: cp1252") as refused:
        values(table, content)
    right = next(choice for choice in refused.value.choices if word in choice.meaning)
    assert values(table, content, **right.settings["parameters"])["b"] == {"k": word}


@pytest.mark.parametrize("content", [RUSSIAN, "run,k\na,1\n", "run,k\na,é\n"])
def test_utf_16_without_its_mark_is_refused_until_it_is_named(tmp_path, content):
    with pytest.raises(UsageError, match="UTF-16 without a byte-order mark"):
        values(tmp_path / "t.csv", content.encode("utf-16-le"))
    assert values(tmp_path / "t.csv", content.encode("utf-16-le"), encoding="utf-16-le")


@pytest.mark.parametrize(
    ("saved", "named"),
    [("utf-8", "utf-8"), ("utf-16-le", "utf-16-le"), ("utf-8", "cp1251"), ("utf-16-be", "cp1251")],
)
def test_a_byte_order_mark_is_not_part_of_the_first_name(tmp_path, saved, named):
    content = '\ufeff"материал",run\nсталь,a\n'.encode(saved)  # noqa: RUF001
    assert values(tmp_path / "t.csv", content, encoding=named) == {"a": {"материал": "сталь"}}


@pytest.mark.parametrize(("saved", "named"), [("cp1251", "utf-8"), ("utf-8", "ascii")])
def test_a_file_that_is_not_in_the_named_encoding_is_refused(tmp_path, saved, named):
    with pytest.raises(UsageError, match=rf"line 1 is not in {named}\..*parameters\.encoding"):
        values(tmp_path / "t.csv", RUSSIAN.encode(saved), encoding=named)


def test_run_files_in_a_code_page_stop_the_ingest_until_it_is_named(stages, runs, out):
    write_runs(runs, [0])
    (runs / "run_0.yaml").write_text("alloy: сталь\n", "cp1251")
    with pytest.raises(AmbiguousError, match=r"run_0\.yaml, line 1 is not UTF-8"):
        stages.ingest(parameters={"run_file": "{run}.yaml"})
    stages.ingest(parameters={"run_file": "{run}.yaml", "encoding": "windows-1251"})
    assert simshard.open_dataset(out)["train"][0]["alloy"].tobytes().decode() == "сталь"


def test_one_odd_run_file_quarantines_only_its_run(stages, runs):
    write_runs(runs, range(2))
    (runs / "run_0.yaml").write_text("alloy: steel\n")
    (runs / "run_1.yaml").write_text("alloy: сталь\n", "cp1251")
    (odd,) = stages.ingest(parameters={"run_file": "{run}.yaml"}).quarantined
    assert odd.run == "run_1"


def test_the_configuration_is_not_in_the_encoding_that_it_names(tmp_path):
    file = tmp_path / "simshard.yaml"
    text = "runs: r\noutput: o\nparameters:\n  file: {}.csv\n  encoding: cp1252\n"
    file.write_text(text.format("données"), "utf-8")
    assert load_config(file).parameters.file.name == "données.csv"
    file.write_text(text.format("параметры расчётов обтекания крыла"), "cp1251")
    with pytest.raises(
        UsageError, match=r"simshard\.yaml, line 4 is not UTF-8\. Save the file as UTF-8\.$"
    ):
        load_config(file)
