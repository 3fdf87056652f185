"""The public API's docstrings are complete, and their examples are true."""

import doctest
import inspect
import re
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
    """Each exported name, and each method and property that is not marked as internal."""
    found = {name: getattr(simshard, name) for name in simshard.__all__ if name != "__version__"}
    found |= {f"transforms.{name}": getattr(transforms, name) for name in transforms.__all__}
    for cls in (simshard.Sample, *RETURNED):
        found[cls.__name__] = cls
        for name, member in inspect.getmembers(cls):
            function = member.fget if isinstance(member, property) else member
            is_ours = inspect.isfunction(function) and function.__module__.startswith("simshard.")
            is_internal = name.startswith("_") or (function.__doc__ or "").startswith("Internal:")
            if is_ours and not is_internal:
                found[f"{cls.__name__}.{name}"] = member
    return found


API = public_api()


def sections(documented):
    """The text of each NumPy-style section, by its title."""
    _, *parts = re.split(r"(?m)^(\w+)\n-+\n", inspect.cleandoc(documented.__doc__ or ""))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def names_in(section):
    entries = re.findall(r"(?m)^(\w[\w, ]*?)(?: : .*)?\n    \S", section)
    return [name for entry in entries for name in entry.split(", ")]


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


@pytest.mark.parametrize("name", API)
def test_a_docstring_has_a_summary_every_parameter_and_an_example(name):
    documented = API[name]
    assert re.match(r"[A-Z].*\.\n\n", documented.__doc__ or "")
    found = sections(documented)
    assert ">>> " in found.get("Examples", "")
    if documented in RETURNED:
        assert "the constructor is not public" in " ".join(documented.__doc__.split())
    elif inspect.isfunction(documented) or documented is simshard.Sample:
        signature = inspect.signature(documented)
        parameters = [each for each in signature.parameters if each != "self"]
        assert names_in(found.get("Parameters", "")) == parameters
        assert signature.return_annotation is None or found.keys() & {"Returns", "Yields"}


def test_a_batch_documents_every_attribute():
    documented = names_in(sections(simshard.Batch)["Attributes"])
    assert documented == list(inspect.signature(simshard.Batch).parameters)


@pytest.mark.parametrize("name", API)
def test_the_examples_of_a_docstring_are_true(name, example_files, hub, tmp_path, monkeypatch):
    examples = sections(API[name])["Examples"]
    if "import torch" in examples:
        pytest.importorskip("torch", reason="torch is not installed")
    if "plaid" in examples:
        registry = pytest.importorskip("plaid.storage.registry", reason="pyplaid is not installed")
        monkeypatch.setitem(registry.BACKENDS, "webdataset", None)
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "copy"))
    run_examples(name, API[name], {"np": np, "simshard": simshard})
