"""Validate: check the configuration and the table before any heavy read, and batch the runs."""

import json
import math
from collections.abc import Iterator

from simshard.model.config import EVERY_SPLIT, Config
from simshard.model.errors import UsageError
from simshard.model.handoffs import Batch, Discovery
from simshard.model.wording import listed, nearest
from simshard.sources.parameters import Table, read_table
from simshard.sources.plaid_dataset import dataset_entries, is_plaid_dataset
from simshard.stages.discover import Run
from simshard.stages.known import reader_checksum
from simshard.stages.splits import DEFAULT_SPLIT
from simshard.store.files import checksum_of_json, to_json
from simshard.store.folder import Folder

# Screening holds the summaries of a whole wave in memory.
_MOST_RUNS_IN_WAVE = 20_000
_MOST_RUNS_IN_BATCH = 500
# Enough batches that the workers finish at about the same time.
_BATCHES_PER_WORKER = 4


def validate(config: Config, discovery: Discovery, workers: int) -> list[list[Batch]]:
    """The waves, each a list of batches. There is always one, so that metadata is committed."""
    table = None
    if config.parameters:
        from simshard.checks.table import check_table

        check_table(table := read_table(config.parameters))
    _check_splits(config, table)

    folder = Folder(config.output)
    folder.parts.mkdir(parents=True, exist_ok=True)
    runs: list[Run] = json.loads(discovery.runs_file.read_bytes())
    made_by = [reader_checksum(config), config.share_meshes]
    waves = []
    for wave in _cut(runs, config.wave_size, _MOST_RUNS_IN_WAVE):
        most = math.ceil(len(wave) / (_BATCHES_PER_WORKER * workers))
        batches = _cut(wave, config.shard_size, min(most, _MOST_RUNS_IN_BATCH))
        waves.append([_batch(folder, batch, made_by) for batch in batches])

    wanted = {batch.stem.name for wave in waves for batch in wave}
    for file in folder.parts.iterdir():
        if file.stem not in wanted:
            file.unlink(missing_ok=True)
    return waves or [[]]


def _check_splits(config: Config, table: Table | None) -> None:
    rule = config.splits
    names = {DEFAULT_SPLIT}
    if is_plaid_dataset(config.runs):
        if rule:
            raise UsageError(
                f"splits: {config.runs} is a PLAID dataset, which keeps its own splits."
            )
        names = {str(entry.split) for entry in dataset_entries(config.runs)}
    elif rule and rule.column and table:
        column = table.column(rule.column, "splits.column")
        names = {row.cells[column] for row in table.rows}
    elif rule:
        names = set(rule.fractions)
        if rule.group and table:
            table.column(rule.group, "splits.group")
    for name in config.checks.required.keys() - names - {EVERY_SPLIT}:
        raise UsageError(
            f'checks.required: there is no split "{name}".{nearest(name, names)} '
            f"The splits are: {listed(sorted(names))}."
        )


def _cut(runs: list[Run], most_bytes: int, most_runs: int) -> Iterator[list[Run]]:
    group: list[Run] = []
    nbytes = 0
    for run in runs:
        if group and (nbytes + run["nbytes"] > most_bytes or len(group) == most_runs):
            yield group
            group, nbytes = [], 0
        group.append(run)
        nbytes += run["nbytes"]
    if group:
        yield group


def _batch(folder: Folder, runs: list[Run], made_by: object) -> Batch:
    first, last = runs[0]["id"], runs[-1]["id"]
    batch = Batch(
        name=first if len(runs) == 1 else f"{first} to {last}",
        num_runs=len(runs),
        stem=folder.parts / checksum_of_json([made_by, runs]),
    )
    folder.write(batch.file(".runs"), to_json(runs))
    return batch
