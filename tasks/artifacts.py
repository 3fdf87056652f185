"""Creates the artifacts that a flow run shows in Prefect's UI."""

import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from prefect.artifacts import (
    create_link_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from simshard.model.errors import DamageError
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Manifest
from simshard.model.reports import Publication
from simshard.model.wording import markdown_text, printable
from simshard.store.local import LocalStore
from simshard.store.state.run_locks import dataset_name

_MAX_ROWS = 1000


class Progress:
    """A flow run's progress artifact.

    Each stage counts equally, and a later wave does not move the bar back.
    """

    def __init__(self, folder: LocalStore, stages: Sequence[str]) -> None:
        self._id: Any = create_progress_artifact(0, _key(folder, "progress"), "Progress")
        self._stages = stages
        self._expected, self._done = Counter[str](), Counter[str]()
        self._shown, self._shown_at = 0.0, time.monotonic()
        self._lock = threading.Lock()

    def expect(self, stage: str, amount: int) -> None:
        """Add `amount` to a stage's total."""
        with self._lock:
            self._expected[stage] += amount

    def advance(self, stage: str, amount: int) -> None:
        """Count work as done, and update the artifact at most once a second."""
        with self._lock:
            self._done[stage] += amount
            shares = (min(self._done[s] / (self._expected[s] or 1), 1) for s in self._stages)
            percent = 99 * sum(shares) / len(self._stages)
            if percent > self._shown and time.monotonic() > self._shown_at + 1:
                # The work must not fail for the sake of its progress bar.
                with suppress(Exception):
                    self.show(percent)

    def show(self, percent: float) -> None:
        """Set the artifact to this percentage."""
        self._shown, self._shown_at = percent, time.monotonic()
        update_progress_artifact(self._id, round(percent))


def show_summary(folder: LocalStore, lines: Sequence[str]) -> None:
    """Create the artifact that sums up a flow run."""
    text = "".join(_as_markdown(printable(line)) for line in lines[:_MAX_ROWS])
    create_markdown_artifact(text.strip(), _key(folder, "summary"), "Summary")


def _as_markdown(line: str) -> str:
    """Return a report's line as a paragraph or, if it is indented, as a list item or a command."""
    if line.startswith("  simshard "):
        fence = "```" + max(re.findall("`+", line), key=len, default="")
        return f"\n\n{fence}\n{line.strip()}\n{fence}"
    if line.startswith("  "):
        return f"\n{'  ' if line.startswith('    ') else ''}- {markdown_text(line)}"
    return f"\n\n{markdown_text(line)}"


def show_quarantine(folder: LocalStore, quarantined: Sequence[Rejection]) -> None:
    """Create the list of the runs in quarantine, with their reasons."""
    _list_runs(folder, "quarantine", "Runs in quarantine", quarantined)


def show_held(folder: LocalStore, held: Sequence[Rejection]) -> None:
    """Create the list of the held runs, with their reasons."""
    _list_runs(folder, "held", "Held runs, which the ingest's `replace` takes", held)


def _list_runs(folder: LocalStore, what: str, title: str, runs: Sequence[Rejection]) -> None:
    # Not a table, in which the UI does not wrap a long reason.
    items = (
        f"- **{markdown_text(printable(entry.run))}**: {markdown_text(printable(entry.reason))}"
        for entry in runs[:_MAX_ROWS]
    )
    text = "\n".join(items) or "None."
    create_markdown_artifact(text, _key(folder, what), _counted(title, len(runs)))


def show_link(folder: LocalStore, publication: Publication) -> None:
    """Create the link to the dataset on the Hub."""
    title = f"Version {publication.version} on the Hub"
    create_link_artifact(
        publication.url, markdown_text(publication.repo), _key(folder, "hub"), title
    )


def show_contents(folder: LocalStore, manifest: Manifest) -> None:
    """Create the tables of a version's shards and statistics, and a picture of one sample."""
    splits = manifest.splits.items()
    shards = [
        {"split": name, "samples": shard.num_samples, **shard.tar.model_dump()}
        for name, split in splits
        for shard in reversed(split.shards)
    ]
    _table(folder, "shards", f"Shards of version {manifest.version}, newest first", shards)
    fields = [
        {"split": name, "feature": path, "dtype": ", ".join(stats.dtypes)}
        | stats.model_dump(include={"num_samples", "min", "max", "mean", "variance"})
        for name, split in splits
        for path, stats in split.stats.items()
    ]
    _table(folder, "statistics", f"Field statistics of version {manifest.version}", fields)
    # Imported late: matplotlib takes half a second.
    from simshard.drawing.canvas import data_url
    from simshard.drawing.sample import overview

    if name := manifest.first_filled_split:
        with suppress(DamageError):
            if png := overview(folder, manifest, name, manifest.num_samples[name] - 1):
                image = f"![A sample]({data_url(png)})"
                create_markdown_artifact(image, _key(folder, "picture"), "The last sample")


def _table(folder: LocalStore, what: str, title: str, rows: list[dict[str, Any]]) -> None:
    create_table_artifact(rows[:_MAX_ROWS], _key(folder, what), _counted(title, len(rows)))


def _counted(title: str, rows: int) -> str:
    return f"{title} ({_MAX_ROWS:,} of {rows:,})" if rows > _MAX_ROWS else title


def _key(folder: LocalStore, what: str) -> str:
    return f"{what}-{dataset_name(folder)}"
