"""Turn finished physics simulations into an exact, verified WebDataset.

`save_to_disk` writes a dataset, `open_dataset` reads one, and `Split.loader` gives batches for
training. The public API is the names in `__all__`, and what the manual shows of the objects that
they return.

Examples
--------
The examples in the other docstrings use these imports, and the files and the dataset made here.
Each run is one triangle, with a pressure at two times and the parameter `mach`.

>>> import numpy as np
>>> import simshard
>>> mesh = {"points": [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]], "triangles": [[0, 1, 2]]}
>>> files = [f"run_{number}.npz" for number in range(6)]
>>> for number, file in enumerate(files):
...     pressure = np.array([[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]) + 10 * number
...     np.savez(file, **mesh, time=[0.0, 0.5], pressure=pressure, mach=number / 10)
>>> simshard.save_to_disk("dataset", simshard.read_run, {"train": files[:4], "test": files[4:]})
>>> simshard.open_dataset("dataset")
<Dataset, version 1; train: 4, test: 2>
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simshard.model.errors import DamageError, Reject, SampleError, SimshardError, UsageError
from simshard.model.release import VERSION as __version__

if TYPE_CHECKING:
    from simshard import transforms
    from simshard.model.sample import Sample
    from simshard.plaid.backend import register_backend
    from simshard.plaid.converter import init_from_disk
    from simshard.plaid.hub import download_from_hub, init_streaming_from_hub, push_to_hub
    from simshard.reading.dataset import Dataset, open_dataset
    from simshard.reading.decoding import decode_samples
    from simshard.reading.split import Split
    from simshard.sources.read import read_run
    from simshard.training.batch import Batch
    from simshard.training.loader import Loader
    from simshard.training.mixture import mix
    from simshard.transforms.user_functions import all_steps
    from simshard.writing.save_to_disk import save_to_disk

__all__ = [
    "Batch",
    "DamageError",
    "Dataset",
    "Loader",
    "Reject",
    "Sample",
    "SampleError",
    "SimshardError",
    "Split",
    "UsageError",
    "__version__",
    "all_steps",
    "decode_samples",
    "download_from_hub",
    "init_from_disk",
    "init_streaming_from_hub",
    "mix",
    "open_dataset",
    "push_to_hub",
    "read_run",
    "register_backend",
    "save_to_disk",
    "transforms",
]

# Imported on first use, so that a reader never pays for the writer's libraries.
_MODULES = {
    "Batch": "training.batch",
    "Dataset": "reading.dataset",
    "Loader": "training.loader",
    "Sample": "model.sample",
    "Split": "reading.split",
    "all_steps": "transforms.user_functions",
    "decode_samples": "reading.decoding",
    "download_from_hub": "plaid.hub",
    "init_from_disk": "plaid.converter",
    "init_streaming_from_hub": "plaid.hub",
    "mix": "training.mixture",
    "open_dataset": "reading.dataset",
    "push_to_hub": "plaid.hub",
    "read_run": "sources.read",
    "register_backend": "plaid.backend",
    "save_to_disk": "writing.save_to_disk",
}


def __getattr__(name: str) -> Any:
    if name == "transforms":
        return import_module("simshard.transforms")
    if name not in _MODULES:
        raise AttributeError(f"module 'simshard' has no attribute {name!r}")
    return getattr(import_module(f"simshard.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
