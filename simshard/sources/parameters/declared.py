"""What the configuration says about the parameters."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from simshard.config.sources import ColumnType, Parameters, Range
from simshard.sources.parameters.sheet import plain


class Declared(NamedTuple):
    types: dict[str, ColumnType]
    ranges: Mapping[str, Range]
    names: list[str]  # every parameter that it names

    @classmethod
    def by(cls, settings: Parameters, others: Iterable[str] = ()) -> "Declared":
        return cls(settings.types, settings.ranges, [*settings.types, *settings.ranges, *others])

    def spelt(self, names: Sequence[str]) -> list[str]:
        return respelt(names, self.names)


def respelt(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """As in `known`, unless only the spelling tells two of `names` apart, like T and t."""
    wanted = {plain(name): name for name in reversed(known)}
    counts = Counter(map(plain, names))
    return [
        name if name in known or counts[plain(name)] > 1 else wanted.get(plain(name), name)
        for name in names
    ]
