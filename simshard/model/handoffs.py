"""The records that one stage of an ingest passes to the next.

Each is small. A large table stays in a file, and the record has its path.
"""

from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import Field

from simshard.model.manifest import Change, Layout, Parent, Recipe, Record, Shard
from simshard.model.schema import StoredSchema

# How many runs of each outcome an ingest's report names.
MAX_NAMED_RUNS = 20


class Rejection(Record):
    """A run that was not taken, and the reason."""

    run: str
    reason: str


class IngestOptions(Record):
    """What one ingest is asked for, beyond its configuration."""

    reread: bool = False  # also read the runs whose samples are outdated
    replace: list[str] = []  # the ids or patterns of the runs that are not to be held
    unattended: bool = False  # nobody watches, so one or two failures do not stop it

    def replaces(self, run: str) -> bool:
        """Return whether the user has named this run, so that it may lose steps or features."""
        return any(run == pattern or fnmatchcase(run, pattern) for pattern in self.replace)


class Discovery(Record):
    """What the discover stage found in the folder of runs."""

    options: IngestOptions
    found: int
    pending: int
    waiting: int
    first_waiting: list[str]  # at most `MAX_NAMED_RUNS`
    withdrawn: int  # samples to take out, since the parent dataset no longer gives them
    parent: Parent | None
    # By each origin that the parent has had, its version now and a checksum of that version.
    parent_versions: dict[str, tuple[int, str]]
    gone: list[str]  # outdated runs whose files are no longer there
    runs_file: Path
    forgotten: list[str]  # quarantined runs that are gone, or back to what the dataset holds
    released: list[str]  # the same for held runs
    unrestored: list[str]  # restored runs whose files are those that gave their samples
    without_parameter_file: list[str]  # the stored runs to be read that have lost such a file
    own_parameters: list[str]  # the names of those that runs state themselves, or once did
    metadata_changed: bool
    markers: str | None  # a checksum of the marker files, if runs are waited for
    origins: list[str]  # this folder of runs, and those that it was moved or copied from
    splits: list[str]  # those that the settings or the folders name
    unread: list[str]  # the patterns of notable files between the runs
    warnings: list[str]
    # By a parameter's path, its units in the rows of the stored runs that are not read again.
    units: dict[str, list[str]] = {}

    @property
    def has_work(self) -> bool:
        """Whether the ingest has anything to read or to commit."""
        has_stale_entries = self.forgotten or self.released or self.unrestored
        return bool(self.pending or self.withdrawn or has_stale_entries or self.metadata_changed)


class RunBatch(Record):
    """The runs that one worker turns into one part.

    `stem` changes with anything that the part depends on, so a finished part is found again after a
    crash.
    """

    name: str
    num_runs: int
    stem: Path

    def file(self, suffix: str) -> Path:
        """Return the path of the batch's working file that has this suffix."""
        return self.stem.with_suffix(suffix)


class Part(Record):
    """The encoded samples of one batch of runs, before they are packed into shards."""

    batch: RunBatch
    num_samples: int
    nbytes: int


class ShardPlan(Record):
    """A shard that is yet to be written. `items_file` lists its samples."""

    split: str
    number: int
    layout: Layout
    num_samples: int
    nbytes: int
    next_key: int  # the first key after those of its samples
    items_file: Path
    # If its samples are exactly one part, which need only be renamed: that part's checksum.
    part_checksum: str | None = None

    @property
    def name(self) -> str:
        return f"{self.split}-{self.number:06d}"

    @property
    def staged(self) -> Path:
        """The writer's own folder for new files, where the shard is written."""
        return self.items_file.parent


class WrittenShard(Record):
    """A shard that has been written, but not yet read back."""

    plan: ShardPlan
    shard: Shard


class VerifiedShard(Record):
    """A shard that has been read back, and may be committed."""

    plan: ShardPlan
    shard: Shard


class Quarantined(Record):
    """The record of a run that failed, with what decides when it is tried again."""

    run: str
    reason: str
    source: str
    fingerprint: str
    was_read: bool = True  # False if it failed before its sample could be checked
    # What it was checked with. None if the failure may pass by itself, like a denied permission.
    settings: str | None
    # The content of the sample that it duplicates. It is tried again when no run has that.
    copy_of: str | None = None
    # False while it keeps good runs from being committed.
    accepted: bool = True
    # Its parameters and any results that were read, for the report's charts.
    numbers: dict[str, float] = {}


class Held(Record):
    """The record of a run whose files must not replace its stored sample unless it is named."""

    reason: str
    source: str
    fingerprint: str
    recipe: str | None  # the id of the one that it was read by
    # Whether its files give nothing but a part of the sample. A rerun gives new values.
    is_remnant: bool
    lacks_parameters: bool = False  # whether a file with its parameters is gone


class IngestCounts(Record):
    """How many runs have had each outcome so far in an ingest, and its warnings."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0
    failed: int = 0
    newly_held: int = 0
    waiting: int = 0
    relabelled: list[str] = []  # a line for each stored run whose parameters have changed
    drift: list[str] = []
    warnings: list[str] = []
    # Of the failed runs, the stored ones whose failure says nothing of the settings.
    excused: int = Field(default=0, exclude=True)
    # Runs that were written to while they were read. They count as waiting.
    changed: list[str] = Field(default=[], exclude=True)
    # The patterns of unread files that look like results. They make one warning at the end.
    unread: list[str] = Field(default=[], exclude=True)
    # By the name of a count, such as "added", the first `MAX_NAMED_RUNS` of its runs.
    first_runs: dict[str, list[str]] = Field(default={}, exclude=True)

    @property
    def passed(self) -> int:
        """The number of runs that passed their checks."""
        return self.added + self.replaced + self.unchanged

    def followed_by(self, wave: "IngestCounts") -> "IngestCounts":
        """Return these counts together with those of one more wave."""
        sums = {key: value + getattr(wave, key) for key, value in self if key != "first_runs"}
        sums["waiting"] = wave.waiting + len(sums["changed"])
        sums["warnings"] = list(dict.fromkeys(sums["warnings"]))
        sums["first_runs"] = {
            what: [*self.first_runs.get(what, []), *runs][:MAX_NAMED_RUNS]
            for what, runs in wave.first_runs.items()
        }
        return IngestCounts(**sums)


class Pruned(Record):
    """The old versions that a compaction deleted, and the bytes that this freed."""

    versions: list[int]
    nbytes: int
    in_use: int | None  # the version at which an open reader stopped it


class MergePlan(Record):
    """A compaction's plan: the shards to write, and those that they replace."""

    pruned: Pruned
    base_version: int
    plans: list[ShardPlan]
    merged: dict[str, list[int]]  # by split, the numbers of the shards that the plans replace


class Screening(Record):
    """What the screen stage decided: the shards to write, and the runs to quarantine."""

    parts: list[Part]
    base_version: int
    plans: list[ShardPlan]
    dropped: list[Shard]  # those that lose a sample
    recipes: dict[str, Recipe]  # of the new samples, by id
    stored_schema: StoredSchema | None = None
    ledger_file: Path
    change: Change
    unrestored: list[str] = []  # the restored runs that have been read again, and are not held
    rejections: list[Rejection]  # some of those that are new
    counts: IngestCounts
