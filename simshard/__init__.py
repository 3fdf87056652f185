"""Turn finished physics simulations into an exact, verified WebDataset."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simshard.model.errors import DamageError, SimshardError
from simshard.model.release import VERSION as __version__

if TYPE_CHECKING:
    from simshard.model.sample import Sample
    from simshard.plaid.backend import register_backend
    from simshard.plaid.converter import init_from_disk
    from simshard.plaid.hub import download_from_hub, init_streaming_from_hub, push_to_hub
    from simshard.reading.dataset import open_dataset
    from simshard.reading.decoding import decode_samples
    from simshard.sources.read import read_run
    from simshard.training.mixture import mix
    from simshard.writing.save_to_disk import save_to_disk

__all__ = [
    "DamageError",
    "Sample",
    "SimshardError",
    "__version__",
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
]

# Imported on first use, so that a reader never pays for the writer's libraries.
_HOMES = {
    "Sample": "model.sample",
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
    if name not in _HOMES:
        raise AttributeError(f"module 'simshard' has no attribute {name!r}")
    return getattr(import_module(f"simshard.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
