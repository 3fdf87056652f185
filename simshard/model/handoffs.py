"""What the stages hand on. Each is small: a large table travels as a file that one names."""

from pathlib import Path

from pydantic import Field

from simshard.model.manifest import Change, Layout, Record, Shard


class Rejection(Record):
    run: str
    reason: str


class Discovery(Record):
    found: int
    pending: int
    waiting: int
    runs_file: Path
    forgotten: list[str]  # quarantined runs that are gone, or back to what the dataset holds
    metadata_changed: bool
    markers: str | None  # their checksum, if runs are waited for
    origins: list[str]  # this folder of runs, and those that it was moved or copied from
    warnings: list[str]

    @property
    def has_work(self) -> bool:
        return bool(self.pending or self.forgotten or self.metadata_changed)


class RunBatch(Record):
    """Runs that one worker turns into one part. `stem` changes with anything that the part
    depends on, so a finished part is found again after a crash."""

    name: str
    num_runs: int
    stem: Path

    def file(self, suffix: str) -> Path:
        return self.stem.with_suffix(suffix)


class Part(Record):
    batch: RunBatch
    num_samples: int
    nbytes: int


class ShardPlan(Record):
    output: Path
    split: str
    number: int
    layout: Layout
    num_samples: int
    nbytes: int
    next_key: int  # after those of its samples
    items_file: Path
    # The checksum of its items' part, if that is the shard already and need only be renamed.
    ready: str | None = None

    @property
    def name(self) -> str:
        return f"{self.split}-{self.number:06d}"


class WrittenShard(Record):
    plan: ShardPlan
    shard: Shard


class VerifiedShard(Record):
    plan: ShardPlan
    shard: Shard


class Quarantined(Record):
    run: str
    reason: str
    source: str
    fingerprint: str
    # What it was checked with. None if the failure may pass by itself, like a denied permission.
    settings: str | None
    # The content of the sample that it duplicates. It is tried again when no run has that.
    copy_of: str | None = None
    # False while it keeps good runs from being committed.
    accepted: bool = True


class IngestCounts(Record):
    """An ingest so far."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    failed: int = 0
    waiting: int = 0
    drift: list[str] = []
    warnings: list[str] = []
    # Runs that were written to while they were read. They count as waiting.
    changed: list[str] = Field(default=[], exclude=True)

    @property
    def passed(self) -> int:
        return self.added + self.replaced + self.unchanged


class Pruned(Record):
    versions: list[int]
    nbytes: int
    in_use: int | None  # the version at which an open reader stopped it


class MergePlan(Record):
    pruned: Pruned
    base_version: int
    plans: list[ShardPlan]
    merged: dict[str, list[int]]  # by split, the numbers of the shards that the plans replace


class Screening(Record):
    parts: list[Part]
    base_version: int
    plans: list[ShardPlan]
    ledger_file: Path
    change: Change
    rejections: list[Rejection]  # some of those that are new
    counts: IngestCounts
