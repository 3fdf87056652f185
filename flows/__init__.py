"""The Prefect flows, which set the order of the tasks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simshard.flows.ingestion import ingest
    from simshard.flows.publication import publish
    from simshard.flows.upkeep import audit, compact

__all__ = ["audit", "compact", "ingest", "publish"]

# Imported on first use, so that `flows.order` can run without Prefect.
_MODULES = {"audit": "upkeep", "compact": "upkeep", "ingest": "ingestion", "publish": "publication"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'simshard.flows' has no attribute {name!r}")
    return getattr(import_module(f"simshard.flows.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
