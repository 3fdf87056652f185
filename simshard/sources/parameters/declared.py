"""Holds what is settled already about the parameters."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from simshard.config.parameters import ColumnType, Parameters, Range
from simshard.sources.parameters.sheet import normalize_name
from simshard.sources.parameters.stored import StoredParameters


class Declared(NamedTuple):
    """The types, ranges and names of parameters that the configuration and the dataset give."""

    types: dict[str, ColumnType]
    ranges: Mapping[str, Range]
    names: list[str]  # every parameter that the configuration names
    stored: StoredParameters = StoredParameters()

    @classmethod
    def by(cls, settings: Parameters, others: Iterable[str] = ()) -> "Declared":
        """Collect them from `settings`, with the `others` that are named elsewhere."""
        return cls(settings.types, settings.ranges, [*settings.types, *settings.ranges, *others])

    def name_of(self, typed: str, bare: str) -> str:
        """Return a column's name without its unit, unless it is declared or stored with it."""
        if typed == bare or normalize_name(typed) in map(normalize_name, self.names):
            return typed
        return typed if self.stored.type_of(typed) else bare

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
