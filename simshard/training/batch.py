"""`Batch`, and the two ways to collate arrays that differ in size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

import numpy as np

from simshard.model.errors import SampleError, UsageError
from simshard.model.feature_names import check_is_name, find_path, has_path, leaf_names
from simshard.model.sample import Sample
from simshard.model.tree import Array
from simshard.model.wording import did_you_mean, listed

T = TypeVar("T")

NEEDS_TORCH = "This needs PyTorch. Install it with: pip install torch"


class FeatureDict(dict[str, T]):
    """A dict by path that also finds a feature by an unambiguous tail of its path."""

    def __missing__(self, name: str) -> T:
        check_is_name(name)
        if (path := find_path(name, list(self))) is None:
            leaves = leaf_names(self)
            raise KeyError(
                f'no feature "{name}" among {listed(leaves)}.{did_you_mean(name, leaves)}'
            )
        return self[path]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and has_path(name, self)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


@dataclass
class Batch:
    """The items of one training step, as numpy arrays until `to` makes tensors of them.

    Get one from a `Loader`; the constructor is not public. `batch[name]` is `batch.arrays[name]`,
    and `len(batch)` is the number of items. The dicts below have paths as keys, and also take any
    unambiguous tail of a path.

    Attributes
    ----------
    runs : list of str
        Each item's run id.
    valid : array of bool
        False for an item that is only a copy to fill the batch. Leave it out of a loss.
    times : array
        A row for each item with its times, padded with NaN.
    sources : array of int
        For each item, the index of its split in a mixture, or else 0.
    arrays : dict
        Each feature's array. Its shape is (item, step, node, ...) with `collate="pad"`, and (step,
        nodes of all items, ...) with "concat". Parameters and a static mesh have no step axis. Nor
        has any feature if all samples have one step and there is no `window`.
    inputs, outputs : dict
        With a `problem`: the arrays of its inputs and of its outputs.
    masks : dict
        With "pad": an array of the same shape for each feature, which is false at the padding.
    offsets : dict
        With "concat": for each feature, item `i` is `offsets[i]:offsets[i + 1]` on the node axis.
    samples : list of Sample
        With `collate=None`: the items as samples. There are then no arrays.

    Examples
    --------
    >>> train = simshard.open_dataset("dataset")["train"]
    >>> batch = next(iter(train.loader(batch_size=2, shuffle=False)))
    >>> batch.runs, batch["pressure"].shape, batch["mach"].shape
    (['run_0', 'run_1'], (2, 2, 3), (2, 1))
    >>> batch = next(iter(train.loader(batch_size=2, collate="concat")))
    >>> batch["pressure"].shape, batch.offsets["pressure"]
    ((2, 6), array([0, 3, 6]))
    """

    runs: list[str]
    valid: Any
    times: Any
    sources: Any
    arrays: FeatureDict[Any] = field(default_factory=FeatureDict)
    inputs: FeatureDict[Any] = field(default_factory=FeatureDict)
    outputs: FeatureDict[Any] = field(default_factory=FeatureDict)
    masks: FeatureDict[Any] = field(default_factory=FeatureDict)
    offsets: FeatureDict[Any] = field(default_factory=FeatureDict)
    samples: list[Sample] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def to(self, device: Any = None, dtype: Any = None, *, non_blocking: bool = False) -> "Batch":
        """Return a batch that has torch tensors in place of the arrays.

        Parameters
        ----------
        device : str or torch.device, optional
            Where to put the tensors. As in torch, a dtype may be given here instead.
        dtype : torch.dtype, optional
            The dtype for floating-point arrays. The others keep theirs.
        non_blocking : bool, default False
            It is passed to `torch.Tensor.to`.

        Returns
        -------
        Batch
            Arrays that torch has no dtype for, such as text, stay numpy arrays. `runs` and
            `samples` stay as they are.

        Raises
        ------
        UsageError
            If PyTorch is not installed.

        Examples
        --------
        >>> import torch
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> batch = next(iter(train.loader())).to("cpu", torch.float32)
        >>> batch["pressure"].dtype, batch.valid.dtype
        (torch.float32, torch.bool)
        """
        try:
            import torch
        except ImportError as error:
            raise UsageError(NEEDS_TORCH) from error
        if isinstance(device, torch.dtype):
            device, dtype = None, device

        def moved(value: Any) -> Any:
            if isinstance(value, np.ndarray) and not fits_torch(value):
                return value
            tensor = torch.as_tensor(value)
            wanted = dtype if tensor.is_floating_point() else None
            return tensor.to(device, wanted, non_blocking=non_blocking)

        return converted(self, moved)

    def __repr__(self) -> str:
        shapes = (f"{path.rpartition('/')[2]}: {tuple(self[path].shape)}" for path in self)
        return f"<Batch of {len(self)}; {listed(shapes) if self.arrays else 'samples'}>"


def fits_torch(array: Array) -> bool:
    """Return whether torch has a dtype for the array."""
    return array.dtype.kind in "biufc" and array.dtype not in (np.longdouble, np.clongdouble)


def converted(batch: Batch, convert: Callable[[Any], Any]) -> Batch:
    """Return a copy of the batch with `convert` applied to each array.

    An array that is also among the inputs or outputs is converted only once.
    """
    done: dict[int, Any] = {}

    def once(value: Any) -> Any:
        if isinstance(value, dict):
            return FeatureDict({path: once(each) for path, each in value.items()})
        if id(value) not in done:
            done[id(value)] = value if isinstance(value, list) else convert(value)
        return done[id(value)]

    return replace(batch, **{each.name: once(getattr(batch, each.name)) for each in fields(batch)})


def padded(items: Sequence[Sequence[Array]], steps: int, like: Array) -> tuple[Array, Array]:
    """Return the items as one array of shape (item, step, ...), and its mask.

    Each axis is padded with zeros to its largest size, and the mask is false at the padding.
    """
    arrays, dtype = _arrays_and_dtype(items, like)
    shape = (len(items), steps, *np.max([array.shape for array in arrays], axis=0))
    values, mask = np.zeros(shape, dtype), np.zeros(shape, bool)
    for number, item in enumerate(items):
        for step, array in enumerate(item):
            index: Any = (number, step, *map(slice, array.shape))
            values[index], mask[index] = array, True
    return values, mask


def concatenated(items: Sequence[Sequence[Array]], steps: int, like: Array) -> tuple[Array, Array]:
    """Return the items as one array of shape (step, nodes of all items, ...), and offsets.

    Item `i` is `offsets[i]:offsets[i + 1]` on the second axis.
    """
    arrays, dtype = _arrays_and_dtype(items, like)
    if len({array.shape[1:] for array in arrays}) > 1:
        raise SampleError('differs in size beyond its first axis. Use collate="pad"')
    if any(len(item) not in (0, steps) for item in items):
        raise SampleError('differs in its number of time steps. Use window, or collate="pad"')
    if any(len(array) != len(item[0]) for item in items for array in item):
        raise SampleError('changes its size in time. Use window=1, or collate="pad"')
    offsets = np.cumsum([0, *(len(item[0]) if item else 0 for item in items)])
    values = np.empty((steps, offsets[-1], *arrays[0].shape[1:]), dtype)
    for number, item in enumerate(items):
        for step, array in enumerate(item):
            values[step, offsets[number] : offsets[number + 1]] = array
    return values, offsets


def _arrays_and_dtype(
    items: Sequence[Sequence[Array]], like: Array
) -> tuple[list[Array], np.dtype[Any]]:
    """Return all arrays of the items, and a native dtype that holds them.

    `like` is an empty array that stands in if no item has the feature.
    """
    arrays = [array for item in items for array in item] or [like]
    if len({array.ndim for array in arrays}) > 1:
        raise SampleError("differs in its number of dimensions. Use collate=None")
    return arrays, np.result_type(*{array.dtype for array in arrays}).newbyteorder("=")
