"""The result of each operation, as a record for `--json` and as lines of text."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import Field

from simshard.model.errors import DamageError, SimshardError
from simshard.model.handoffs import MAX_NAMED_RUNS, IngestCounts, Rejection
from simshard.model.manifest import Record
from simshard.model.wording import (
    command_line,
    counted,
    display_path,
    format_bytes,
    listed,
    repair_command,
    shortened,
)

# Stands for the runs of a shard whose damage hides which they are.
UNKNOWN_RUNS = "unknown runs"
_MAX_DAMAGED_FILES = 10
_MAX_RUNS_IN_COMMAND = 200
_MAX_IN_STATE = 5
_MAX_RELABELLED, _REST = 20, "more, which `simshard diff` lists"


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


class Damage(Record):
    """A file that is missing or damaged, and the samples that this affects."""

    file: str
    problem: str
    samples: list[str] = []
    versions: list[int] = []  # those that it affects, if they are only older ones


class KnownDamage(Record):
    """The damage that has been found in a dataset, and that is not repaired yet."""

    damage: list[Damage] = []
    # What a repair must be given: the dataset's folder or its configuration. None at a URL.
    repair_with: Path | None = Field(default=None, exclude=True)

    def damage_lines(self) -> list[str]:
        """Return the first damaged files and the command that repairs them, or no lines."""
        if not self.damage:
            return []
        found = _damage_lines(self.damage, _MAX_DAMAGED_FILES)
        return [
            "Damage was found, and is not repaired:",
            *found,
            *self._how_to_repair(),
        ]

    def _how_to_repair(self) -> list[str]:
        heading = "To repair it:"
        if any(damage.versions for damage in self.damage):
            heading = "To repair it, and give up the older versions that cannot be rebuilt:"
        return [heading, repair_command(self.repair_with)]


class DatasetStatus(Report, KnownDamage):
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
            f"{display_path(self.output)} is at version {self.version}, with {total} ({sizes}).",
            *self.damage_lines(),
        ]


class Outdated(Record):
    """How many samples were made by another recipe than today's, and the keys that differ."""

    outdated: int = 0
    outdated_keys: list[str] = []
    # The configuration with today's recipe, if it is known and is all that an ingest needs.
    reread_with: Path | None = Field(default=None, exclude=True)

    @classmethod
    def of(cls, samples: Iterable[list[str] | None]) -> "Outdated":
        """Count the outdated samples, given the keys in which each one's recipe differs."""
        outdated = [keys for keys in samples if keys]
        return Outdated(outdated=len(outdated), outdated_keys=sorted(set().union(*outdated)))

    def outdated_lines(self, gone: Sequence[str] = ()) -> list[str]:
        """Return what to tell a person. `gone` are the outdated runs that cannot be read again."""
        if not self.outdated:
            return []
        line = (
            f"Outdated: {counted(self.outdated, 'sample')}, made with other settings for "
            f"{listed(self.outdated_keys, 20)}."
        )
        if len(gone) < self.outdated:
            line += f" {how_to_reread(self.reread_with)}"
        cannot = (
            f"These stay outdated, since their files are gone, wholly or in part, or are no longer "
            f"among the runs: {listed(gone, 20)}. Bring them back, or use `simshard remove`."
        )
        return [line, cannot] if gone else [line]


