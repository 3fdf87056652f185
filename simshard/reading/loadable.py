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
        normalize: bool | Mapping[str, Mapping[str, Any]] = False,
        collate: Literal["pad", "concat"] | None = "pad",
        transform: "Callable[[Batch], Any] | None" = None,
        shuffle_shards: int | None = 4,
    ) -> "Loader":
        """Batches for training. An epoch has every sample once, and every rank gets the same
        number of batches: a rank that is one sample short gets a copy that `batch.valid` marks,
        or with `drop_last` the remainder is left out.

        rank, world_size: by default those of `torch.distributed`. The seed must be the same on all.
        features: which to read; by default all that are numbers.
        problem: a problem definition or its name, which gives `batch.inputs` and `batch.outputs`.
        role: whether to load the problem's `train_split` or `test_split`, if both have this split.
        window, stride: make an item of every `window` consecutive time steps, `stride` apart.
        normalize: standardise fields and parameters by the training split's, or the given, `stats`.
        collate: pad to one shape with masks, join with offsets, or with None keep the samples.
        transform: applied to each batch in its worker.
        shuffle_shards: how many shards are mixed at a time, or None for all.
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
        }
        return Loader(*self._splits_and_weights(), options)
