"""A user's reader and schema run, and leave the process as they found it."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType

import pytest
from samples import write_runs

import simshard
from simshard.model.errors import TransientError, UsageError
from simshard.model.handoffs import IngestOptions
from simshard.stages.discover import discover
from simshard.stages.generate import generate
from simshard.stages.validate import validate
from simshard.writing.workspace import workspace

READER = (
    "def read(path):\n    from sibling import VALUE\n    return {'v': VALUE, 'id': path.stem}\n"
)


@pytest.fixture(autouse=True)
def process_is_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before = list(sys.path)
    yield
    assert (sys.path, sys.dont_write_bytecode) == (before, False)
    assert not {"own", "sibling"} & sys.modules.keys()
    assert not list(tmp_path.rglob("__pycache__"))


def write_code(folder, **modules):
    folder.mkdir(exist_ok=True)
    for name, source in modules.items():
        (folder / f"{name}.py").write_text(source)
    return {"function": "own:read", "folder": folder}


def stored_values(out):
    return [sample["v"].item() for sample in simshard.open_dataset(out)["train"]]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_lazily_imported_sibling_runs_once_in_a_worker(stages, runs, out, tmp_path, workers):
    log = tmp_path / "imports.txt"
    logged = f"with open({str(log)!r}, 'a') as log:\n    print(__name__, file=log)\n"
    reader = write_code(tmp_path / "code", own=logged + READER, sibling=logged + "VALUE = 1")
    write_runs(runs, range(8))
    stages.ingest(reader=reader, workers=workers)
    assert stored_values(out) == [1] * 8
    assert log.read_text().split() == ["own", "sibling"]


def test_edited_code_and_a_namesake_elsewhere_are_imported_anew(stages, runs, out, tmp_path):
    changes = [
        ("a", {"own": READER, "sibling": "VALUE = 1"}),
        ("a", {"sibling": "VALUE = 2"}),
        ("a", {"own": READER.replace(": VALUE", ": -VALUE")}),
        ("b", {"own": READER, "sibling": "VALUE = 4"}),
    ]
    for number, (folder, modules) in enumerate(changes):
        write_runs(runs, [number])
        stages.ingest(reader=write_code(tmp_path / folder, **modules))
    assert stored_values(out) == [1, 2, -2, 4]


def test_the_callers_module_of_that_name_is_neither_used_nor_lost(stages, runs, out, tmp_path):
    write_runs(runs, [0])
    sys.modules["sibling"] = callers = ModuleType("sibling")
    stages.ingest(reader=write_code(tmp_path / "code", own=READER, sibling="VALUE = 1"))
    assert sys.modules.pop("sibling") is callers
    assert stored_values(out) == [1]


def test_a_reader_that_could_not_be_imported_works_once_mended(stages, runs, out, tmp_path):
    write_runs(runs, [0])
    reader = write_code(tmp_path / "code", own="import sibling\n" + READER)
    with pytest.raises(UsageError, match=r"reader: cannot import own .*sibling"):
        stages.ingest(reader=reader)
    stages.ingest(reader=write_code(tmp_path / "code", sibling="VALUE = 1"))
    assert stored_values(out) == [1]


def test_a_schemas_check_may_import_a_sibling(stages, runs, tmp_path):
    write_runs(runs, [1, 2])
    own = (
        "import pandera.pandas as pa\n"
        "def is_small(column):\n    from sibling import VALUE\n    return column <= VALUE\n"
        "read = pa.DataFrameSchema({'n': pa.Column(int, pa.Check(is_small))})\n"
    )
    schema = write_code(tmp_path / "code", own=own, sibling="VALUE = 1")
    parameters = {"run_name": "run_{n}", "pandera": schema}
    with pytest.raises(UsageError, match=r'run_2, column "n": 2 fails is_small'):
        stages.ingest(parameters=parameters)
    write_code(tmp_path / "code", sibling="VALUE = 2")
    stages.ingest(parameters=parameters)
    assert stages.ids() == ["run_1", "run_2"]


def test_the_readers_own_path_entry_keeps_its_place_and_goes_afterwards(
    stages, runs, out, tmp_path
):
    write_runs(runs, range(2))
    own = "import sys\nsys.path.insert(0, __file__.replace('own.py', 'lib'))\n" + READER
    reader = write_code(tmp_path / "code", own=own, sibling="VALUE = 1")
    write_code(tmp_path / "code" / "lib", sibling="VALUE = 2")
    stages.ingest(reader=reader)
    assert stored_values(out) == [2, 2]


def test_two_projects_do_not_share_a_folder_of_helpers(stages, runs, out, tmp_path):
    for value in (1, 2):
        write_runs(runs, [value])
        reader = write_code(tmp_path / f"p{value}", own=READER.replace("sibling", "sibling.units"))
        write_code(reader["folder"] / "sibling", units=f"VALUE = {value}")
        stages.ingest(reader=reader)
    assert stored_values(out) == [1, 2]


def test_a_samples_data_may_import_a_sibling(stages, runs, out, tmp_path):
    write_runs(runs, [0])
    own = (
        "class read:\n    def __init__(self, path): ...\n    @property\n    def data(self):\n"
        "        from sibling import VALUE\n"
        "        return {0: ['T', None, [['v', VALUE, [], 'DataArray_t']], 'T']}\n"
    )
    stages.ingest(reader=write_code(tmp_path / "code", own=own, sibling="VALUE = [3]"))
    assert stored_values(out) == [3]


def test_a_file_named_like_a_loaded_library_does_not_displace_it(stages, runs, out, tmp_path):
    write_runs(runs, [0])
    own = "import numpy\ndef read(path): return {'v': numpy.int64(5)}"
    stages.ingest(reader=write_code(tmp_path / "code", own=own, numpy=""))
    assert stored_values(out) == [5]


def test_code_is_not_run_again_for_an_unrelated_file_or_if_the_caller_imported_it(
    stages, runs, tmp_path
):
    log = tmp_path / "imports.txt"
    logged = f"with open({str(log)!r}, 'a') as log:\n    print(__name__, file=log)\n"
    reader = write_code(tmp_path / "code", own=logged + READER, sibling=logged + "VALUE = 1")
    spec = spec_from_file_location("sibling", tmp_path / "code" / "sibling.py")
    sys.modules["sibling"] = callers = module_from_spec(spec)
    callers.VALUE = 1
    for number in range(2):
        write_runs(runs, [number])
        stages.ingest(reader=reader)
        write_code(tmp_path / "code", plot="")
    assert sys.modules.pop("sibling") is callers
    assert log.read_text().split() == ["own"]


def test_a_readers_own_kind_of_lost_connection_is_retried_from_a_worker(stages, runs, tmp_path):
    source = "class Lost(ConnectionError): ...\ndef read(path): raise Lost('no licence server')"
    write_runs(runs, [0])
    config = stages.config(reader=write_code(tmp_path / "code", own=source), workers=1)
    with workspace(config) as executor:
        ((batch,),) = validate(config, discover(config, IngestOptions()), executor)
        with pytest.raises(TransientError, match="Lost: no licence server"):
            generate(config, batch, executor, last_try=False)
