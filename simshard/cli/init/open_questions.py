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
_SOURCES = ("file", "run_file", "run_name", "openfoam")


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
    first: Outcome, assumed: Mapping[str, int], assume: Assume, runs: str
) -> tuple[dict[str, Any], list[OpenQuestion]]:
    """Return the settings that hold before any answer, and the questions.

    `first` is the outcome with the choices `assumed`, for the folder `runs`. Questions that bear on
    each other become one, with an answer for each combination, unless those are too many.
    """
    texts = {question.text for question in first.open}
    groups = []
    for question in first.open:
        others = {text: assumed.get(text, 0) for text in texts - {question.text}}
        groups.append(list(islice(_branches([], others, first, assume), _MAX_ANSWERS)))
    changes = [
        {path for _, outcome in group for path in _changed(first.settings, outcome.settings)}
        for group in groups
    ]
    outcomes = (outcome for group in groups for _, outcome in group)
    drops_one = any(texts - {question.text for question in own.open} for own in outcomes)
    if drops_one or any(_overlap(*pair) for pair in combinations(changes, 2)):
        together = list(islice(_branches([], {}, first, assume), _MAX_ANSWERS + 1))
        groups = [together] if len(together) <= _MAX_ANSWERS else groups
    settings = _without(first.settings, first.open, runs)
    return settings, [_written(group, settings, first, runs) for group in groups]


def _branches(
    chosen: list[tuple[Question, int]], fixed: Mapping[str, int], outcome: Outcome, assume: Assume
) -> Iterator[_Branch]:
    """Yield each way to answer the open questions that are neither `chosen` nor `fixed`."""
    assumed = {**fixed, **{question.text: index for question, index in chosen}}
    if not (question := next((own for own in outcome.open if own.text not in assumed), None)):
        yield chosen, outcome
        return
    for index in range(len(question.choices)):
        if following := assume({**assumed, question.text: index}):
            yield from _branches([*chosen, (question, index)], fixed, following, assume)


def _written(
    branches: list[_Branch], settings: dict[str, Any], first: Outcome, runs: str
) -> OpenQuestion:
    questions = list({own.text: own for chosen, _ in branches for own, _ in chosen}.values())
    labels = {own.text: f"({n}) " if questions[1:] else "" for n, own in enumerate(questions, 1)}
    # The keys of the other questions are left to their own answers.
    main = [question for question in first.open if question.text in labels]
    before = _without(first.settings, main, runs)
    answers: list[Answer] = []
    for chosen, outcome in branches:
        own = _difference(before, outcome.settings)
        meanings = []
        for question, index in chosen:
            meaning, stated = question.choices[index]
            meanings.append(labels[question.text] + meaning)
            # A choice may state a default, which the settings leave out.
            own = {key: value for key, value in stated.items() if key not in outcome.settings} | own
        if not any(answer.settings == own for answer in answers):
            answers.append(Answer(meaning="; ".join(meanings), settings=own))
    # One key cannot stand for the answers to several questions.
    about = [] if main[1:] else [path for path in main[0].about if not _has(settings, path)]
    return OpenQuestion(
        ask=" ".join(label + text for text, label in labels.items()),
        about=list(map(".".join, about)),
        answers=answers,
    )


def _without(settings: dict[str, Any], questions: list[Question], runs: str) -> dict[str, Any]:
    """Return the settings without those that the questions are about."""
    kept = deepcopy(settings)
    for key, *rest in (path for question in questions for path in question.about):
        if rest and isinstance(kept.get(key), dict):
            kept[key].pop(rest[0], None)
        if not (rest and kept.get(key)):
            kept.pop(key, None)
    # Types and a column of ids mean nothing without their source.
    if kept.get("parameters", {}).keys().isdisjoint(_SOURCES):
        kept.pop("parameters", None)
    return {"runs": runs} | kept


def _has(settings: dict[str, Any], path: KeyPath) -> bool:
    return path[0] in settings and (not path[1:] or path[1] in settings[path[0]])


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


def _changed(before: dict[str, Any], after: dict[str, Any]) -> Iterator[KeyPath]:
    for key, value in _difference(before, after).items():
        is_section = isinstance(value, dict) and value and before.get(key)
        yield from [(key, name) for name in value] if is_section else [(key,)]


def _overlap(one: set[KeyPath], other: set[KeyPath]) -> bool:
    return any(a[: len(b)] == b[: len(a)] for a in one for b in other)
