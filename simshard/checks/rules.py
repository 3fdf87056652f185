"""Finds the rules in `checks` that apply to a feature."""

from collections import defaultdict
from collections.abc import Collection

from simshard.config.settings import EVERY_SPLIT, Checks, FieldRule
from simshard.model.feature_names import NameIndex, leaf_names, names_of
from simshard.model.wording import did_you_mean
from simshard.store.schema.declared import matching


def _matching(name: str, names: NameIndex) -> list[str]:
    return [path for field in matching(name, names) for path in field.arrays]


def rules_for(checks: Checks, paths: tuple[str, ...]) -> dict[str, FieldRule]:
    """Return the rule for each of a sample's features."""
    names, rules = names_of(paths), defaultdict(list)
    for name, rule in checks.fields.items():
        for path in _matching(name, names):
            rules[path].append(rule)
    return {path: _combined(rules[path]) for path in paths}


def _combined(rules: list[FieldRule]) -> FieldRule:
    """Combine rules into the narrowest range, with every allowance."""
    return FieldRule.model_construct(
        min=max((rule.min for rule in rules if rule.min is not None), default=None),
        max=min((rule.max for rule in rules if rule.max is not None), default=None),
        allow_nan=any(rule.allow_nan for rule in rules),
        allow_inf=any(rule.allow_inf for rule in rules),
        allow_any_size=any(rule.allow_any_size for rule in rules),
    )


def missing_features(checks: Checks, split: str, paths: Collection[str]) -> list[str]:
    """Return the names that are required in `split` and match none of `paths`."""
    required = [*checks.required.get(EVERY_SPLIT, ()), *checks.required.get(split, ())]
    names = names_of(tuple(paths))
    return [name for name in required if not _matching(name, names)]


def idle_rules(checks: Checks, paths: Collection[str]) -> list[str]:
    """Return a warning for each rule that matches nothing, since it is probably mistyped."""
    names, leaves = names_of(tuple(paths)), set(leaf_names(paths))
    return [
        f"checks.fields.{name} matches no field, so it checked nothing.{did_you_mean(name, leaves)}"
        for name in checks.fields
        if not _matching(name, names)
    ]


def idle_acceptances(checks: Checks, runs: Collection[str]) -> list[str]:
    """Return a warning for each id in `checks.accept` that no run has."""
    return [
        f'checks.accept: there is no run "{run}".{did_you_mean(run, runs)}'
        for run in checks.accept
        if run not in runs
    ]
