"""Finds out whether samples repeat because each process has a copy of one random generator.

Copies give every worker the same first sample, the same second one, and so on. Ids that repeat in
step do that too, so one such sample is built again: it stays the same if its id alone decides it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from simshard.model.errors import SampleError
from simshard.store.catalog.rows import Row
from simshard.writing.findings import label_of

# How many samples of each worker are compared, and how often one must come out differently. With
# fewer, a random choice among a few cases would often pass for a copy.
_ENOUGH = 4
_ALL_SPLITS = ""
_EQUAL = "are equal"

# Which of a split's ids or calls gives a sample, and how many samples that call yields before it.
Place = tuple[int, int | None]

_built = Counter[str]()  # how many samples this worker has built, by split


class EarlySample(NamedTuple):
    """One of the first samples that a worker has built, at all or for one split."""

    scope: str
    turn: int
    row: Row
    place: Place


def if_early(row: Row, place: Place) -> list[EarlySample]:
    """In a worker, count a sample, and return it for each scope in which it is among the first."""
    _built.update(scopes := (_ALL_SPLITS, row["split"]))
    return [EarlySample(s, _built[s] - 1, row, place) for s in scopes if _built[s] <= _ENOUGH]


class RandomCopies:
    """Compares the workers' first samples.

    `builder` gives a function that builds a split's sample again, and `run` calls one in a worker.
    """

    def __init__(
        self, builder: Callable[[str, Place], Callable[[], Row]], run: Callable[..., Any]
    ) -> None:
        self._builder, self._run = builder, run
        self._turns: dict[str, dict[int, list[EarlySample]]] = defaultdict(dict)
        self._judged: set[str] = set()
        self._rebuilt: list[Row] = []

    def add(self, samples: Iterable[EarlySample]) -> None:
        """Take in some more samples."""
        for sample in samples:
            self._turns[sample.scope].setdefault(sample.turn, []).append(sample)

    def check(self, is_last: bool = False) -> None:
        """Raise `SampleError` for a copy, once there are enough samples or no more will come."""
        for scope, by_turn in self._turns.items():
            turns = [samples for samples in by_turn.values() if len(samples) > 1]
            if scope not in self._judged and len(turns) >= (1 if is_last else _ENOUGH):
                self._judged.add(scope)
                self._judge(turns)

    def _judge(self, turns: list[list[EarlySample]]) -> None:
        values = [[_values(sample.row) for sample in samples] for samples in turns]
        # One turn does not tell a random array from one that all samples have, such as a mesh.
        repeated = [
            key
            for key in (values[0][0] if len(turns) > 1 else [_EQUAL])
            if all(key in own and own[key] == turn[0][key] for turn in values for own in turn)
            and len({turn[0][key] for turn in values}) == len(turns)
        ]
        first, second, *_ = turns[-1]
        if not repeated or second.row in self._rebuilt:
            return
        self._rebuilt.append(second.row)
        build = self._builder(second.row["split"], second.place)
        if drawn := self._run(_never_the_same, build, repeated):
            raise SampleError(
                f"The samples {label_of(first.row)} and {label_of(second.row)} {drawn[0]}, because "
                "each process has its own copy of one random generator. Nothing was stored. Make "
                "the generator where the sample is built, from its id, as in "
                "np.random.default_rng([seed, id]), or use num_proc=1."
            )


def _values(row: Row) -> dict[str, Any]:
    """Return the parts of a sample that are compared, by what is said of two that share one.

    A single number is not compared alone, since any sweep repeats its parameters in step.
    """
    arrays = {
        f'have the same "{f["path"]}"': (*f.values(),) for f in row["features"] if f["variance"]
    }
    floats = [(*f.values(),) for f in row["features"] if str(f["dtype"]).startswith("float")]
    return {_EQUAL: row["content"], **arrays, "have the same floating-point values": (*floats,)}


def _never_the_same(build: Callable[[], Row], keys: list[str]) -> list[str]:
    """Return those of the keys whose `_values` differ each time that a sample is built."""
    earlier: list[dict[str, Any]] = []
    # A constructor may work only once for an id, and that is no reason to lose all the samples.
    with suppress(Exception):
        while keys and len(earlier) < _ENOUGH:
            new = _values(build())
            keys = [key for key in keys if all(old.get(key) != new.get(key) for old in earlier)]
            earlier.append(new)
        return keys
    return []
