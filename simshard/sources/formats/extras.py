"""Imports the libraries that only some formats need."""

from importlib import import_module
from pathlib import Path
from typing import Any

from simshard.model.errors import UsageError


def import_extra(module: str, extra: str, path: Path) -> Any:
    """Import a module that reading `path` needs, or raise `UsageError` to name its extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f'Reading {path.name} needs {module}. Install it with: pip install "simshard[{extra}]"'
        ) from error
