"""The training loader: where it is in its epochs, and the batches from there on."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from simshard.codec.checksums import checksum, checksum_of_json
from simshard.config.loader import validated
from simshard.model.errors import DamageError, UsageError
from simshard.model.manifest import Record
from simshard.model.wording import counted
from simshard.reading.ranks import Rank
from simshard.reading.skipping import Skips
from simshard.training import order
from simshard.training.batch import ByPath
from simshard.training.batcher import Batcher, BatchPlan, SplitLike
from simshard.training.options import LoaderOptions

# The arguments that the order of an epoch depends on.
_ORDERING = {"shuffle", "seed", "shuffle_shards", "window", "stride"}


class _State(Record):
    epoch: NonNegativeInt
    # Of the epoch's order, for all ranks together. None is all of it.
    remaining: list[tuple[NonNegativeInt, NonNegativeInt]] | None
    options: dict[str, Any]
    data: str


@dataclass
class _Pass:
    """One iteration, or where the next begins."""

    epoch: int
    spans: order.Spans
    # Both are settled for as long as the iteration lasts.
    rank: int
    partition: order.RankPartition
    taken: int = 0

    @property
    def is_over(self) -> bool:
        """As after zip or islice, which take the last batch and never ask for another."""
        return 0 < self.taken == self.partition.steps(order.size_of(self.spans))


class Loader:
    """Each iteration is an epoch. One that is broken off does not count, and begins again."""

    def __init__(
        self,
        splits: Sequence[SplitLike],
        weights: Sequence[float] | None,
        arguments: Mapping[str, Any],
    ) -> None:
        self._options = options = validated(LoaderOptions, arguments, "loader")
        self._rank = Rank(options.rank, options.world_size)
        self._batcher = Batcher(splits, options)
        sizes = list(map(len, self._batcher.sources))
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
        self._pass = self._new_pass(0, self._whole)
        self._skips = Skips("skip")
        self._data = self._fingerprint()

    def __len__(self) -> int:
        """The number of batches in a whole epoch, which is the same on every rank."""
        return self._partition().steps(sum(self._counts))

    def _partition(self) -> order.RankPartition:
        return order.RankPartition(
            self._rank.find()[1], self._options.batch_size, self._options.drop_last
        )

    def _new_pass(self, epoch: int, spans: order.Spans) -> _Pass:
        return _Pass(epoch, spans, self._rank.find()[0], self._partition())

    @property
    def epoch(self) -> int:
        return self._pass.epoch

    @property
    def skipped(self) -> int:
        """How many damaged items this rank has left out, with `on_error="skip"`."""
        return self._skips.count

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A state that was loaded for that epoch stays."""
        if (epoch := operator.index(epoch)) < 0:
            raise UsageError(f"There is no epoch {epoch}.")
        self._pass = self._new_pass(epoch, self._pass.spans if epoch == self.epoch else self._whole)

    def __iter__(self) -> Iterator[Any]:
        self.set_epoch(self.epoch + self._pass.is_over)
        return self._iterate(self._pass)

    def _iterate(self, this: _Pass) -> Iterator[Any]:
        for batch, damage in self._batches(this):
            for error in damage:
                self._skips.note(error)
            this.taken += 1
            yield batch
        if self._pass is this:
            self.set_epoch(this.epoch + 1)

    def _batches(self, this: _Pass) -> Iterator[tuple[Any, list[DamageError]]]:
        options, batcher, size = self._options, self._batcher, self._options.batch_size
        shuffle = order.Shuffle(options.seed, options.shuffle_shards) if options.shuffle else None
        shards = [source.per_shard for source in batcher.sources]
        items = order.epoch_order(shards, self._counts, shuffle, this.epoch)
        places, num_own = this.partition.indices_for_rank(this.spans, this.rank)
        mine = items[places]
        plans: Iterator[BatchPlan] = (
            BatchPlan(mine[at : at + size].tolist(), num_own - at)
            for at in range(0, len(mine), size)
        )
        if batcher.is_remote:
            from simshard.training.prefetch import prefetching

            everyones = items[order.places_in(this.spans)]
            plans = prefetching(plans, batcher, mine, everyones, shuffle.shards if shuffle else 1)
        if not options.num_workers:
            return map(batcher.__getitem__, plans)
        from simshard.training.workers import in_workers

        key = options.seed, this.epoch, this.rank, order.size_of(this.spans)
        return in_workers(batcher, plans, options.num_workers, key)

    def state_dict(self) -> dict[str, Any]:
        """Where the job is after the batches given out so far. It is small, plain JSON, and the
        same on every rank that has had as many."""
        this = self._pass
        spans = this.partition.after(this.spans, this.taken) if this.taken else this.spans
        return _State(
            epoch=this.epoch + this.is_over,
            remaining=None if this.is_over or spans == self._whole else spans,
            options=self._options.model_dump(include=_ORDERING),
            data=self._data,
        ).model_dump(mode="json")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next iteration go on from there. The numbers of ranks and workers, and the
        batch size, may have changed."""
        saved = validated(_State, state, "This is not a loader's state")
        if saved.remaining is not None:
            middle = f"The state is from the middle of epoch {saved.epoch}"
            otherwise = f"or begin the next epoch with set_epoch({saved.epoch + 1})"
            for name in sorted(_ORDERING):
                if (was := saved.options.get(name)) != getattr(self._options, name):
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
        self._pass = self._new_pass(saved.epoch, spans)

    def denormalize(self, name: str, values: Any) -> Any:
        """An array or tensor of a feature, such as a prediction, back in the stored units."""
        scale = ByPath(self._batcher.scales)[name]
        return values * scale.deviation + scale.mean if scale else values

    def _fingerprint(self) -> str:
        """Equal for copies of a dataset, wherever they are."""
        sides = [source.view.sides[0] for source in self._batcher.sources]
        tars = [[shard.tar.xxh3 for shard in side.lookup.split.shards] for side in sides]
        chosen = [checksum(side.stored(np.arange(len(side))).astype("<i8")) for side in sides]
        return checksum_of_json([tars, chosen, self._counts])

    def __repr__(self) -> str:
        items = counted(sum(self._counts), "window" if self._options.window else "sample")
        return f"<Loader: {items}, {len(self):,} batches a rank; at epoch {self.epoch}>"
