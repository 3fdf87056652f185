"""What release f55d840 made public is still there, and takes the same arguments.

The tables are the record of that release. Add to them, but never change or drop an entry. Later
releases may add optional arguments, keys and commands. `test_flow_json_keys.py` has the commands
that need a Prefect server.
"""

import ast
import gc
import inspect
import json
import logging
import os
import pkgutil
import shutil
import signal
from pathlib import Path
from unittest import mock

import pytest
import typer
import yaml
from release.released import missing_keys, unpack
from typer.testing import CliRunner

import simshard
from simshard.cli.app import app
from simshard.config.loader import load_config
from simshard.model.signals import DRIFTED, FAILED, FINISHED, QUARANTINED

ROOT = Path(__file__).parents[2]

FUNCTIONS = {
    "Sample": "data, run=None, extras=None",
    "decode_samples": "samples",
    "download_from_hub": "repo_id, local_dir, split_ids=None, features=None, overwrite=False",
    "init_from_disk": "local_dir, splits=None",
    "init_streaming_from_hub": "repo_id, split_ids=None, features=None",
    "mix": "splits, weights=None",
    "open_dataset": """path, version=None, *, verify=True, on_error="raise", cache=True,
        cache_size=None, storage_options=None, gopen=False""",
    "push_to_hub": """repo_id, local_dir, num_workers=1, viewer=False, pretty_name=None,
        dataset_long_description=None, illustration_urls=None, arxiv_paper_urls=None, *,
        private=True""",
    "read_run": "path",
    "register_backend": "",
    "save_to_disk": """output_folder, sample_constructor=None, ids=None, infos=None,
        backend="webdataset", pb_defs=None, num_proc=1, verbose=False, overwrite=False, *,
        generators=None, layout="sharded", shard_size="512MB", share_meshes=True,
        compression="none" """,
}

LOADER_ARGUMENTS = """batch_size=8, shuffle=True, seed=0, rank=None, world_size=None, num_workers=0,
    drop_last=False, *, features=None, problem=None, role=None, window=None, stride=1,
    normalize=False, collate="pad", transform=None, shuffle_shards=4"""
SPLIT = (
    "name ids stats catalog skipped __len__ __iter__ __getitem__",
    {
        "read": "position, features=None, times=None",
        "where": "condition",
        "join": 'other, missing="raise"',
        "loader": LOADER_ARGUMENTS,
        "webdataset": "*, shardshuffle=False, rank=None, world_size=None",
    },
)
# For each kind of object: its attributes, and its methods with their arguments.
OBJECTS = {
    "dataset": (
        "version infos problem_definitions keys values items __len__ __iter__ __getitem__",
        {},
    ),
    "split": SPLIT,
    "filtered split": SPLIT,
    "joined split": SPLIT,
    "split of init_from_disk": SPLIT,
    "sample": ("data run extras times features __getitem__ __contains__", {"to_plaid": ""}),
    "mixture": ("", {"loader": LOADER_ARGUMENTS}),
    "loader": (
        "epoch skipped __len__ __iter__",
        {
            "set_epoch": "epoch",
            "state_dict": "",
            "load_state_dict": "state",
            "denormalize": "name, values",
        },
    ),
    "batch": (
        """arrays masks offsets inputs outputs samples runs times valid sources
        __len__ __iter__ __getitem__ __contains__""",
        {"to": "device=None, dtype=None, *, non_blocking=False"},
    ),
    "converter": (
        "backend",
        {
            "to_plaid": "dataset, idx, features=None, indexers=None",
            "to_dict": "dataset, idx, features=None, indexers=None",
            "sample_to_plaid": "sample",
            "sample_to_dict": "sample",
            "plaid_to_dict": "plaid_sample",
        },
    ),
}
PLAID_BACKEND = {
    "init_from_disk": "path",
    "download_from_hub": "repo_id, local_dir, split_ids=None, features=None, overwrite=False",
    "init_datasetdict_streaming_from_hub": "repo_id, split_ids=None, features=None",
    "generate_to_disk": """output_folder, generators, variable_schema=None, gen_kwargs=None,
        num_proc=1, verbose=False""",
    "push_local_to_hub": "repo_id, local_dir, num_workers=1",
    "configure_dataset_card": """repo_id, infos, local_dir=None, viewer=False, pretty_name=None,
        dataset_long_description=None, illustration_urls=None, arxiv_paper_urls=None""",
    "to_var_sample_dict": "dataset, idx, features=None, indexers=None",
    "sample_to_var_sample_dict": "sample",
}
STATISTICS = "min max mean variance count kind dtypes num_samples"

