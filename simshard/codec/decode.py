"""Rebuilds a sample's trees from its outline and its arrays."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from simshard.codec.arrays import ReadPlan
from simshard.codec.filling import filled_skeletons, stored_skeleton
from simshard.codec.outline import ArraySpec, Feature, Outline
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.tree import Node, new_time_node


class TreePlan:
    """Says which arrays some steps need, and builds their trees from them.

    The trees have only the data at `paths`, unless that is None. Small structural nodes are always
    there, so that each is a valid CGNS tree. With `fill` a step has all that holds there, and
    otherwise what it stores.
    """

    def __init__(
        self,
        outline: Outline,
        steps: tuple[int | None, ...] | None,
        paths: frozenset[str] | None,
        fill: bool,
    ) -> None:
        wanted = range(len(outline.times)) if steps is None else steps
        if fill:
            skeletons = filled_skeletons(outline, wanted, paths)
        else:
            skeletons = [stored_skeleton(outline, step) for step in wanted]
        borrowed = {number for skeleton in skeletons for number in skeleton.borrowed}

        # Each array has a slot in the list that `build` works on. Slot 0 stands for no value.
        self._specs: list[ArraySpec] = []
        # By the number of each feature that is read, its slot at each step.
        columns: dict[int | None, list[int]] = {None: [0] * len(wanted)}
        for number, feature in enumerate(outline.features):
            if paths is None or feature.path in paths or _is_inline(feature):
                indices: Sequence[int | None] = feature.at
                if steps is not None:
                    indices = [None if step is None else feature.at[step] for step in steps]
                if number in borrowed:
                    pairs = zip(skeletons, indices, strict=True)
                    indices = [skeleton.borrowed.get(number, index) for skeleton, index in pairs]
                columns[number] = self._add(feature, indices)
        self.reads = ReadPlan(self._specs)

        self._copied: list[int] = []
        self._frozen: list[int] = []
        for key, column in columns.items():
            if key is not None and len(column) > 1:
                self._separate(outline.features[key], column)

        trees = {id(skeleton.tree): skeleton.tree for skeleton in skeletons}
        if paths is not None:
            above = _features_above(outline, paths)
            trees = {key: _pruned_tree(tree, columns, above) for key, tree in trees.items()}
        self._numbers = tuple(columns)
        self._steps = [
            (trees[id(skeleton.tree)], slots, skeleton.borrowed_bases)
            for skeleton, slots in zip(skeletons, zip(*columns.values(), strict=True), strict=True)
        ]

    def _add(self, feature: Feature, indices: Sequence[int | None]) -> list[int]:
        """Plan to read a feature's arrays at these indices, each once, and return their slots."""
        slots: dict[int | None, int] = {None: 0}
        for index in indices:
            if index is not None and index not in slots:
                self._specs.append(feature.specs[index])
                slots[index] = len(self._specs)
        return list(map(slots.__getitem__, indices))

    def _separate(self, feature: Feature, column: list[int]) -> None:
        """See to it that an edit at one time does not change another.

        An array that repeats is copied into a further slot. A mesh is too large for that, and
        becomes read-only.
        """
        if feature.kind == "mesh":
            self._frozen += [slot for slot, uses in Counter(column).items() if slot and uses > 1]
            return
        used = set()
        for step, slot in enumerate(column):
            if slot and slot in used:
                self._copied.append(slot)
                column[step] = len(self._specs) + len(self._copied)
            used.add(slot)

    def build(self, arrays: list[Any], times: Iterable[float]) -> dict[float, Node]:
        """Return the trees by time, given the arrays that `reads` asks for."""
        by_slot = [None, *arrays]
        for array in map(by_slot.__getitem__, self._frozen):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        by_slot += [
            array.copy("K") if isinstance(array, np.ndarray) and array.flags.writeable else array
            for array in map(by_slot.__getitem__, self._copied)
        ]
        data = {}
        for time, (skeleton, slots, borrowed_bases) in zip(times, self._steps, strict=True):
            values = dict(zip(self._numbers, map(by_slot.__getitem__, slots), strict=True))
            (data[time],) = _build_nodes([skeleton], values)
            for name, _, children, _ in data[time][2] if borrowed_bases else ():
                if name in borrowed_bases:
                    children.insert(0, new_time_node(time))
        return data


# One plan serves every sample that has the same outline.
plan_trees = lru_cache(CACHE_SIZE)(TreePlan)


def _build_nodes(skeletons: list[Node], values: dict[int | None, Any]) -> list[Node]:
    return [
        [name, values[number], _build_nodes(below, values) if below else [], label]
        for name, number, below, label in skeletons
    ]


def _is_inline(feature: Feature) -> bool:
    return feature.kind == "structure" and all(spec.inline is not None for spec in feature.specs)


def _features_above(outline: Outline, paths: Iterable[str]) -> set[int]:
    """Return the number of every feature that is above one of `paths`. The root's path is empty."""
    split_paths = (path.split("/") for path in paths)
    above = {"", *("/".join(names[:depth]) for names in split_paths for depth in range(len(names)))}
    return {number for number, feature in enumerate(outline.features) if feature.path in above}


def _pruned_tree(tree: Node, read: Container[int | None], above: set[int]) -> Node:
    return _pruned(tree, read, above) or [tree[0], None, [], tree[3]]


def _pruned(node: Node, read: Container[int | None], above: set[int]) -> Node | None:
    """Return the skeleton with only the features that are read, and the nodes above them."""
    name, number, below, label = node
    kept = [pruned for other in below if (pruned := _pruned(other, read, above))]
    if number in read:
        return [name, number, kept, label]
    return [name, None, kept, label] if kept and number in above else None
