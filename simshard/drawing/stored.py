"""Reads single values and elements of a stored step, without loading their arrays."""

from simshard.model.tree import Node, walk
from simshard.store.shard_reader import StoredSample
from simshard.store.streaming import lazy_step


def tree_at(stored: StoredSample, step: int) -> Node:
    """Return one step's tree, unread. What only the first step has holds at all times."""
    (tree,) = lazy_step(stored, step).data.values()
    features = stored.description["features"]
    steady = {each["path"] for each in features if set(each["at"][1:]) == {None}}
    if step and steady:
        (first,) = lazy_step(stored, 0).data.values()
        _graft(tree, first, "", steady)
    return _in_chunks(tree)


def _in_chunks(tree: Node) -> Node:
    for _, (_, array, _, _) in walk(tree):
        if hasattr(array, "pieces"):
            array.chunks, array.fortran = array.pieces, array._member["fortran"]
    return tree


def _graft(node: Node, first: Node, prefix: str, steady: set[str]) -> None:
    own = {each[0]: each for each in node[2]}
    for each in first[2]:
        path = prefix + each[0]
        if each[0] in own:
            _graft(own[each[0]], each, f"{path}/", steady)
        elif steady & {path, *(below for below, _ in walk(each, f"{path}/"))}:
            node[2].append(each)
