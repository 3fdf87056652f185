"""Defines what every kind of stack offers."""

from collections.abc import Callable
from typing import NamedTuple

from simshard.config.sources import Samples
from simshard.model.errors import Choice
from simshard.model.wording import counted
from simshard.sources.formats.lazy_sample import LazySample


class Stack(NamedTuple):
    """An open file of many samples."""

    members: list[str]  # what each sample is called in the file
    read: Callable[[str, list[str]], LazySample]  # takes a member, and the list of notes


class Guess(NamedTuple):
    """The samples that a file holds, or seems to."""

    rule: Samples
    number: int
    known_as: str | None  # the layout that shows it for certain, such as The Well

    @property
    def setting(self) -> str:
        """The line of `simshard.yaml` that reads the file that way."""
        rule = f'groups: "{self.rule.groups}"' if self.rule.groups else f"axis: {self.rule.axis}"
        return f"samples: {{{rule}}}"

    @property
    def choice(self) -> Choice:
        """The answer that reads the file that way."""
        settings = {"samples": self.rule.model_dump(exclude_none=True)}
        return Choice(counted(self.number, "sample"), settings)

    @property
    def evidence(self) -> str:
        """What shows the samples, for a message."""
        is_layout = not isinstance(self.rule.axis, str)
        return f"the layout of {self.known_as}" if is_layout else str(self.known_as)


def numbered(count: int) -> list[str]:
    """Return the members of a stack whose samples lie along an axis."""
    return list(map(str, range(count)))
