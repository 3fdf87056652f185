"""Finds the rules in `checks` that apply to a feature."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from simshard.config.settings import EVERY_SPLIT, Checks, FieldRule
from simshard.model.feature_names import stored_names
from simshard.model.tree import is_path_or_tail
from simshard.model.wording import did_you_mean


def matches(name: str, path: str) -> bool:
    """Return whether `name`, a feature's name or a pattern such as `U_*`, matches `path`."""
    is_named = any(is_path_or_tail(each, path) for each in (name, *stored_names(name)))
    return is_named or fnmatchcase(path, name) or fnmatchcase(path, f"*/{name}")


def rule_for(checks: Checks, path: str) -> FieldRule:
    """Combine the rules that match `path` into the narrowest range, with every allowance."""
    rules = [rule for name, rule in checks.fields.items() if matches(name, path)]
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
    return [name for name in required if not any(matches(name, path) for path in paths)]


def idle_rules(checks: Checks, paths: Collection[str]) -> list[str]:
    """Return a warning for each rule that matches nothing, since it is probably mistyped."""
    leaves = {path.rpartition("/")[2] for path in paths}
    return [
        f"checks.fields.{name} matches no field, so it checked nothing.{did_you_mean(name, leaves)}"
        for name in checks.fields
        if not any(matches(name, path) for path in paths)
    ]


def idle_acceptances(checks: Checks, runs: Collection[str]) -> list[str]:
    """Return a warning for each id in `checks.accept` that no run has."""
    return [
        f'checks.accept: there is no run "{run}".{did_you_mean(run, runs)}'
        for run in checks.accept
        if run not in runs
    ]
