"""Works out the columns that the card declares to the `datasets` library.

Left to guess them from the first five samples, it drops members that come later and can narrow
float64.
"""

from typing import Any

import numpy as np

from simshard.codec.extras import IMAGES, extension_of
from simshard.model.manifest import KEY, Manifest
from simshard.model.tree import GLOBAL
from simshard.store.catalog.contents import dataset_contents

# What `datasets` makes of a member. Others are bytes, but for arrays and packed values.
_BY_EXTENSION = {
    **dict.fromkeys(("txt", "text", "transcript"), "string"),
    **dict.fromkeys(("json", "jsn"), "json"),
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), "int64"),
    **dict.fromkeys(IMAGES, "image"),
}
_STRUCTURED = ("npy", "npz", "ten", "tb", "mp", "msg", "cbor")


def declared_columns(manifest: Manifest) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the card's `dataset_info.features`, and the members that no column holds exactly."""
    schema = dataset_contents(manifest)
    members = {name: specs for name, specs in schema.members.items() if name != KEY}
    # A keyed sample's description is no member, and its only base is that of joined parameters.
    bases = {path for path, node in schema.nodes.items() if node.type == "CGNSBase_t"}
    if not schema.has_keyed_samples or bases - {GLOBAL}:
        members = {"json": [], **members}
    columns: list[dict[str, Any]] = []
    left_out = []
    for name, specs in members.items():
        if extension_of(name) not in _STRUCTURED:
            dtype = _BY_EXTENSION.get(extension_of(name), "binary")
            columns.append({"name": name, "dtype": dtype})
        elif column := _array_column(specs):
            columns.append({"name": name, **column})
        else:
            left_out.append(name)
    return columns + [{"name": key, "dtype": "string"} for key in (KEY, "__url__")], left_out


def _array_column(specs: list[tuple[str, int]]) -> dict[str, Any] | None:
    """Return the column type for a member's (dtype, ndim) pairs, or None if none fits them all."""
    dimensions = {ndim for _, ndim in specs}
    column: Any = _common_type([np.dtype(dtype) for dtype, _ in specs])
    if column is None or len(dimensions) != 1 or 0 in dimensions:
        return None
    for _ in range(dimensions.pop()):
        column = {"list": column}
    nested: dict[str, Any] = column
    return nested


def _common_type(dtypes: list[np.dtype[Any]]) -> str | None:
    """Return the name of a type that holds all the dtypes exactly, if there is one."""
    kinds = {dtype.kind for dtype in dtypes}
    if kinds in ({"S"}, {"U"}, {"b"}):
        return {"S": "binary", "U": "string", "b": "bool"}[kinds.pop()]
    if not kinds or not kinds <= set("iuf") or any(not dtype.isnative for dtype in dtypes):
        return None
    common = np.result_type(*dtypes)
    rounded = common.kind == "f" and any(d.kind in "iu" and d.itemsize == 8 for d in dtypes)
    return None if rounded or common.itemsize > 8 else str(common.name)
