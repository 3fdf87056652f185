"""Stores a reader's notes in its sample, without the local paths that they may quote."""

from collections.abc import Collection

import numpy as np

from simshard.model.paths import without_local_paths
from simshard.model.sample import Sample
from simshard.model.tree import GLOBAL, Node, as_text, child, new_base, text_node
from simshard.model.wording import printable
from simshard.sources.formats.lazy_sample import Advice, NameNote

NOTES = "ReaderNotes"


def with_notes(sample: Sample, notes: list[str], before: Collection[str] = ()) -> Sample:
    """Return a sample with the notes in `Global` of its first step, in place of any that it has.

    They come last, but for the nodes that are named in `before`.
    """
    lines = [
        printable(note) if isinstance(note, NameNote) else without_local_paths(printable(note))
        for note in dict.fromkeys(notes)
        if not isinstance(note, Advice)
    ]
    if not lines or sample.keyed:
        return sample
    tree = sample.data[time := min(sample.data)]
    if not (base := child(tree, GLOBAL)):
        base = new_base(GLOBAL, 1, 1, time)
        tree = [*tree[:2], [*tree[2], base], tree[3]]
    first = [node for node in base[2] if node[0] not in (NOTES, *before)]
    last = [node for node in base[2] if node[0] in before]
    nodes = [*first, text_node(NOTES, "\n".join(lines)), *last]
    tree = _replaced(tree, base, [*base[:2], nodes, base[3]])
    return sample.with_data(sample.data | {time: tree}, sample.run)


def without_paths_in_notes(tree: Node, time: float) -> Node:
    """Return a step without any local path in the notes that an older dataset gave it."""
    base = child(tree, GLOBAL)
    notes = base and child(base, NOTES)
    if not (base and notes and notes[3] == "Descriptor_t"):
        return tree
    text = as_text(np.asarray(notes[1]))
    if (cleaned := without_local_paths(text)) == text:
        return tree
    return _replaced(tree, base, _replaced(base, notes, text_node(NOTES, cleaned)))


def _replaced(parent: Node, old: Node, new: Node) -> Node:
    return [*parent[:2], [new if node is old else node for node in parent[2]], parent[3]]