# For each command: its arguments, and its options besides --json and --debug. Brackets mark an
# optional argument, `=` an option that takes a value, and `...` whatever can be repeated.
COMMANDS = {
    "init": ("RUNS", ""),
    "demo": ("[FOLDER]", ""),
    "ingest": (
        "[SOURCE] [OUTPUT]",
        "--parameters= --hub= --public --workers= --shard-size= --dry-run",
    ),
    "serve": ("[CONFIG]...", "--host= --port="),
    "notify": ("RUN", ""),
    "info": ("DATASET", ""),
    "log": ("DATASET", ""),
    "report": ("DATASET", "--output= -o="),
    "verify": ("DATASET", "--repair"),
    "remove": ("DATASET RUN_ID...", "--undo"),
    "compact": ("DATASET", "--keep-versions= --keep-days= --shard-size="),
    "urls": ("DATASET", "--split="),
    "publish": ("DATASET REPO", "--public"),
    "download": ("REPO FOLDER", "--split=... --feature=... --overwrite"),
    "doctor": ("", ""),
}

JSON_KEYS = {
    "init runs": """config runs output pattern num_runs parameters types example warnings
        looks.*.run looks.*.formats looks.*.times looks.*.zones looks.*.fields
        looks.*.allowances""",
    "ingest campaign.yaml --dry-run": """add replace waiting removed unchanged warnings
        quarantined.*.run quarantined.*.reason""",
    "info out": """path version created infos problem_definitions removed quarantined.*.run
        quarantined.*.reason num_samples.train num_shards.train nbytes.train
        features.train.*.kind features.train.*.dtypes features.train.*.num_samples
        features.train.*.count features.train.*.min features.train.*.max features.train.*.mean
        features.train.*.variance""",
    "log out": """path versions.*.version versions.*.created versions.*.num_samples.train
        versions.*.change.action versions.*.change.added versions.*.change.replaced
        versions.*.change.removed versions.*.change.drift""",
    "report out": "path",
    "verify out": "ok path version num_samples num_shards nbytes damage repaired lost",
    "remove out run_01": "output version num_samples.train runs undone",
    "compact out": """output version num_samples.train merged_shards new_shards pruned_versions
        freed_bytes version_in_use""",
    "urls out": "split num_samples urls",
    "download file://{folder}/out copy": "source source_version path num_samples.train nbytes",
}

