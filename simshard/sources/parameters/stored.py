"""Tells what parameters a dataset has already, so that a new reading of a table agrees with it."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from simshard.config.parameters import ColumnType
from simshard.model.naming import parameter_name
from simshard.sources.entries import Value
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore

_TYPES: dict[type, ColumnType] = {int: "integer", float: "float"}


class StoredParameters:
    """The parameters in a dataset's catalog. They are parsed only if a table raises a question."""

    def __init__(self, rows: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self._rows = rows or {}  # by run

    @cached_property
    def by_run(self) -> dict[str, dict[str, Value]]:
        """Each stored run's parameters, by the names under which they are stored."""
        return {run: json.loads(row["parameters"]) for run, row in self._rows.items()}

    @cached_property
    def _types(self) -> dict[str, ColumnType]:
        return {
            n: _TYPES.get(type(v), "text") for own in self.by_run.values() for n, v in own.items()
        }

    def type_of(self, name: str) -> ColumnType | None:
        """Return the type in which a column is stored, or None if it is not."""
        return self._types.get(parameter_name(name))


def runs_in_dataset(output: Path) -> tuple[set[str], StoredParameters]:
    """Return the ids of a dataset's stored and removed runs, and the parameters of the former."""
    folder = LocalStore(output)
    if not (manifest := folder.current()):
        return set(), StoredParameters()
    catalog = read_catalog(folder, manifest.shards, ["run", "parameters"])
    rows = {row["run"]: row for row in catalog.to_pylist()}
    return {*rows, *manifest.removed}, StoredParameters(rows)