class IngestReport(DatasetStatus, IngestCounts, Outdated):
    """The result of an ingest."""

    quarantined: list[Rejection]
    held: list[Rejection] = []
    gone: list[str] = []  # outdated runs whose files are no longer there
    publication: Publication | None = None
    was_idle: bool = Field(default=True, exclude=True)  # it had nothing to read or to commit

    def outcomes(self) -> dict[str, int]:
        """Return how many runs had each outcome, without the outcomes that none had."""
        counts = {
            "added": self.added,
            "replaced": self.replaced,
            "unchanged": self.unchanged,
            "removed": self.removed,
            "quarantined": self.failed,
            "held": self.newly_held,
            "waiting": self.waiting,
        }
        return {what: count for what, count in counts.items() if count}

    def headline(self) -> str:
        """Return the outcome in a few words, as in "3 added, 1 waiting, version 7"."""
        words = [f"{count:,} {what}" for what, count in self.outcomes().items()]
        if self.outcomes().keys() <= {"waiting"}:
            words.insert(0, "nothing new")
        elif self.added or self.replaced or self.removed:
            words.append(f"version {self.version}")
        return ", ".join([*words, "still damaged"] if self.damage else words)

    def named_runs(self) -> list[str]:
        """Return a line for each outcome that names its first runs, as in "added: a, b"."""
        lines = []
        for what, count in self.outcomes().items():
            if runs := self.first_runs.get(what):
                rest = f" and {count - len(runs):,} more" if count > len(runs) else ""
                lines.append(f"{what}: {', '.join(runs)}{rest}")
        return lines

    def lines(self) -> list[str]:
        done = ", ".join(
            f"{n:,} {what}" for what, n in self.outcomes().items() if what != "waiting"
        )
        first = f"Runs: {done}." if done else "Nothing new."
        if self.waiting:
            first += f" {counted(self.waiting, 'run')} not finished yet."
        return [
            first,
            *(f"  {line}" for line in self.named_runs()),
            *super().lines(),
            *self.outdated_lines(self.gone),
            *(f"relabelled: {line}" for line in shortened(self.relabelled, _MAX_RELABELLED, _REST)),
            *held_lines(self.held, self.reread_with, self.output),
            *(f"drift: {line}" for line in self.drift),
            *(f"warning: {line}" for line in self.warnings),
        ]


class IngestRefusedError(SimshardError):
    """Too many of an ingest's runs failed. Its text names the first of them, with the reasons."""

    def __init__(self, message: str, quarantined: list[Rejection] | None = None) -> None:
        super().__init__(message)
        self.quarantined = quarantined or []

    def __str__(self) -> str:
        return "\n".join(rejection_lines(self.quarantined, self.args[0]) or self.args)


