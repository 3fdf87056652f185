"""A split of a dataset in PLAID's flattened form, which has no manifest."""

from collections.abc import Collection, Iterable, Iterator
from typing import NoReturn

from simshard.model.errors import UsageError
from simshard.model.sample import Sample
from simshard.model.tree import Node, is_bookkeeping
from simshard.reading.selection import Times, select_steps
from simshard.reading.split import Split
from simshard.store.flattened import FlattenedSplit
from simshard.store.names import sample_key


class ForeignSplit(Split):
    def __init__(self, name: str, stored: FlattenedSplit) -> None:
        super().__init__(name, stored.num_samples, stored.types)
        self._stored = stored

    def scan(
        self, positions: Iterable[int], paths: Collection[str] | None, times: Times | None = None
    ) -> Iterator[Sample]:
        for position in positions:
            steps = list(self._stored.trees(position).items())
            if times is not None:
                steps = [steps[step] for step in select_steps(times, len(steps))]
            data = {time: tree if paths is None else _pruned(tree, paths) for time, tree in steps}
            yield Sample(data, f"{self.name}/{sample_key(position)}")

    @property
    def stats(self) -> NoReturn:
        raise UsageError(
            "This dataset has no catalog or statistics, since simshard did not write it. "
            "Convert it with `simshard ingest`."
        )

    catalog = stats


def _pruned(node: Node, paths: Collection[str], prefix: str = "") -> Node:
    below = ((prefix + each[0], each) for each in node[2])
    kept = [
        _pruned(each, paths, path + "/")
        for path, each in below
        if "Array" not in each[3] or path in paths or is_bookkeeping(path)
    ]
    return [node[0], node[1], kept, node[3]]
