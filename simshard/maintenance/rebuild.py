"""Gathers a damaged shard's samples: from the shard where they are whole, or from their runs."""

from collections.abc import Collection
from functools import cached_property
from pathlib import PurePosixPath

from simshard.codec.blocks import Spool
from simshard.codec.flatten import flatten
from simshard.config.settings import Checks, Config, DatasetConfig, Encoding
from simshard.execution.executors import Executor
from simshard.maintenance.salvage import SalvagedSample, salvage
from simshard.model.errors import UsageError
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Shard
from simshard.sources.entries import Entry, Run, as_run
from simshard.sources.kinds.choose import open_source
from simshard.sources.parameters.join import join_parameters
from simshard.stages.generate import generate, read_notes
from simshard.stages.stored_runs import origin_of, source_of
from simshard.stages.validate import RunBatcher
from simshard.store.catalog.rows import Row, RunFingerprint
from simshard.store.local import LocalStore
from simshard.store.shard_reader import StoredSample
from simshard.store.state.saved_settings import saved_source_configs
from simshard.store.streaming import load_in_steps
from simshard.writing.parts import PackableSample, prepare


class Rebuilder:
    """Gathers the samples of shards that are to be written again."""

    def __init__(self, dataset_config: DatasetConfig, executor: Executor) -> None:
        self._folder = LocalStore(dataset_config.output)
        self._given = [dataset_config] if isinstance(dataset_config, Config) else []
        self._executor = executor

    @cached_property
    def _saved(self) -> list[Config]:
        given = {config.runs for config in self._given}
        return [each for each in saved_source_configs(self._folder) if each.runs not in given]

    def items(
        self, shard: Shard, without: Collection[str] = ()
    ) -> tuple[list[PackableSample], list[Rejection]]:
        """Return the shard's samples, and the reasons for those that cannot be had.

        A run counts only if it gives exactly the stored sample, so nothing unchecked gets in.
        """
        samples = [each for each in salvage(self._folder, shard) if each.run not in without]
        wanted = {each.run: each.checksum for each in samples if not (each.entry and each.row)}
        rebuilt, reasons = self._regenerate(wanted)
        tar = str(self._folder.root / shard.tar.path)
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

        The row has no fingerprint, so the next ingest reads its run again, if it is there.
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
            row = prepare(sample, flatten(sample.data), encoding, spool).row
        unknown = RunFingerprint(fingerprint="", nbytes=0, modified=0, marked=None)
        return {**row, "checksum": salvaged.checksum, "source": unknown, "origin": ""}

    def _regenerate(
        self, wanted: dict[str, str]
    ) -> tuple[dict[str, PackableSample], dict[str, str]]:
        """Read runs again, given each one's stored checksum.

        It returns the samples that came out the same, and a reason for each of the others.
        """
        rebuilt: dict[str, PackableSample] = {}
        reasons = dict.fromkeys(wanted, "its source is gone.")
        for config in [*self._given, *self._saved] if wanted else []:
            left = wanted.keys() - rebuilt.keys()
            if config.reader and config not in self._given:
                reason = "it needs your reader. Give simshard.yaml in place of the dataset."
                reasons |= dict.fromkeys(_with_files(config, left), reason)
                continue
            # A run has passed its checks once, and its log may be gone since.
            config = config.model_copy(update={"checks": Checks()})
            runs = _runs(config, left)
            for batch in RunBatcher(config, self._folder.staged / "parts").batches(
                runs, self._executor.workers if runs else 1
            ):
                generate(config, batch, self._executor, last_try=True)
                notes = read_notes(batch)
                reasons |= {each["run"]["id"]: each["reason"] for each in notes["failures"]}
                reasons |= dict.fromkeys(notes["changed"], "it changed while it was being read.")
                for each in notes["generated"]:
                    run, row = each["run"], each["staged"]["row"]
                    reasons[run["id"]] = "its source no longer gives the stored sample."
                    if row["checksum"] == wanted[run["id"]]:
                        row["source"], row["origin"] = source_of(run, None), origin_of(config)
                        rebuilt[run["id"]] = each["staged"]
        return rebuilt, reasons


def _entries(config: Config) -> list[Entry]:
    try:
        return open_source(config).entries()
    except UsageError:
        return []  # the folder has been cleaned away


def _with_files(config: Config, runs: Collection[str]) -> list[str]:
    """Return the runs whose files are still there, without running the user's reader."""
    there = {entry.id for entry in _entries(config.model_copy(update={"reader": None}))}
    return [run for run in runs if any(str(p) in there for p in (run, *PurePosixPath(run).parents))]


def _runs(config: Config, wanted: Collection[str]) -> list[Run]:
    if not (entries := _entries(config)):
        return []
    joined = join_parameters(config, entries, ())
    return [
        as_run(entry, joined.values.get(entry.id, {}), joined.problems.get(entry.id))
        for entry in entries
        if entry.id in wanted
    ]
