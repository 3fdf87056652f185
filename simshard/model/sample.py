"""`Sample`, which holds one simulation in memory."""

from collections.abc import Mapping
from typing import Any

from simshard.model.errors import NEEDS_PLAID, UsageError
from simshard.model.feature_names import check_is_name, find_path, leaf_names
from simshard.model.tree import Array, Node, is_path_or_tail, walk
from simshard.model.wording import counted, did_you_mean, listed


class Sample:
    """One simulation: a CGNS tree for each time.

    `sample["pressure"]` is a feature's array at the first time that has it, and `sample["pressure",
    0.5]` is the array at that time. A feature is named by its path, or by any tail of it that only
    one path has. An unknown or ambiguous name, or an unknown time, is a `KeyError`. `"pressure" in
    sample` tells whether any path ends with that name.

    Parameters
    ----------
    data : dict
        Maps each time to a tree, whose nodes are `[name, array or None, children, type]`.
    run : str, optional
        The id of the run that the sample came from.
    extras : mapping, optional
        Attachments by file name, such as `preview.png` or `solver.txt`.

    Attributes
    ----------
    data, run, extras
        As given, without copying. `extras` is empty if none were given.

    Examples
    --------
    >>> field = ["pressure", np.array([1.0, 2.0]), [], "DataArray_t"]
    >>> tree = ["CGNSTree", None, [["Base", None, [field], "CGNSBase_t"]], "CGNSTree_t"]
    >>> sample = simshard.Sample({0.5: tree}, run="wing")
    >>> sample["pressure"]
    array([1., 2.])
    >>> sample["Base/pressure", 0.5]
    array([1., 2.])
    >>> "density" in sample
    False
    """

    def __init__(
        self,
        data: dict[float, Node],
        run: str | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        self.data = data
        self.run = run
        self.extras: Mapping[str, Any] = {} if extras is None else extras

    @property
    def times(self) -> list[float]:
        """The sample's times, in increasing order.

        Examples
        --------
        >>> simshard.open_dataset("dataset")["train"][0].times
        [0.0, 0.5]
        """
        return sorted(self.data)

    @property
    def features(self) -> list[str]:
        """The path of every data array that the sample has at any time.

        Examples
        --------
        >>> sample = simshard.open_dataset("dataset")["train"][0]
        >>> [path for path in sample.features if "Fields" in path]
        ['Base_2_2/Zone/VertexFields/pressure']
        """
        nodes = (item for time in self.times for item in walk(self.data[time]))
        return list(dict.fromkeys(path for path, node in nodes if node[3] == "DataArray_t"))

    def __contains__(self, name: str) -> bool:
        return any(
            is_path_or_tail(name, path) for tree in self.data.values() for path, _ in walk(tree)
        )

    def __getitem__(self, key: str | tuple[str, float]) -> Array | None:
        name, times = (key[0], [key[1]]) if isinstance(key, tuple) else (key, self.times)
        check_is_name(name)
        for time in times:
            if time not in self.data:
                raise KeyError(f"no time {time!r}; the times are {listed(self.times)}")
            values: dict[str, Array | None] = {
                path: node[1] for path, node in walk(self.data[time])
            }
            if (found := find_path(name, values)) is not None:
                return values[found]
        if name in self:
            raise KeyError(f'no feature "{name}" at time {times[0]!r}')
        raise KeyError(f'no feature "{name}".{did_you_mean(name, leaf_names(self.features))}')

    def to_plaid(self) -> Any:
        """Return the sample as a `plaid.Sample`.

        Returns
        -------
        plaid.Sample
            It shares this sample's trees, which are not copied.

        Raises
        ------
        UsageError
            If PLAID is not installed.

        Examples
        --------
        >>> sample = simshard.open_dataset("dataset")["train"][3]
        >>> float(sample.to_plaid().get_global("mach"))
        0.3
        """
        try:
            import plaid
        except ImportError as error:
            raise UsageError(NEEDS_PLAID) from error
        sample = plaid.Sample()
        sample.data.update(self.data)
        return sample

    def __repr__(self) -> str:
        contents = f"{counted(len(self.data), 'time step')}, {counted(len(self.features), 'array')}"
        return f"<Sample {self.run!r}: {contents}>"
