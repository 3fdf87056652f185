"""Storing the samples that a program builds: generate, write, verify and commit, without Prefect
and without checks."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from simshard.model.config import Sharding
from simshard.model.errors import DamageError, SampleError, WorkerLostError, describe
from simshard.model.handoffs import ShardPlan, VerifiedShard
from simshard.model.manifest import Change, Metadata, SplitManifest
from simshard.model.wording import listed, printable
from simshard.stages import progress
from simshard.stages.executors import Executor, stopping
from simshard.stages.parts import Prepared, Staged, prepare, writing_part
from simshard.stages.plan import fill_shards, keyed, plan_shard
from simshard.stages.verify import write_and_verify
from simshard.stages.views import views
from simshard.store.commit import commit, next_manifest, replacing
from simshard.store.extras import encode_extras
from simshard.store.features import flatten, trees_of
from simshard.store.folder import Folder

T = TypeVar("T")

# Parts are packed and deleted after each round of batches, which bounds the scratch space.
_BATCHES_PER_WORKER = 4
_MOST_SAMPLES_IN_BATCH = 64
_END = object()


@dataclass
class ById:
    """Samples that any worker can build. Those of a plain iterable come one after another."""

    constructor: Callable[[Any], Any]
    ids: Sequence[Any]


def save(
    folder: Folder,
    splits: Mapping[str, ById | Iterable[Any]],
    metadata: Metadata,
    limits: Sharding,
    executor: Executor,
    overwrite: bool,
) -> None:
    # The executor stops first, which is what frees the threads after an error.
    with (
        replacing(folder, views, overwrite) as base,
        ThreadPoolExecutor(executor.workers) as threads,
        stopping(executor),
    ):
        for samples in splits.values():
            known = len(samples.ids) if isinstance(samples, ById) else None
            progress.expect("generate", known, "samples")
        saver = _Saver(folder, limits, executor, threads)
        shards = [shard for name, each in splits.items() for shard in saver.save(name, each)]
        draft = next_manifest(folder, base, shards, limits.layout, afresh=True)
        whole = {
            "metadata": metadata,
            "change": Change(added=sum(draft.num_samples.values())),
            "splits": {name: draft.splits.get(name, SplitManifest()) for name in splits},
        }
        commit(folder, draft.model_copy(update=whole), views)


@dataclass
class _Saver:
    folder: Folder
    limits: Sharding
    executor: Executor
    threads: ThreadPoolExecutor

    def save(self, split: str, samples: ById | Iterable[Any]) -> list[VerifiedShard]:
        by_id = isinstance(samples, ById)
        shards: list[VerifiedShard] = []
        waiting: list[Staged] = []
        position = 0
        for staged, is_last in (self._rounds_by_id if by_id else self._rounds_in_turn)(
            split, samples
        ):
            waiting += keyed(staged, split, position)
            position += len(staged)
            parts = {sample["tar"] for sample in waiting}
            full = fill_shards(waiting, self.limits)
            waiting = [] if is_last else full.pop()
            numbered = enumerate(full, len(shards))
            plans = [plan_shard(self.folder, n, items, self.limits.layout) for n, items in numbered]
            progress.expect("write", len(plans), "shards")
            shards += self._each(self._pack, plans, "write", lambda _: 1)
            for tar in parts - {sample["tar"] for sample in waiting}:
                Path(tar).unlink()
        return shards

    def _rounds_by_id(self, split: str, samples: Any) -> Iterator[tuple[list[Staged], bool]]:
        ids = list(enumerate(samples.ids))
        in_round = _BATCHES_PER_WORKER * self.executor.workers
        in_batch = min(math.ceil(len(ids) / in_round), _MOST_SAMPLES_IN_BATCH) or 1
        batches = [ids[at : at + in_batch] for at in range(0, len(ids), in_batch)]
        generate = partial(self._generate, split, samples.constructor)
        for first in range(0, len(batches), in_round):
            parts = self._each(generate, batches[first : first + in_round], "generate", len)
            yield [sample for part in parts for sample in part], first + in_round >= len(batches)

    def _rounds_in_turn(self, split: str, samples: Any) -> Iterator[tuple[list[Staged], bool]]:
        in_round = _BATCHES_PER_WORKER * _MOST_SAMPLES_IN_BATCH
        source = iter(samples)
        for first in count(0, in_round):
            staged = []
            with writing_part(self._part(split, first)) as part:
                for position in range(first, first + in_round):
                    with _blaming(f"{split}, sample {position}"):
                        if (sample := next(source, _END)) is _END:
                            break
                        prepared = _prepare(sample, f"{split}/{position}", self.limits.share_meshes)
                    staged.append(part.add(prepared))
                    del sample, prepared  # before the next one is built
                    progress.advance("generate")
            yield staged, len(staged) < in_round
            if len(staged) < in_round:
                return

    def _each(
        self,
        function: Callable[[Any], T],
        inputs: Iterable[Any],
        stage: str,
        amount: Callable[[T], int],
    ) -> list[T]:
        if self.executor.workers == 1:
            # In the caller's own thread, where its debugger and its open files are.
            results = []
            for each in inputs:
                results.append(function(each))
                progress.advance(stage, amount(results[-1]))
            return results
        futures = [self.threads.submit(function, each) for each in inputs]
        for future in as_completed(futures):
            progress.advance(stage, amount(future.result()))
        return [future.result() for future in futures]

    def _part(self, split: str, first: int) -> Path:
        # Not among the parts that an ingest may resume from: nobody can tell what these hold.
        return self.folder.staged / f"{split}-{first}.part"

    def _generate(
        self, split: str, constructor: Callable[[Any], Any], ids: list[tuple[int, Any]]
    ) -> list[Staged]:
        path, share = self._part(split, ids[0][0]), self.limits.share_meshes
        try:
            return self.executor.run(_generate_part, path, constructor, split, ids, share)
        except WorkerLostError as error:
            among = listed(repr(key) for _, key in ids)
            raise SampleError(f"{split}: {error} while building one of the ids {among}.") from None

    def _pack(self, plan: ShardPlan) -> VerifiedShard:
        return self.executor.run(write_and_verify, plan)


@contextmanager
def _blaming(which: str) -> Iterator[None]:
    try:
        yield
    except DamageError:
        raise
    except Exception as error:
        raise SampleError(f"{which}: {describe(error)}") from error


def _prepare(sample: Any, default_run: object, share_meshes: bool) -> Prepared:
    run = printable(str(getattr(sample, "run", None) or default_run))
    return prepare(flatten(trees_of(sample)), run, share_meshes, encode_extras(sample))


def _generate_part(
    path: Path,
    constructor: Callable[[Any], Any],
    split: str,
    ids: list[tuple[int, Any]],
    share_meshes: bool,
) -> list[Staged]:
    def build(position: int, key: Any) -> Prepared:
        with _blaming(f"{split}, id {key!s:.200}"):
            run = key if isinstance(key, str | Integral) else f"{split}/{position}"
            return _prepare(constructor(key), run, share_meshes)

    with writing_part(path) as part:
        return [part.add(build(position, key)) for position, key in ids]