# Every key, with a value that is not its default. Some keys exclude others, hence two files.
CONFIGURATIONS = [
    {
        "runs": "/campaign/runs",
        "output": "/campaign/dataset",
        "pattern": "case_*",
        "reader": {"function": "my_reader:read", "folder": "/campaign/code"},
        "files": ["*.vtu"],
        "fields": {"include": ["p", "U"], "exclude": ["U_2"], "rename": {"p": "pressure"}},
        "times": {"start": 0.5, "end": 2, "stride": 10, "last": 3},
        "float32": True,
        "parameters": {
            "file": "/campaign/table.xlsx",
            "sheet": "runs",
            "id_column": "case",
            "run_file": "input.json",
            "run_name": "{wing}_*",
            "types": {"mach": "float", "cells": "integer", "wing": "text"},
            "ranges": {"mach": {"min": 0, "max": 0.95}},
            "pandera": {"function": "my_checks:Campaign", "folder": "/campaign/code"},
        },
        "finished": {"marker": "DONE"},
        "splits": {"fractions": {"train": 0.8, "test": 0.2}, "group": "wing", "seed": 3},
        "checks": {
            "fields": {
                "p": {"min": 0, "max": 9, "allow_nan": True, "allow_inf": True},
                "U_*": {"allow_any_size": True},
            },
            "required": {"*": ["CoordinateX"], "train": ["p"]},
            "end_time": 2.5,
            "allow_duplicates": True,
            "allow_other_folder": True,
            "max_failed_share": 1,
        },
        "hub": {"repo": "me/wing", "private": False, "token_secret": "hub-token"},
        "infos": {
            "owner": "lab",
            "license": "mit",
            "data_description": "Wings",
            "data_production": {
                "type": "simulation",
                "physics": "CFD",
                "simulator": "OpenFOAM",
                "hardware": "CPU",
                "computation_duration": "a day",
                "script": "run.sh",
                "contact": "the lab",
            },
        },
        "workers": 3,
        "cluster": {
            "slurm": {
                "jobs": 4,
                "cores": 16,
                "memory": 64_000_000_000,
                "walltime": "02:00:00",
                "queue": "short",
                "account": "aero",
                "interface": "ib0",
            }
        },
        "schedule": {
            "ingest": "90s",
            "audit": "7d",
            "compact": "never",
            "publish": "0 4 * * *",
            "timezone": "Europe/Paris",
        },
        "retention": {"versions": 3, "days": 7},
        "shard_size": 2_000_000,
        "shard_samples": 50,
        "share_meshes": False,
        "compression": "gzip",
        "layout": "single",
        "wave_size": 1_000_000_000,
    },
    {
        "runs": "/campaign/runs",
        "output": "/campaign/dataset",
        "parameters": {"file": "/campaign/table.csv"},
        "splits": {"column": "set"},
        "cluster": {"address": "tcp://head:8786"},
    },
]
# Short forms and units, and what each stands for.
SHORT_FORMS = {
    "reader: m:f": {"reader": {"function": "m:f"}},
    "parameters: /table.csv": {"parameters": {"file": "/table.csv"}},
    "parameters: {file: /t.csv, pandera: 'm:S'}": {"parameters": {"pandera": {"function": "m:S"}}},
    "fields: [p, U]": {"fields": {"include": ["p", "U"]}},
    "hub: me/wing": {"hub": {"repo": "me/wing", "private": True}},
    "cluster: tcp://head:8786": {"cluster": {"address": "tcp://head:8786"}},
    "cluster: {slurm: {jobs: 1, cores: 1, memory: 1GB}}": {
        "cluster": {"slurm": {"memory": 10**9, "walltime": "01:00:00"}}
    },
    "checks: {required: [p]}": {"checks": {"required": {"*": ["p"]}}},
    "finished: notify": {"finished": {"marker": None, "quiet": None}},
    "finished: {quiet: 10m}": {"finished": {"quiet": 600}},
    "splits: {fractions: {train: 1}}": {"splits": {"seed": 0}},
    "read_timeout: 2h": {"read_timeout": 7200},
    "shard_size: 2MiB": {"shard_size": 2**21},
}
DEFAULTS = {
    "pattern": "*",
    "times": {"stride": 1},
    "float32": False,
    "finished": None,
    "read_timeout": 3600,
    "splits": None,
    "checks": {"allow_duplicates": False, "allow_other_folder": False, "max_failed_share": 0.5},
    "hub": None,
    "schedule": {
        "ingest": "10m",
        "audit": "0 3 * * 0",
        "compact": "0 2 * * *",
        "publish": "never",
        "timezone": "UTC",
    },
    "retention": {"versions": 10, "days": 30},
    "shard_size": 512_000_000,
    "shard_samples": 10_000,
    "share_meshes": True,
    "compression": "none",
    "layout": "sharded",
    "wave_size": 100_000_000_000,
}

# Users' Prefect servers have stored these entry points, so they must stay importable.
FLOWS = {
    "ingest": ("simshard.flows.ingestion.ingest", "simshard-ingest", "config"),
    "audit": ("simshard.flows.upkeep.audit", "simshard-audit", "dataset"),
    "compact": ("simshard.flows.upkeep.compact", "simshard-compact", "dataset"),
    "publish": ("simshard.flows.publication.publish", "simshard-publish", "dataset, hub=None"),
}


