"""Applies the answers to the `questions` that `simshard init` left in a configuration."""

import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from simshard.model.errors import UsageError

# The keys of these sections are independent. The others each hold one rule.
COLLECTIONS = ("parameters", "series", "schema")
# A word or a path in place of these sections stands for this key of theirs.
_SHORTHANDS = {"series": "*", "parameters": "file"}


def merged(settings: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with `more` on top. Sections are merged, and None takes a key out."""
    result = dict(settings)
    for key, value in more.items():
        known = result.get(key)
        if key in _SHORTHANDS and isinstance(known, str) and isinstance(value, dict):
            known = {_SHORTHANDS[key]: known}
        if isinstance(known, dict) and isinstance(value, dict) and value:
            # The first pattern that matches counts, so the new ones go in front.
            both = merged(known, value)
            value = {name: both[name] for name in (*value, *both) if name in both}
        if value is None:
            result.pop(key, None)
        else:
            result[key] = value
    return result


def with_answers(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the settings of the file `path` with its answers in place of its `questions`.

    It raises `UsageError` for a question that has no answer, unless the file or another answer sets
    one of the keys that the question is `about`. An answer may also stand at the top level.
    """
    questions = settings.get("questions") or []
    pasted = settings.get("answer", {})
    is_valid = isinstance(questions, list) and all(map(_is_question, questions))
    if not (is_valid and isinstance(pasted, dict)):
        raise UsageError(
            f"{path}: questions: expected a list of entries with ask, about and answer, as in "
            "`answer: {series: time}`."
        )
    stated = {key: value for key, value in settings.items() if key not in ("questions", "answer")}
    answers = [*(question.get("answer", {}) for question in questions), pasted]
    waiting = []
    for number, question in enumerate(questions):
        keys = question.get("about", ())
        is_set = any(sets(own, key) for own in (stated, *answers) for key in keys)
        if not (is_set or "answer" in question):
            waiting += [question["ask"], *_choices_in(path, number)]
    if waiting:
        advice = "Remove the # before one answer to each question in that file."
        raise UsageError("\n".join([f"{path} has questions without an answer.", *waiting, advice]))
    return reduce(merged, answers, stated)


def _is_question(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and entry.keys() <= {"ask", "about", "answer"}
        and isinstance(entry.get("ask"), str)
        and isinstance(about := entry.get("about", []), list)
        and all(isinstance(key, str) for key in about)
        and isinstance(entry.get("answer", {}), dict)
    )


def sets(settings: Any, key: str) -> bool:
    """Return whether settings state a key like `parameters.id_column` or `series.mode_*.vtu`."""
    if not isinstance(settings, dict):
        return False
    section, _, rest = key.partition(".")
    inner = settings.get(section, {})
    # `series: time` is for all patterns, and `parameters: null` leaves nothing to ask about.
    is_for_all = inner is None or (section == "series" and isinstance(inner, str))
    return key in settings or is_for_all or (bool(rest) and sets(inner, rest))


def _choices_in(path: Path, number: int) -> list[str]:
    """Return the lines with the answers to a question, which YAML drops as comments."""
    blocks = re.split(r"(?m)^ *- ask:", path.read_text("utf-8", "replace"))[1:]
    lines = re.findall(r"(?m)^ *# (answer:.*)", blocks[number]) if blocks[number:] else []
    return [f"  {line}" for line in lines]
