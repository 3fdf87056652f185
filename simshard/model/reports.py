"""The result of each operation, as a record for `--json` and as lines of text."""

from collections.abc import Sequence
from pathlib import Path

from simshard.model.errors import DamageError, SimshardError
from simshard.model.handoffs import IngestCounts, Rejection
from simshard.model.manifest import Record
from simshard.model.wording import counted, display_path, format_bytes, listed


class Publication(Record):
    """The result of publishing a version. A bucket has no commit, tag or visibility."""

    repo: str
    url: str
    version: int
    commit: str | None = None
    tag: str | None = None
    private: bool | None = None
    uploaded_files: int
    uploaded_bytes: int
    deleted_files: int
    checked_files: int
    pruned_versions: list[int] = []


class Report(Record):
    """The base of the results that a command prints."""

    def lines(self) -> list[str]:
        """Return the report as lines of text for a person."""
        raise NotImplementedError


class DatasetStatus(Report):
    """A dataset's version and size after an operation. Version 0 is before the first commit."""

    output: Path
    version: int
    num_samples: dict[str, int]

    def lines(self) -> list[str]:
        if not self.version:
            return [f"{display_path(self.output)} has no version yet."]
        sizes = listed(f"{name} {count:,}" for name, count in self.num_samples.items())
        total = counted(sum(self.num_samples.values()), "sample")
        return [
            f"{display_path(self.output)} is at version {self.version}, with {total} ({sizes})."
        ]


class Outdated(Record):
    """How many samples were made by another recipe than today's, and the keys that differ."""

    outdated: int = 0
    outdated_keys: list[str] = []

    def outdated_lines(self, gone: Sequence[str] = ()) -> list[str]:
        """Return what to tell a person. `gone` are the outdated runs that cannot be read again."""
        if not self.outdated:
            return []
        line = (
            f"Outdated: {counted(self.outdated, 'sample')}, made with other settings for "
            f"{listed(self.outdated_keys, 20)}."
        )
        if len(gone) < self.outdated:
            line += " To read their runs again: simshard ingest --reread"
        cannot = (
            f"These stay outdated, since their files are gone, wholly or in part, or are no longer "
            f"among the runs: {listed(gone, 20)}. Bring them back, or use `simshard remove`."
        )
        return [line, cannot] if gone else [line]


class IngestReport(DatasetStatus, IngestCounts, Outdated):
    """The result of an ingest."""

    quarantined: list[Rejection]
    gone: list[str] = []  # outdated runs whose files are no longer there
    publication: Publication | None = None

    def lines(self) -> list[str]:
        outcomes = {
            "added": self.added,
            "replaced": self.replaced,
            "unchanged": self.unchanged,
            "removed": self.removed,
            "quarantined": self.failed,
        }
        done = ", ".join(f"{count:,} {what}" for what, count in outcomes.items() if count)
        first = f"Runs: {done}." if done else "Nothing new."
        if self.waiting:
            first += f" {counted(self.waiting, 'run')} not finished yet."
        return [
            first,
            *super().lines(),
            *self.outdated_lines(self.gone),
            *(f"drift: {each}" for each in self.drift),
            *(f"warning: {each}" for each in self.warnings),
        ]


class IngestRefusedError(SimshardError):
    """Too many of an ingest's runs failed."""

    def __init__(self, message: str, quarantined: list[Rejection] | None = None) -> None:
        super().__init__(message)
        self.quarantined = quarantined or []


class Preview(Report, Outdated):
    """The result of a dry run: what an ingest would add, replace or leave.

    No run has been read in full, so any may yet fail its checks.
    """

    add: list[str]
    replace: list[str]
    remove: list[str]  # those that the parent dataset no longer gives
    gone: list[str]
    waiting: list[Rejection]
    quarantined: list[Rejection]
    removed: list[str]
    unchanged: int
    read: list[str]  # the patterns of the files
    not_read: list[str]
    warnings: list[str]

    def lines(self) -> list[str]:
        by_name = {
            "Would add": self.add,
            "Would replace": self.replace,
            "Would remove": self.remove,
            "Removed": self.removed,
        }
        lines = [
            f"{what}: {counted(len(runs), 'run')} ({listed(runs, 20)})."
            for what, runs in by_name.items()
            if runs
        ]
        if not self.add and not self.replace:
            lines.insert(0, "Nothing would be added or replaced.")
        if self.unchanged:
            lines.append(f"Unchanged: {counted(self.unchanged, 'run')}.")
        if self.read:
            lines += [f"Read: {listed(self.read, 30)}.", f"Not read: {listed(self.not_read, 30)}."]
        return [
            *lines,
            *self.outdated_lines(self.gone),
            *rejection_lines(self.waiting, "Left waiting:", "--json"),
            *rejection_lines(self.quarantined, "In quarantine, or would be:", "--json"),
            *(f"warning: {each}" for each in self.warnings),
        ]


