"""Validate: check the configuration and the table before any heavy read, and batch the runs."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

from simshard.checks.settings import check_settings
from simshard.codec.checksums import checksum_of_json, to_json
from simshard.config.settings import Config, Encoding
from simshard.execution.executors import Executor
from simshard.model.handoffs import Discovery, RunBatch
from simshard.model.release import VERSION
from simshard.model.urls import url_of
from simshard.sources.custom import reading_checksum
from simshard.sources.entries import Run, largest_file_size, paths_of
from simshard.sources.kinds.choose import open_source
from simshard.sources.mirror.choosing import chosen_by_name
from simshard.store.local import LocalStore

# Screening holds the summaries of a whole wave in memory.
_MAX_RUNS_IN_WAVE = 20_000
# Enough batches that the workers finish at about the same time.
_BATCHES_PER_WORKER = 4
# Only within a batch is the next run fetched while one is read.
_MIN_REMOTE_RUNS = 8
# A step may have many files, as in OpenFOAM, but seldom more bytes than this many of the largest.
_FILES_IN_STEP = 10


def validate(config: Config, discovery: Discovery, executor: Executor) -> list[list[RunBatch]]:
    """Check the settings, and return the pending runs as waves of batches.

    There is always at least one wave, so that a change of metadata alone is committed.
    """
    check_settings(config)
    runs: list[Run] = json.loads(discovery.runs_file.read_bytes())["runs"]
    sizes = {run["id"]: _bytes_to_read(run, config) for run in runs}
    if len(runs) > 1:
        executor.fit_to(_step_bytes(max(runs, key=lambda run: sizes[run["id"]]), config))
    folder = LocalStore(config.output)
    batcher = RunBatcher(config, folder.parts)
    cut = _cut(runs, config.wave_size, _MAX_RUNS_IN_WAVE, lambda run: sizes[run["id"]])
    waves = [batcher.batches(wave, executor.workers) for wave in cut]
    wanted = {batch.stem.name for wave in waves for batch in wave}
    for file in folder.parts.glob("*"):
        if file.stem not in wanted:
            folder.delete(file)
    return waves or [[]]


def _files_to_read(run: Run, config: Config) -> list[Path]:
    """Return a run's paths. At a URL, where most of a run may stay, they are the chosen files."""
    paths = paths_of(run)
    return list(chosen_by_name(paths, run["name"], config)) if url_of(run["path"]) else paths


def _bytes_to_read(run: Run, config: Config) -> int:
    if not url_of(run["path"]):
        return run["nbytes"]
    return min(run["nbytes"], sum(map(largest_file_size, _files_to_read(run, config))))


def _step_bytes(run: Run, config: Config) -> int:
    """Estimate the memory that one step of a run takes, from the sizes of its files."""
    largest = largest_file_size(*_files_to_read(run, config)) if run["path"] else run["nbytes"]
    return min(_bytes_to_read(run, config), _FILES_IN_STEP * largest)


class RunBatcher:
    """Groups runs into batches, each of which one worker reads into one part."""

    def __init__(self, config: Config, parts: Path) -> None:
        self._parts = parts
        self._folder = LocalStore(config.output)
        # Each batch of such a source reads its file from the start, so there should be few.
        is_sequential = open_source(config).is_sequential
        self._is_remote = url_of(config.runs) is not None
        self._max_bytes = config.wave_size if is_sequential else config.shard_size
        self._batches_per_worker = 1 if is_sequential else _BATCHES_PER_WORKER
        encoding = config.model_dump(include=set(Encoding.model_fields))
        self._made_by = [
            VERSION,
            reading_checksum(config),
            encoding,
            config.read_timeout,
            config.checks.model_dump(mode="json", include={"converged", "functions", "accept"}),
        ]

    def batches(self, runs: list[Run], workers: int) -> list[RunBatch]:
        """Group the runs so that every worker gets several batches.

        Batches that were finished before a crash stay as they are, also if runs have arrived since,
        or the number of workers has changed.
        """
        left = {run["id"]: run for run in runs}
        groups = []
        for group in self._finished():
            if all(left.get(run["id"]) == run for run in group):
                groups.append([left.pop(run["id"]) for run in group])
        max_runs = math.ceil(len(runs) / (self._batches_per_worker * workers))
        if self._is_remote:
            max_runs = max(max_runs, min(math.ceil(len(runs) / workers), _MIN_REMOTE_RUNS))
        max_bytes = sys.maxsize if self._is_remote else self._max_bytes
        groups += _cut(list(left.values()), max_bytes, max_runs)
        return list(map(self._batch, groups))

    def _finished(self) -> Iterator[list[Run]]:
        """Yield the runs of each part that an earlier ingest finished with these settings."""
        for notes in sorted(self._parts.glob("*.notes")):
            with suppress(FileNotFoundError, ValueError):
                runs = json.loads(notes.with_suffix(".runs").read_bytes())
                if notes.stem == checksum_of_json([self._made_by, runs]):
                    yield runs

    def _batch(self, runs: list[Run]) -> RunBatch:
        first, last = runs[0]["id"], runs[-1]["id"]
        batch = RunBatch(
            name=first if len(runs) == 1 else f"{first} to {last}",
            num_runs=len(runs),
            stem=self._parts / checksum_of_json([self._made_by, runs]),
        )
        self._folder.write(batch.file(".runs"), to_json(runs))
        return batch


def _cut(
    runs: list[Run],
    max_bytes: int,
    max_runs: int,
    size_of: Callable[[Run], int] = itemgetter("nbytes"),
) -> Iterator[list[Run]]:
    group: list[Run] = []
    nbytes = 0
    for run in runs:
        if group and (nbytes + size_of(run) > max_bytes or len(group) == max_runs):
            yield group
            group, nbytes = [], 0
        group.append(run)
        nbytes += size_of(run)
    if group:
        yield group
