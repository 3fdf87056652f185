"""Holds what the configuration declares about the parameters."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from simshard.config.parameters import ColumnType, Parameters, Range
from simshard.sources.parameters.sheet import normalize_name


class Declared(NamedTuple):
    """The types, ranges and names of parameters that the configuration gives."""

    types: dict[str, ColumnType]
    ranges: Mapping[str, Range]
    names: list[str]  # every parameter that it names

    @classmethod
    def by(cls, settings: Parameters, others: Iterable[str] = ()) -> "Declared":
        """Collect them from `settings`, with the `others` that are named elsewhere."""
        return cls(settings.types, settings.ranges, [*settings.types, *settings.ranges, *others])

    def respell(self, names: Sequence[str]) -> list[str]:
        """Return `names`, spelt as the configuration spells them."""
        return respell(names, self.names)


def respell(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return `names` spelt as in `known`, unless only spelling tells two apart, like T and t."""
    wanted = {normalize_name(name): name for name in reversed(known)}
    counts = Counter(map(normalize_name, names))
    return [
        name
        if name in known or counts[normalize_name(name)] > 1
        else wanted.get(normalize_name(name), name)
        for name in names
    ]
