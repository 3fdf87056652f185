"""Decides the next version's schema, and which runs contradict it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import chain, product
from typing import cast

from simshard.config.settings import Config
from simshard.model.errors import AmbiguousError, UsageError
from simshard.model.feature_names import leaf_name, names_of
from simshard.model.schema import TIME, Facts, FactsByPath, StoredSchema
from simshard.model.units import same_units
from simshard.model.wording import counted, listed
from simshard.sources.entries import Run
from simshard.sources.kinds.parent import is_simshard_dataset
from simshard.stages.inherited_schema import inherited_facts, renamed
from simshard.stages.samples.meaning import parameter_path
from simshard.stages.stored_runs import RunRecords, metadata_for
from simshard.store.local import LocalStore
from simshard.store.schema.declared import Declarations, choice_of
from simshard.store.schema.earlier import recorded_source
from simshard.store.schema.facts import (
    COMPARED,
    ComparedKey,
    Statement,
    agree,
    allows,
    by_path,
    differing_key,
    merged,
    parsed,
    shown,
)
from simshard.store.schema.problem import check_problem, with_problem

# By a parameter's path, its units in the rows of the stored runs that are not read again.
TableUnits = dict[str, list[str]]
# Each distinct statement about one array, with the runs that make it.
_Stating = list[tuple[Facts, list[str]]]
_Votes = list[tuple[Statement, list[str]]]


def table_units(runs: Iterable[Run], to_read: Iterable[Run], stored: Collection[str]) -> TableUnits:
    """Return the units in the stored runs' rows. A new unit alone has no run read again."""
    read, found = {run["id"] for run in to_read}, TableUnits()
    staying = (run for run in runs if run["id"] in stored and run["id"] not in read)
    for name, units in dict.fromkeys(i for run in staying for i in run.get("units", {}).items()):
        found.setdefault(parameter_path(name), []).append(units)
    return found


def is_worth_a_version(new: StoredSchema | None, old: StoredSchema | None) -> bool:
    """Return whether a schema has changed, and not only records what old samples state."""
    return new != old and bool(old or (new and (new.declared or new.problem)))


class SchemaUpdate:
    """The dataset's schema, and the settings and runs that may change it.

    Runs are given as what they state, as JSON, by id. `origins` are those of these runs.
    """

    def __init__(
        self, config: Config, records: RunRecords, origins: Collection[str], units: TableUnits
    ) -> None:
        self._config, self._records, self._units = config, records, units
        self._base = base = records.manifest
        self._own = base.stored_schema if base else None
        self._counts = Counter[str]()  # how many stored samples have each array
        for split in base.splits.values() if base else ():
            self._counts.update({path: stats.num_samples for path, stats in split.stats.items()})
        # Settings speak for their own runs, so they do not take back what others have declared.
        is_shared = any(row["origin"] not in {"", *origins} for row in records.rows.values())
        self._others = self._own if self._own and is_shared else StoredSchema()

    @cached_property
    def _old(self) -> FactsByPath:
        """What the stored samples state."""
        if self._own or not (base := self._base):
            return self._own.stated if self._own else {}
        return recorded_source(LocalStore(self._config.output), base).facts()

    @cached_property
    def _parent(self) -> StoredSchema | None:
        runs = self._config.runs
        manifest = LocalStore(runs).current() if is_simshard_dataset(runs) else None
        return manifest.stored_schema if manifest else None

    def is_due(self, has_runs: bool) -> bool:
        """Return whether the schema or the metadata must change, even if no run is read.

        It raises `UsageError` for what is wrong whatever any runs to be read state.
        """
        self._check_table()
        if not (base := self._base) or has_runs:
            return False
        schema = self.next_schema({})
        metadata = metadata_for(self._config, base, self._records.rows)
        metadata = with_problem(metadata, base, schema, self._own)
        return is_worth_a_version(schema, self._own) or metadata != base.metadata

    def _check_table(self) -> None:
        """Refuse a table that gives another unit to numbers which are stored."""
        for path, units in ((path, units) for path, own in self._units.items() for units in own):
            old = self._old.get(path, {}).get("units")
            if not old or same_units(old, units):
                continue
            declared = Declarations(self._config.schema, self._old)
            if "units" not in declared.facts.get(path, {}):
                name = _name_of(path, self._old)
                raise AmbiguousError(
                    f'The table gives "{name}" in {units}, but the same numbers are stored in '
                    f"{old}. Nothing is converted.",
                    [
                        choice_of(name, f"{old} was wrong", units=units, instead_of=old),
                        choice_of(name, f"{units} is wrong", units=old, instead_of=units),
                    ],
                )
            declared.check({path: Facts(units=units)}, "the table states")

    def odd_runs(self, runs: Mapping[str, str]) -> dict[str, str]:
        """Return the reason for each run that states other units or components than the dataset."""
        stating, reasons = _by_array(runs), dict[str, str]()
        arrays = self._stated(stating)
        declared = Declarations(self._config.schema, arrays)
        given = _overlaid(self._inherited(arrays), declared.facts)
        for path, key in product(stating, COMPARED):
            if not (votes := _votes(stating[path], key)):
                continue
            right, old = given.get(path, {}), self._old.get(path, {}).get(key)
            if key not in right:
                replacing = (own for own, ids in votes if self._replaces_all(path, ids))
                kept = old and next(replacing, old)
                right = cast(Facts, {key: kept or _commonest(votes, _name_of(path, arrays), key)})
            elif not self._own or self._own.declared.get(path, {}).get(key) != right[key]:
                # A new declaration that no run agrees with is more likely wrong than all runs.
                stated = [*(own for own, _ in votes), *filter(None, [old])]
                if not any(allows(right, key, own) for own in stated):
                    declared.check(arrays | {path: cast(Facts, {key: stated[0]})})
            for own, ids in votes:
                if not allows(right, key, own):
                    reason = _reason(_name_of(path, arrays), key, own, right[key])
                    reasons = dict.fromkeys(ids, reason) | reasons
        return reasons

    def _inherited(self, stated: FactsByPath) -> FactsByPath:
        """Return what the parent, or the settings of another folder of runs, say of arrays."""
        parent, others = self._parent, self._others.declared
        found = inherited_facts(parent, stated, self._config.fields.rename) if parent else {}
        for path, facts in found.items():
            key = differing_key(known := others.get(path, {}), facts)
            if key and not (allows(facts, key, known[key]) or allows(known, key, facts[key])):
                raise UsageError(
                    f'"{leaf_name(path)}" has the {key} {shown(facts[key])} in the parent, and '
                    f"{shown(known[key])} in the dataset's other samples. Nothing is converted. If "
                    "the parent's is wrong, correct it under `schema` in its configuration."
                )
        return _overlaid(others, found)

    def _replaces_all(self, path: str, runs: Iterable[str]) -> bool:
        """Return whether these runs take the place of every stored sample that has an array."""
        return sum(run in self._records.rows for run in runs) >= self._counts[path]

    def _stated(self, stating: Mapping[str, _Stating]) -> FactsByPath:
        """Return what the dataset's samples state, once these runs are among them."""
        found = dict(self._old)
        for path, own in stating.items():
            parts, old = [facts for facts, _ in own], found.get(path)
            # A corrected row comes without its run's files, and so without an origin.
            is_read = all("origin" in facts for facts in parts)
            if old and not (is_read and self._replaces_all(path, chain(*(ids for _, ids in own)))):
                parts.insert(0, old)
            # Their units differ only where `instead_of` has let them in.
            found[path] = merged(parts, first_decides=True)
        for path, (units, *others) in self._units.items():
            if path in found and not (others or same_units(found[path].get("units", ""), units)):
                found[path] = found[path] | {"units": units}
        return found

    def next_schema(
        self, runs: Mapping[str, str], failed: Collection[str] = (), is_last: bool = True
    ) -> StoredSchema | None:
        """Return the schema with these runs, or raise `UsageError` if the settings do not fit.

        A name may match only what the `failed` runs state, or before the last wave nothing yet.
        """
        config = self._config
        rename, parent = config.fields.rename, self._parent
        if not (runs or config.schema or config.problem or parent or self._own):
            return None
        stated = self._stated(_by_array(runs))
        below = self._inherited(stated)
        declared = Declarations(config.schema, stated)
        if stated:
            seen = list(stated | by_path(failed))
            declared.check_fit(seen if is_last else None)
            declared.check(stated)
            declared.check(below, f"{'its parent' if parent else 'the dataset'} has")
            if config.problem and is_last:
                before = self._base.metadata if self._base else None
                check_problem(config.problem.model_dump(), seen, before)
        problem = config.problem.model_dump() if config.problem else self._others.problem
        if parent and parent.problem and not config.problem:
            problem = {k: [renamed(n, rename) for n in own] for k, own in parent.problem.items()}
        facts = _overlaid(below, declared.facts)
        return StoredSchema(stated=stated, declared=facts, problem=problem)


