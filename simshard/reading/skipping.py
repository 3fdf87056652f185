"""What iteration does with a damaged sample."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

from simshard.model.errors import DamageError, UsageError

T = TypeVar("T")

OnError = Literal["raise", "skip"]


class DamageHandler:
    """Applies `on_error` to damaged samples, and counts those that are skipped."""

    def __init__(self, on_error: OnError) -> None:
        if on_error not in ("raise", "skip"):
            raise UsageError(f'on_error is "raise" or "skip", not {on_error!r}.')
        self.on_error: OnError = on_error
        self.count = 0

    def handle(self, error: DamageError) -> None:
        """Raise `error`, or with "skip" count it and warn."""
        if self.on_error == "raise":
            raise error
        self.count += 1
        warnings.warn(f"Skipped a damaged sample, {self.count:,} so far. {error}", stacklevel=3)

    def without_damage(self, attempts: Iterable[T | DamageError]) -> Iterator[T]:
        """Yield the samples among `attempts`, and handle each error."""
        for result in attempts:
            if isinstance(result, DamageError):
                self.handle(result)
            else:
                yield result
