"""Making batches in the worker processes of a torch DataLoader."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from simshard.model.errors import DamageError, UsageError
from simshard.training.batch import NEEDS_TORCH, Batch, converted, fits_torch
from simshard.training.batcher import Batcher, BatchPlan

try:
    import torch
    from torch.utils.data import DataLoader
except ImportError as error:
    raise UsageError(f"{NEEDS_TORCH}. Without it, use num_workers=0.") from error

BatchResult = tuple[Any, list[DamageError]]

# A tensor travels through shared memory, which beats the pipe only for a large one.
_SHARED_BYTES = 1 << 18


def in_workers(
    batcher: Batcher, plans: Iterable[BatchPlan], workers: int, key: Sequence[int]
) -> Iterator[BatchResult]:
    """Yield the batch of each plan in order, made by `workers` processes that `key` seeds."""
    dataset: Any = batcher
    # Without a generator, the DataLoader would draw from the one that the training uses.
    seeds = torch.Generator().manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
    loader = DataLoader(
        dataset, None, sampler=plans, num_workers=workers, collate_fn=_packed, generator=seeds
    )
    for batch, damage in loader:
        yield converted(batch, _unpacked) if isinstance(batch, Batch) else batch, damage


class _SharedArray:
    """An array on its way through shared memory.

    The wrapper tells it apart from a tensor that a transform made, which must stay a tensor.
    """

    def __init__(self, array: Any) -> None:
        self.tensor = torch.from_numpy(array)


def _packed(result: Any) -> BatchResult:
    def packed(value: Any) -> Any:
        is_plain = isinstance(value, np.ndarray) and value.flags.carray and value.dtype.isnative
        is_large = is_plain and value.nbytes >= _SHARED_BYTES and fits_torch(value)
        return _SharedArray(value) if is_large else value

    batch, damage = result
    return converted(batch, packed) if isinstance(batch, Batch) else batch, damage


def _unpacked(value: Any) -> Any:
    return value.tensor.numpy() if isinstance(value, _SharedArray) else value
