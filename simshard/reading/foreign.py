"""Reading a dataset in PLAID's flattened form, which has no manifest."""

from collections.abc import Collection, Iterable, Iterator
from typing import NoReturn

from simshard.model.errors import DamageError, UsageError
from simshard.model.feature_names import is_global
from simshard.model.sample import Sample
from simshard.model.tree import Node, is_bookkeeping, walk
from simshard.reading.selection import Times, select_steps
from simshard.reading.skipping import DamageHandler, OnError
from simshard.reading.split import Split
from simshard.reading.view import add_parameters
from simshard.store.flattened import FlattenedSplit
from simshard.store.names import sample_key


class ForeignSplit(Split):
    """A split of a flattened PLAID dataset. It gives samples, but has no catalog or statistics."""

    def __init__(self, name: str, stored: FlattenedSplit, on_error: OnError) -> None:
        self.name = name
        self.node_types = stored.types
        self.damage_handler = DamageHandler(on_error)
        self._stored = stored

    def __len__(self) -> int:
        return self._stored.num_samples

    def attempts(
        self, positions: Iterable[int], paths: Collection[str] | None, times: Times | None = None
    ) -> Iterator[Sample | DamageError]:
        for position in positions:
            try:
                steps = list(self._stored.trees(position).items())
            except DamageError as error:
                yield error
                continue
            if paths is not None:
                steps = [(time, _pruned(tree, paths)) for time, tree in steps]
            chosen = range(len(steps)) if times is None else select_steps(times, len(steps))
            sample = Sample(dict(steps[n] for n in chosen), f"{self.name}/{sample_key(position)}")
            if chosen and chosen[0]:
                first, *later = (_globals_of(tree) for _, tree in steps)
                if parameters := first.difference(*later):
                    add_parameters(sample, steps[0][1], parameters)
            yield sample

    @property
    def view(self) -> NoReturn:  # type: ignore[override]
        raise UsageError(
            "This dataset has no catalog or statistics, since simshard did not write it. "
            "Convert it with `simshard ingest`."
        )


def _globals_of(tree: Node) -> set[str]:
    return {path for path, node in walk(tree) if is_global(path) and node[3] == "DataArray_t"}


def _pruned(node: Node, paths: Collection[str], prefix: str = "") -> Node:
    """Return a copy of `node` with only the arrays at `paths`, and all structural nodes."""
    name, value, children, label = node
    below = ((prefix + each[0], each) for each in children)
    kept = [
        _pruned(each, paths, path + "/")
        for path, each in below
        if "Array" not in each[3] or path in paths or is_bookkeeping(path)
    ]
    return [name, value, kept, label]
