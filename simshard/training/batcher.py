"""Reading the items of a batch, and collating them."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from simshard.model.errors import DamageError, SampleError, UsageError
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.reading.arrays.clouds import read_cloud
from simshard.reading.arrays.points import Draw
from simshard.reading.arrays.reader import ArrayReader, Item, Request
from simshard.reading.arrays.zones import Place
from simshard.reading.problem import find_definition, restricted
from simshard.reading.skipping import DamageHandler
from simshard.reading.view import View
from simshard.store.stored_sample import StepArrays
from simshard.store.stored_split import map_reads
from simshard.training.batch import Batch
from simshard.training.items import Items, Position, SplitItems
from simshard.training.normalization import Statistics
from simshard.training.options import LoaderOptions
from simshard.training.selection import select_features
from simshard.training.shapes.collate import concatenated, padded
from simshard.training.shapes.geometry import Geometry
from simshard.training.shapes.memory import BatchMemory, Buffers
from simshard.training.shapes.nodes import Context
from simshard.training.shapes.specs import FeatureSpecs

# CGNS has them as one row, and counts from 1. So zeros can fill the shorter ones.
_LISTS_OF_MEMBERS = ("/PointList", "/ElementList")


class SplitLike(Protocol):
    """What a loader needs of a split. `Split` calls the loader, so it cannot be imported here."""

    @property
    def view(self) -> View:
        """The stored samples that the split stands for."""

    @property
    def node_types(self) -> Mapping[str, str]:
        """The CGNS type of every node in the split's dataset, by path."""

    @property
    def damage_handler(self) -> DamageHandler:
        """What the split does with a damaged sample."""


class BatchPlan(NamedTuple):
    """The items that make up one batch."""

    numbers: list[int]  # of its items, counted through all splits
    # Items beyond this many are copies that only pad the batch.
    num_valid: int
    # With each item's index in the epoch's order, the epoch decides its points.
    epoch: int
    order_indices: list[int]


class BatchResult(NamedTuple):
    """A batch, or what the transform made of it, with what the loader has to report."""

    batch: Any
    damage: list[DamageError]  # of the samples that were skipped
    notes: set[str]


