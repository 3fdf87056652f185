"""The examples in the public API's docstrings are true."""

import doctest
import inspect
import shutil
from contextlib import chdir

import numpy as np
import pytest

import simshard
from simshard import transforms
from simshard.plaid.converter import Converter
from simshard.training.mixture import Mixture

# webdataset leaves its files for the garbage collector to close.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

# Users get these from a function, and never call their constructors.
RETURNED = (simshard.Dataset, simshard.Split, simshard.Loader, simshard.Batch, Mixture, Converter)


def public_api():
    """Each exported name, and each public method and property."""
    found = {name: getattr(simshard, name) for name in simshard.__all__ if name != "__version__"}
    found |= {f"transforms.{name}": getattr(transforms, name) for name in transforms.__all__}
    for cls in (simshard.Sample, *RETURNED):
        found[cls.__name__] = cls
        for name, member in inspect.getmembers(cls):
            function = member.fget if isinstance(member, property) else member
            is_ours = inspect.isfunction(function) and function.__module__.startswith("simshard.")
            if is_ours and not name.startswith("_"):
                found[f"{cls.__name__}.{name}"] = member
    return found


WITH_EXAMPLES = {name: api for name, api in public_api().items() if ">>> " in (api.__doc__ or "")}


def run_examples(name, documented, names):
    examples = doctest.DocTestParser().get_doctest(documented.__doc__, names, name, None, 0)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    result = runner.run(examples, out=report.append)
    assert result.attempted
    assert not result.failed, "".join(report)


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """The runs and the dataset that the package's own docstring makes."""
    folder = tmp_path_factory.mktemp("examples")
    with chdir(folder):
        run_examples("simshard", simshard, {})
    return folder


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_of_a_docstring_are_true(name, example_files, hub, tmp_path, monkeypatch):
    examples = WITH_EXAMPLES[name].__doc__.partition(">>> ")[2]
    if "import torch" in examples:
        pytest.importorskip("torch", reason="torch is not installed")
    if "plaid" in examples:
        registry = pytest.importorskip("plaid.storage.registry", reason="pyplaid is not installed")
        monkeypatch.setitem(registry.BACKENDS, "webdataset", None)
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "copy"))
    run_examples(name, WITH_EXAMPLES[name], {"np": np, "simshard": simshard})
