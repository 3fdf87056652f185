"""The engine of `save_to_disk`: generate, write, verify and commit, without Prefect."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from simshard.config.schema import Declaration
from simshard.config.settings import Sharding
from simshard.execution import progress
from simshard.execution.executors import Executor, stopping
from simshard.execution.task_group import TaskGroup
from simshard.model.arguments import as_arguments
from simshard.model.errors import AmbiguousError, SampleError, UsageError, WorkerLostError
from simshard.model.handoffs import ShardPlan, VerifiedShard
from simshard.model.manifest import Change, Metadata, SplitManifest
from simshard.model.schema import StoredSchema
from simshard.model.wording import listed
from simshard.store.catalog.rows import Row
from simshard.store.commit import commit, next_manifest, replacing
from simshard.store.local import LocalStore
from simshard.store.names import sample_key, serial_of
from simshard.store.schema.declared import saved_schema
from simshard.writing.build import BuiltPart, GeneratorCall, PartBuilder
from simshard.writing.derived_files import derived_files
from simshard.writing.findings import Findings, label_of
from simshard.writing.pack import write_shard
from simshard.writing.parts import StagedSample
from simshard.writing.plan import ShardSplitter, plan_shard
from simshard.writing.random_copies import Place, RandomCopies
from simshard.writing.read_back import ReadBackError, verify_shard, write_and_verify

# A split is cut into this many strides, whatever the number of workers, or into more if their
# catalog rows would take too much memory.
_STRIDES = 4
_MAX_STRIDE = 1000
# Where workers cannot have a stride each, they take smaller batches, whose parts are then copied.
_BATCHES_PER_WORKER = 4
_MAX_SAMPLES_IN_BATCH = 64


@dataclass
class ById:
    """A split's samples, which any worker can build from their ids."""

    constructor: Callable[[Any], Any]
    ids: Sequence[Any]


@dataclass
class ByCalls:
    """A split's samples, which calls of a generator yield in any workers."""

    generator: Callable[[Any], Iterable[Any]]
    calls: Sequence[GeneratorCall]


SplitSamples = ById | ByCalls | Iterable[Any]


def save(
    folder: LocalStore,
    splits: Mapping[str, SplitSamples],
    metadata: Metadata,
    limits: Sharding,
    executor: Executor,
    overwrite: bool,
    schema: Mapping[str, Declaration] | None = None,
    inherited: StoredSchema | None = None,
) -> list[str]:
    """Replace the folder's dataset with these splits, in one commit, and return any warnings.

    The samples of a plain iterable are built one after another, in this process. A copy of a
    dataset has `inherited` that one's schema.
    """
    # The executor stops first, which is what frees the threads after an error.
    with (
        replacing(folder, derived_files, overwrite) as base,
        ThreadPoolExecutor(2 * executor.workers + 2) as threads,
        stopping(executor),
    ):
        for samples in splits.values():
            known = len(samples.ids) if isinstance(samples, ById) else None
            progress.expect("generate", known, "samples")
        tasks = TaskGroup(executor, threads, folder.staged / "ticks")
        saver = _Saver(folder, limits, schema or {}, tasks, splits)
        shards = [shard for name in splits for shard in saver.save(name)]
        saver.copies.check(is_last=True)
        try:
            stored_schema, differences = saved_schema(saver.stated, saver.schema, inherited)
        except AmbiguousError as error:
            raise UsageError(as_arguments(error, "save_to_disk")) from None
        draft = next_manifest(folder, base, shards, limits.layout, afresh=True)
        whole = {
            "metadata": metadata,
            "stored_schema": stored_schema,
            "change": Change(added=sum(draft.num_samples.values())),
            "splits": {name: draft.splits.get(name, SplitManifest()) for name in splits},
        }
        commit(folder, draft.model_copy(update=whole), derived_files)
    notes = [f"{sample}: {note}" for note, sample in saver.notes.items()]
    return [*notes, *saver.findings.warnings(), *differences]


class _ShardContents(NamedTuple):
    """The samples of one shard, while they are still in parts."""

    samples: list[StagedSample]
    part_checksum: str | None  # if they are exactly one part
    used_up: set[str]  # the parts that no later shard needs


