"""Decides the next version's schema, and which runs contradict it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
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
        if not self._base:
            return {}
        if self._own:
            return {path: own for path, own in self._own.stated.items() if path in self._counts}
        stated = recorded_schema(LocalStore(self._config.output), self._base).stated
        source = SchemaSource.of(self._base)._replace(stored=StoredSchema(stated=stated))
        return source.facts()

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
        return (schema, metadata) != (self._own, base.metadata)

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
        by_text = _runs_by_text(runs)
        samples = [(parsed(text), ids) for text, ids in by_text.items()]
        arrays = self._stated(runs)
        declared, reasons = Declarations(self._config.schema, arrays), dict[str, str]()
        for path, key in ((path, key) for path in arrays for key in COMPARED):
            votes: _Votes = []
            for facts, ids in samples:
                if own := facts.get(path, {}).get(key):
                    same = next((them for known, them in votes if agree(key, known, own)), None)
                    if same is None:
                        votes.append((own, list(ids)))
                    else:
                        same += ids
            if not votes:
                continue
            right = self._right(path, key, votes, declared, arrays)
            for own, ids in votes:
                is_declared = key in declared.facts.get(path, {})
                if not (declared.allows(path, key, own) if is_declared else agree(key, own, right)):
                    reason = _reason(_name_of(path, arrays), key, own, right)
                    reasons = dict.fromkeys(ids, reason) | reasons
        return reasons

    def _right(
        self,
        path: str,
        key: ComparedKey,
        votes: _Votes,
        declared: Declarations,
        arrays: FactsByPath,
    ) -> Statement:
        """Return an array's units or components: the declared, the stored or the commonest."""
        old = self._old.get(path, {}).get(key)
        if given := declared.facts.get(path, {}).get(key):
            is_new = not self._own or self._own.declared.get(path, {}).get(key) != given
            stated = [*(own for own, _ in votes), *filter(None, [old])]
            if is_new and not any(declared.allows(path, key, own) for own in stated):
                declared.check(arrays | {path: cast(Facts, {key: stated[0]})})
            return given
        if old := old or self._others.declared.get(path, {}).get(key):
            return next((own for own, ids in votes if self._replaces_all(path, ids)), old)
        (first, most), *others = sorted(votes, key=lambda vote: -len(vote[1]))
        if others and len(others[0][1]) == len(most):
            name = _name_of(path, arrays)
            evidence = "; ".join(f"{shown(own)} in {listed(ids, 3)}" for own, ids in votes[:5])
            raise AmbiguousError(
                f'The runs state different {key} for "{name}", and none is the commonest: '
                f"{evidence}. Nothing is converted.",
                [
                    choice_of(name, f"keep {counted(len(ids), 'run')}", **{key: own})
                    for own, ids in (votes[:5] if key == "units" else ())
                ]
                or [choice_of(name, "the right names, in order", components=["NAME", "..."])],
            )
        return first

    def _replaces_all(self, path: str, runs: Iterable[str]) -> bool:
        """Return whether these runs take the place of every stored sample that has an array."""
        return sum(run in self._records.rows for run in runs) >= self._counts[path]

    def _stated(self, runs: Mapping[str, str]) -> FactsByPath:
        """Return what the dataset's samples state, once these runs are among them."""
        by_text = _runs_by_text(runs)
        samples, found = list(map(parsed, by_text)), dict(self._old)
        stored = [sum(run in self._records.rows for run in ids) for ids in by_text.values()]
        for path, parts in by_path(samples).items():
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
                found[path] = found[path] | {"units": units, "origin": "parameter"}
        return found

    def next_schema(
        self, runs: Mapping[str, str], failed: Collection[str] = (), is_last: bool = True
    ) -> StoredSchema | None:
        """Return the schema with these runs, or raise `UsageError` if the settings do not fit.

        A name may match only what the `failed` runs state, or before the last wave nothing yet.
        """
        config = self._config
        has_news = runs or config.schema or config.problem or self._units or self._parent
        if not (has_news or self._own):
            return None
        stated = self._stated(runs)
        rename, parent = config.fields.rename, self._parent
        below = inherited_facts(parent, stated, rename) if parent else {}
        below = _overlaid(self._others.declared, below)
        declared = Declarations(config.schema, stated)
        if stated:
            seen = {p: facts for text in set(failed) for p, facts in parsed(text).items()}
            if is_last:
                declared.check_names(also_known=seen)
            declared.check_fit()
            declared.check(stated)
            declared.check(below, f"{'its parent' if parent else 'the dataset'} has")
            if config.problem and is_last:
                check_problem(config.problem.model_dump(), stated | seen)
        problem = config.problem.model_dump() if config.problem else self._others.problem
        if parent and parent.problem and not config.problem:
            roles = parent.problem.items()
            problem = {role: [renamed(name, rename) for name in own] for role, own in roles}
        facts = _overlaid(below, declared.facts)
        if own := self._own:
            # What it says of arrays that are gone is no reason for a new version.
            known = {TIME, *stated}
            earlier = {path: old for path, old in own.declared.items() if old and path in known}
            now = {path: new for path, new in facts.items() if new and path in known}
            if (stated, now, problem) == (self._old, earlier, own.problem):
                return own
        return StoredSchema(stated=stated, declared=facts, problem=problem)


def _runs_by_text(runs: Mapping[str, str]) -> dict[str, list[str]]:
    by_text: dict[str, list[str]] = {}
    for run, text in runs.items():
        by_text.setdefault(text, []).append(run)
    return by_text


def _overlaid(below: FactsByPath, above: FactsByPath) -> FactsByPath:
    return {path: below.get(path, {}) | above.get(path, {}) for path in below | above}


def _name_of(path: str, arrays: FactsByPath) -> str:
    """Return the shortest name of an array, or of its vector."""
    names = names_of(list(arrays))
    vector = names.owners.get(path)
    return names.shortest(vector.path if vector and not vector.is_lettered else path)


def _reason(name: str, key: ComparedKey, own: Statement, right: Statement) -> str:
    reason = f'its "{name}" has the {key} {shown(own)}, and the dataset\'s has {shown(right)}.'
    if key == "components":
        return f"{reason} Fix the run and ingest again."
    line = choice_of(name, "", units=right, instead_of=own).line
    return (
        f"{reason} Nothing is converted. Fix the run and ingest again, or if its numbers really "
        f"are in {shown(right)}, add `{line}`."
    )
