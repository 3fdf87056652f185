"""Keeps the questions, answers, decisions and notes of one `simshard init`."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from simshard.config.loader import validated
from simshard.config.questions import COLLECTIONS, merged
from simshard.config.settings import Config
from simshard.model.errors import AmbiguousError, Choice
from simshard.model.urls import with_urls

T = TypeVar("T")
# The keys that lead to one setting, as in ("parameters", "id_column").
KeyPath = tuple[str, ...]


class Question(NamedTuple):
    """Something that the files cannot settle."""

    text: str  # with the evidence
    choices: list[Choice]

    @property
    def about(self) -> list[KeyPath]:
        """The settings that answer it, without those that several choices only repeat."""
        values = defaultdict(list)
        for path, value in (item for own in self.choices for item in by_path(own.settings).items()):
            values[path].append(value)
        differing = [path for path, own in values.items() if own[1:] != own[:-1] or not own[1:]]
        return differing or list(values)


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
                question = Question(error.question, error.choices)
                self._raised.append((question, question.choices[self.choose(question)]))
                self._begin()

    def aside(self) -> "Interview":
        """Return an interview with the same answers, whose notes and reasons are dropped."""
        other = copy(self)
        other.notes, other.reasons = [], {}
        return other

    def choose(self, question: Question) -> int:
        """Return the index of the answer to a question."""
        question = question._replace(
            text=with_urls(question.text).replace(f"{self.home}{os.sep}", "")
        )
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

    def applied(self, config: Config, settings: Mapping[str, Any]) -> Config:
        """Return the configuration with `settings` on top."""
        whole = merged(config.model_dump(exclude_defaults=True), settings)
        applied = validated(Config, whole, "simshard.yaml", self.home)
        return applied.in_mirror(config.mirror) if config.mirror else applied


def by_path(settings: Mapping[str, Any]) -> dict[KeyPath, Any]:
    """Return each independent setting by its path."""
    found: dict[KeyPath, Any] = {}
    for key, value in settings.items():
        is_collection = key in COLLECTIONS and isinstance(value, dict)
        found |= {(key, name): value[name] for name in value} if is_collection else {(key,): value}
    return found
