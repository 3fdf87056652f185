"""Tells the rows of runs that are yet to come from summaries and remarks, such as "Mean"."""

import re
from collections.abc import Collection

_SUMMARY = re.compile(
    r"((grand )?total|overall|sum|count|mean|average|avg|median|min(imum)?|max(imum)?|std(ev|dev)?|"
    r"standard dev\w*|variance|mittelwert|summe|moyenne|[0-9]+%)([.:(\s].*)?",
    re.I,
)


def is_summary(label: str) -> bool:
    """Return whether a row's label says that it sums up the others."""
    return bool(_SUMMARY.fullmatch(label))


def remarks_among(spare: Collection[str], used: Collection[str]) -> set[str]:
    """Return those ids without a run that are no run's to come, judging by the ids in use."""
    is_numbered = bool(used) and all(map(_has_digit, used))
    return {row for row in spare if is_summary(row) or (is_numbered and not _has_digit(row))}


def _has_digit(text: str) -> bool:
    return bool(re.search("[0-9]", text))
