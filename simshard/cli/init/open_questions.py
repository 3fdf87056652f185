"""Works out all the settings that each answer to an open question leads to.

An answer may change more than its own key: with another layout, the runs have other parameters. So
the survey is repeated with each choice, and the answer holds whatever then differs.
"""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from itertools import combinations, islice
from typing import Any, NamedTuple

from pydantic import BaseModel

from simshard.cli.init.interview import KeyPath, Question

_MAX_ANSWERS = 24


class Outcome(NamedTuple):
    """What a survey arrives at, if it assumes some answers."""

    settings: dict[str, Any]
    open: list[Question]


class Answer(BaseModel):
    """One answer to an open question."""

    meaning: str
    settings: dict[str, Any]  # to merge into the configuration. None takes a key out


class OpenQuestion(BaseModel):
    """A question as it is written into the configuration."""

    ask: str
    about: list[str]  # the keys that settle it too
    answers: list[Answer]


# The outcome with the index of a choice by each question's text, or None if nothing can be read.
Assume = Callable[[Mapping[str, int]], Outcome | None]
_Branch = tuple[list[tuple[Question, int]], Outcome]


def with_open_questions(
    first: Outcome, assumed: Mapping[str, int], assume: Assume
) -> tuple[dict[str, Any], list[OpenQuestion]]:
    """Return the settings that hold before any answer, and the questions.

    `first` is the outcome with the choices `assumed`. Questions that bear on each other become
    one, with an answer for each combination.
    """
    settings = deepcopy(first.settings)
    for question in first.open:
        for path in question.about:
            _withhold(settings, path)
    groups = [list(_branches(question, assumed, assume)) for question in first.open]
    changes = [
        {path for _, outcome in group for path in _changed(first.settings, outcome.settings)}
        for group in groups
    ]
    texts = {question.text for question in first.open}
    if any(_overlap(*pair) for pair in combinations(changes, 2)) or any(
        {question.text for question in outcome.open} != texts
        for group in groups
        for _, outcome in group
    ):
        groups = [list(islice(_combinations([], assume, first), _MAX_ANSWERS))]
    return settings, [_written(group, settings, first, len(groups) == 1) for group in groups]


def _branches(question: Question, assumed: Mapping[str, int], assume: Assume) -> Iterator[_Branch]:
    for index in range(len(question.choices)):
        if outcome := assume({**assumed, question.text: index}):
            yield [(question, index)], outcome


def _combinations(
    chosen: list[tuple[Question, int]], assume: Assume, outcome: Outcome
) -> Iterator[_Branch]:
    """Yield each way to answer the questions that are open after those `chosen`."""
    assumed = {question.text: index for question, index in chosen}
    if not (question := next((q for q in outcome.open if q.text not in assumed), None)):
        yield chosen, outcome
        return
    for step, own in _branches(question, assumed, assume):
        yield from _combinations([*chosen, *step], assume, own)


def _written(
    branches: list[_Branch], settings: dict[str, Any], first: Outcome, is_alone: bool
) -> OpenQuestion:
    questions = list({q.text: q for chosen, _ in branches for q, _ in chosen}.values())
    # The other questions' keys are left to their own answers.
    before = deepcopy(first.settings)
    for path in (path for q in (first.open if is_alone else questions) for path in q.about):
        _withhold(before, path)
    answers: list[Answer] = []
    for chosen, outcome in branches:
        choices = [question.choices[index] for question, index in chosen]
        own = _difference(before, outcome.settings)
        # A choice may state a default, which the settings leave out.
        for choice in choices:
            own = {k: v for k, v in choice.settings.items() if k not in outcome.settings} | own
        if not any(answer.settings == own for answer in answers):
            meaning = "; ".join(choice.meaning for choice in choices)
            answers.append(Answer(meaning=meaning, settings=own))
    paths = dict.fromkeys(path for question in questions for path in question.about)
    return OpenQuestion(
        ask=" ".join(question.text for question in questions),
        # A key of one's own cannot stand for several answers.
        about=[".".join(p) for p in paths if not (questions[1:] or _has(settings, p))],
        answers=answers,
    )


def _withhold(settings: dict[str, Any], path: KeyPath) -> None:
    """Take a setting out, and its section if that is then empty."""
    key, *rest = path
    if rest and isinstance(settings.get(key), dict):
        settings[key].pop(rest[0], None)
    if key != "runs" and not (rest and settings.get(key)):
        settings.pop(key, None)


def _has(settings: dict[str, Any], path: KeyPath) -> bool:
    return path[0] in settings and (not path[1:] or path[1] in settings[path[0]])


def _difference(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Return what must be merged into `before` to give `after`."""
    found = {}
    for key in after | before:
        old, new = before.get(key), after.get(key)
        if old != new:
            are_sections = old and new and isinstance(old, dict) and isinstance(new, dict)
            found[key] = _difference(old, new) if are_sections else new
    return found


def _changed(before: dict[str, Any], after: dict[str, Any]) -> Iterator[KeyPath]:
    for key, value in _difference(before, after).items():
        is_section = isinstance(value, dict) and value and before.get(key)
        yield from [(key, name) for name in value] if is_section else [(key,)]


def _overlap(one: set[KeyPath], other: set[KeyPath]) -> bool:
    return any(a[: len(b)] == b[: len(a)] for a in one for b in other)
