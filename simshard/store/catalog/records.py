"""Turns a catalog row into the columns that users see and filter by."""

import json
from collections.abc import Mapping
from typing import Any

FIXED_COLUMNS = ["run", "split", "position", "steps", "nbytes"]
STATISTICS = ("min", "max", "mean", "variance")


def record_of(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row's fixed columns and parameters, and any statistics, recipe and acceptance."""
    record = {column: row[column] for column in FIXED_COLUMNS}
    parameters = json.loads(row["parameters"])
    for name, value in parameters.items():
        record[f"Global/{name}" if name in FIXED_COLUMNS else name] = value
    for column in ("recipe", "accepted"):
        if row.get(column):
            record.setdefault(column, row[column])
    for feature in row.get("features", ()):
        path = feature["path"]
        if feature["finite"] and path.removeprefix("Global/") not in parameters:
            record |= {f"{path}.{key}": feature[key] for key in STATISTICS}
    return record
