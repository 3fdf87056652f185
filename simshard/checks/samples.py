"""Checks the summaries of samples with pandera, and words each failure."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simshard.checks.failures import RowTest, failing_rows
from simshard.checks.rules import missing_features, rules_for
from simshard.checks.summary import Summary
from simshard.config.settings import Checks
from simshard.model.feature_names import leaf_name, names_of
from simshard.model.times import ends_before, format_time
from simshard.model.wording import counted, listed
from simshard.store.catalog.rows import FeatureRow, Row

_MAX_FINDINGS = 3

Finding = dict[str, Any]


class Check(NamedTuple):
    """A test on a table of findings, with the words for a failure and for its remedy."""

    passes: RowTest
    problem: Callable[[Finding], str]
    remedy: str  # formatted with the finding


def _allow(key: str) -> str:
    return f"Fix the run and ingest again, or allow it with checks.fields.{{name}}.{key}."


def _change(key: str) -> str:
    return f"Fix the run and ingest again, or change checks.{key}."


def _field(finding: Finding) -> str:
    """Name a finding's field so that it can be told from those of other patches and zones."""
    return f'field "{names_of(finding["paths"]).shortest(finding["path"])}"'


def _not_finite(kind: str, noun: str) -> Check:
    return Check(
        lambda t: (t[f"first_{kind}"] == "") | t[f"allow_{kind}"],
        lambda f: f"{_field(f)} has {counted(f[kind], noun)} (first at {f[f'first_{kind}']})",
        _allow(f"allow_{kind}"),
    )


_VALUES = {
    "no NaN": _not_finite("nan", "NaN value"),
    "no infinity": _not_finite("inf", "infinite value"),
    "above the minimum": Check(
        lambda t: ~(t["min"] < t["lowest"]),
        lambda f: f"{_field(f)} goes down to {f['min']:.9g}, below {f['lowest']:.9g}",
        _change("fields"),
    ),
    "below the maximum": Check(
        lambda t: ~(t["max"] > t["highest"]),
        lambda f: f"{_field(f)} goes up to {f['max']:.9g}, above {f['highest']:.9g}",
        _change("fields"),
    ),
}
_MESH = {
    "fits the mesh": Check(
        lambda t: ~t["is_size"] | t["allow_any_size"],
        lambda f: str(f["problem"]),
        _allow("allow_any_size"),
    ),
    "connectivity in range": Check(
        lambda t: t["is_size"],
        lambda f: str(f["problem"]),
        "Fix the mesh and ingest again. CGNS counts from 1, and named arrays count from 0.",
    ),
}
_RUNS = {
    "has the required fields": Check(
        lambda t: t["missing"] == "",
        lambda f: f"it lacks {f['missing']}, required in {f['split']} (it has {f['present']})",
        _change("required"),
    ),
    "reaches the end time": Check(
        lambda t: t["cut_short"] == "",
        lambda f: f"it was cut short {f['cut_short']}",
        "Finish the run and ingest again, or change checks.end_time.",
    ),
}
_DUPLICATES = {
    "is not a duplicate": Check(
        lambda t: ~t["content"].duplicated() | t["stored"],
        lambda f: f"it is an exact duplicate of {f['original']}",
        "Delete it, or keep both with checks.allow_duplicates.",
    )
}


def check_samples(checks: Checks, samples: Sequence[tuple[Row, Summary]]) -> dict[str, str]:
    """Return, by run, the reason why it fails. Each row's split must be decided already."""
    rules_of = cache(partial(rules_for, checks))
    values, faults, runs = [], [], []
    for row, summary in samples:
        run = {"run": row["run"]}
        arrays = (*row["features"], *summary["mesh_faults"])
        paths = tuple(dict.fromkeys(array["path"] for array in arrays))
        rules = rules_of(paths)
        for feature in row["features"]:
            path, limits = feature["path"], rules[feature["path"]]
            values.append(
                {
                    **run,
                    **{key: feature[key] for key in ("nan", "inf")},
                    **{key: _number(feature[key]) for key in ("min", "max")},
                    "name": leaf_name(path),
                    "path": path,
                    "paths": paths,
                    "first_nan": summary["first_nan"].get(path, ""),
                    "first_inf": summary["first_inf"].get(path, ""),
                    "allow_nan": limits.allow_nan,
                    "allow_inf": limits.allow_inf,
                    "lowest": _limit(limits.min, feature),
                    "highest": _limit(limits.max, feature),
                }
            )
        for fault in summary["mesh_faults"]:
            name, allowed = leaf_name(fault["path"]), rules[fault["path"]].allow_any_size
            faults.append({**run, **fault, "name": name, "allow_any_size": allowed})
        present = [feature for feature in row["features"] if feature["dtype"]]
        missing = missing_features(checks, row["split"], [feature["path"] for feature in present])
        runs.append(
            {
                **run,
                "split": row["split"],
                "missing": ", ".join(f'"{name}"' for name in missing),
                "present": listed(
                    leaf_name(feature["path"]) for feature in present if feature["kind"] == "field"
                ),
                "cut_short": _cut_short(summary["last_times"], checks.end_time),
            }
        )
    return _reasons([(_VALUES, values), (_MESH, faults), (_RUNS, runs)])


def check_duplicates(stored: Sequence[Mapping[str, Any]], new: Sequence[Row]) -> dict[str, str]:
    """Return, by run, the reason for each new sample that equals an earlier one.

    Of equal samples, the stored ones stay, or else the first.
    """
    originals: dict[str, str] = {}
    findings = [
        {
            "run": row["run"],
            "content": row["content"],
            "stored": index < len(stored),
            "original": originals.setdefault(row["content"], f"{row['run']} in {row['split']}"),
        }
        for index, row in enumerate([*stored, *new])
    ]
    return _reasons([(_DUPLICATES, findings)])


def _reasons(tables: list[tuple[dict[str, Check], list[Finding]]]) -> dict[str, str]:
    failures = defaultdict(list)
    for checks, findings in tables:
        tests = {name: check.passes for name, check in checks.items()}
        for index, name in failing_rows(tests, pd.DataFrame(findings)):
            failures[findings[index]["run"]].append((checks[name], findings[index]))
    return {run: _reason(found) for run, found in failures.items()}


def _reason(failures: list[tuple[Check, Finding]]) -> str:
    problems = [check.problem(finding) for check, finding in failures[:_MAX_FINDINGS]]
    if len(failures) > _MAX_FINDINGS:
        problems.append(f"and {len(failures) - _MAX_FINDINGS} more")
    check, finding = failures[0]
    return f"{'; '.join(problems)}. {check.remedy.format_map(finding)}"


def _cut_short(last_times: list[float], end: float | None) -> str:
    """Say where a run ends if that is before `end`, and otherwise return no text."""
    if end is None or not last_times or not ends_before(last_times, end):
        return ""
    last = last_times[-1]
    return f"at t={format_time(last, [end])}, before t={format_time(end, [last])}"


def _number(value: float | None) -> float:
    return np.nan if value is None else value


def _limit(limit: float | None, feature: FeatureRow) -> float:
    """Round a limit to the field's own precision.

    float32(0.1) is above 0.1, and must pass `max: 0.1`.
    """
    if limit is None or feature["dtype"] not in ("float16", "float32"):
        return _number(limit)
    with np.errstate(over="ignore"):
        return float(np.array(limit).astype(feature["dtype"]))