@dataclass
class _Saver:
    folder: LocalStore
    limits: Sharding
    schema: Mapping[str, Declaration]
    tasks: TaskGroup
    splits: Mapping[str, SplitSamples]
    findings: Findings = field(default_factory=Findings)
    notes: dict[str, str] = field(default_factory=dict)  # each with the first sample that has it
    stated: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.copies = RandomCopies(self._again, self.tasks.executor.run)

    def _builder(self, split: str) -> PartBuilder:
        staged, tick = self.folder.staged, self.tasks.tick
        in_workers = self.tasks.executor.has_worker_processes
        return PartBuilder(staged, split, self.limits, self.schema, None, tick, in_workers)

    def _again(self, split: str, place: Place) -> Callable[[], Row]:
        samples, again, (index, number) = self.splits[split], self._builder(split).again, place
        if isinstance(samples, ByCalls):
            return partial(again, samples.generator, samples.calls[index].argument, number)
        assert isinstance(samples, ById)
        return partial(again, samples.constructor, samples.ids[index], number)

    def save(self, split: str) -> list[VerifiedShard]:
        """Write and verify one split's shards, each while later samples are being built."""
        samples, builder, stride = self.splits[split], self._builder(split), None
        if isinstance(samples, ById):
            stride = min(math.ceil(len(samples.ids) / _STRIDES), _MAX_STRIDE) or 1
            parts = self._parts_by_id(builder, samples, stride)
        elif isinstance(samples, ByCalls):
            parts = self._parts_by_calls(builder, samples)
        else:
            parts = _parts_in_turn(builder, iter(samples))
        shards: list[VerifiedShard] = []
        packing: deque[tuple[Future[VerifiedShard], set[str]]] = deque()

        def collect() -> None:
            future, used_up = packing.popleft()
            shards.append(self.tasks.result(future))
            progress.advance("write")
            for tar in used_up:
                Path(tar).unlink(missing_ok=True)

        for number, (items, part_checksum, used_up) in enumerate(
            _cut(self._observed(parts), ShardSplitter(self.limits, stride))
        ):
            plan = plan_shard(self.folder, number, items, self.limits.layout)
            progress.expect("write", 1, "shards")
            if part_checksum and isinstance(samples, ById):
                first = serial_of(items[0]["row"]["key"])
                again = partial(self._build, builder, samples, first, len(items))
                future = self.tasks.start(
                    self._rename, plan.model_copy(update={"part_checksum": part_checksum}), again
                )
            else:
                future = self.tasks.start(self.tasks.executor.run, write_and_verify, plan)
            packing.append((future, used_up))
            # This bounds the scratch space.
            while len(packing) > self.tasks.executor.workers:
                collect()
        while packing:
            collect()
        return shards

    def _observed(self, parts: Iterable[BuiltPart]) -> Iterator[BuiltPart]:
        """Yield each part once its samples are judged, so that an error comes early."""
        for part in parts:
            self.copies.add(part.observations.early)
            self.copies.check()
            for sample, with_nan in zip(part.samples, part.observations.with_nan, strict=True):
                self.findings.add(sample["row"], with_nan)
            for note, row in part.observations.notes.items():
                self.notes.setdefault(note, label_of(row))
            self.stated |= part.observations.stated
            yield part

    def _parts_by_id(self, builder: PartBuilder, samples: ById, stride: int) -> Iterator[BuiltPart]:
        total, workers = len(samples.ids), self.tasks.executor.workers
        strides = math.ceil(total / stride)
        if strides >= 0.85 * workers * math.ceil(strides / workers):
            size, builder = stride, replace(builder, stride=stride)
        else:
            size = min(math.ceil(total / (_BATCHES_PER_WORKER * workers)), _MAX_SAMPLES_IN_BATCH)
        firsts = range(0, total, size)
        return self._in_order(partial(self._build, builder, samples, at, size) for at in firsts)

    def _parts_by_calls(self, builder: PartBuilder, samples: ByCalls) -> Iterator[BuiltPart]:
        def build(call: GeneratorCall) -> list[BuiltPart]:
            try:
                return self.tasks.executor.run(builder.by_call, samples.generator, call)
            except WorkerLostError as error:
                raise SampleError(
                    f"{builder.split}: {error} in list {call.number} of shards_ids."
                ) from None

        # A call may yield any number of samples, so only here are their positions known.
        positions = count()
        for part in self._in_order(partial(build, call) for call in samples.calls):
            for sample in part.samples:
                sample["row"]["key"] = sample_key(next(positions))
            yield part

    def _in_order(self, jobs: Iterable[Callable[[], list[BuiltPart]]]) -> Iterator[BuiltPart]:
        """Yield each job's parts in turn, while the next jobs keep the workers busy."""
        workers = self.tasks.executor.workers
        building: deque[Future[list[BuiltPart]]] = deque()
        for job in jobs:
            building.append(self.tasks.start(job))
            if len(building) > (workers if workers > 1 else 0):
                yield from self.tasks.result(building.popleft())
        while building:
            yield from self.tasks.result(building.popleft())

    def _build(
        self, builder: PartBuilder, samples: ById, first: int, limit: int
    ) -> list[BuiltPart]:
        ids = samples.ids[first : first + limit]
        try:
            return self.tasks.executor.run(builder.by_id, samples.constructor, ids, first)
        except WorkerLostError as error:
            among = listed(map(repr, ids))
            raise SampleError(
                f"{builder.split}: {error} while building one of the ids {among}."
            ) from None

    def _rename(self, plan: ShardPlan, build_again: Callable[[], list[BuiltPart]]) -> VerifiedShard:
        """Verify a part that is a whole shard already, after renaming it."""
        try:
            # What is left of writing is mostly waiting for the disk, which needs no worker.
            return self.tasks.executor.run(verify_shard, write_shard(plan))
        except ReadBackError:
            # The part was the only copy, so here alone the constructor is called a second time.
            items = [sample for part in build_again() for sample in part.samples]
            plan = plan_shard(self.folder, plan.number, items, plan.layout)
            return self.tasks.executor.run(write_and_verify, plan)


def _parts_in_turn(builder: PartBuilder, source: Iterator[Any]) -> Iterator[BuiltPart]:
    for first in count(0, _MAX_SAMPLES_IN_BATCH):
        parts = builder.in_turn(source, first, _MAX_SAMPLES_IN_BATCH)
        yield from parts
        if sum(len(part.samples) for part in parts) < _MAX_SAMPLES_IN_BATCH:
            return


def _cut(parts: Iterable[BuiltPart], splitter: ShardSplitter) -> Iterator[_ShardContents]:
    """Regroup the parts' samples into shards."""
    items: list[StagedSample] = []
    ended: list[BuiltPart] = []

    def shard() -> _ShardContents:
        is_whole = len(ended) == 1 and len(items) == len(ended[0].samples)
        is_whole = is_whole and items[-1] is ended[0].samples[-1]
        used_up = {part.samples[0]["tar"] for part in ended}
        return _ShardContents(items, ended[0].xxh3 if is_whole else None, used_up)

    for part in parts:
        for sample in part.samples:
            position = serial_of(sample["row"]["key"])
            if splitter.starts_shard(position, sample["size"], sample["shared"]) and items:
                yield shard()
                items, ended = [], []
            items.append(sample)
        ended.append(part)
    if items:
        yield shard()
