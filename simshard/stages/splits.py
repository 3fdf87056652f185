"""Decides which split a run belongs to."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from simshard.codec.checksums import checksum_of_json
from simshard.config.settings import Splits
from simshard.model.errors import SampleError
from simshard.model.manifest import check_split_name
from simshard.model.naming import parameter_name
from simshard.model.split_names import DEFAULT_SPLIT
from simshard.model.steps import simulation_of
from simshard.model.wording import listed
from simshard.sources.entries import Run


def split_by_hash(key: str, rule: Splits) -> str:
    """Choose a split by the hash of a run's id or group.

    The choice is the same on every machine and in every release, whatever other runs there are.
    """
    point = int(checksum_of_json([rule.seed, key])[:13], 16) / 16**13
    point *= sum(rule.fractions.values())
    *others, last = sorted(rule.fractions)
    for name in others:
        point -= rule.fractions[name]
        if point < 0:
            return name
    return last


class Groups:
    """The splits of each stored group, also of runs that were stored before groups were set."""

    def __init__(self, rule: Splits | None, stored: Iterable[Mapping[str, Any]]) -> None:
        self._column = rule and rule.group and parameter_name(rule.group)
        self._splits: dict[Any, set[str]] = defaultdict(set)
        for row in stored if self._column else ():
            self._splits[self._key(row)].add(row["split"])

    def _key(self, row: Mapping[str, Any]) -> Any:
        return json.loads(row["parameters"]).get(self._column)

    def splits_of(self, row: Mapping[str, Any]) -> set[str]:
        """Return the splits that already hold a run of this row's group."""
        return set() if (key := self._key(row)) is None else self._splits[key]


def assign_split(run: Run, rule: Splits | None, stored_in: str | None, of_group: set[str]) -> str:
    """Return the run's split, or raise a `SampleError` if the rules contradict the dataset.

    `of_group` are the splits that hold the run's group already. A stored run never moves, since
    models may have been trained on it.
    """
    group = _label(run, rule.group) if rule and rule.group else None
    if rule and rule.column:
        try:
            asked: str | None = check_split_name(_label(run, rule.column))
        except ValueError as error:
            raise SampleError(f"{str(error).rstrip('.')}.") from None
    elif group is not None:
        if len(of_group) > 1 and stored_in not in of_group:
            raise SampleError(
                f'its group "{group}" is already spread over {listed(sorted(of_group))}. '
                "To keep each group in one split, ingest into a new dataset."
            )
        asked = stored_in if stored_in in of_group else next(iter(of_group), None)
    else:
        asked = run["split"]
    if stored_in and asked and asked != stored_in:
        raise SampleError(
            f"it is stored in {stored_in}, and its row now puts it in {asked}. A stored run never "
            "changes split: restore the row, or ingest into a new dataset."
        )
    # The modes of one design are too much alike to test on some and train on the others.
    key = group or simulation_of(run["id"])
    by_rule = split_by_hash(key, rule) if rule and rule.fractions else DEFAULT_SPLIT
    return stored_in or asked or by_rule


def _label(run: Run, column: str) -> str:
    value = run["parameters"][column]
    if value == "" or value != value:
        raise SampleError(f'its "{column}" is empty in the parameter table. Fill it in.')
    # The same group, whether its column is read as integers or as floats.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