class Removal(DatasetStatus):
    """The result of removing runs from a dataset, or of undoing that."""

    runs: list[str]
    undone: bool

    def lines(self) -> list[str]:
        runs = f"{counted(len(self.runs), 'run')} ({listed(self.runs)})"
        done = f"The next ingest may take {runs} again." if self.undone else f"Removed {runs}."
        return [done if self.runs else "That was done before.", *super().lines()]


class Compaction(DatasetStatus):
    """The result of merging small shards and pruning old versions."""

    merged_shards: int
    new_shards: int
    pruned_versions: list[int]
    freed_bytes: int
    version_in_use: int | None  # which an open reader kept from being pruned

    def lines(self) -> list[str]:
        merged = f"Merged {self.merged_shards:,} shards into {self.new_shards:,}."
        pruned = (
            f"Pruned {counted(len(self.pruned_versions), 'old version')}, "
            f"which freed {format_bytes(self.freed_bytes)}."
        )
        in_use = f"Version {self.version_in_use} is open in a reader, so it and later ones stay."
        return [
            merged if self.merged_shards else "No shards to merge.",
            pruned if self.pruned_versions else "No version to prune.",
            *([in_use] if self.version_in_use else []),
            *super().lines(),
        ]


class Damage(Record):
    """A file that is missing or damaged, and the samples that this affects."""

    file: str
    problem: str
    samples: list[str] = []


class Audit(Report):
    """The result of verifying a dataset, and of any repair."""

    ok: bool
    path: Path | str  # a folder, or a URL
    version: int
    num_samples: int
    num_shards: int
    nbytes: int
    damage: list[Damage]
    repaired: list[Damage] = []
    lost: list[Rejection] = []  # runs that a repair could not rebuild

    def lines(self) -> list[str]:
        what = f"{display_path(self.path)}, version {self.version}"
        lines = ["Repaired:", *_damage_lines(self.repaired)] if self.repaired else []
        if self.ok:
            size = f"{counted(self.num_shards, 'shard')} ({format_bytes(self.nbytes)})"
            samples = counted(self.num_samples, "sample")
            return [*lines, f"{what}: all {samples} in {size} match their checksums."]
        advice = "`simshard verify --repair` rebuilds shards from the runs."
        if isinstance(self.path, str):
            advice = "Delete those files there, and publish again from the dataset's folder."
        elif self.lost:
            advice = "Mend that and repair again, or take those runs out with `simshard remove`."
        return [
            *lines,
            f"{what}, is damaged:",
            *_damage_lines(self.damage),
            *rejection_lines(self.lost, "Cannot be rebuilt:", "--json"),
            advice,
        ]

    def check(self) -> None:
        """Raise `DamageError`, with the report as its message, unless the dataset is whole."""
        if not self.ok:
            raise DamageError("\n".join(self.lines()))


def _damage_lines(found: list[Damage]) -> list[str]:
    lines = []
    for damage in found:
        lines.append(f"  {damage.problem}")
        if damage.samples:
            lines.append(f"    affected: {listed(damage.samples, 20)}")
    return lines


def rejection_lines(rejections: list[Rejection], heading: str, full_list: str) -> list[str]:
    """Return a heading and the first ten rejections, or no lines if there are none.

    `full_list` names where the rest can be found, such as `--json`.
    """
    lines = [f"  {each.run}: {each.reason}" for each in rejections[:10]]
    if rest := len(rejections) - len(lines):
        lines.append(f"  and {rest:,} more, which {full_list} lists")
    return [heading, *lines] if lines else []
