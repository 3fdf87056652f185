"""Gives the tree of a step the features that hold there, but that only another step stores."""

from bisect import bisect_right
from collections.abc import Container
from typing import Any, NamedTuple

from simshard.codec.outline import Outline, Steps
from simshard.model.tree import walk

# These say which step a tree is, and so never go to another.
_OF_ONE_STEP = ("BaseIterativeData_t", "ZoneIterativeData_t")


class StepSkeleton(NamedTuple):
    """The skeleton of one step, with what it has taken from other steps."""

    tree: Any
    borrowed: dict[int, int | None]  # by the feature's number, the index of its array
    borrowed_bases: list[str]  # which have no `Time` node yet


def stored_skeleton(outline: Outline, step: int | None) -> StepSkeleton:
    """Return a step's skeleton as it is stored. A time that the sample lacks has only a root."""
    if step is None:
        name, _, _, label = outline.trees[0]
        return StepSkeleton([name, None, [], label], {}, [])
    return StepSkeleton(outline.trees[outline.tree_at[step]], {}, [])


def filled_skeletons(
    outline: Outline, steps: Steps, paths: Container[str] | None = None
) -> list[StepSkeleton]:
    """Return each step's skeleton with all that holds there, of the features at `paths` or of all.

    A parameter that none of these steps stores holds at all of them.
    """
    # For each step, by a feature's number, the step to take it from.
    lacking: list[dict[int, int]] = [{} for _ in steps]
    for number, feature in enumerate(outline.features):
        if not _is_data(outline, number) or (paths is not None and feature.path not in paths):
            continue
        stored = [None if step is None else feature.at[step] for step in steps]
        if None in stored:
            holding = outline.indices(feature, steps, feature.is_parameter and 0 not in stored)
            sources = [step for step, index in enumerate(feature.at) if index is not None]
            for wanted, step, own, index in zip(lacking, steps, stored, holding, strict=True):
                if own is None and index is not None:
                    # The latest, since the nodes that describe an array may change while it stays.
                    wanted[number] = sources[max(bisect_right(sources, step or 0) - 1, 0)]

    # Most steps lack the same, and so share the result.
    filled: dict[Any, StepSkeleton] = {}
    keys = [
        (None if step is None else outline.tree_at[step], *wanted.items())
        for step, wanted in zip(steps, lacking, strict=True)
    ]
    for key, step, wanted in zip(keys, steps, lacking, strict=True):
        if key not in filled:
            filled[key] = _filled(outline, step, wanted)
    return [filled[key] for key in keys]


def _is_data(outline: Outline, number: int | None) -> bool:
    """Return whether a feature is a field or part of a mesh. The others only describe those."""
    if number is None:
        return False
    return outline.features[number].kind == "field" or outline.features[number].is_mesh


def _filled(outline: Outline, step: int | None, wanted: dict[int, int]) -> StepSkeleton:
    """Return a step's skeleton with the wanted features, each from the step that is given."""
    by_source: dict[int, set[int]] = {}
    for number, source in wanted.items():
        by_source.setdefault(source, set()).add(number)
    own = tree = stored_skeleton(outline, step).tree
    borrowed = {number: outline.features[number].at[source] for number, source in wanted.items()}
    for source in sorted(by_source, reverse=True):
        graft = _Graft(outline, source, by_source[source])
        tree = graft.onto(tree, stored_skeleton(outline, source).tree)
        borrowed |= graft.described
    bases = [name for name, _, _, label in tree[2][len(own[2]) :] if label == "CGNSBase_t"]
    return StepSkeleton(tree, borrowed, bases)


class _Graft:
    """Copies some features from the skeleton of one step, with the nodes that describe them."""

    def __init__(self, outline: Outline, source: int, wanted: set[int]) -> None:
        self._outline, self._source, self._wanted = outline, source, wanted
        self.described: dict[int, int] = {}  # the arrays of the describing nodes that it has added

    def onto(self, own: Any, source: Any) -> Any:
        """Return the node `own`, with what it needs of the node of its name in the source."""
        name, number, children, label = own
        children = list(children)
        positions = {node[0]: position for position, node in enumerate(children)}
        for node in source[2]:
            data = self._data_in(node)
            if node[0] in positions and data & self._wanted:
                children[positions[node[0]]] = self.onto(children[positions[node[0]]], node)
            elif data & self._wanted or not (
                data or node[0] in positions or node[3] in _OF_ONE_STEP
            ):
                children.append(self.onto(self._without_children(node), node))
        if number is None and source[1] in self._wanted:
            number = source[1]
        return [name, number, children, label]

    def _data_in(self, node: Any) -> set[int]:
        numbers = [node[1], *(below[1] for _, below in walk(node))]
        return {number for number in numbers if _is_data(self._outline, number)}

    def _without_children(self, node: Any) -> Any:
        name, number, _, label = node
        if number is None or (feature := self._outline.features[number]).kind != "structure":
            return [name, None, [], label]
        if (index := feature.at[self._source]) is not None:
            self.described[number] = index
        return [name, number, [], label]
