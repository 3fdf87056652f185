"""Log: list a dataset's versions, or those in which one run's sample changed."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from simshard.maintenance.listing import list_shard
from simshard.maintenance.sample_changes import SampleChange, SampleDigest, compare_samples
from simshard.model.errors import DamageError, UsageError
from simshard.model.manifest import Manifest, Record, Shard, SplitManifest
from simshard.model.reports import Report
from simshard.model.wording import command_line, counted, did_you_mean, display_path
from simshard.store.catalog.table import read_catalog
from simshard.store.history import Version, list_versions
from simshard.store.local import LocalStore
from simshard.store.stored_split import stored_split


class Log(Report):
    """The result of `simshard log`."""

    path: Path
    versions: list[Version]

    def lines(self) -> list[str]:
        lines = []
        for entry in self.versions:
            total = counted(sum(entry.num_samples.values()), "sample")
            lines.append(
                f"{entry.version:>4}  {entry.created}  {total:>14}  {entry.change.summary}"
            )
            lines += [f"      drift: {drift}" for drift in entry.change.drift]
        return lines


class RunEvent(Record):
    """What one version did to a run's sample."""

    version: int
    created: str
    split: str
    # "present" is for the oldest kept version, where the sample may be older than that.
    event: Literal["present", "added", "replaced", "removed"]
    restored_from: int | None = None
    difference: SampleChange | None = None
    damage: str | None = None  # what kept the two samples from being compared

    @property
    def summary(self) -> str:
        """The event in one line."""
        text = {
            "present": f"in {self.split} in the oldest kept version",
            "added": f"added to {self.split}",
            "removed": f"removed from {self.split}",
        }.get(self.event, self.event)
        if self.restored_from:
            text += f", restored from version {self.restored_from}"
        detail = self.difference.summary if self.difference else self.damage
        return f"{text}: {detail}" if detail else text


class RunLog(Report):
    """The result of `simshard log --run`."""

    path: Path
    run: str
    versions: list[RunEvent]

    def lines(self) -> list[str]:
        lines = [f"{own.version:>4}  {own.created}  {own.summary}" for own in self.versions]
        if all(own.event in ("present", "added") for own in self.versions):
            return lines
        restore = command_line("restore", display_path(self.path), "VERSION", ids=[self.run])
        return [*lines, "To get the sample of one of these versions back:", restore]


class _Found(NamedTuple):
    """Where a version has a sample."""

    shard: Shard
    position: int  # in the shard
    checksum: str


def read_log(folder: LocalStore) -> Log:
    """List the versions that a dataset has kept, newest first."""
    return Log(path=folder.root, versions=list_versions(folder, folder.manifest()))


def read_run_log(folder: LocalStore, run: str) -> RunLog:
    """List the kept versions that added, replaced or removed a run's sample, newest first."""
    events: list[RunEvent] = []
    before: dict[tuple[str, int], _Found] = {}
    for count, (manifest, now) in enumerate(_samples_by_version(folder, run)):
        for slot in before | now:
            old, new = before.get(slot), now.get(slot)
            fields: dict[str, Any]
            if old and new:
                if old.checksum == new.checksum:
                    continue
                fields = {"event": "replaced", **_compared(folder, old, new)}
            elif new:
                is_known = count > 0 or manifest.version == 1
                fields = {"event": "added" if is_known else "present"}
            else:
                fields = {"event": "removed"}
            fields |= {"version": manifest.version, "created": manifest.created, "split": slot[0]}
            if new and run in manifest.restored:
                fields["restored_from"] = manifest.change.restored_from
            events.append(RunEvent(**fields))
        before = now
    if not events:
        known = {s.run for shard in folder.committed().shards for s in list_shard(folder, shard)}
        raise UsageError(
            f'No kept version of {folder.root} has the run "{run}".{did_you_mean(run, known)}'
        )
    return RunLog(path=folder.root, run=run, versions=events[::-1])


def _samples_by_version(
    folder: LocalStore, run: str
) -> Iterator[tuple[Manifest, dict[tuple[str, int], _Found]]]:
    """Yield each kept version, oldest first, with the run's samples by split and count.

    Only `save_to_disk` gives a run several samples.
    """

    @cache
    def samples_in(shard: Shard) -> list[_Found]:
        numbered = enumerate(list_shard(folder, shard))
        return [_Found(shard, at, own.checksum) for at, own in numbered if own.run == run]

    current = folder.committed()
    history = folder.history(current)
    # Pruning begins with the oldest version, so its pin keeps all of them.
    folder.manifest(history[0])
    for version in history:
        manifest = current if version == current.version else folder.read_version(version)
        samples: dict[tuple[str, int], _Found] = {}
        for name, split in manifest.splits.items():
            found = (sample for shard in split.shards for sample in samples_in(shard))
            samples |= {(name, count): sample for count, sample in enumerate(found)}
        yield manifest, samples


def _compared(folder: LocalStore, old: _Found, new: _Found) -> dict[str, Any]:
    """Return an event's `difference`, or its `damage`, which must not hide the other versions."""
    digests, rows = [], []
    try:
        for shard, position, _ in (old, new):
            split = SplitManifest(num_samples=shard.num_samples, shards=[shard])
            digests.append(stored_split(folder, split).read(position, SampleDigest.of))
            rows.append(read_catalog(folder, [shard], ["parameters"]).to_pylist()[position])
    except DamageError as error:
        return {"damage": str(error)}
    return {"difference": compare_samples(digests[0], digests[1], rows[0], rows[1])}
