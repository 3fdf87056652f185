"""`Loader`, which tracks the position in an epoch and yields the batches from there on."""

import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt

from simshard.codec.checksums import checksum_of_json
from simshard.config.loader import validated
from simshard.model.errors import UsageError
from simshard.model.feature_names import names_of
from simshard.model.manifest import Record
from simshard.model.wording import counted, listed
from simshard.reading.ranks import Rank
from simshard.reading.skipping import DamageHandler
from simshard.training import order
from simshard.training.batcher import Batcher, BatchPlan, BatchResult, SplitLike
from simshard.training.options import LoaderOptions
from simshard.training.scales import along_axis, components_last, joined, unscaled
from simshard.training.shapes.stacking import POSITIONS, paths_to_stack

if TYPE_CHECKING:
    from simshard.training.workers import Workers

# The arguments that the items of an epoch and their order depend on.
_ORDERING = ("shuffle", "seed", "shuffle_shards", "window", "stride")
# More of them, with the values at which a state leaves them out.
_ORDERING_DEFAULTS = {"times": None, "time_range": None, "gap": 1, "points": None, "pieces": False}


class _State(Record):
    """The contents of `Loader.state_dict()`."""

    epoch: NonNegativeInt
    # Of the epoch's order, for all ranks together. None is all of it.
    remaining: list[tuple[NonNegativeInt, NonNegativeInt]] | None
    options: dict[str, Any]
    data: str


@dataclass
class _Iteration:
    """The progress of the current iteration, or the point where the next one begins."""

    epoch: int
    spans: order.Spans
    # Both are fixed for as long as the iteration lasts.
    rank: int
    partition: order.RankPartition
    batches_yielded: int = 0

    @property
    def is_over(self) -> bool:
        """Whether the last batch has been yielded.

        `zip` and `islice` take the last batch and never ask for another, so the end of the loop
        cannot tell.
        """
        return 0 < self.batches_yielded == self.partition.steps(order.total_length(self.spans))


