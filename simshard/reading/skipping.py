"""What iteration does with a damaged sample."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

from simshard.model.errors import DamageError, UsageError

T = TypeVar("T")

OnError = Literal["raise", "skip"]


class Skips:
    def __init__(self, on_error: OnError) -> None:
        if on_error not in ("raise", "skip"):
            raise UsageError(f'on_error is "raise" or "skip", not {on_error!r}.')
        self.on_error: OnError = on_error
        self.count = 0

    def note(self, error: DamageError) -> None:
        if self.on_error == "raise":
            raise error
        self.count += 1
        warnings.warn(f"Skipped a damaged sample, {self.count:,} so far. {error}", stacklevel=3)

    def without_damage(self, attempts: Iterable[T | DamageError]) -> Iterator[T]:
        for each in attempts:
            if isinstance(each, DamageError):
                self.note(each)
            else:
                yield each
