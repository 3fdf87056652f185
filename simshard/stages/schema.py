"""Decides the next version's schema, and which runs contradict it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import product
from typing import cast

from simshard.config.settings import Config
from simshard.model.errors import AmbiguousError
from simshard.model.feature_names import names_of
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
from simshard.store.schema.earlier import recorded_schema
from simshard.store.schema.facts import (
    COMPARED,
    ComparedKey,
    Statement,
    agree,
    allows,
    by_path,
    merged,
    parsed,
    shown,
)
from simshard.store.schema.mapping import SchemaSource
from simshard.store.schema.problem import check_problem, with_problem

# By a parameter's path, how many stored runs that are not read again give it each unit.
TableUnits = dict[str, dict[str, int]]
# Each distinct statement about one array, with the runs that make it.
_Votes = list[tuple[Statement, list[str]]]


def table_units(runs: Iterable[Run], to_read: Iterable[Run], stored: Collection[str]) -> TableUnits:
    """Count the units in the stored runs' rows. A new unit alone has no run read again."""
    read = {run["id"] for run in to_read}
    staying = (run for run in runs if run["id"] in stored and run["id"] not in read)
    counts = Counter(item for run in staying for item in run.get("units", {}).items())
    found: TableUnits = {}
    for (name, units), count in counts.items():
        found.setdefault(parameter_path(name), {})[units] = count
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
        return SchemaSource.of(base, recorded_schema(LocalStore(self._config.output), base)).facts()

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
        samples = [(parsed(text), ids) for text, ids in _runs_by_text(runs).items()]
        arrays, reasons = self._stated(runs), dict[str, str]()
        declared = Declarations(self._config.schema, arrays)
        given = _overlaid(self._inherited(arrays), declared.facts)
        for path, key in product(arrays, COMPARED):
            if not (votes := _votes(samples, path, key)):
                continue
            right, old = given.get(path, {}), self._old.get(path, {}).get(key)
            if key not in right:
                replacing = (own for own, ids in votes if self._replaces_all(path, ids))
                own = (
                    next(replacing, old) if old else _commonest(votes, _name_of(path, arrays), key)
                )
                right = cast(Facts, {key: own})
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
        parent, rename = self._parent, self._config.fields.rename
        return _overlaid(
            self._others.declared, inherited_facts(parent, stated, rename) if parent else {}
        )

    def _replaces_all(self, path: str, runs: Iterable[str]) -> bool:
        """Return whether these runs take the place of every stored sample that has an array."""
        return sum(run in self._records.rows for run in runs) >= self._counts[path]

    def _stated(self, runs: Mapping[str, str]) -> FactsByPath:
        """Return what the dataset's samples state, once these runs are among them."""
        by_text = _runs_by_text(runs)
        samples, found = list(map(parsed, by_text)), dict(self._old)
        stored = [sum(run in self._records.rows for run in ids) for ids in by_text.values()]
        for path, parts in by_path(by_text).items():
            replaced = sum(n for n, facts in zip(stored, samples, strict=True) if path in facts)
            old = found.get(path, {})
            stays = [old] if old and replaced < self._counts[path] else []
            # Their units differ only where `instead_of` has let them in.
            found[path] = facts = merged([*stays, *parts], first_decides=True)
            if "origin" not in facts:  # A corrected row comes without its run's files.
                found[path] = old | facts
        for path, counts in self._units.items():
            units, count = max(counts.items(), key=lambda item: item[1])
            known = found.get(path, {}).get("units")
            count += sum(run in self._records.rows for run in runs)
            is_corrected = known and count >= self._counts[path] and not same_units(known, units)
            if path in found and (is_corrected or not known):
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
        stated = self._stated(runs)
        below = self._inherited(stated)
        declared = Declarations(config.schema, stated)
        if stated:
            seen = list(stated | by_path(failed))
            declared.check_fit(seen if is_last else None)
            declared.check(stated)
            declared.check(below, f"{'its parent' if parent else 'the dataset'} has")
            if config.problem and is_last:
                check_problem(config.problem.model_dump(), seen, self._base and self._base.metadata)
        problem = config.problem.model_dump() if config.problem else self._others.problem
        if parent and parent.problem and not config.problem:
            problem = {
                role: [renamed(name, rename) for name in own]
                for role, own in parent.problem.items()
            }
        return StoredSchema(
            stated=stated, declared=_overlaid(below, declared.facts), problem=problem
        )


def _runs_by_text(runs: Mapping[str, str]) -> dict[str, list[str]]:
    by_text: dict[str, list[str]] = {}
    for run, text in runs.items():
        by_text.setdefault(text, []).append(run)
    return by_text


def _votes(samples: list[tuple[FactsByPath, list[str]]], path: str, key: ComparedKey) -> _Votes:
    votes: _Votes = []
    for facts, ids in samples:
        if own := facts.get(path, {}).get(key):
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
