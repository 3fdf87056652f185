"""The contents of a split: its nodes and members, which PLAID's files and the card must declare."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from simshard.codec.checksums import to_json
from simshard.codec.npy import check_npy, is_npy
from simshard.codec.outline import Outline
from simshard.model.manifest import KEY, Contents, Manifest, NodeType
from simshard.model.tree import walk
from simshard.model.wording import printable

# The encoder loads the configuration's models, which a reader does not need.
if TYPE_CHECKING:
    from simshard.codec.encode import Encoded


def contents_of(outline: Outline, encoded: "Encoded") -> str:
    """Return one sample's contents as JSON.

    Most samples have the same, which Parquet then stores once.
    """
    members: list[tuple[str, tuple[tuple[str, int], ...]]] = []
    for member, content in zip(encoded.members, encoded.contents, strict=True):
        name = member["name"]
        if "dtype" in member:
            members.append((name, ((member["dtype"], len(member["shape"])),)))
        elif is_npy(name):
            (layout,) = check_npy(content[0])
            members.append((name, ((layout.dtype.str, len(layout.shape)),)))
        else:
            members.append((name, ()))
    if encoded.key is not None:
        members.append((KEY, ()))
    first_specs = [feature.specs[0] if feature.specs else None for feature in outline.features]
    forms = [(spec.dtype, len(spec.shape)) if spec else (None, 0) for spec in first_specs]
    return _as_json(outline.trees, tuple(forms), tuple(members))


@lru_cache(16)
def _as_json(
    trees: tuple[Any, ...], forms: tuple[tuple[str | None, int], ...], members: Any
) -> str:
    nodes: dict[str, NodeType] = {}
    for tree in trees:
        for path, (_, number, _, label) in walk(tree):
            form = (None, 0) if number is None else forms[number]
            nodes.setdefault(printable(path), NodeType(printable(label), *form))
    return to_json({"nodes": nodes, "members": dict(members)}).decode()


def merge_contents(parts: Iterable[Contents]) -> Contents:
    """Merge the contents of samples or of splits.

    A node is described as the first sample has it, and a member in each form that occurs.
    """
    nodes: dict[str, NodeType] = {}
    members: dict[str, list[tuple[str, int]]] = {}
    for part in parts:
        for path, node in part.nodes.items():
            if path not in nodes or (nodes[path].dtype is None and nodes[path].type == node.type):
                nodes[path] = node
        for name, forms in part.members.items():
            members[name] = sorted({*members.get(name, ()), *forms})
    return Contents(nodes=nodes, members=members)


def dataset_contents(manifest: Manifest) -> Contents:
    """Merge the contents of all of a dataset's splits."""
    return merge_contents(split.contents for split in manifest.splits.values())
