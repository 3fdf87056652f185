"""`init_from_disk` and `Converter`, which have PLAID's interface and give exact results."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, SupportsIndex

from simshard.model.sample import Sample
from simshard.model.tree import Array, is_bookkeeping, walk
from simshard.plaid.flat import FlatDict, to_flat
from simshard.plaid.selection import Indexers, read_indexed
from simshard.reading.dataset import open_dataset
from simshard.reading.selection import paths_with_meshes
from simshard.reading.split import Split

ByTime = dict[float, dict[str, Array | None]]


class Converter:
    """Converts a split's samples to PLAID's forms, with the methods of PLAID's own converter.

    Get one from `init_from_disk` or `init_streaming_from_hub`; the constructor is not public.

    Attributes
    ----------
    backend : str
        Always "webdataset".
    num_samples : int
        The number of samples in the whole split.
    variable_features : set of str
        The paths of the dataset's nodes, each also with `_times`, as PLAID lists them.
    constant_features : set of str
        Always empty, since PLAID would cut constants to float32.

    Examples
    --------
    >>> splits, converters = simshard.init_from_disk("dataset")
    >>> converters["train"].backend, converters["train"].num_samples
    ('webdataset', 4)
    """

    backend = "webdataset"

    def __init__(self, split: Split) -> None:
        self._types = split.node_types
        self.num_samples = len(split)
        self.constant_features: set[str] = set()
        self.variable_features = {
            path + ending
            for path in self._types
            for ending in ("", "_times")
            if not is_bookkeeping(path)
        }

    def to_plaid(
        self,
        dataset: Split,
        idx: SupportsIndex,
        features: Iterable[str] | None = None,
        indexers: Indexers | None = None,
    ) -> Any:
        """Read one sample as a `plaid.Sample`.

        Parameters
        ----------
        dataset : Split
            The split to read from.
        idx : int
            The sample's position in the split.
        features : iterable of str, optional
            Read only these. A feature of a zone brings the zone's mesh.
        indexers : mapping, optional
            By whole path, a slice or a list of positions to keep along the feature's last axis.

        Returns
        -------
        plaid.Sample
            The stored sample, exactly.

        Raises
        ------
        KeyError
            If a feature is unknown, or `indexers` names one that is not read.
        IndexError
            If the position or an indexer is out of range.
        UsageError
            If PLAID is not installed.

        Examples
        --------
        >>> splits, converters = simshard.init_from_disk("dataset")
        >>> converters["train"].to_plaid(splits["train"], 1).get_field("pressure", time=0.5)
        array([13., 14., 15.])
        """
        return self._read(dataset, idx, features, indexers).to_plaid()

    def to_dict(
        self,
        dataset: Split,
        idx: SupportsIndex,
        features: Iterable[str] | None = None,
        indexers: Indexers | None = None,
    ) -> ByTime:
        """Read one sample as a dict of its values by time and path.

        Parameters
        ----------
        dataset : Split
            The split to read from.
        idx : int
            The sample's position in the split.
        features : iterable of str, optional
            Read only these. A feature of a zone brings the zone's mesh.
        indexers : mapping, optional
            By whole path, a slice or a list of positions to keep along the feature's last axis.

        Returns
        -------
        dict
            For each time, a dict from each node's path to its array, or to None.

        Raises
        ------
        KeyError
            If a feature is unknown, or `indexers` names one that is not read.
        IndexError
            If the position or an indexer is out of range.

        Examples
        --------
        >>> splits, converters = simshard.init_from_disk("dataset")
        >>> path = "Base_2_2/Zone/VertexFields/pressure"
        >>> converters["train"].to_dict(splits["train"], 1, indexers={path: [0, 2]})[0.5][path]
        array([13., 15.])
        """
        return self.sample_to_dict(self._read(dataset, idx, features, indexers))

    def sample_to_plaid(self, sample: Sample) -> Any:
        """Return a sample that has been read already as a `plaid.Sample`.

        Parameters
        ----------
        sample : Sample
            A sample from a split or a stream.

        Returns
        -------
        plaid.Sample
            It shares the sample's trees, which are not copied.

        Raises
        ------
        UsageError
            If PLAID is not installed.

        Examples
        --------
        >>> splits, converters = simshard.init_from_disk("dataset")
        >>> converters["test"].sample_to_plaid(splits["test"][0]).get_field("pressure", time=0.0)
        array([40., 41., 42.])
        """
        return sample.to_plaid()

    def sample_to_dict(self, sample: Sample) -> ByTime:
        """Return a sample that has been read already as a dict of its values by time and path.

        Parameters
        ----------
        sample : Sample
            A sample from a split or a stream.

        Returns
        -------
        dict
            For each time, a dict from each node's path to its array, or to None.

        Examples
        --------
        >>> splits, converters = simshard.init_from_disk("dataset")
        >>> converters["test"].sample_to_dict(splits["test"][0])[0.0]["Global/mach"]
        array([0.4])
        """
        return {t: {path: node[1] for path, node in walk(tree)} for t, tree in sample.data.items()}

    def plaid_to_dict(self, plaid_sample: Any) -> FlatDict:
        """Return a `plaid.Sample` in PLAID's flat form, and warn of what that form changes.

        Parameters
        ----------
        plaid_sample : plaid.Sample
            The sample to flatten.

        Returns
        -------
        dict
            By path, all time steps in one array, and under `<path>_times` the time, start and end
            of each step. The dataset's features that the sample lacks are None.

        Raises
        ------
        SampleError
            If the flat form cannot hold the sample, as when a dtype changes in time.

        Examples
        --------
        >>> splits, converters = simshard.init_from_disk("dataset")
        >>> converter = converters["train"]
        >>> flat = converter.plaid_to_dict(converter.to_plaid(splits["train"], 0))
        >>> flat["Base_2_2/Zone/VertexFields/pressure"]
        array([0., 1., 2., 3., 4., 5.])
        >>> flat["Base_2_2/Zone/VertexFields/pressure_times"].tolist()
        [0.0, 0.0, 3.0, 0.5, 3.0, 6.0]
        """
        absent: FlatDict = dict.fromkeys(sorted(self.variable_features))
        return absent | to_flat(plaid_sample.data, self._types)

    def _read(
        self,
        dataset: Split,
        idx: SupportsIndex,
        features: Iterable[str] | None,
        indexers: Indexers | None,
    ) -> Sample:
        return read_indexed(dataset, idx, paths_with_meshes(features, self._types), indexers)


def init_from_disk(
    local_dir: str | PathLike[str], splits: Iterable[str] | None = None
) -> tuple[dict[str, Split], dict[str, Converter]]:
    """Open a dataset as PLAID's function of this name does, with a converter for each split.

    Parameters
    ----------
    local_dir : str or path
        The dataset's folder.
    splits : iterable of str, optional
        The names of the splits to open. By default all are opened.

    Returns
    -------
    splits : dict of Split
        The splits by name.
    converters : dict of Converter
        A converter for each of them.

    Raises
    ------
    UsageError
        If the folder has no dataset.
    KeyError
        If a split is unknown.

    Examples
    --------
    >>> splits, converters = simshard.init_from_disk("dataset", splits=["test"])
    >>> splits
    {'test': <Split 'test': 2 samples>}
    >>> converters["test"].to_dict(splits["test"], 1)[0.0]["Global/mach"]
    array([0.5])
    """
    dataset = open_dataset(local_dir)
    names = [splits] if isinstance(splits, str) else splits
    chosen = {name: dataset[name] for name in (dataset if names is None else names)}
    return chosen, {name: Converter(split) for name, split in chosen.items()}
