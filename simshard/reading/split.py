"""`Split`, a sequence of stored samples."""

import operator
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

import numpy as np

from simshard.model.errors import DamageError, UsageError
from simshard.model.sample import Sample
from simshard.model.tree import Array
from simshard.model.wording import counted
from simshard.reading import catalog
from simshard.reading.arrays.clouds import CloudReader
from simshard.reading.loadable import Loadable
from simshard.reading.ranks import Rank
from simshard.reading.selection import StepChoice, names_in, select_paths
from simshard.reading.skipping import DamageHandler, OnError
from simshard.reading.view import View
from simshard.store.catalog.records import FIXED_COLUMNS, STATISTICS
from simshard.store.catalog.where import matching
from simshard.store.schema.mapping import Schema, check_same_meaning
from simshard.store.stored_split import raising

if TYPE_CHECKING:
    import pandas

    from simshard.reading.pipeline import Pipeline, Raw, Readers


class Split(Sequence[Sample], Loadable):
    """A sequence of samples, which are read when they are asked for.

    Get one from a `Dataset`, or from `where` or `join`; the constructor is not public. It supports
    `len`, indexing, slicing and iteration. It keeps no sample in memory, can be pickled, and works
    as a map-style dataset of PyTorch.

    Attributes
    ----------
    name : str
        The split's name, such as "train".

    Examples
    --------
    >>> train = simshard.open_dataset("dataset")["train"]
    >>> len(train), train[-1].run
    (4, 'run_3')
    >>> [sample.run for sample in train[:2]]
    ['run_0', 'run_1']
    """

    def __init__(self, name: str, view: View | Callable[[], View], on_error: OnError) -> None:
        self.name = name
        self._view = view  # or a function that makes it, if that takes long
        self.damage_handler = DamageHandler(on_error)

    @cached_property
    def view(self) -> View:
        """Internal: the stored samples that this split stands for."""
        return self._view if isinstance(self._view, View) else self._view()

    @cached_property
    def node_types(self) -> dict[str, str]:
        """Internal: the CGNS type of each path in the whole dataset, and in any joined one."""
        subsets = reversed(self.view.subsets)
        return {path: label for own in subsets for path, label in own.split.node_types.items()}

    @cached_property
    def schema(self) -> Schema:
        """The axes, components, units and origin of each feature, as in `Dataset.schema`.

        After a join it has the features of both datasets.

        Examples
        --------
        >>> simshard.open_dataset("dataset")["train"].schema["pressure"].axes
        ['time', 'point']
        """
        return Schema.joined(subset.split.schema for subset in self.view.subsets)

    def as_stored(
        self, positions: Sequence[int], paths: Collection[str] | None = None
    ) -> Iterator[Sample]:
        """Internal: yield samples whose steps have only what they store, or raise at a damaged one.

        The positions must be in range. Only the data at exactly `paths` is read, unless that is
        None.
        """
        return raising(self.view.attempts(positions, paths))

    def __len__(self) -> int:
        return len(self.view)

    def __iter__(self) -> Iterator[Sample]:
        return self.damage_handler.without_damage(self.view.attempts(range(len(self))))

    @overload
    def __getitem__(self, position: SupportsIndex) -> Sample: ...
    @overload
    def __getitem__(self, position: slice) -> list[Sample]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Sample | list[Sample]:
        if isinstance(position, slice):
            return list(self.as_stored(range(len(self))[position]))
        return self.read(position)

    def __getitems__(self, positions: Iterable[SupportsIndex]) -> list[Sample]:
        """Return a batch of samples, for torch's `DataLoader`."""
        # Trees cannot be stacked, so torch is told to leave a batch of samples as a list.
        if collate := sys.modules.get("torch.utils.data._utils.collate"):
            collate.default_collate_fn_map.setdefault(Sample, lambda batch, **_: list(batch))
        return list(map(self.read, positions))

    @property
    def ids(self) -> Array:
        """The positions of the samples, from 0, as an array. For run ids, see `catalog`.

        Examples
        --------
        >>> simshard.open_dataset("dataset")["train"].ids
        array([0, 1, 2, 3])
        """
        return np.arange(len(self))

    @property
    def skipped(self) -> int:
        """How many damaged samples iteration and `webdataset()` have skipped in this process.

        Samples are skipped only with `on_error="skip"`. A loader has its own count.

        Examples
        --------
        >>> train = simshard.open_dataset("dataset", on_error="skip")["train"]
        >>> len(list(train)), train.skipped
        (4, 0)
        """
        return self.damage_handler.count

    @property
    def stats(self) -> dict[str, dict[str, Any]]:
        """The statistics of each feature over these samples. No shard is read.

        Returns
        -------
        dict
            By whole path, a dict with the `min`, `max`, `mean` and `variance` of the feature's
            `count` finite values at all times, and its `kind`, `dtypes` and `num_samples`.

        Examples
        --------
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> pressure = train.stats["Base_2_2/Zone/VertexFields/pressure"]
        >>> pressure["min"], pressure["max"], pressure["count"]
        (0.0, 35.0, 24)
        """
        return {path: stats.model_dump() for path, stats in catalog.stats_of(self.view).items()}

    @property
    def catalog(self) -> "pandas.DataFrame":
        """A table with a row for each sample. No shard is read.

        Returns
        -------
        pandas.DataFrame
            The columns are `run`, `split`, `position`, `steps` and `nbytes`, the parameters by
            name, and each other feature's `<path>.min`, `.max`, `.mean` and `.variance`.

        Examples
        --------
        >>> simshard.open_dataset("dataset")["test"].catalog[["run", "steps", "mach"]]
             run  steps  mach
        0  run_4      2   0.4
        1  run_5      2   0.5
        """
        import pandas

        with_statistics = all(subset.split.has_statistics for subset in self.view.subsets)
        records = catalog.records(self.view, with_statistics)
        return pandas.DataFrame(records, columns=None if records else FIXED_COLUMNS)

    def read(
        self,
        position: SupportsIndex,
        features: Iterable[str] | None = None,
        times: StepChoice | None = None,
        *,
        points: int | Mapping[str, int] | None = None,
        seed: int | None = None,
    ) -> Sample:
        """Read one sample, or only some of its features, time steps and points.

        Parameters
        ----------
        position : int
            The sample's position in this split. A negative one counts from the end.
        features : iterable of str, optional
            Read only these. Each is a path or any consecutive components of one, such as `pressure`
            or `GridCoordinates`, a vector such as `U`, or a pattern such as `U_*`. The mesh is read
            only if it is named.
        times : int, slice or iterable of int, optional
            Read only these steps, counted from 0. They are step numbers, not time values.
        points : int or mapping, optional
            Read this many random points of each zone, or of each that the mapping names. They are
            its cells' centres if any of its cell fields is read.
        seed : int, optional
            It decides the points. By default they are new at each call.

        Returns
        -------
        Sample
            With any of these arguments it has no extras, and each step has all that holds there,
            such as a parameter or a mesh that only the first step stores. With `points`, each zone
            is a cloud with coordinates, and the fields keep their paths.

        Raises
        ------
        IndexError
            If the position or a step is out of range.
        KeyError
            If the dataset has no such feature.
        DamageError
            If the sample is damaged, whatever `on_error` says.

        Examples
        --------
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> sample = train.read(2, features=["pressure"], times=1)
        >>> sample.times, sample["pressure"], "CoordinateX" in sample
        ([0.5], array([23., 24., 25.]), False)
        """
        names = names_in(features)
        paths = None if features is None else select_paths(names, self.node_types)
        if points is not None:
            return self._clouds.read(self.checked(position), names, paths, times, points, seed)
        if seed is not None:
            raise UsageError("seed decides which points are read, so it needs points.")
        return self.view.read(self.checked(position), paths, times)

    @cached_property
    def _clouds(self) -> CloudReader:
        if not (stored := self.view.subsets[0].split).nodes:
            stored.check_has_statistics()  # it may well have a mesh that nothing lists
        return CloudReader(self.view, self.node_types)

    def where(self, condition: str) -> "Split":
        """Return a split of the samples whose row of the catalog meets a condition.

        No shard is read, and the condition is never run as code.

        Parameters
        ----------
        condition : str
            It may have columns of `catalog`, numbers, quoted text, comparisons, `in`, `and`, `or`,
            `not`, `+ - * / %` and `is None`. A column goes by any unambiguous tail of its name. Put
            an unusual name in backticks.

        Returns
        -------
        Split
            The samples in their present order. Its `stats` are those of these samples.

        Raises
        ------
        UsageError
            If the condition cannot be read, or names an unknown or ambiguous column.

        Examples
        --------
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> [sample.run for sample in train.where("mach > 0.05 and pressure.max < 30")]
        ['run_1', 'run_2']
        """
        if not isinstance(condition, str):
            raise UsageError('where takes a condition as text, such as "mach > 0.8".')
        with_statistics = re.search("|".join(STATISTICS), condition) is not None
        view = self.view.take(matching(condition, catalog.records(self.view, with_statistics)))
        return Split(self.name, view, self.damage_handler.on_error)

    def join(self, other: "Split", missing: Literal["raise", "drop"] = "raise") -> "Split":
        """Return a split whose samples also have the features of `other`, matched by run id.

        Parameters
        ----------
        other : Split
            A split of another dataset, such as one of labels that were computed later.
        missing : {"raise", "drop"}, default "raise"
            What to do with a run that `other` lacks.

        Returns
        -------
        Split
            It has this split's samples, order and time steps. A feature that both have is read from
            this one.

        Raises
        ------
        UsageError
            If `other` lacks a run or has it twice, or a feature that both have differs in its units
            or components, or in the values that the catalogs show.

        Examples
        --------
        >>> def label(run):
        ...     lift = ["lift", np.array([1.5]), [], "DataArray_t"]
        ...     base = ["Global", None, [lift], "CGNSBase_t"]
        ...     return simshard.Sample({0.0: ["CGNSTree", None, [base], "CGNSTree_t"]}, run)
        >>> simshard.save_to_disk("labels", label, {"train": ["run_2"]})
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> (sample,) = train.join(simshard.open_dataset("labels")["train"], missing="drop")
        >>> sample["pressure"], sample["lift"]
        (array([20., 21., 22.]), array([1.5]))
        """
        if not isinstance(other, Split):
            raise UsageError('join takes a split of another dataset, as in other["train"].')
        if missing not in ("raise", "drop"):
            raise UsageError(f'missing is "raise" or "drop", not {missing!r}.')
        check_same_meaning([self.schema, other.schema], "joined")
        view = catalog.joined(self.view, other.view, missing == "drop")
        return Split(self.name, view, self.damage_handler.on_error)

    def webdataset(
        self, *, shardshuffle: bool = False, rank: int | None = None, world_size: int | None = None
    ) -> "Pipeline":
        """Return the split as the source of a `webdataset` pipeline.

        Ranks and workers share out samples instead of shards, so a pass has each sample once.

        Parameters
        ----------
        shardshuffle : bool, default False
            Visit each worker's shards in a new order at every pass.
        rank, world_size : int, optional
            Give both or neither. By default they are found as for `loader`.

        Returns
        -------
        webdataset.DataPipeline
            It yields undecoded dicts, checked against their checksums, and each with its mesh. It
            has the methods of `webdataset.WebDataset`, such as `shuffle` and `decode`.

        Examples
        --------
        >>> test = simshard.open_dataset("dataset")["test"]
        >>> list(test.webdataset().decode().to_tuple("global__mach.npy"))
        [(array([0.4]),), (array([0.5]),)]
        """
        from simshard.reading.pipeline import Pipeline, RawSamples

        share = partial(self._dicts, shardshuffle)
        return Pipeline(RawSamples(share, self.damage_handler, Rank(rank, world_size)))

    def _dicts(self, shardshuffle: bool, readers: "Readers") -> Iterator["Raw | DamageError"]:
        """Yield one reader's share of the samples, as undecoded dicts."""
        from simshard.reading.pipeline import share_of_view

        return share_of_view(self.view, shardshuffle, readers)

    def _splits_and_weights(self) -> tuple[Sequence["Split"], None]:
        return [self], None

    def checked(self, position: SupportsIndex) -> int:
        """Internal: return `position` counted from the start, or raise `IndexError`."""
        number, size = operator.index(position), len(self)
        if not -size <= number < size:
            raise IndexError(
                f"no sample {position} in <Split {self.name!r}: {counted(size, 'sample')}>"
            )
        return number % size

    @property
    def size_in_words(self) -> str:
        """Internal: return the split's size, as far as it is known without reading anything."""
        return counted(len(self), "sample")

    def __repr__(self) -> str:
        return f"<Split {self.name!r}: {self.size_in_words}>"