def _by_array(runs: Mapping[str, str]) -> dict[str, _Stating]:
    by_text, found = dict[str, list[str]](), dict[str, _Stating]()
    for run, text in runs.items():
        by_text.setdefault(text, []).append(run)
    for text, ids in by_text.items():
        for path, facts in parsed(text).items():
            found.setdefault(path, []).append((facts, ids))
    return found


def _votes(stating: _Stating, key: ComparedKey) -> _Votes:
    votes: _Votes = []
    for own, ids in ((facts[key], ids) for facts, ids in stating if key in facts):
        if same := next((them for known, them in votes if agree(key, known, own)), None):
            same += ids
        else:
            votes.append((own, list(ids)))
    return votes


def _commonest(votes: _Votes, name: str, key: ComparedKey) -> Statement:
    """Return what most runs state, or raise `AmbiguousError` at a tie."""
    (first, most), *others = sorted(votes, key=lambda vote: -len(vote[1]))
    if not others or len(others[0][1]) < len(most):
        return first
    evidence = "; ".join(f"{shown(own)} in {listed(ids, 3)}" for own, ids in votes[:5])
    choices = [choice_of(name, "the right names, in order", components=["NAME", "..."])]
    if key == "units":
        choices = [
            choice_of(name, f"keep {counted(len(ids), 'run')}", units=own) for own, ids in votes[:5]
        ]
    raise AmbiguousError(
        f'The runs state different {key} for "{name}", and none is the commonest: {evidence}. '
        "Nothing is converted.",
        choices,
    )


def _overlaid(below: FactsByPath, above: FactsByPath) -> FactsByPath:
    return {path: below.get(path, {}) | above.get(path, {}) for path in below | above}


def _name_of(path: str, arrays: FactsByPath) -> str:
    """Return the shortest name of an array, or of its vector."""
    if arrays[path].get("axis") == TIME:
        return TIME
    names = names_of(list(arrays))
    vector = names.owners.get(path)
    return names.shortest(vector.path if vector and not vector.is_lettered else path)


def _reason(name: str, key: ComparedKey, own: Statement, right: Statement) -> str:
    reason = f'its "{name}" has the {key} {shown(own)} where the dataset has {shown(right)}.'
    if key == "components":
        return f"{reason} Fix the run and ingest again."
    line = choice_of(name, "", units=right, instead_of=own).line
    return (
        f"{reason} Nothing is converted. Fix the run and ingest again, or if its numbers really "
        f"are in {shown(right)}, add `{line}`."
    )
