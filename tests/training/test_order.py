"""The order of an epoch, for any numbers of shards, ranks and batches."""

import subprocess
import sys
from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from samples import sample

import simshard
from simshard.training.order import (
    RankPartition,
    Shuffle,
    apportioned,
    epoch_order,
    indices_in,
    total_length,
)

shards = st.lists(st.integers(1, 12), min_size=1, max_size=9)
shuffles = st.builds(Shuffle, st.integers(0, 2**64), st.none() | st.integers(1, 5))
partitions = st.builds(RankPartition, st.integers(1, 9), st.integers(1, 7), st.booleans())
epochs = st.integers(0, 1000)


def own_indices(partition, spans):
    per_rank = [partition.indices_for_rank(spans, rank) for rank in range(partition.ranks)]
    return [indices[:own].tolist() for indices, own in per_rank]


@given(shards, st.none() | shuffles, epochs)
def test_an_epoch_has_every_item_once(sizes, shuffle, epoch):
    order = epoch_order([sizes], [sum(sizes)], shuffle, epoch).tolist()
    assert (sorted(order) if shuffle else order) == list(range(sum(sizes)))


@given(shards, shuffles, epochs)
def test_no_more_shards_are_open_at_a_time_than_asked(sizes, shuffle, epoch):
    shard_at = np.repeat(range(len(sizes)), sizes)[
        epoch_order([sizes], [sum(sizes)], shuffle, epoch)
    ]
    most = max(len(set(shard_at[: at + 1]) & set(shard_at[at:])) for at in range(sum(sizes)))
    assert most <= (shuffle.shards or len(sizes))


def test_the_order_depends_on_seed_and_epoch_and_any_item_can_come_first():
    def order(seed, epoch):
        return tuple(epoch_order([[5] * 6], [30], Shuffle(seed, 2), epoch).tolist())

    orders = [order(seed, epoch) for seed in range(20) for epoch in range(20)]
    assert len(set(orders)) == 400
    assert {each[0] for each in orders} == set(range(30))
    # A saved state relies on the order being the same in every release.
    assert order(0, 0)[:8] == (10, 25, 27, 29, 14, 12, 11, 26)


@given(st.integers(0, 100), partitions)
def test_ranks_get_equal_batches_and_together_every_item_once(count, partition):
    per_rank = [partition.indices_for_rank([(0, count)], rank) for rank in range(partition.ranks)]
    (length,) = {len(indices) for indices, _ in per_rank}
    assert -(-length // partition.batch_size) == partition.steps(count)
    assert all(
        len(indices) - own <= 1 and set(indices) <= set(range(count)) for indices, own in per_rank
    )
    own = [place for indices in own_indices(partition, [(0, count)]) for place in indices]
    if partition.drop_last:
        assert len(set(own)) == len(own) == length * partition.ranks
        assert (
            length % partition.batch_size
            == 0
            <= count - len(own)
            < partition.ranks * partition.batch_size
        )
    else:
        assert own == list(range(count))


@given(st.integers(0, 100), partitions, st.data())
def test_a_resumed_rank_gets_exactly_the_rest_of_its_batches(count, partition, data):
    taken = data.draw(st.integers(0, partition.steps(count)))
    rest = partition.after([(0, count)], taken)
    assert partition.steps(total_length(rest)) == partition.steps(count) - taken
    whole = own_indices(partition, [(0, count)])
    assert own_indices(partition, rest) == [
        indices[taken * partition.batch_size :] for indices in whole
    ]


@given(st.integers(0, 150), st.lists(st.tuples(partitions, st.integers(0, 4)), max_size=5))
def test_any_series_of_resumes_with_other_ranks_reads_each_item_once(count, stints):
    spans, read = [(0, count)], []
    for partition, wanted in stints:
        taken = min(wanted, partition.steps(total_length(spans)))
        read += [
            p
            for indices in own_indices(partition, spans)
            for p in indices[: taken * partition.batch_size]
        ]
        spans = partition.after(spans, taken)
    assert sorted([*read, *indices_in(spans)]) == list(range(count))


@given(
    st.lists(st.tuples(shards, st.floats(0.01, 10)), min_size=2, max_size=4), st.none() | shuffles
)
def test_a_mixture_keeps_its_proportions_throughout_and_favours_no_item(parts, shuffle):
    sources, weights = zip(*parts, strict=True)
    sizes = list(map(sum, sources))
    counts = apportioned(sum(sizes), weights)
    assert sum(counts) == sum(sizes)
    assert np.abs(counts - np.array(weights) / sum(weights) * sum(sizes)).max() < 1
    source_of = np.repeat(range(len(sizes)), sizes)
    uses = Counter()
    for epoch in range(3):
        order = epoch_order(sources, counts, shuffle, epoch)
        uses.update(order.tolist())
        for source, count in enumerate(counts):
            so_far = np.cumsum(source_of[order] == source)
            even = np.arange(1, len(order) + 1) * count / len(order)
            assert so_far[-1] == count
            assert np.abs(so_far - even).max() <= len(sizes)
            assert np.ptp([uses[item] for item in np.flatnonzero(source_of == source)]) <= 1


def test_a_loader_without_workers_imports_no_torch(out):

    simshard.save_to_disk(out, sample, {"train": range(3)})
    code = (
        "import sys, simshard; loader = simshard.open_dataset('.')['train'].loader(2);"
        "print(len(list(loader)), {'torch', 'prefect', 'webdataset'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=out, text=True) == "2 set()\n"
