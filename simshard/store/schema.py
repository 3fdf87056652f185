"""Which nodes and members a split has: what PLAID's views and the dataset card must declare."""

import io
import json
from collections.abc import Iterable

import numpy as np

from simshard.model.manifest import NodeType, Schema
from simshard.model.tree import walk
from simshard.model.wording import printable
from simshard.store.encode import Encoded
from simshard.store.extras import extension_of
from simshard.store.features import Flat


def schema_of(flat: Flat, encoded: Encoded) -> str:
    """One sample's, as JSON. Most samples have the same, which Parquet then stores once."""
    nodes: dict[str, NodeType] = {}
    for tree in flat.trees:
        for path, (_, number, _, label) in walk(tree):
            blocks = [] if number is None else flat.features[number].blocks
            form = (blocks[0].array.dtype.str, blocks[0].array.ndim) if blocks else (None, 0)
            nodes.setdefault(printable(path), NodeType(printable(label), *form))
    members: dict[str, list[tuple[str, int]]] = {}
    for member, content in zip(encoded.description["members"], encoded.contents, strict=True):
        name = member["name"]
        if "dtype" in member:
            members[name] = [(member["dtype"], len(member["shape"]))]
        elif extension_of(name) == "npy":
            array = np.load(io.BytesIO(content[0]))
            members[name] = [(array.dtype.str, array.ndim)]
        else:
            members[name] = []
    return json.dumps({"nodes": nodes, "members": members})


def merge_schemas(schemas: Iterable[Schema]) -> Schema:
    """A node is described as the first sample has it, and a member in each form that occurs."""
    nodes: dict[str, NodeType] = {}
    members: dict[str, list[tuple[str, int]]] = {}
    for schema in schemas:
        for path, node in schema.nodes.items():
            if path not in nodes or (nodes[path].dtype is None and nodes[path].type == node.type):
                nodes[path] = node
        for name, forms in schema.members.items():
            members[name] = sorted({*members.get(name, ()), *forms})
    return Schema(nodes=nodes, members=members)