class Loader:
    """An iterable of batches for training, which can be resumed in the middle of an epoch.

    Get one from `Split.loader`, or from a mixture's; the constructor is not public. Each complete
    iteration is an epoch. One that is broken off does not count, and the next repeats it.
    `len(loader)` is the number of batches in a whole epoch, which is the same on every rank.

    Examples
    --------
    >>> loader = simshard.open_dataset("dataset")["train"].loader(batch_size=3)
    >>> len(loader), [len(batch) for batch in loader]
    (2, [3, 1])
    """

    # Lightning looks for this in whatever has a `sampler`.
    batch_sampler = None

    def __init__(
        self,
        splits: Sequence[SplitLike],
        weights: Sequence[float] | None,
        arguments: Mapping[str, Any],
    ) -> None:
        self._options = options = validated(LoaderOptions, arguments, "loader")
        self._rank = Rank(options.rank, options.world_size)
        self._batcher = Batcher(splits, options)
        sizes = list(map(len, self._batcher.items.sources))
        self._counts = order.apportioned(sum(sizes), weights) if weights else sizes
        shares = zip(splits, sizes, self._counts, weights or (), strict=False)
        for split, size, count, weight in shares:
            if weight and not size:
                raise UsageError(f"{split!r} has a weight, but nothing to load.")
            if weight and not count:
                raise UsageError(
                    f"{split!r} would never be drawn: its weight of {weight:g} is less than one "
                    f"item in an epoch of {sum(sizes):,}. Give it more, or 0."
                )
        self._whole = [(0, sum(sizes))]
        self._iteration = self._new_iteration(0, self._whole)
        self._damage_handler = DamageHandler("skip")
        self._data = self._fingerprint()
        self._workers: Workers | None = None
        self._warned: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": None}

    def __len__(self) -> int:
        """Return the number of batches in a whole epoch, which is the same on every rank."""
        return self._partition().steps(sum(self._counts))

    def _partition(self) -> order.RankPartition:
        return order.RankPartition(
            self._rank.find()[1], self._options.batch_size, self._options.drop_last
        )

    def _new_iteration(self, epoch: int, spans: order.Spans) -> _Iteration:
        return _Iteration(epoch, spans, self._rank.find()[0], self._partition())

    @property
    def epoch(self) -> int:
        """The number of the current epoch, from 0. Each complete iteration adds 1.

        Examples
        --------
        >>> loader = simshard.open_dataset("dataset")["train"].loader()
        >>> batches = list(loader)
        >>> loader.epoch
        1
        """
        return self._iteration.epoch

    @property
    def sampler(self) -> "Loader":
        """Internal: the loader itself, since Lightning calls `set_epoch` only on a `sampler`."""
        return self

    @property
    def skipped(self) -> int:
        """How many damaged items this rank has left out, with `on_error="skip"`.

        Examples
        --------
        >>> loader = simshard.open_dataset("dataset", on_error="skip")["train"].loader()
        >>> batches = list(loader)
        >>> loader.skipped
        0
        """
        return self._damage_handler.count

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next iteration.

        Complete iterations move on by themselves, so this is needed only to cut an epoch short or
        to repeat one. A state that was loaded for that epoch stays in effect.

        Parameters
        ----------
        epoch : int
            The epoch's number, from 0.

        Raises
        ------
        UsageError
            If the number is negative.

        Examples
        --------
        >>> loader = simshard.open_dataset("dataset")["train"].loader(batch_size=2)
        >>> first = [batch.runs for batch in loader]
        >>> loader.set_epoch(0)
        >>> [batch.runs for batch in loader] == first
        True
        """
        if (epoch := operator.index(epoch)) < 0:
            raise UsageError(f"There is no epoch {epoch}.")
        self._iteration = self._new_iteration(
            epoch, self._iteration.spans if epoch == self.epoch else self._whole
        )

    def __iter__(self) -> Iterator[Any]:
        self.set_epoch(self.epoch + self._iteration.is_over)
        return self._iterate()

    def _iterate(self) -> Iterator[Any]:
        # Lightning sets the epoch after it has made the iterator, and before the first batch.
        self.set_epoch(self.epoch + self._iteration.is_over)
        iteration = self._iteration
        for batch, damage, notes in self._batches(iteration):
            for error in damage:
                self._damage_handler.handle(error)
            for note in sorted(notes):
                self._warn_once(note)
            iteration.batches_yielded += 1
            yield batch
        if self._iteration is iteration:
            self.set_epoch(iteration.epoch + 1)

    def _warn_once(self, note: str) -> None:
        if note not in self._warned:
            self._warned.add(note)
            warnings.warn(note, stacklevel=3)

    def _batches(self, iteration: _Iteration) -> Iterator[BatchResult]:
        options, batcher, size = self._options, self._batcher, self._options.batch_size
        shuffle = order.Shuffle(options.seed, options.shuffle_shards) if options.shuffle else None
        shards = [source.per_shard for source in batcher.items.sources]
        items = order.epoch_order(shards, self._counts, shuffle, iteration.epoch)
        indices, num_own = iteration.partition.indices_for_rank(iteration.spans, iteration.rank)
        rank_items = items[indices]
        plans: Iterator[BatchPlan] = (
            BatchPlan(
                rank_items[at : at + size].tolist(),
                num_own - at,
                iteration.epoch,
                indices[at : at + size].tolist(),
            )
            for at in range(0, len(rank_items), size)
        )
        if batcher.is_remote:
            from simshard.training.prefetch import Prefetcher

            prefetcher = Prefetcher(
                batcher, shuffle.shards if shuffle else 1, self._rank, self._warn_once
            )
            plans = prefetcher.ahead_of(plans, rank_items, items[order.indices_in(iteration.spans)])
        if not options.num_workers and not options.pin_memory:
            return map(batcher.__getitem__, plans)
        from simshard.training.workers import Workers

        key = options.seed, iteration.epoch, iteration.rank, order.total_length(iteration.spans)
        workers = self._workers or Workers(batcher, options)
        self._workers = workers if options.persistent_workers else None
        return workers.batches(plans, key)

    def _ordering(self) -> dict[str, Any]:
        """Return the arguments that a state from the middle of an epoch is valid for."""
        found = {name: getattr(self._options, name) for name in _ORDERING}
        for name, default in _ORDERING_DEFAULTS.items():
            if (value := getattr(self._options, name)) != default:
                found[name] = repr(value)
        return found

    def state_dict(self) -> dict[str, Any]:
        """Return the loader's position after the batches that it has yielded so far.

        Returns
        -------
        dict
            A small dict that JSON can hold, for `load_state_dict`. It is the same on every rank
            that has had as many batches, so save one and load it on all.

        Examples
        --------
        >>> import json
        >>> loader = simshard.open_dataset("dataset")["train"].loader(batch_size=2)
        >>> first = next(iter(loader))
        >>> checkpoint = json.dumps(loader.state_dict())
        >>> loader.load_state_dict(json.loads(checkpoint))
        >>> len(list(loader))
        1
        """
        iteration = self._iteration
        spans = (
            iteration.partition.after(iteration.spans, iteration.batches_yielded)
            if iteration.batches_yielded
            else iteration.spans
        )
        return _State(
            epoch=iteration.epoch + iteration.is_over,
            remaining=None if iteration.is_over or spans == self._whole else spans,
            options=self._ordering(),
            data=self._data,
        ).model_dump(mode="json")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from a saved position.

        The numbers of ranks and workers, and the batch size, may have changed.

        Parameters
        ----------
        state : mapping
            The result of `state_dict`.

        Raises
        ------
        UsageError
            If it is not a loader's state, or is from the middle of an epoch that had other samples
            or other arguments for its items or their order.

        Examples
        --------
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> loader = train.loader(batch_size=1, shuffle=False)
        >>> next(iter(loader)).runs
        ['run_0']
        >>> resumed = train.loader(batch_size=2, shuffle=False)
        >>> resumed.load_state_dict(loader.state_dict())
        >>> [batch.runs for batch in resumed]
        [['run_1', 'run_2'], ['run_3']]
        """
        saved = validated(_State, state, "This is not a loader's state")
        if saved.remaining is not None:
            middle = f"The state is from the middle of epoch {saved.epoch}"
            otherwise = f"or begin the next epoch with set_epoch({saved.epoch + 1})"
            theirs, ours = _ORDERING_DEFAULTS | saved.options, _ORDERING_DEFAULTS | self._ordering()
            for name in sorted(ours):
                if (was := theirs.get(name)) != ours[name]:
                    raise UsageError(f"{middle}, with {name}={was}. Pass the same, {otherwise}.")
            if saved.data != self._data:
                raise UsageError(
                    f"{middle} of other samples. Open the same version of the dataset, with the "
                    f"same filters and weights, {otherwise}."
                )
            edges = [*(edge for span in saved.remaining for edge in span), sum(self._counts)]
            if any(low > high for low, high in pairwise(edges)):
                raise UsageError("This is not a loader's state: what remains is out of order.")
        spans = self._whole if saved.remaining is None else saved.remaining
        self._iteration = self._new_iteration(saved.epoch, spans)

    def denormalize(
        self, name: str | Iterable[str], values: Any, *, axis: int | None = None
    ) -> Any:
        """Convert normalised values of a feature, such as a prediction, back to the stored units.

        Parameters
        ----------
        name : str or iterable of str
            A feature, named as in a batch, or the features that were given to `Batch.stack`.
        values : array or tensor
            The normalised values. Any channels are where `batch[name]` has them.
        axis : int, optional
            The axis of the channels, if they are stacked. For a list, the default is the last.

        Returns
        -------
        array or tensor
            The converted values, or `values` itself if the loader does not normalise this feature.

        Raises
        ------
        KeyError
            If the name is ambiguous, or not that of one of the loader's features.

        Examples
        --------
        >>> loader = simshard.open_dataset("dataset")["test"].loader(shuffle=False, normalize=True)
        >>> normalised = next(iter(loader))["pressure"][0, 0]
        >>> normalised.round(2)
        array([1.99, 2.08, 2.17])
        >>> loader.denormalize("pressure", normalised)
        array([40., 41., 42.])
        """
        scales, specs = self._batcher.scales, self._batcher.geometry.specs
        if isinstance(name, str) and axis is None:
            _, arrays, shape = names_of(scales.keys()).one(name)
            return unscaled(values, joined([scales[path] for path in arrays], shape), name)
        paths = paths_to_stack(name, tuple(scales))
        if POSITIONS in paths:
            raise KeyError(f'"{POSITIONS}" are not normalised; name only the other channels')
        own = specs.stacked(paths)
        scale = along_axis(
            [(scales[path], own.get(path)) for path in paths], values, -1 if axis is None else axis
        )
        return unscaled(values, scale, listed([name] if isinstance(name, str) else name))

    def difference_stats(self, name: str) -> dict[str, Any]:
        """Return the statistics of a feature's change from one step of a window to the next.

        They are those of the training split, for this loader's `gap` and range of time, and in the
        units of its batches. The first call reads the feature in that split.

        Parameters
        ----------
        name : str
            A feature, named as in a batch.

        Returns
        -------
        dict
            The `min`, `max`, `mean` and `variance`. Each is a number, or an array with one for each
            channel that broadcasts against `batch[name]`.

        Raises
        ------
        KeyError
            If the name is ambiguous, or not that of one of the loader's features.
        UsageError
            If the training split has no two such steps.

        Examples
        --------
        >>> simshard.open_dataset("dataset")["test"].loader(window=2).difference_stats("pressure")
        {'min': 3.0, 'max': 3.0, 'mean': 3.0, 'variance': 0.0}
        """
        scales = self._batcher.scales
        _, paths, shape = names_of(scales.keys()).one(name)
        found = self._batcher.statistics.of_differences({path: scales[path] for path in paths})
        whole = {key: components_last([part[key] for part in found], shape) for key in found[0]}
        return {key: value if value.ndim else value.item() for key, value in whole.items()}

    def _fingerprint(self) -> str:
        """Return a checksum of the samples to load, which is equal for copies of a dataset."""
        subsets = [source.view.subsets[0] for source in self._batcher.items.sources]
        tars = [[shard.checksum for shard in subset.split.shards] for subset in subsets]
        chosen = [subset.checksum_of_positions() for subset in subsets]
        return checksum_of_json([tars, chosen, self._counts])

    def __repr__(self) -> str:
        items = counted(
            sum(self._counts),
            "piece" if self._options.pieces else "window" if self._options.window else "sample",
        )
        return f"<Loader: {items}, {len(self):,} batches a rank; at epoch {self.epoch}>"
