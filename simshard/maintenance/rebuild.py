"""Gathers a damaged shard's samples: from the shard where they are whole, or from their runs."""

from collections.abc import Collection

from simshard.codec.blocks import Spool
from simshard.codec.flatten import flatten
from simshard.config.settings import DatasetConfig, Encoding
from simshard.execution.executors import Executor
from simshard.maintenance.regenerate import Regenerator
from simshard.maintenance.salvage import SalvagedSample, salvage
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Shard
from simshard.store.catalog.rows import Row, RunFingerprint
from simshard.store.local import LocalStore
from simshard.store.shard_reader import StoredSample
from simshard.store.streaming import load_in_steps
from simshard.writing.parts import PackableSample, prepare


class Rebuilder:
    """Gathers the samples of shards that are to be written again."""

    def __init__(self, dataset_config: DatasetConfig, executor: Executor) -> None:
        self._folder = LocalStore(dataset_config.output)
        self._regenerator = Regenerator(dataset_config, executor)

    def items(
        self, shard: Shard, without: Collection[str] = ()
    ) -> tuple[list[PackableSample], list[Rejection]]:
        """Return the shard's samples, and the reasons for those that cannot be had.

        A run counts only if it gives exactly the stored sample, so nothing unchecked gets in.
        """
        samples = [each for each in salvage(self._folder, shard) if each.run not in without]
        damaged = [each for each in samples if not (each.entry and each.row)]
        rebuilt, reasons = self._regenerator.regenerate(damaged)
        tar = str(self._folder.locate(shard.tar))
        items, lost = [], []
        for salvaged in samples:
            if salvaged.run in rebuilt:
                item = rebuilt[salvaged.run]
            elif salvaged.entry:
                item = PackableSample(
                    tar=tar, entry=salvaged.entry, row=salvaged.row or self._row(shard, salvaged)
                )
            else:
                lost.append(Rejection(run=salvaged.run, reason=reasons[salvaged.run]))
                continue
            row: Row = salvaged.row or {**item["row"], "split": shard.split, "key": salvaged.key}
            items.append(PackableSample(tar=item["tar"], entry=item["entry"], row=row))
        return items, lost

    def _row(self, shard: Shard, salvaged: SalvagedSample) -> Row:
        """Rebuild a lost catalog row from the sample itself.

        The row has no fingerprint, so the next ingest reads its run again, if it is there. It
        has a recipe only if the whole split has the same.
        """
        assert salvaged.entry
        self._folder.staged.mkdir(parents=True, exist_ok=True)
        with self._folder.open(shard.tar) as file, Spool(self._folder.staged) as spool:
            stored = StoredSample(file, salvaged.entry)
            sample = load_in_steps(stored, spool)
            keys = {key for member in stored.description["members"] for key in member}
            encoding = Encoding(
                share_meshes="shared" in keys, compression="gzip" if "gzip" in keys else "none"
            )
            _, row = prepare(sample, flatten(sample.data), encoding, spool)
        unknown = RunFingerprint(fingerprint="", nbytes=0, modified=0, marked=None)
        split = self._folder.committed().splits[shard.split]
        row["recipe"] = next((r for r, n in split.recipes.items() if n == split.num_samples), None)
        return {**row, "checksum": salvaged.checksum, "source": unknown, "origin": ""}
