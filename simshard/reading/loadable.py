"""The `loader` method, which `Split` and `Mixture` share."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from simshard.training.batch import Batch
    from simshard.training.batcher import SplitLike
    from simshard.training.loader import Loader


class Loadable:
    """The base of whatever a training loader can be made from."""

    @abstractmethod
    def _splits_and_weights(self) -> tuple[Sequence["SplitLike"], Sequence[float] | None]:
        """Return the splits to load, and their weights, or None to load every item once."""

    def loader(
        self,
        batch_size: int = 8,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        num_workers: int = 0,
        drop_last: bool = False,
        *,
        features: Iterable[str] | None = None,
        problem: Any = None,
        role: Literal["train", "test"] | None = None,
        window: int | None = None,
        stride: int = 1,
        normalize: "bool | SplitLike | Mapping[str, Mapping[str, Any]]" = False,
        collate: Literal["pad", "concat"] | None = "pad",
        transform: "Callable[[Batch], Any] | None" = None,
        shuffle_shards: int | None = 4,
        times: int | slice | None = None,
        time_range: tuple[float | None, float | None] | None = None,
        gap: int = 1,
        points: int | Mapping[str, int] | None = None,
        pieces: bool = False,
        scaling: Literal["standard", "minmax"] = "standard",
        channel_axis: Mapping[str, int | tuple[int, ...] | None] | None = None,
        pin_memory: bool = False,
        persistent_workers: bool = False,
    ) -> "Loader":
        """Return a loader that yields batches for training.

        An item is a sample, or a window of its time steps. Across all ranks, an epoch has every
        item once, unless a mixture has weights. Every rank gets the same number of batches: one
        that is an item short gets a copy, which is false in `batch.valid`.

        Parameters
        ----------
        batch_size : int, default 8
            The number of items in a batch, on each rank.
        shuffle : bool, default True
            Give the items in a new order in each epoch.
        seed : int, default 0
            With the epoch, it decides the order. Give every rank the same.
        rank, world_size : int, optional
            Give both or neither. By default they come from `torch.distributed`, or else from `RANK`
            and `WORLD_SIZE`. `world_size=1` alone reads everything on this rank.
        num_workers : int, default 0
            The number of processes that make batches. More than 0 needs PyTorch.
        drop_last : bool, default False
            Give only full batches, without copies, and leave out the remainder of each epoch.
        features : iterable of str, optional
            The features to read, named as in `Split.read`. Without this and `problem`, all numeric
            features are read.
        problem : str, dict or plaid.ProblemDefinition, optional
            A problem definition or its name. Its features are read, and fill `batch.inputs` and
            `batch.outputs`. If it lists samples of this split, only those are loaded.
        role : {"train", "test"}, optional
            Whether to load the problem's `train_split` or `test_split`, if both have this split.
        window : int, optional
            Make an item of every `window` time steps.
        stride : int, default 1
            The number of steps from the start of one window to the start of the next.
        normalize : bool, Split or mapping, default False
            Scale each channel of the floating-point fields, and the parameters: with True by the
            statistics of the training split, or else by those of a split, or by its `stats`.
        collate : {"pad", "concat", None}, default "pad"
            Pad the items to one shape and give masks, concatenate them and give offsets, or leave
            them as `batch.samples`.
        transform : callable, optional
            It is applied to each batch in its worker, and the loader yields its result.
        shuffle_shards : int or None, default 4
            How many shards have their items mixed at a time. None mixes all.
        times : int or slice, optional
            Use only these steps of each sample, as in `Split.read`. One step has no time axis.
        time_range : pair of float, optional
            Use only the steps from the first of these times to the second. Either may be None.
        gap : int, default 1
            The number of steps from one step of a window to the next.
        points : int or mapping, optional
            Give each item this many random points of each zone, or of each zone that is named.
        pieces : bool, default False
            With `points`, cut each item into pieces of at most that size, which together have each
            point once.
        scaling : {"standard", "minmax"}, default "standard"
            Normalise to a mean of 0 and a deviation of 1, or to a range from 0 to 1.
        channel_axis : mapping, optional
            For an array that lies on no mesh, by name or pattern: the axis of its channels, both of
            a tensor's, or None for none. It goes before the schema, which may not say.
        pin_memory : bool, default False
            Give batches of tensors in pinned memory, which go to a GPU sooner. It needs PyTorch.
        persistent_workers : bool, default False
            Keep the workers, and what they have cached, from one epoch to the next.

        Returns
        -------
        Loader
            An iterable of `Batch`. Each iteration is an epoch.

        Raises
        ------
        UsageError
            If an argument is wrong, or does not fit the data.
        KeyError
            If a feature is unknown.

        Examples
        --------
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> for batch in train.loader(batch_size=3, shuffle=False, features=["pressure"]):
        ...     print(batch.runs, batch["pressure"].shape)  # (item, step, node)
        ['run_0', 'run_1', 'run_2'] (3, 2, 3)
        ['run_3'] (1, 2, 3)
        """
        # The one import that goes upwards, from `reading` to `training`.
        from simshard.training.loader import Loader

        options = {
            "batch_size": batch_size,
            "shuffle": shuffle,
            "seed": seed,
            "rank": rank,
            "world_size": world_size,
            "num_workers": num_workers,
            "drop_last": drop_last,
            "features": [features] if isinstance(features, str) else features,
            "problem": problem.model_dump() if hasattr(problem, "model_dump") else problem,
            "role": role,
            "window": window,
            "stride": stride,
            "normalize": normalize,
            "collate": collate,
            "transform": transform,
            "shuffle_shards": shuffle_shards,
            "times": times,
            "time_range": time_range,
            "gap": gap,
            "points": points,
            "pieces": pieces,
            "scaling": scaling,
            "channel_axis": channel_axis,
            "pin_memory": pin_memory,
            "persistent_workers": persistent_workers,
        }
        return Loader(*self._splits_and_weights(), options)
