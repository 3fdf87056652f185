"""Progress bars. Work is reported from anywhere, and drawn only inside `showing`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Bars:
    def __init__(self) -> None:
        self.progress = Progress(
            TextColumn("{task.description:<9}"),
            BarColumn(bar_width=30),
            MofNCompleteColumn(),
            TextColumn("{task.fields[unit]}"),
            TimeElapsedColumn(),
            console=stderr,
            redirect_stdout=False,
        )
        self.ids: dict[str, TaskID] = {}
        self.totals: dict[str, int] = {}
        self.lock = threading.Lock()


class Tracker(Protocol):
    """Receives the same progress as the bars, to show it elsewhere."""

    def expect(self, stage: str, amount: int) -> None:
        """Add `amount` to the stage's total."""

    def advance(self, stage: str, amount: int) -> None:
        """Count `amount` more of the stage's work as done."""


# Besides the bars, a flow run's progress artifact.
tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)
_bars: ContextVar[_Bars | None] = ContextVar("bars", default=None)


@contextmanager
def showing(enabled: bool = True) -> Iterator[None]:
    """Draw bars on standard error for the work reported inside, or hide them if not `enabled`."""
    bars = _Bars()
    token = _bars.set(bars if enabled else None)
    try:
        yield
    finally:
        _bars.reset(token)
        if bars.ids:
            bars.progress.stop()


def expect(stage: str, amount: int | None, unit: str) -> None:
    """Add `amount` to the stage's total. None shows a bar whose total is unknown."""
    if amount and (tracking := tracker.get()):
        tracking.expect(stage, amount)
    bars = _bars.get()
    if bars is None or amount == 0:
        return
    with bars.lock:
        if stage not in bars.ids:
            bars.ids[stage] = bars.progress.add_task(stage, total=None, unit=unit)
            bars.progress.start()
        if amount is not None:
            bars.totals[stage] = bars.totals.get(stage, 0) + amount
            bars.progress.update(bars.ids[stage], total=bars.totals[stage])


def advance(stage: str, amount: int = 1) -> None:
    """Report that `amount` more of a stage's work is done."""
    if tracking := tracker.get():
        tracking.advance(stage, amount)
    bars = _bars.get()
    if bars is not None and stage in bars.ids:
        bars.progress.advance(bars.ids[stage], amount)
