"""Imports run one way, and a reader loads no heavy library."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from samples import sample

import simshard

ROOT = Path(__file__).parents[1]
BELOW = {
    "model": [],
    "config": ["model"],
    "execution": ["config"],
    "codec": ["config"],
    "store": ["codec"],
    "sources": ["store"],
    "checks": ["sources"],
    "drawing": ["store"],
    "report": ["drawing"],
    "remote": ["store"],
    "publishing": ["drawing", "execution", "remote"],
    "reading": ["remote"],
    "writing": ["publishing"],
    "training": ["reading"],
    "stages": ["checks", "writing"],
    "maintenance": ["reading", "stages"],
    "plaid": ["maintenance"],
    "tasks": ["maintenance"],
    "flows": ["tasks"],
    "cli": ["flows", "plaid", "report", "training"],
}


def reachable(layer):
    return {layer}.union(*map(reachable, BELOW[layer]))


def imports(layer):
    folder = ROOT / layer if layer in ("flows", "tasks") else ROOT / "simshard" / layer
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((file.name, (prefix + each.name).split(".")) for each in node.names)


def test_imports_run_one_way_and_only_the_top_knows_prefect():
    for layer in BELOW:
        found = list(imports(layer))
        assert found
        for file, name in found:
            assert name[0] != "simshard" or name[1] in reachable(layer), (layer, file, name)
            assert name[0] != "prefect" or layer in ("flows", "tasks", "cli"), (layer, file)


def test_every_package_is_a_layer_and_goes_into_the_wheel():
    folders = [file.parent for file in ROOT.glob("simshard/**/__init__.py")]
    packages = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    shipped = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(shipped) == packages | {"simshard.flows", "simshard.tasks"}
    assert {name.split(".")[1] for name in shipped if "." in name} == set(BELOW)


def test_saving_reads_back_with_webdatasets_code_and_loads_no_torch(out):
    code = (
        "import sys, simshard as s; s.save_to_disk(sys.argv[1], s.Sample, {'train': [{}]});"
        "print('torch' in sys.modules, sys.modules['simshard._webdataset.tariterators'].__file__)"
    )
    said = subprocess.check_output([sys.executable, "-c", code, out], text=True)
    assert re.fullmatch(r"False .*/webdataset/tariterators\.py\n", said)


def test_local_reading_loads_no_heavy_library(out):
    simshard.save_to_disk(out, sample, {"train": [0]})
    heavy = {"prefect", "pandas", "plaid", "torch", "pyarrow", "h5py"}
    code = (
        "import sys, simshard; train = simshard.open_dataset('.')['train']; train[0], train.stats;"
        f"simshard.init_from_disk('.'); print({heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=out, text=True) == "set()\n"
