"""Imports run one way, and a reader loads no heavy library."""

import ast
import subprocess
import sys
import tomllib
from functools import cache
from graphlib import TopologicalSorter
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
    "sources": ["execution", "remote"],
    "transforms": ["sources"],
    "checks": ["transforms"],
    "drawing": ["transforms"],
    "report": ["drawing"],
    "remote": ["store"],
    "publishing": ["drawing", "execution", "remote"],
    "reading": ["remote"],
    "writing": ["checks", "publishing"],
    "training": ["reading"],
    "stages": ["writing"],
    "maintenance": ["reading", "stages"],
    "plaid": ["maintenance"],
    "tasks": ["maintenance"],
    "server": ["tasks"],
    "flows": ["server"],
    "cli": ["flows", "plaid", "report", "training"],
}
KNOW_PREFECT = {"tasks", "server", "flows", "cli"}

# `Split.loader()` is the one call that goes upwards.
UPWARDS = {("simshard.reading.loadable", "training")}


def reachable(layer):
    return {layer}.union(*map(reachable, BELOW[layer]))


def module_name(file):
    parts = file.relative_to(ROOT).with_suffix("").parts
    return ".".join(["simshard", *parts[parts[0] == "simshard" :]]).removesuffix(".__init__")


FILES = {
    module_name(file): file
    for folder in ("simshard", "flows", "tasks")
    for file in (ROOT / folder).rglob("*.py")
}


@cache
def imports(module):
    """The modules that it imports anywhere, also in a function or only for annotations."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found.update(name if name in FILES else node.module for name in names)
    return found


def layer_of(module):
    return module.split(".")[1]


def test_imports_run_one_way_and_only_the_top_knows_prefect():
    for module in FILES.keys() - {"simshard", "simshard.__main__"}:
        layer = layer_of(module)
        for name in imports(module):
            if name in FILES and (module, layer_of(name)) not in UPWARDS:
                assert layer_of(name) in reachable(layer), (module, name)
            assert not name.startswith("prefect") or layer in KNOW_PREFECT, module


def test_no_modules_import_each_other():
    graph = {module: imports(module) & FILES.keys() for module in FILES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_every_package_is_a_layer_and_goes_into_the_wheel():
    folders = [file.parent for file in ROOT.glob("simshard/**/__init__.py")]
    packages = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    shipped = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(shipped) == packages | {"simshard.flows", "simshard.tasks"}
    assert {name.split(".")[1] for name in shipped if "." in name} == set(BELOW)


GUEST = """
import sys, tracemalloc, numpy
path = list(sys.path)
tracemalloc.start()
import simshard
simshard.open_dataset
kept, peak = tracemalloc.get_traced_memory()
tracemalloc.stop()
assert peak - kept < 10_000_000, "importing the reader allocated a large block"

simshard.save_to_disk(sys.argv[1], simshard.Sample, {"train": [{}]})
assert len(list(simshard.open_dataset(sys.argv[1])["train"])) == 1
assert sys.path == path
print(*(name for name in sys.modules if name.startswith(("simshard", "torch", "webdataset"))))
"""


def test_saving_and_reading_load_no_torch_and_leave_the_process_alone(out):
    loaded = subprocess.check_output([sys.executable, "-c", GUEST, out], text=True).split()
    assert "simshard.writing.read_back" in loaded
    assert set(loaded) <= FILES.keys()


def test_local_reading_loads_no_heavy_library(out):
    simshard.save_to_disk(out, sample, {"train": [0]})
    heavy = {"prefect", "pandas", "plaid", "torch", "pyarrow", "h5py"}
    code = (
        "import sys, simshard; train = simshard.open_dataset('.')['train']; train[0], train.stats;"
        f"simshard.init_from_disk('.'); print({heavy} & set(sys.modules));"
        f"list(train.where('steps > 0').loader()); print({heavy} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=out, text=True)
    assert printed == "set()\n{'pyarrow'}\n"