class Preview(Report, Outdated):
    """The result of a dry run: what an ingest would add, replace or leave.

    No run has been read in full, so any may yet fail its checks.
    """

    add: list[str]
    replace: list[str]
    remove: list[str]  # those that the parent dataset no longer gives
    gone: list[str]
    waiting: list[Rejection]
    held: list[Rejection]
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
        if self.replace:
            lines.append("A run that turns out to give less than its sample is held, unless named.")
        if self.unchanged:
            lines.append(f"Unchanged: {counted(self.unchanged, 'run')}.")
        if self.read:
            lines += [f"Read: {listed(self.read, 30)}.", f"Not read: {listed(self.not_read, 30)}."]
        return [
            *lines,
            *self.outdated_lines(self.gone),
            *held_lines(self.held, self.reread_with),
            *state_lines(self.waiting, "Left waiting:", "waiting", self.reread_with),
            *state_lines(self.quarantined, "In quarantine, or would be:", None, self.reread_with),
            *(f"warning: {line}" for line in self.warnings),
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


class Audit(Report, KnownDamage):
    """The result of verifying a dataset, and of any repair."""

    ok: bool
    path: Path | str  # a folder, or a URL
    version: int
    num_samples: int
    num_shards: int
    nbytes: int
    repaired: list[Damage] = []
    replaced: list[str] = []  # runs whose damaged sample gave way to today's reading of them
    lost: list[Rejection] = []  # runs that a repair could not rebuild
    lost_versions: list[int] = []  # older versions that a repair has given up

    def lines(self, max_files: int | None = None) -> list[str]:
        what = f"{display_path(self.path)}, version {self.version}"
        lines = ["Repaired:", *_damage_lines(self.repaired)] if self.repaired else []
        if self.replaced:
            lines.append(
                f"Replaced in version {self.version}: {listed(self.replaced, MAX_NAMED_RUNS)}. "
                "The files are unchanged, but reading them today does not give the stored bytes."
            )
        if self.lost_versions:
            lines.append(
                f"History lost: {_versions(self.lost_versions)} could not be rebuilt, and can no "
                "longer be opened. What is left is in .simshard/set-aside, until you delete it."
            )
        if self.ok:
            size = f"{counted(self.num_shards, 'shard')} ({format_bytes(self.nbytes)})"
            samples = counted(self.num_samples, "sample")
            return [*lines, f"{what}: all {samples} in {size} match their checksums."]
        return [
            *lines,
            f"{what}, is whole, but its history is damaged:"
            if all(damage.versions for damage in self.damage)
            else f"{what}, is damaged:",
            *_damage_lines(self.damage, max_files),
            *rejection_lines(self.lost, "Cannot be rebuilt:", "--json"),
            *self._advice(),
        ]

    def _advice(self) -> list[str]:
        if isinstance(self.path, str):
            return ["Delete those files there, and publish again from the dataset's folder."]
        if any(damage.file == "manifest.json" for damage in self.damage):
            return []  # The problem says how to get the right one back, which no repair can know.
        if not self.lost:
            return self._how_to_repair()
        again = ["Mend that, and repair again:", repair_command(self.repair_with)]
        runs = [entry.run for entry in self.lost]
        if UNKNOWN_RUNS in runs:
            return again
        if len(runs) > _MAX_RUNS_IN_COMMAND:
            return [*again, "Or give all those runs to `simshard remove`."]
        return [
            *again,
            "Or take those runs out:",
            command_line("remove", self.repair_with, ids=runs),
        ]

    def check(self) -> None:
        """Raise `DamageError`, with the report as its message, unless the dataset is whole."""
        if not self.ok:
            raise DamageError("\n".join(self.lines(_MAX_DAMAGED_FILES)))


def _versions(numbers: list[int]) -> str:
    return f"{'version' if len(numbers) == 1 else 'versions'} {listed(numbers, 20)}"


def _damage_lines(found: list[Damage], max_files: int | None = None) -> list[str]:
    lines = []
    for damage in found[:max_files]:
        lines.append(f"  {damage.problem}")
        if damage.versions:
            lines.append(f"    needed only by {_versions(damage.versions)}")
        if damage.samples:
            lines.append(f"    affected: {listed(damage.samples, 20)}")
    if rest := len(found) - len(found[:max_files]):
        lines.append(f"  and {counted(rest, 'more file')}")
    return lines


def how_to_reread(config_file: Path | None) -> str:
    """Return the sentence that says how to bring outdated samples up to date."""
    how = "repeat the ingest with --reread, or with reread in Prefect's UI."
    if config_file:
        how = command_line("ingest", config_file, "--reread").strip()
    return f"To read their runs again: {how}"


def how_to_replace(config_file: Path | None) -> str:
    """Return the sentence that says how to take a held run."""
    how = "repeat the ingest with --replace RUN, or with replace in Prefect's UI."
    if config_file:
        how = command_line("ingest", config_file, "--replace", "RUN").strip()
    return f"To store what a held run gives now: {how}"


def held_lines(
    held: list[Rejection], config_file: Path | None, output: Path | str | None = None
) -> list[str]:
    """Return the first held runs and the way to take them, or no lines if there are none."""
    lines = state_lines(held, "Held, so their stored samples stay:", "held", config_file or output)
    return [*lines, how_to_replace(config_file)] if held else []


def state_lines(
    runs: list[Rejection], heading: str, state: str | None, target: Path | str | None
) -> list[str]:
    """Return a heading and the first few runs of a state, with the command that lists them all.

    `target` is the configuration or the dataset's folder. Without one, `--json` has them all.
    """
    full_list = "--json"
    if target:
        words = ["status", display_path(target), *(["--state", state] if state else [])]
        full_list = f"`{command_line(*words).strip()}`"
    return rejection_lines(runs, heading, full_list, _MAX_IN_STATE)


def rejection_lines(
    rejections: list[Rejection], heading: str, full_list: str = "", limit: int = 10
) -> list[str]:
    """Return a heading and the first rejections, or no lines if there are none.

    `full_list` names where the rest can be found, such as `--json`.
    """
    lines = [f"  {entry.run}: {entry.reason}" for entry in rejections[:limit]]
    if rest := len(rejections) - len(lines):
        lines.append(f"  and {rest:,} more{f', which {full_list} lists' if full_list else ''}")
    return [heading, *lines] if lines else []
