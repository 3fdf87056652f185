"""Making batches in the worker processes of a torch DataLoader, and pinning their memory."""

import random
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from simshard.model.errors import UsageError
from simshard.training.batch import NEEDS_TORCH, Batch, converted, fits_torch
from simshard.training.batcher import Batcher, BatchPlan, BatchResult
from simshard.training.options import LoaderOptions

try:
    import torch
    from torch.utils.data import DataLoader, get_worker_info
except ImportError as error:
    raise UsageError(
        f"{NEEDS_TORCH}. Without it, do without num_workers and pin_memory."
    ) from error

# A tensor travels through shared memory, which beats the pipe only for a large one.
_SHARED_BYTES = 1 << 18


class _Task(NamedTuple):
    plan: BatchPlan
    iteration: int
    key: tuple[int, ...]  # of the worker's random generators in that iteration


class _SeededBatcher:
    """The DataLoader's dataset. It seeds a worker at the start of each iteration."""

    def __init__(self, batcher: Batcher) -> None:
        self._batcher, self._iteration = batcher, -1

    def __getitem__(self, task: _Task) -> BatchResult:
        if task.iteration != self._iteration and (worker := get_worker_info()):
            self._iteration = task.iteration
            seeds = np.random.SeedSequence([*task.key, worker.id]).generate_state(3).tolist()
            random.seed(seeds[0])
            np.random.seed(seeds[1])
            torch.manual_seed(seeds[2])
        return self._batcher[task.plan]


class Workers:
    """A DataLoader, and its sampler, which has new tasks for each iteration."""

    def __init__(self, batcher: Batcher, options: LoaderOptions) -> None:
        self._batcher, self._options = batcher, options
        self._sampler, self._iteration = _Sampler(), 0
        dataset: Any = _SeededBatcher(batcher)
        self._loader = DataLoader(
            dataset,
            None,
            sampler=self._sampler,
            num_workers=options.num_workers,
            collate_fn=_WorkerResult,
            pin_memory=options.pin_memory,
            persistent_workers=options.persistent_workers,
            # Without a generator, the DataLoader would draw from the one that the training uses.
            generator=torch.Generator(),
        )

    def batches(self, plans: Iterable[BatchPlan], key: tuple[int, ...]) -> Iterator[BatchResult]:
        """Yield the batch of each plan in order. `key` seeds the workers."""
        self._iteration = iteration = self._iteration + 1
        self._sampler.tasks = (_Task(plan, iteration, key) for plan in plans)
        for sent in self._loader:
            result = sent.opened()
            if isinstance(batch := result.batch, Batch):
                batch.context.geometry = self._batcher.geometry
                result = result._replace(batch=batch.to() if self._options.pin_memory else batch)
            yield result
            if iteration != self._iteration:
                raise UsageError("With persistent_workers, a loader has one iteration at a time.")


class _Sampler:
    tasks: Iterator[_Task] = iter(())

    def __iter__(self) -> Iterator[_Task]:
        return self.tasks


class _SharedArray:
    """An array on its way through shared memory.

    The wrapper tells it apart from a tensor that a transform made, which must stay a tensor.
    """

    def __init__(self, array: Any) -> None:
        self.tensor, self.shape = torch.from_numpy(array), array.shape


class _WorkerResult:
    """A result on its way from a worker."""

    def __init__(self, result: Any) -> None:
        self._result: BatchResult = _with_arrays(result, _packed)

    def opened(self) -> BatchResult:
        return _with_arrays(self._result, _unpacked)

    def pin_memory(self) -> "_WorkerResult":
        """Pin the tensors. The DataLoader calls this, in a thread of its own if it has workers."""
        batch, damage, notes = self.opened()
        batch = converted(batch.to(), _pinned) if isinstance(batch, Batch) else _pinned(batch)
        self._result = BatchResult(batch, damage, notes)
        return self


def _with_arrays(result: BatchResult, convert: Any) -> BatchResult:
    is_batch = isinstance(result.batch, Batch)
    return result._replace(batch=converted(result.batch, convert)) if is_batch else result


def _packed(value: Any) -> Any:
    is_plain = isinstance(value, np.ndarray) and value.flags.carray and value.dtype.isnative
    is_large = is_plain and value.nbytes >= _SHARED_BYTES and fits_torch(value)
    return _SharedArray(value) if is_large else value


def _unpacked(value: Any) -> Any:
    return value.tensor.numpy() if isinstance(value, _SharedArray) else value


def _pinned(value: Any) -> Any:
    """Pin a tensor, or those in what a transform returned."""
    if hasattr(value, "pin_memory"):
        return value.pin_memory()
    if type(value) is dict:
        return {key: _pinned(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_pinned, value))
    return value
