"""Gathers a damaged shard's samples: from a shard that has them whole, or from their runs."""

from collections.abc import Collection
from functools import cached_property
from io import FileIO

from simshard.codec.blocks import Spool
from simshard.codec.flatten import flatten
from simshard.config.settings import DatasetConfig, Encoding
from simshard.execution.executors import Executor
from simshard.maintenance.regenerate import Regenerator
from simshard.maintenance.salvage import SalvagedSample, find_in_older, salvage
from simshard.model.errors import DamageError
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Shard
from simshard.model.wording import listed
from simshard.sources.stored import in_steps
from simshard.store.catalog.rows import LOST_ORIGIN, Row, RunFingerprint
from simshard.store.integrity.damage import read_history
from simshard.store.local import LocalStore
from simshard.store.shard_bytes import ShardBytes
from simshard.store.stored_sample import StoredSample
from simshard.writing.parts import PackableSample, prepare

_GONE = "its source is gone."


class Rebuilder:
    """Gathers the samples of shards that are to be written again."""

    def __init__(self, dataset_config: DatasetConfig, executor: Executor) -> None:
        self._folder = LocalStore(dataset_config.output)
        self._regenerator = Regenerator(dataset_config, executor)
        # By shard, the runs for which `items` has given today's reading.
        self.replaced: dict[Shard, list[str]] = {}

    @cached_property
    def _older_shards(self) -> list[Shard]:
        return list(read_history(self._folder, self._folder.committed()).shards)

    def items(
        self, shard: Shard, without: Collection[str] = (), may_replace: bool = False
    ) -> tuple[list[PackableSample], list[Rejection]]:
        """Return the shard's samples, and the reasons for those that cannot be had.

        Each has the stored bytes. Only with `may_replace`, a damaged one whose unchanged run is
        read differently today is that reading.
        """
        samples = [s for s in salvage(self._folder, shard) if s.run not in without]
        for older in () if all(sample.entry for sample in samples) else self._older_shards:
            if older.split == shard.split and older != shard:
                find_in_older(self._folder, older, samples)
        self._regenerator.restore([s for s in samples if not (s.entry and s.row)])
        self._regenerator.replace([s for s in samples if may_replace and not s.entry])
        self.replaced[shard] = [sample.run for sample in samples if sample.is_replaced]
        items, lost = [], []
        for sample in samples:
            if sample.entry:
                row = sample.row or self._row(shard, sample)
                row["split"], row["key"] = shard.split, sample.key
                items.append(PackableSample(tar=sample.tar, entry=sample.entry, row=row))
            else:
                lost.append(Rejection(run=sample.run, reason=sample.reason or _GONE))
        return items, lost

    def whole_items(
        self, shard: Shard, without: Collection[str], done: str
    ) -> list[PackableSample]:
        """Return the shard's samples, or raise `DamageError` if any cannot be had.

        `done` is what the caller does to the runs `without`, such as "removed", for the message.
        """
        items, lost = self.items(shard, without)
        if lost:
            raise DamageError(
                f"{shard.tar.path} is damaged, and {listed(entry.run for entry in lost)} "
                f"cannot be rebuilt: {lost[0].reason} Nothing was {done}."
            )
        return items

    def _row(self, shard: Shard, salvaged: SalvagedSample) -> Row:
        """Rebuild a lost catalog row from the sample itself.

        The row has no fingerprint, so the next ingest reads its run again, if it is there. It
        has a recipe only if the whole split has the same.
        """
        assert salvaged.entry
        self._folder.staged.mkdir(parents=True, exist_ok=True)
        with FileIO(salvaged.tar) as file, Spool(self._folder.staged) as spool:
            stored = StoredSample(ShardBytes(file), salvaged.entry)
            sample = in_steps(stored).load(spool, stored.run)
            keys = {key for member in stored.members for key in member}
            encoding = Encoding(
                share_meshes="shared" in keys, compression="gzip" if "gzip" in keys else "none"
            )
            _, row = prepare(sample, flatten(sample.data), encoding, spool)
        unknown = RunFingerprint(fingerprint="", nbytes=0, modified=0, marked=None)
        split = self._folder.committed().splits[shard.split]
        row["recipe"] = next((r for r, n in split.recipes.items() if n == split.num_samples), None)
        return {**row, "checksum": salvaged.checksum, "source": unknown, "origin": LOST_ORIGIN}
