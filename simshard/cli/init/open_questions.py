"""Works out what to write for the questions that stay open.

An answer may change more than its own key: with another layout, the runs have other parameters. So
the survey is repeated with each choice, and the answer holds whatever then differs.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from pydantic import BaseModel

from simshard.cli.init.interview import Question, by_path
from simshard.config.questions import merged, sets
from simshard.model.errors import Choice

_SOURCES = {"file", "run_file", "run_name", "openfoam"}


class Outcome(NamedTuple):
    """What a survey arrives at, if it assumes some answers."""

    settings: dict[str, Any]
    open: list[Question]
    assumed: Mapping[str, int]  # the index of a choice by each question's text, if not the first


class Answer(BaseModel):
    """One answer to an open question."""

    meaning: str
    settings: dict[str, Any]  # to merge into the configuration. None takes a key out


class OpenQuestion(BaseModel):
    """A question as it is written into the configuration."""

    ask: str
    about: list[str]  # the keys that settle it too
    answers: list[Answer]


def with_open_questions(
    first: Outcome, assume: Callable[[Mapping[str, int]], Outcome | None], runs: str
) -> tuple[dict[str, Any], list[OpenQuestion]]:
    """Return the settings that hold before any answer, and the questions.

    `assume` surveys the folder `runs` again, or returns None if nothing can then be read.
    """
    if not first.open:
        return first.settings, []
    # A question about a table presumes the answer to the one before it. The ingest asks it then.
    on_tables = [own for own in first.open if own.about[0][0] == "parameters"]
    later = [own for own in on_tables[1:] if own.about[0][-1] not in _SOURCES]
    branches = {
        question.text: [
            (choice, outcome)
            for index, choice in enumerate(question.choices)
            if (outcome := assume({**first.assumed, question.text: index}))
        ]
        for question in first.open
        if question not in later
    }
    agreed = _agreed([outcome.settings for own in branches.values() for _, outcome in own])
    base = {"runs": runs} | _certain(first, agreed)
    known = {path for question in first.open for path in question.about}

    def answer(text: str, choice: Choice, outcome: Outcome) -> Answer:
        whole = {"runs": runs} | _certain(outcome, agreed, text)
        others = [own for own in outcome.open if own.text != text]
        if not others and len(branches) == 1 and "problem" in outcome.settings:
            whole["problem"] = outcome.settings["problem"]
        keys = {".".join(own.about[0]) for own in others if known.isdisjoint(own.about)}
        left = f"; this leaves {' and '.join(sorted(keys))} open" if keys else ""
        # A choice may state a default, which the settings leave out.
        stated = {key: own for key, own in choice.settings.items() if key not in whole}
        return Answer(meaning=choice.meaning + left, settings=stated | _difference(base, whole))

    return base, [
        OpenQuestion(
            ask=question.text,
            about=[key for key in map(".".join, question.about) if not sets(base, key)],
            answers=[answer(question.text, *branch) for branch in branches[question.text]],
        )
        for question in first.open
        if question not in later
    ]


def _agreed(outcomes: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the settings that all outcomes have, with the same values."""
    agreed = {}
    for key, value in outcomes[0].items():
        values: list[Any] = [own.get(key) for own in outcomes]
        if key in ("parameters", "types") and all(values):
            agreed[key] = _agreed(values)
        elif all(own == value for own in values):
            agreed[key] = value
    return agreed


def _certain(outcome: Outcome, agreed: dict[str, Any], answered: str = "") -> dict[str, Any]:
    """Return an outcome's settings without what it only assumes, but for the `answered` question.

    Those that name parameters or features stay only if every answer leads to them. They would
    otherwise stand in the way of a user who sets the missing key by hand.
    """
    kept = deepcopy(outcome.settings)
    if "problem" not in agreed:
        kept.pop("problem", None)
    for key in ("id_column", "types") if "parameters" in kept else ():
        value = agreed.get("parameters", {}).get(key) or None
        kept["parameters"] = merged(kept["parameters"] | {key: None}, {key: deepcopy(value)})
    for question in outcome.open:
        assumed = question.choices[outcome.assumed.get(question.text, 0)].settings
        if question.text == answered:
            kept = merged(kept, {key: own for key, own in assumed.items() if key == "parameters"})
            continue
        for key, *rest in by_path(assumed).keys() & question.about:
            if rest and key in kept:
                kept[key].pop(rest[0], None)
            if not (rest and kept.get(key)):
                kept.pop(key, None)
    # An encoding or a column of ids means nothing without its source.
    if kept.get("parameters", {}).keys().isdisjoint(_SOURCES):
        kept.pop("parameters", None)
    return kept


def _difference(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Return what must be merged into `before` to give `after`."""
    found = {}
    for key in after | before:
        old, new = before.get(key), after.get(key)
        if old != new:
            if old and new and isinstance(old, dict) and isinstance(new, dict):
                new = _difference(old, new)
            found[key] = new
    return found
