"""Reading the items of a batch, and collating them."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from simshard.model.errors import DamageError, SampleError, UsageError
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.reading.problem import find_definition, inputs_and_outputs, restricted
from simshard.reading.selection import select_paths
from simshard.reading.skipping import DamageHandler
from simshard.reading.view import REQUESTS_AT_ONCE, View
from simshard.training.batch import Batch, concatenated, padded
from simshard.training.items import ItemData, ItemReader
from simshard.training.normalization import Scale, scales, training_stats
from simshard.training.options import LoaderOptions

_NUMBERS = ("bool", "int", "uint", "float", "complex")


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


class Batcher:
    """Makes the batch for a plan. It keeps no state between batches, so any worker can."""

    def __init__(self, splits: Sequence[SplitLike], options: LoaderOptions) -> None:
        self._options = options
        self._may_skip = [split.damage_handler.on_error == "skip" for split in splits]
        definitions = [
            {} if options.problem is None else find_definition(options.problem, split.view)
            for split in splits
        ]
        views = [
            restricted(s.view, each, options.role)
            for s, each in zip(splits, definitions, strict=True)
        ]
        self.sources = [ItemReader(view, options.window, options.stride) for view in views]
        self.starts = [0, *accumulate(map(len, self.sources))]

        subsets = [subset for view in views for subset in view.subsets]
        self.is_remote = any(subset.is_remote for subset in subsets)
        stored_stats = {
            path: s for subset in subsets for path, s in subset.stats.items() if s.dtypes
        }
        known = {path: label for split in splits for path, label in split.node_types.items()}
        roles = [inputs_and_outputs(each, known) for each in definitions if each]
        self._inputs, self._outputs = ({p for role in roles for p in role[n]} for n in (0, 1))
        self.reads_all = options.features is None and not roles
        chosen = self._inputs | self._outputs | select_paths(options.features or (), known)
        # A test split may withhold the outputs, and its batches then lack them.
        wanted = {
            path: stats
            for path, stats in stored_stats.items()
            if (
                all(d.startswith(_NUMBERS) for d in stats.dtypes)
                if self.reads_all
                else path in chosen
            )
        }
        if self.starts[-1] and options.collate and not wanted:
            raise UsageError(
                "The split has no field or mesh array among the features to load. "
                "With collate=None, batches have whole samples with their extras."
            )
        self.paths = list(wanted) if options.collate else list(chosen)
        self._timed = {
            p for s in self.sources if options.collate for p in s.time_dependent(self.paths)
        }
        nodes = {
            path: n for subset in subsets for path, n in subset.lookup.split.contents.nodes.items()
        }
        self._empty = {p: np.empty((0,) * max(nodes[p].ndim, 1), nodes[p].dtype) for p in wanted}

        self.scales: dict[str, Scale | None] = dict.fromkeys(wanted)
        if options.normalize is not False:
            given = options.normalize
            training = training_stats(views, definitions) if given is True else given
            # A prediction of what this split withholds is still turned back into its units.
            withheld = {path: training[path] for path in chosen & training.keys()}
            self.scales |= dict.fromkeys(withheld) | scales(withheld | wanted, training)

    def __getitem__(self, plan: BatchPlan) -> tuple[Any, list[DamageError]]:
        """Return the batch, and the errors of those of its samples that were skipped."""
        if self.is_remote:
            with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
                attempts = list(threads.map(self._read, plan.numbers))
        else:
            attempts = list(map(self._read, plan.numbers))
        valid = np.array([not isinstance(each, DamageError) for each in attempts])
        valid[plan.num_valid :] = False
        damage = [e for e in attempts[: plan.num_valid] if isinstance(e, DamageError)]
        # A copy replaces a damaged sample, so that no rank runs out of batches before another.
        whole = [each for each in attempts if not isinstance(each, DamageError)]
        filler = whole[0] if whole else self._any_item()
        sources, items = zip(
            *(filler if isinstance(e, DamageError) else e for e in attempts), strict=True
        )
        batch = self._collated(items, valid, np.array(sources))
        return self._options.transform(batch) if self._options.transform else batch, damage

    def _read(self, number: int) -> tuple[int, ItemData] | DamageError:
        source = int(np.searchsorted(self.starts, number, "right")) - 1
        items, number = self.sources[source], number - self.starts[source]
        if self._options.collate:
            is_whole = self.reads_all and not self._options.window
            item = items.read_arrays(number, self.paths, self._timed, is_whole)
        else:
            item = items.read_sample(number, None if self.reads_all else self.paths)
        if isinstance(item, DamageError) and not self._may_skip[source]:
            raise item
        return item if isinstance(item, DamageError) else (source, item)

    def _any_item(self) -> tuple[int, ItemData]:
        """Return any item that can be read, trying the first of each shard before the rest."""
        firsts = [0, *accumulate(count for each in self.sources for count in each.per_shard)][:-1]
        for number in chain(firsts, range(self.starts[-1])):
            if not isinstance(found := self._read(number), DamageError):
                return found
        raise DamageError(f"No sample can be read. The last: {found}")

    def _collated(self, items: Sequence[ItemData], valid: Array, sources: Array) -> Batch:
        steps = max(len(item.times) for item in items)
        times = np.array(
            [item.times + [np.nan] * (steps - len(item.times)) for item in items], float
        )
        batch = Batch([item.run for item in items], valid, times, sources)
        if self._options.collate is None:
            batch.samples = [item.sample for item in items if item.sample is not None]
            return batch
        pads = self._options.collate == "pad"
        for path in self.paths:
            scale, is_timed = self.scales.get(path), path in self._timed
            arrays = [_scaled(item.values.get(path, []), scale) for item in items]
            (empty,) = _scaled([self._empty[path]], scale)
            try:
                values, mask_or_offsets = (padded if pads else concatenated)(
                    arrays, steps if is_timed else 1, empty
                )
            except SampleError as error:
                raise SampleError(
                    f'Among the runs {listed(batch.runs)}, "{path}" {error}.'
                ) from None
            if pads:
                batch.arrays[path] = values if is_timed else values[:, 0]
                batch.masks[path] = mask_or_offsets if is_timed else mask_or_offsets[:, 0]
            else:
                batch.arrays[path] = values if is_timed else values[0]
                batch.offsets[path] = mask_or_offsets
        batch.inputs.update((p, a) for p, a in batch.arrays.items() if p in self._inputs)
        batch.outputs.update((p, a) for p, a in batch.arrays.items() if p in self._outputs)
        return batch


def _scaled(arrays: list[Array], scale: Scale | None) -> list[Array]:
    return list(map(scale.apply, arrays)) if scale else arrays
