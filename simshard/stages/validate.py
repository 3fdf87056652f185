"""Validate: check the configuration and the table before any heavy read, and batch the runs."""

import json
import math
from collections.abc import Iterator

from simshard.checks.settings import check_settings
from simshard.model.config import Config
from simshard.model.handoffs import Batch, Discovery
from simshard.sources.entries import Run
from simshard.sources.load import reader_checksum
from simshard.store.files import checksum_of_json, to_json
from simshard.store.folder import Folder

# Screening holds the summaries of a whole wave in memory.
_MOST_RUNS_IN_WAVE = 20_000
_MOST_RUNS_IN_BATCH = 500
# Enough batches that the workers finish at about the same time.
_BATCHES_PER_WORKER = 4


def validate(config: Config, discovery: Discovery, workers: int) -> list[list[Batch]]:
    """The waves, each a list of batches. There is always one, so that metadata is committed."""
    check_settings(config)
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
