"""Which split a run belongs to."""

from simshard.model.config import Splits
from simshard.model.errors import SampleError
from simshard.model.manifest import check_split_name
from simshard.stages.discover import Run
from simshard.store.files import checksum_of_json

DEFAULT_SPLIT = "train"


def split_by_hash(key: str, rule: Splits) -> str:
    """The same on every machine and in every release, whatever other runs there are."""
    point = int(checksum_of_json([rule.seed, key])[:13], 16) / 16**13
    point *= sum(rule.fractions.values())
    *others, last = sorted(rule.fractions)
    for name in others:
        point -= rule.fractions[name]
        if point < 0:
            return name
    return last


def assign_split(
    run: Run, rule: Splits | None, stored_in: str | None, groups: dict[str, str]
) -> tuple[str, str | None]:
    """The run's split and its group. `groups` has the split of each group that is stored.

    A stored run never moves, since models may have been trained on it.
    """
    group = _label(run, rule.group) if rule and rule.group else None
    if rule and rule.column:
        try:
            asked: str | None = check_split_name(_label(run, rule.column))
        except ValueError as error:
            raise SampleError(f"{str(error).rstrip('.')}.") from None
    elif rule and group is not None:
        asked = groups.get(group)
    else:
        asked = run["split"]
    if stored_in and asked and asked != stored_in:
        raise SampleError(
            f"it is stored in {stored_in}, and its row now puts it in {asked}. A stored run never "
            "changes split: restore the row, or ingest into a new dataset."
        )
    by_rule = split_by_hash(group or run["id"], rule) if rule and rule.fractions else DEFAULT_SPLIT
    return stored_in or asked or by_rule, group


def _label(run: Run, column: str) -> str:
    value = run["parameters"][column]
    if value == "" or value != value:
        raise SampleError(f'its "{column}" is empty in the parameter table. Fill it in.')
    # The same group, whether its column is read as integers or as floats.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