def assert_takes(function, arguments):
    """Assert that any call which fits the released `arguments` still means the same."""
    released = ast.parse(f"def f({arguments}): ...").body[0].args
    current = inspect.signature(function).parameters
    positional = [each.arg for each in released.args]
    keywords = [each.arg for each in released.kwonlyargs]
    defaults = dict(zip(reversed(positional), reversed(released.defaults), strict=False))
    defaults |= dict(zip(keywords, released.kw_defaults, strict=True))

    by_position = [name for name, p in current.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert by_position[: len(positional)] == positional, function
    assert set(keywords) <= set(current), function
    for name, parameter in current.items():
        if name in defaults:
            assert parameter.default == ast.literal_eval(defaults[name]), (function, name)
        elif name not in positional:
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            assert is_variadic or parameter.default is not parameter.empty, (function, name)


def restricted(value, wanted):
    """Return `value` with only the keys that `wanted` has, at every depth."""
    if not (isinstance(value, dict) and isinstance(wanted, dict)):
        return value
    return {key: restricted(value[key], wanted[key]) for key in wanted if key in value}


def loaded(text, folder):
    (folder / "simshard.yaml").write_text(text)
    return load_config(folder / "simshard.yaml").model_dump(mode="json")


@pytest.fixture(scope="module")
def dataset_folder(tmp_path_factory):
    """The released dataset, for the tests that only read it."""
    folder = tmp_path_factory.mktemp("released")
    unpack(folder)
    return folder / "out"


@pytest.fixture(scope="module")
def objects(dataset_folder):
    dataset = simshard.open_dataset(dataset_folder)
    train = dataset["train"]
    splits, converters = simshard.init_from_disk(dataset_folder)
    loader = train.loader(features=["mach"])
    return {
        "dataset": dataset,
        "split": train,
        "filtered split": train.where("mach > 0.1"),
        "joined split": train.join(train),
        "split of init_from_disk": splits["train"],
        "sample": train[0],
        "mixture": simshard.mix([train, dataset["test"]]),
        "loader": loader,
        "batch": next(iter(loader)),
        "converter": converters["train"],
    }


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run commands in this process, beside the released campaign, and return their JSON.

    A command takes the process for its own, so what it sets is put back afterwards.
    """
    unpack(tmp_path)
    (tmp_path / "simshard.yaml").rename(tmp_path / "campaign.yaml")
    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("simshard")
    monkeypatch.setattr(log, "handlers", list(log.handlers))
    monkeypatch.setattr(log, "propagate", log.propagate)
    level, thresholds = log.level, gc.get_threshold()
    handlers = {s: signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

    def run(line, status=0):
        arguments = [word.format(folder=tmp_path) for word in line.split()]
        result = CliRunner().invoke(app, [*arguments, "--json"])
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)

    with mock.patch.dict(os.environ):
        yield run
    log.setLevel(level)
    gc.set_threshold(*thresholds)
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_the_package_exports_its_names():
    assert {*FUNCTIONS, "SimshardError", "DamageError", "__version__"} <= set(simshard.__all__)
    assert issubclass(simshard.DamageError, simshard.SimshardError)
    assert issubclass(simshard.SimshardError, Exception)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_its_arguments(name):
    assert_takes(getattr(simshard, name), FUNCTIONS[name])


@pytest.mark.parametrize("kind", OBJECTS)
def test_an_object_has_its_attributes_and_methods(objects, kind):
    attributes, methods = OBJECTS[kind]
    assert [name for name in attributes.split() if not hasattr(objects[kind], name)] == []
    for name, arguments in methods.items():
        assert_takes(getattr(objects[kind], name), arguments)


def test_statistics_and_catalogs_have_their_columns(objects):
    split, path = objects["split"], "Base_2_2/Zone/VertexFields/pressure"
    assert missing_keys(split.stats[path], STATISTICS) == []
    columns = {"run", "split", "position", "steps", "nbytes", "mach"}
    columns |= {f"{path}.{name}" for name in ("min", "max", "mean", "variance")}
    assert columns <= set(split.catalog.columns)


def test_the_plaid_backend_has_its_methods(monkeypatch):
    registry = pytest.importorskip("plaid.storage.registry", reason="pyplaid is not installed")
    monkeypatch.setitem(registry.BACKENDS, "webdataset", None)
    simshard.register_backend()
    for name, arguments in PLAID_BACKEND.items():
        assert_takes(getattr(registry.BACKENDS["webdataset"], name), arguments)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_its_arguments_and_options(name):
    arguments, options = (text.split() for text in COMMANDS[name])
    parameters = typer.main.get_command(app).commands[name].params
    current = [each for each in parameters if each.param_type_name == "argument"]
    assert len(current) >= len(arguments)
    for released, argument in zip(arguments, current, strict=False):
        assert not (released.startswith("[") and argument.required), released
        assert argument.nargs == -1 or not released.endswith("..."), released
    assert not any(each.required for each in parameters if each not in current[: len(arguments)])

    spellings = set()
    for option in (each for each in parameters if each.param_type_name == "option"):
        endings = [""] if option.is_flag else ["=", "=..."] if option.multiple else ["="]
        spellings |= {flag + ending for flag in option.opts for ending in endings}
    assert {*options, "--json", "--debug"} <= spellings


def test_the_command_has_its_version_and_help_options(command):
    assert CliRunner().invoke(app, ["--version"]).stdout == f"simshard {simshard.__version__}\n"
    for flag in ("-h", "--help"):
        assert "ingest" in CliRunner().invoke(app, [flag]).stdout


@pytest.mark.parametrize("line", JSON_KEYS)
def test_a_command_prints_its_json_keys(command, line):
    if "--dry-run" in line:
        # It has no row in the table, so it would be quarantined.
        shutil.copy("runs/run_01.npz", "runs/unlisted.npz")
    assert missing_keys(command(line), JSON_KEYS[line]) == []


def test_damage_and_its_repair_have_their_json_keys(command, tmp_path):
    out, runs = tmp_path / "out", tmp_path / "runs"
    for tar in out.glob("data/train/*.tar"):
        tar.unlink()
    damage = "damage.*.file damage.*.problem damage.*.samples"
    assert missing_keys(command("verify out", status=1), damage) == []
    (runs / f"{simshard.open_dataset(out)['train'].catalog['run'][0]}.npz").unlink()
    repair = "repaired.*.file repaired.*.problem repaired.*.samples lost.*.run lost.*.reason"
    assert missing_keys(command("verify out --repair", status=1), repair) == []


def test_a_failure_has_its_json_keys(command):
    assert missing_keys(command("urls out --split none", status=2), "error quarantined") == []


@pytest.mark.parametrize("settings", CONFIGURATIONS)
def test_every_configuration_key_is_taken(settings, tmp_path):
    assert restricted(loaded(yaml.safe_dump(settings), tmp_path), settings) == settings


@pytest.mark.parametrize("line", SHORT_FORMS)
def test_a_short_form_keeps_its_meaning(line, tmp_path):
    settings = loaded(f"runs: runs\noutput: out\n{line}\n", tmp_path)
    assert restricted(settings, SHORT_FORMS[line]) == SHORT_FORMS[line]


def test_the_configuration_keeps_its_defaults(tmp_path):
    assert restricted(loaded("runs: runs\noutput: out\n", tmp_path), DEFAULTS) == DEFAULTS


@pytest.mark.parametrize("name", FLOWS)
def test_a_flow_keeps_its_entry_point_name_and_parameters(name):
    from simshard import flows

    entry_point, flow_name, arguments = FLOWS[name]
    flow = pkgutil.resolve_name(entry_point)
    assert flow is getattr(flows, name)
    assert flow.name == flow_name
    assert_takes(flow.fn, arguments)

    deployments = yaml.safe_load((ROOT / "deployments" / "prefect.yaml").read_text())["deployments"]
    (deployment,) = (each for each in deployments if each["name"] == name)
    assert pkgutil.resolve_name(deployment["entrypoint"]) is flow
    assert deployment["parameters"][arguments.split(",")[0]] == "{{ $SIMSHARD_CONFIG }}"


def test_the_events_keep_their_names():
    assert (FINISHED, FAILED, QUARANTINED, DRIFTED) == (
        "simshard.finished",
        "simshard.failed",
        "simshard.quarantined",
        "simshard.drifted",
    )


def test_the_cache_obeys_its_variables(dataset_folder, tmp_path, monkeypatch):
    url = "zip://::" + shutil.make_archive(tmp_path / "dataset", "zip", dataset_folder)

    def cached_bytes(size):
        monkeypatch.setenv("SIMSHARD_CACHE", str(tmp_path / size))
        monkeypatch.setenv("SIMSHARD_CACHE_SIZE", size)
        assert simshard.open_dataset(url)["train"][0].run
        return sum(path.stat().st_size for path in (tmp_path / size).rglob("*") if path.is_file())

    assert cached_bytes("1kB") < 2_000 < cached_bytes("1GB")


def test_a_loader_finds_its_rank_in_the_variables(objects, monkeypatch):
    def runs_of(**ranks):
        return [batch.runs for batch in objects["split"].loader(features=["mach"], **ranks)]

    whole, second = runs_of(), runs_of(rank=1, world_size=2)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert runs_of() == second != whole


def test_wds_secure_forbids_gopen(dataset_folder, monkeypatch):
    url = f"pipe:cat {dataset_folder}/{{}}"
    assert simshard.open_dataset(url, gopen=True).version == 2
    monkeypatch.setenv("WDS_SECURE", "1")
    with pytest.raises(simshard.SimshardError, match="WDS_SECURE"):
        simshard.open_dataset(url, gopen=True)
