"""Applies the answers to the `questions` that `simshard init` left in a configuration."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simshard.model.errors import UsageError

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

    It raises `UsageError` for a question that has no answer, unless the file sets one of the keys
    that the question is `about`.
    """
    stated = {key: value for key, value in settings.items() if key != "questions"}
    questions = settings.get("questions") or []
    if not (isinstance(questions, list) and all(map(_is_question, questions))):
        raise UsageError(
            f"{path}: questions: expected a list of entries with ask, about and answer, as in "
            "`answer: {series: time}`."
        )
    answered, waiting = stated, []
    for number, question in enumerate(questions):
        if "answer" in question:
            answered = merged(answered, question["answer"])
        elif not any(_sets(stated, key) for key in question.get("about", ())):
            waiting += [question["ask"], *_choices_in(path, number)]
    if waiting:
        advice = "Remove the # before one answer to each question in that file."
        raise UsageError("\n".join([f"{path} has questions without an answer.", *waiting, advice]))
    return answered


def _is_question(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and entry.keys() <= {"ask", "about", "answer"}
        and isinstance(entry.get("ask"), str)
        and isinstance(about := entry.get("about", []), list)
        and all(isinstance(key, str) for key in about)
        and isinstance(entry.get("answer", {}), dict)
    )


def _sets(settings: Any, key: str) -> bool:
    """Return whether settings state a key like `parameters.id_column` or `series.mode_*.vtu`."""
    if not isinstance(settings, dict):
        return False
    section, _, rest = key.partition(".")
    is_for_all = section == "series" and isinstance(settings.get(section), str)
    return key in settings or is_for_all or _sets(settings.get(section), rest)


def _choices_in(path: Path, number: int) -> list[str]:
    """Return the lines with the answers to a question, which YAML drops as comments."""
    blocks = re.split(r"(?m)^ *- ask:", path.read_text("utf-8", "replace"))[1:]
    lines = re.findall(r"(?m)^ *(# answer:.*)", blocks[number]) if blocks[number:] else []
    return [f"  {line}" for line in lines]
