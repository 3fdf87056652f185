"""Keeps the questions, answers, decisions and notes of one `simshard init`."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from simshard.config.loader import validated
from simshard.config.questions import merged
from simshard.config.settings import Config
from simshard.model.errors import AmbiguousError, Choice

T = TypeVar("T")
# The keys that lead to one setting, as in ("parameters", "id_column").
KeyPath = tuple[str, ...]


class Question(NamedTuple):
    """Something that the files cannot settle."""

    text: str  # with the evidence
    choices: list[Choice]
    about: list[KeyPath]  # the settings that answer it


# Returns the index of the user's choice, or None if the question is to stay open.
Ask = Callable[[Question], int | None]


class Interview:
    """Settles doubts by asking. If nobody answers, it goes on with the first choice for now.

    `answers` has the index of a choice by each question's text. It is shared between interviews,
    so that the user is asked nothing twice. `assumed` stands in for those that stay open.
    """

    def __init__(
        self, home: Path, ask: Ask, answers: dict[str, int | None], assumed: Mapping[str, int]
    ) -> None:
        self.home = home
        self._ask, self._answers, self._assumed = ask, answers, assumed
        self._raised: list[tuple[Question, Choice]] = []
        self._begin()

    def _begin(self) -> None:
        self.notes: list[str] = []
        self.reasons: dict[str, list[str]] = {}  # by key, why it is set so
        self._open: dict[str, Question] = {}  # by text
        self.given: dict[str, Any] = {}  # the answers to errors
        for question, choice in self._raised:
            self.choose(question)
            self.given = merged(self.given, choice.settings)

    @property
    def open(self) -> list[Question]:
        """The questions without an answer, in the order in which they first came up."""
        return [self._open[text] for text in self._answers if text in self._open]

    def conduct(self, attempt: Callable[[], T]) -> T:
        """Call `attempt` again with each answer, until it raises no `AmbiguousError`."""
        while True:
            try:
                return attempt()
            except AmbiguousError as error:
                asked = [question.text for question, _ in self._raised]
                if error.question in asked or not error.choices:
                    raise
                question = question_of(error.question, error.choices)
                self._raised.append((question, question.choices[self.choose(question)]))
                self._begin()

    def aside(self) -> "Interview":
        """Return an interview with the same answers, whose notes and reasons are dropped."""
        other = copy(self)
        other.notes, other.reasons = [], {}
        return other

    def choose(self, question: Question) -> int:
        """Return the index of the answer to a question."""
        question = question._replace(text=question.text.replace(f"{self.home}{os.sep}", ""))
        if question.text not in self._answers:
            self._answers[question.text] = self._ask(question)
        if (index := self._answers[question.text]) is None:
            self._open[question.text] = question
            return self._assumed.get(question.text, 0)
        meaning, settings = question.choices[index]
        key = next(iter(settings or question.about[0]))
        self.decide(key, f"{question.text} You chose: {meaning}.")
        return index

    def decide(self, key: str, reason: str) -> None:
        """Record why a key is set as it is."""
        if reason not in self.reasons.setdefault(key, []):
            self.reasons[key].append(reason)

    def shown(self, path: Path) -> str:
        """Return a path as the user would type it."""
        return os.path.relpath(path, self.home)

    def applied(self, config: Config, settings: Mapping[str, Any]) -> Config:
        """Return the configuration with `settings` on top."""
        whole = merged(config.model_dump(exclude_defaults=True), settings)
        return validated(Config, whole, "simshard.yaml", self.home)


def question_of(text: str, choices: Sequence[Choice], about: str | None = None) -> Question:
    """Return a question about the key `about`, or else about those that its choices set."""
    paths = [path for choice in choices for path in _paths(choice.settings)]
    return Question(
        text, list(choices), [tuple(about.split("."))] if about else list(dict.fromkeys(paths))
    )


def _paths(settings: Mapping[str, Any]) -> Iterator[KeyPath]:
    for key, value in settings.items():
        # The keys of these sections are independent. The others each hold one rule.
        if key in ("parameters", "series", "schema") and isinstance(value, dict):
            yield from ((key, name) for name in value)
        else:
            yield (key,)
