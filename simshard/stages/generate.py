"""Generate: build each sample of a batch once, and encode it into a part."""

import json
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from filelock import FileLock

from simshard.checks.summary import Summary, summarise
from simshard.model.config import Config
from simshard.model.errors import SampleError, UsageError, WorkerLostError, describe, is_transient
from simshard.model.handoffs import Batch, Part
from simshard.model.tree import GLOBAL, Array, Node, as_characters, child, with_globals
from simshard.model.wording import printable
from simshard.sources.custom import load_reader, reader_file
from simshard.sources.parameters import Value
from simshard.sources.plaid_dataset import DatasetReader
from simshard.sources.read import read_run
from simshard.stages.discover import Run
from simshard.stages.executors import Executor
from simshard.stages.parts import Prepared, Staged, prepare, writing_part
from simshard.store.extras import encode_extras
from simshard.store.features import flatten, trees_of
from simshard.store.files import checksum_of_file, to_json


class Generated(TypedDict):
    run: Run
    staged: Staged
    summary: Summary


class Failure(TypedDict):
    run: Run
    reason: str
    lasting: bool  # whether the same files would fail again


class PartNotes(TypedDict):
    xxh3: str
    generated: list[Generated]
    failures: list[Failure]


def read_notes(batch: Batch) -> PartNotes:
    notes: PartNotes = json.loads(batch.file(".notes").read_bytes())
    return notes


def generate(config: Config, batch: Batch, executor: Executor, last_try: bool) -> Part:
    """A run that fails becomes a failure in the part's notes, and the batch goes on. A transient
    error is raised for the caller to retry, until the `last_try`."""
    # The command may already be at work on this batch, from while the server was starting.
    with FileLock(batch.file(".lock")):
        notes = _finished(batch)
        if notes is None:
            notes = _build_despite_crashes(config, batch, executor, last_try)
            batch.file(".notes").write_bytes(to_json(notes))
    nbytes = batch.file(".tar").stat().st_size
    return Part(batch=batch, num_samples=len(notes["generated"]), nbytes=nbytes)


def _build_despite_crashes(
    config: Config, batch: Batch, executor: Executor, last_try: bool
) -> PartNotes:
    suspects: set[str] = set()
    crashed: dict[str, str] = {}
    marker = batch.file(".reading")
    while True:
        marker.write_bytes(b"")
        try:
            return executor.run(_build, config, batch, crashed, last_try)
        except WorkerLostError as error:
            if not (run := marker.read_bytes().decode()):
                raise
            # Once may be the machine's doing. Twice is the run's.
            if run in suspects:
                crashed[run] = f"while reading it, {error}, twice. Check its files."
            suspects.add(run)


def _finished(batch: Batch) -> PartNotes | None:
    with suppress(FileNotFoundError, ValueError):
        notes = read_notes(batch)
        lasting = all(failure["lasting"] for failure in notes["failures"])
        if lasting and checksum_of_file(batch.file(".tar")) == notes["xxh3"]:
            return notes
    return None


def _build(config: Config, batch: Batch, crashed: dict[str, str], last_try: bool) -> PartNotes:
    runs: list[Run] = json.loads(batch.file(".runs").read_bytes())
    read = _reader(config, runs[0])
    generated: list[Generated] = []
    failures: list[Failure] = []
    with writing_part(batch.file(".tar")) as part:
        for run in runs:
            if problem := run["problem"] or crashed.get(run["id"]):
                failures.append(Failure(run=run, reason=problem, lasting=bool(run["problem"])))
                continue
            batch.file(".reading").write_bytes(run["id"].encode())
            try:
                prepared, summary = _read(read, run, config.share_meshes)
            except ImportError as error:
                raise UsageError(f"The reader needs a package that is missing: {error}") from error
            except (Exception, SystemExit) as error:
                if is_transient(error) and not last_try:
                    raise
                failures.append(_failure(run, error, config))
            else:
                generated.append(Generated(run=run, staged=part.add(prepared), summary=summary))
                del prepared  # before the next sample is read
        batch.file(".reading").write_bytes(b"")
        return PartNotes(xxh3=part.finish(), generated=generated, failures=failures)


def _reader(config: Config, first: Run) -> Callable[[Any], Any]:
    if first["number"] is not None:
        dataset = DatasetReader(config.runs)
        return lambda run: dataset.read(run["split"], run["number"])
    read = load_reader(config.reader) if config.reader else read_run
    return lambda run: read(Path(run["path"]))


def _read(read: Callable[[Run], Any], run: Run, share_meshes: bool) -> tuple[Prepared, Summary]:
    sample = read(run)
    data = trees_of(sample)
    if not data:
        raise SampleError("it has no time steps")
    data, joined = _with_parameters(data, run["parameters"])
    flat = flatten(data)
    prepared = prepare(flat, run["id"], share_meshes, encode_extras(sample), joined)
    return prepared, summarise(data, flat, prepared.row["features"])


def _with_parameters(
    data: dict[float, Node], parameters: dict[str, Value]
) -> tuple[dict[float, Node], list[str]]:
    """Put the table's row into `Global` at the first time, and name what that added."""
    time = min(data)
    own = child(data[time], GLOBAL)
    added: dict[str, Array] = {}
    for name, value in parameters.items():
        array = as_characters(value) if isinstance(value, str) else np.array([value])
        node = own and child(own, name)
        if not node:
            added[name] = array
        elif not _agree(np.asarray(node[1]), array):
            raise SampleError(
                f'its own "{name}" is {np.array2string(np.ravel(node[1]), threshold=6)}, and the '
                f"table's is {value!r}. Correct one of them, or rename the column"
            )
    if added:
        data = {**data, time: with_globals(data[time], time, added)}
    return data, list(added)


def _agree(own: Array, given: Array) -> bool:
    if own.size != given.size or (own.dtype.kind in "iuf") != (given.dtype.kind in "if"):
        return False
    if own.dtype.kind == "f":
        # To the digits that a spreadsheet keeps, or that the file's own precision does.
        tolerance = max(1e-12, float(np.finfo(own.dtype).eps))
        return bool(np.allclose(own.ravel(), given, rtol=tolerance, atol=0, equal_nan=True))
    return bool(own.ravel().tolist() == given.tolist())


def _failure(run: Run, error: BaseException, config: Config) -> Failure:
    reason = describe(error).rstrip(".")
    if not isinstance(error, SampleError):
        source = config.reader and reader_file(config.reader)
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(source)]
        where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        reason = f"it cannot be read: {reason}{where}"
    # The system's refusals can end with no change to the files.
    passing = is_transient(error) or isinstance(error, MemoryError | PermissionError)
    return Failure(run=run, reason=printable(reason) + ".", lasting=not passing)