class Batcher:
    """Makes the batch for a plan. No batch depends on an earlier one, so any worker can."""

    def __init__(self, splits: Sequence[SplitLike], options: LoaderOptions) -> None:
        self._options, self._buffers = options, Buffers()
        self._may_skip = [split.damage_handler.on_error == "skip" for split in splits]
        definitions = [
            {} if options.problem is None else find_definition(options.problem, split.view)
            for split in splits
        ]
        views = [
            restricted(split.view, definition, options.role)
            for split, definition in zip(splits, definitions, strict=True)
        ]
        readers = list(map(ArrayReader, views))
        subsets = [subset for view in views for subset in view.subsets]
        self.is_remote = any(subset.is_remote for subset in subsets)

        known = {path: label for split in splits for path, label in split.node_types.items()}
        selection = select_features(readers, definitions, known, options)
        wanted, chosen, required, self._inputs, self._outputs = selection[:5]
        self.reads_all, self._points = selection.reads_all, selection.points
        counts: dict[Place, int] = self._points.counts if self._points else {}
        places: dict[str, Place] = self._points.places if self._points else {}

        self.items = Items([SplitItems(reader, options, counts) for reader in readers])
        if len(self.items) and options.collate and not wanted:
            raise UsageError(
                "The split has no field or mesh array among the features to load. "
                "With collate=None, batches have whole samples with their extras."
            )
        self.paths = list(wanted) if options.collate or self._points else list(chosen)
        self._timed = self.items.time_dependent(self.paths) if options.collate else set()
        is_whole = self.reads_all and not (options.window or options.has_range or self._points)
        self._requests = [
            Request(
                [sorted(own) for own in view.paths_by_subset(self.paths)],
                self._timed,
                strict=required,
                is_whole=is_whole,
                places=places,
            )
            for view in views
        ]
        nodes = {path: n for subset in subsets for path, n in subset.split.nodes.items()}
        ndims = {path: 1 if path in places else max(nodes[path].ndim, 1) for path in wanted}
        self._empty = {path: np.empty((0,) * ndims[path], nodes[path].dtype) for path in wanted}

        specs = FeatureSpecs(readers, known, options.channel_axis or {}, places)
        self.geometry = Geometry(self.items, specs, options.collate == "pad")
        self.statistics = Statistics(views, definitions, specs, options, all(self._may_skip))
        self.scales = self.statistics.scales(wanted, chosen)

    @property
    def fraction_of_points(self) -> float:
        """About how much of each array that it needs an epoch reads."""
        if self._points is None or self._options.pieces:
            return 1
        return self._points.fraction_read

    def __getitem__(self, plan: BatchPlan) -> BatchResult:
        pads = self._options.collate == "pad"
        memory = BatchMemory(len(plan.numbers), self._buffers) if pads else None
        read = partial(self._read, plan, memory)
        attempts = map_reads(read, range(len(plan.numbers)), self.is_remote)
        valid = np.array([isinstance(found, Item) for found in attempts])
        damage = [found for found in attempts[: plan.num_valid] if isinstance(found, DamageError)]
        pairs = list(zip(plan.numbers, attempts, strict=True))
        items = [(number, found) for number, found in pairs if isinstance(found, Item)]
        if not valid.all():
            # A copy replaces a damaged sample, so that no rank runs out of batches before another.
            filler, memory = items[0] if items else self._any_item(), None
            items = [(n, found) if isinstance(found, Item) else filler for n, found in pairs]
        valid[plan.num_valid :] = False
        batch = self._collated([n for n, _ in items], [item for _, item in items], valid, memory)
        notes = {note for _, item in items for note in item.notes}
        transform = self._options.transform
        return BatchResult(transform(batch) if transform else batch, damage, notes)

    def _read(self, plan: BatchPlan, memory: BatchMemory | None, slot: int) -> Item | DamageError:
        """Read an item into its slot of the memory, or return its damage if that may be skipped."""
        source, position = self.items.locate(plan.numbers[slot])
        reader, draw = self.items.sources[source].reader, None
        if self._points:
            # The pieces of a sample are cut from one order of its points, which is never new.
            key = (
                (source, position.index)
                if position.piece
                else (plan.epoch, plan.order_indices[slot])
            )
            draw = Draw(self._points.counts, (self._options.seed, *key), position.piece)
        try:
            if not self._options.collate:
                return self._read_sample(reader, position, draw)
            allocate = partial(memory.allocate, slot) if memory else None
            request = self._requests[source]
            return self._scaled(
                reader.read(position.index, position.steps, request, draw, allocate)
            )
        except DamageError as error:
            if self._may_skip[source]:
                return error.with_traceback(None)  # whose frames would keep the batch's memory
            raise

    def _read_sample(self, reader: ArrayReader, position: Position, draw: Draw | None) -> Item:
        if self._points and draw:
            return read_cloud(reader, position.index, position.steps, self._points, draw)
        steps = position.steps if self._options.window or self._options.has_range else None
        sample = reader.view.read(position.index, None if self.reads_all else self.paths, steps)
        return Item(str(sample.run), sample.times, sample=sample)

    def _scaled(self, item: Item) -> Item:
        for path, steps in item.values.items():
            try:
                if scale := self.scales[path]:
                    item.values[path] = scale.apply(steps)
            except SampleError as error:
                raise SampleError(f'Run {item.run}: "{path}" {error}.') from None
        return item

    def _any_item(self) -> tuple[int, Item]:
        """Return any item that can be read, with its number. The first of each shard come first."""
        sizes = (count for source in self.items.sources for count in source.per_shard)
        for number in chain([0, *accumulate(sizes)][:-1], range(len(self.items))):
            if isinstance(found := self._read(BatchPlan([number], 1, 0, [0]), None, 0), Item):
                return number, found
        raise DamageError(f"No sample can be read. The last: {found}")

    def _collated(
        self, numbers: list[int], items: list[Item], valid: Array, memory: BatchMemory | None
    ) -> Batch:
        times = np.full((len(items), max(len(item.times) for item in items)), np.nan)
        for row, item in zip(times, items, strict=True):
            row[: len(item.times)] = item.times
        sources = np.array(list(map(self.items.source_of, numbers)))
        batch = Batch([item.run for item in items], valid, times, sources)
        batch.context = Context(self.geometry, numbers)
        if self._options.collate is None:
            batch.samples = [item.sample for item in items if item.sample is not None]
            return batch
        batch.arrays.buffers = self._buffers
        for path in self.paths:
            try:
                self._add(batch, path, items, memory)
            except SampleError as error:
                raise SampleError(
                    f'Among the runs {listed(batch.runs)}, "{path}" {error}.'
                ) from None
        batch.inputs.update((p, a) for p, a in batch.arrays.items() if p in self._inputs)
        batch.outputs.update((p, a) for p, a in batch.arrays.items() if p in self._outputs)
        for place in self._points.counts if self._points else ():
            batch.context.rows[place] = [item.rows.get(place) for item in items]
        return batch

    def _add(
        self, batch: Batch, path: str, items: Sequence[Item], memory: BatchMemory | None
    ) -> None:
        """Collate one feature, and add it to the batch."""
        values = [item.values.get(path, []) for item in items]
        is_timed = path in self._timed
        steps = batch.times.shape[1] if is_timed else None
        if memory and (filled := memory.filled(path, values)):
            array, extents = filled if is_timed else (part[:, 0] for part in filled)
        else:
            like = self._empty[path]
            like = (
                like.astype(np.promote_types(like.dtype, np.float32)) if self.scales[path] else like
            )
            array, extents = self._joined(values, steps, like, path.endswith(_LISTS_OF_MEMBERS))
        batch.arrays[path] = array
        (batch.masks if self._options.collate == "pad" else batch.offsets)[path] = extents
        for own, item in zip(values, items, strict=True):
            if not len(own) or (isinstance(own, list) and any(step is None for step in own)):
                batch.context.lacking[path] = item.run
        if is_timed:
            batch.context.timed.append(path)

    def _joined(
        self, values: Sequence[StepArrays], steps: int | None, like: Array, is_list: bool
    ) -> tuple[Array, Array]:
        """Return the items as one array, with its mask or offsets. `steps` gives a time axis."""
        if self._options.collate == "pad":
            array, mask = padded(values, 1 if steps is None else steps, like)
            return (array[:, 0], mask[:, 0]) if steps is None else (array, mask)
        count = 1 if steps is None else steps
        array, offsets = concatenated(values, count, like, pads_rows=is_list)
        return array[0] if steps is None else array, offsets
