"""Storing the samples that a program builds: generate, write, verify and commit, without Prefect
and without checks."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from simshard.model.config import Sharding
from simshard.model.errors import SampleError, UsageError, WorkerLostError, describe
from simshard.model.handoffs import ShardPlan, VerifiedShard
from simshard.model.manifest import Metadata, Shard
from simshard.model.wording import listed, printable
from simshard.stages import progress
from simshard.stages.executors import Executor, stopping
from simshard.stages.parts import Prepared, Staged, prepare, writing_part
from simshard.stages.plan import fill_shards, plan_shard
from simshard.stages.verify import ReadBackError, verify_shard
from simshard.stages.views import views
from simshard.stages.write import write_shard
from simshard.store.commit import commit, next_manifest, writing
from simshard.store.features import flatten, trees_of
from simshard.store.folder import Folder
from simshard.store.ledger import Ledger, write_ledger

T = TypeVar("T")
Constructor = Callable[[Any], Any]

_READ_BACK_TRIES = 3
# Parts are packed and deleted after each round of batches, which bounds the scratch space.
_BATCHES_PER_WORKER = 4
_MOST_SAMPLES_IN_BATCH = 64


def save(
    folder: Folder,
    constructor: Constructor,
    ids: Mapping[str, Sequence[Any]],
    metadata: Metadata,
    limits: Sharding,
    executor: Executor,
    overwrite: bool,
) -> None:
    # The executor stops first, which is what frees the threads after an error.
    with (
        writing(folder, views),
        ThreadPoolExecutor(executor.workers) as threads,
        stopping(executor),
    ):
        base = folder.current()
        if base and not overwrite:
            raise UsageError(f"{folder.root} holds a dataset. Replace it with overwrite=True.")
        progress.expect("generate", sum(map(len, ids.values())), "samples")
        saver = _Saver(folder, constructor, limits, executor, threads)
        shards = {split: dict(enumerate(saver.save(split, ids[split]))) for split in ids}
        commit(folder, next_manifest(folder, base, shards, metadata, afresh=True), views)
        write_ledger(folder, Ledger())


@dataclass
class _Saver:
    folder: Folder
    constructor: Constructor
    limits: Sharding
    executor: Executor
    threads: ThreadPoolExecutor

    def save(self, split: str, ids: Sequence[Any]) -> list[Shard]:
        in_round = _BATCHES_PER_WORKER * self.executor.workers
        in_batch = min(math.ceil(len(ids) / in_round), _MOST_SAMPLES_IN_BATCH) or 1
        batches = [range(len(ids))[at : at + in_batch] for at in range(0, len(ids), in_batch)]
        shards: list[Shard] = []
        waiting: list[Staged] = []
        position = 0
        for first in range(0, len(batches), in_round):
            calls = [(split, {n: ids[n] for n in b}) for b in batches[first : first + in_round]]
            for part in self._each(self._generate, calls, "generate", len):
                waiting += part
            parts = {sample["tar"] for sample in waiting}
            full = fill_shards(waiting, self.limits)
            waiting = full.pop() if first + in_round < len(batches) else []
            plans = []
            for number, samples in enumerate(full, len(shards)):
                plans.append((plan_shard(self.folder, split, number, position, samples),))
                position += len(samples)
            progress.expect("write", len(plans), "shards")
            shards += [each.shard for each in self._each(self._pack, plans, "write", lambda _: 1)]
            for tar in parts - {sample["tar"] for sample in waiting}:
                Path(tar).unlink()
        return shards

    def _each(
        self,
        function: Callable[..., T],
        calls: Iterable[tuple[Any, ...]],
        stage: str,
        amount: Callable[[T], int],
    ) -> list[T]:
        if self.executor.workers == 1:
            # In the caller's own thread, where its debugger and its open files are.
            results = []
            for call in calls:
                results.append(function(*call))
                progress.advance(stage, amount(results[-1]))
            return results
        futures = [self.threads.submit(function, *call) for call in calls]
        for future in as_completed(futures):
            progress.advance(stage, amount(future.result()))
        return [future.result() for future in futures]

    def _generate(self, split: str, ids: dict[int, Any]) -> list[Staged]:
        # Not among the parts that an ingest may resume from: nobody can tell what these hold.
        path = self.folder.staged / f"{split}-{min(ids)}.part"
        share = self.limits.share_meshes
        try:
            return self.executor.run(_generate_part, path, self.constructor, split, ids, share)
        except WorkerLostError as error:
            among = listed(map(repr, ids.values()))
            raise SampleError(f"{split}: {error} while building one of the ids {among}.") from None

    def _pack(self, plan: ShardPlan) -> VerifiedShard:
        return self.executor.run(_write_and_verify, plan)


def _generate_part(
    path: Path, constructor: Constructor, split: str, ids: dict[int, Any], share_meshes: bool
) -> list[Staged]:
    def build(position: int, key: Any) -> Prepared:
        try:
            sample = constructor(key)
            named = isinstance(key, str | Integral)
            run = getattr(sample, "run", None) or (key if named else f"{split}/{position}")
            return prepare(flatten(trees_of(sample)), printable(str(run)), share_meshes)
        except Exception as error:
            raise SampleError(f"{split}, id {key!s:.200}: {describe(error)}") from error

    with writing_part(path) as part:
        return [part.add(build(position, key)) for position, key in ids.items()]


def _write_and_verify(plan: ShardPlan) -> VerifiedShard:
    written = write_shard(plan)
    for _ in range(_READ_BACK_TRIES - 1):
        with suppress(ReadBackError):
            return verify_shard(written)
    return verify_shard(written)
