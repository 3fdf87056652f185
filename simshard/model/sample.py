"""`Sample`, which holds one simulation in memory."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from simshard.model.errors import NEEDS_PLAID, SampleError, UsageError
from simshard.model.feature_names import FieldPaths, check_is_name, feature_of_member, names_of
from simshard.model.manifest import KEY
from simshard.model.meshes import editing
from simshard.model.meshes.named_arrays import trees_from_arrays
from simshard.model.naming import with_cgns_names
from simshard.model.times import matching_steps
from simshard.model.tree import Node, walk, with_globals
from simshard.model.tree_index import TreeIndex, value_of_field
from simshard.model.wording import counted, listed


class Keyed(NamedTuple):
    """What makes a sample one of WebDataset's own: its key, and its arrays' members."""

    key: str
    npy_headers: Mapping[str, bytes]  # by the member's name, as it was spelled


class Sample:
    """One simulation: a CGNS tree for each time.

    `sample["pressure"]` is a feature's array at the first time that has it, and `sample["pressure",
    0.5]` is the array at that time, but for rounding. A feature is named by its path, or by any
    tail of it that only one path has. A whole zone's field goes before its patches'. An unknown or
    ambiguous name, or an unknown time, is a `KeyError`. `"pressure" in sample` tells whether
    anything has that name. A name that both a parameter and a field have is a `KeyError` too.
    `sample["U"]` is a new array with the components `U_0`, `U_1` or `U_x`, `U_y` and so on along
    its last axis, and so is `sample["U_*"]`.

    `sample["Cp"] = array` replaces a field, or adds one on the points, the cells or the patch that
    its size fits. A single number or text goes to `Global`. With several time steps, give the time
    too, as in `sample["Cp", 0.5] = array`. `del sample["p"]` removes a field at every time.

    A keyed sample, which was a WebDataset dict, also answers to `"__key__"` and to the names of its
    members, as in `sample["u.npy"]` and `sample["json"]`.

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
    >>> sample = simshard.Sample.from_arrays({"points": [[0.0, 0.0], [1.0, 0.0]]})
    >>> sample["U"] = [[1.0, 2.0], [3.0, 4.0]]
    >>> sample["VertexFields/U_1"], sample["U"].shape
    (array([2., 4.]), (2, 2))
    """

    def __init__(
        self,
        data: dict[float, Node],
        run: str | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        self._data = data
        self._indexes: dict[float, TreeIndex] = {}
        self.run = run
        self.extras: Mapping[str, Any] = {} if extras is None else extras
        self.keyed: Keyed | None = None

    @property
    def data(self) -> dict[float, Node]:
        """The tree of each time.

        Examples
        --------
        >>> list(simshard.open_dataset("dataset")["train"][0].data)
        [0.0, 0.5]
        """
        self._indexes = {}  # The caller may go on to change a tree.
        return self._data

    @data.setter
    def data(self, data: dict[float, Node]) -> None:
        self._data, self._indexes = data, {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_indexes": {}}

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        run: str | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> "Sample":
        """Make a sample from named arrays, by the same rules as for an `.npz` file.

        Parameters
        ----------
        arrays : mapping
            `points` and cells such as `triangles` make the mesh, and `time` lists the times. Any
            other array is a field, and a single number or text is a parameter. A pair such as
            `(("time", "x"), u)` names an array's axes: `time`, `point`, `cell`, `component`, or any
            other word for an axis of a regular grid. `boundaries` maps names to points or faces,
            and any other dict holds the arrays of a zone.
        run : str, optional
            The id of the run that the arrays came from.
        extras : mapping, optional
            Attachments by file name.

        Returns
        -------
        Sample
            A field on a mesh has a feature for each component, such as `U_0` and `U_1`.

        Raises
        ------
        SampleError
            If the arrays do not fit together, or their sizes leave in doubt which axis is which.

        Examples
        --------
        >>> points = [[0.0, 0.0], [1.0, 0.0]]
        >>> sample = simshard.Sample.from_arrays({"points": points, "p": [1.5, 2.5]}, run="a")
        >>> sample["p"], sample["CoordinateX"]
        (array([1.5, 2.5]), array([0., 1.]))
        >>> u = ("x", "time"), [[1, 2], [3, 4]]
        >>> sample = simshard.Sample.from_arrays({"time": [0, 5], "x": [0.0, 0.1], "u": u})
        >>> sample["u", 5], sample["CoordinateX"]
        (array([2, 4]), array([0. , 0.1]))
        """
        trees = trees_from_arrays(arrays)
        return cls({time: with_cgns_names(tree) for time, tree in trees.items()}, run, extras)

    def with_data(self, data: dict[float, Node], run: str | None) -> "Sample":
        """Internal: return a sample with other trees and run, and this one's extras and key."""
        sample = Sample(data, run, self.extras)
        sample.keyed = self.keyed
        return sample

    @property
    def times(self) -> list[float]:
        """The sample's times, in increasing order.

        Examples
        --------
        >>> simshard.open_dataset("dataset")["train"][0].times
        [0.0, 0.5]
        """
        return sorted(self._data)

    @property
    def features(self) -> list[str]:
        """The path of every data array that the sample has at any time.

        Examples
        --------
        >>> sample = simshard.open_dataset("dataset")["train"][0]
        >>> [path for path in sample.features if "Fields" in path]
        ['Base_2_2/Zone/VertexFields/pressure']
        """
        nodes = (item for time in self.times for item in walk(self._data[time]))
        return list(dict.fromkeys(path for path, node in nodes if node[3] == "DataArray_t"))

    def __contains__(self, name: str) -> bool:
        if self.keyed and (name == KEY or name in self.extras):
            return True
        return isinstance(name, str) and self._first_with(name, self.times) is not None

    def __getitem__(self, key: str | tuple[str, float]) -> Any:
        name, times = self._name_and_times(key)
        if self.keyed and (name == KEY or name in self.extras):
            return self.keyed.key if name == KEY else self.extras[name]
        if self.keyed and name.lower() in map(str.lower, self.keyed.npy_headers):
            name = feature_of_member(name)
        if not (index := self._first_with(name, times)):
            raise self._unknown(name, times)
        field = index.one(name)
        return self._value_of(field, index.nodes(field))

    def __setitem__(self, key: str | tuple[str, float], value: Any) -> None:
        name, times = self._to_change(key)
        is_single = isinstance(value, str) or np.size(value) == 1
        # A parameter is kept at the first time alone.
        later = (TreeIndex(self._tree(time)) for time in times[1:])
        if any(not is_single or editing.would_replace(index, name) for index in later):
            raise SampleError(
                f"the sample has {len(times):,} time steps, so say which one is meant, as in "
                f'sample["{name}", {times[0]!r}] = ...'
            )
        tree = editing.copy_of(self._tree(times[0]))
        editing.set_field(tree, times[0], name, value)
        self.data = self.data | {times[0]: tree}

    def __delitem__(self, key: str | tuple[str, float]) -> None:
        name, times = self._to_change(key)
        trees = {time: editing.copy_of(self._tree(time)) for time in times}
        if not editing.delete_field(trees.values(), name):
            raise self._unknown(name, times)
        self.data = self.data | trees

    def _name_and_times(self, key: str | tuple[str, float]) -> tuple[str, list[float]]:
        name, times = (
            (key[0], [self._own_time(key[1])]) if isinstance(key, tuple) else (key, self.times)
        )
        check_is_name(name)
        if len(self._data) > 1 and "/" not in name:
            # A parameter lies in the first step alone, which may lack the field of its name.
            steps = {min(self._data), max(self._data), *times[:1]} & self._data.keys()
            first, *others = (self._index_at(time, name).names for time in steps)
            first.check_not_shared(name, *others)
        return name, times

    def _own_time(self, time: float) -> float:
        """Return the sample's time that is `time` but for rounding, or else `time` itself."""
        if time in self._data or not isinstance(time, Real):
            return time
        (step,) = matching_steps(times := self.times, [time])
        return time if step is None else times[step]

    def _to_change(self, key: str | tuple[str, float]) -> tuple[str, list[float]]:
        name, times = self._name_and_times(key)
        if self.keyed:
            raise UsageError("A keyed sample's members are stored as they are, and cannot change.")
        if not times:
            raise SampleError("the sample has no time steps")
        return name, times

    def _tree(self, time: float) -> Node:
        if time not in self._data:
            raise KeyError(f"no time {time!r}; the times are {listed(self.times)}")
        return self._data[time]

    def _index_at(self, time: float, name: str) -> TreeIndex:
        """Return the index of one step, which is made again if it is out of date for a name."""
        index = self._indexes.get(time)
        if not (index and index.is_current(self._tree(time), name)):
            index = self._indexes[time] = TreeIndex(self._tree(time))
        return index

    def _first_with(self, name: str, times: list[float]) -> TreeIndex | None:
        """Return the index of the first of these times at which a name stands for something."""
        had_indexes, last_resort = bool(self._indexes), None
        for time in times:
            index = self._index_at(time, name)
            if index.has(name):
                if len(times) == 1 or not index.names.is_last_resort(name):
                    return index
                last_resort = last_resort or index
        if had_indexes and not last_resort:
            self._indexes = {}  # A node may have been given this name since.
            return self._first_with(name, times)
        return last_resort

    def _value_of(self, field: FieldPaths, nodes: list[Node]) -> Any:
        return value_of_field(field, nodes)

    def _unknown(self, name: str, times: list[float]) -> KeyError:
        if len(times) < len(self._data) and name in self:
            return KeyError(f'no feature "{name}" at time {times[0]!r}')
        return names_of([*self.features, *(self.extras if self.keyed else ())]).unknown(name)

    def to_pyvista(self, time: float | None = None) -> Any:
        """Return one time step as PyVista's blocks, to plot or to filter.

        Parameters
        ----------
        time : float, optional
            The time of the step. By default it is the last.

        Returns
        -------
        pyvista.MultiBlock
            A block for each zone and for each of its patches, with their fields, and vectors
            whole. The values in `Global` are field data. All arrays are copies.

        Raises
        ------
        UsageError
            If PyVista is not installed.

        Examples
        --------
        >>> sample = simshard.open_dataset("dataset")["train"][0]
        >>> sample["predicted", 0.5] = sample["pressure", 0.5] + 1
        >>> sample.to_pyvista()["Zone"]["predicted"].tolist()
        [4.0, 5.0, 6.0]
        """
        try:
            import pyvista
        except ImportError as error:
            raise UsageError(
                'This needs PyVista. Install it with: pip install "simshard[pyvista]"'
            ) from error
        from simshard.model.vtk.blocks import multi_block

        tree = self._tree(self.times[-1] if time is None else self._own_time(time))
        return pyvista.wrap(multi_block(tree, self.data[self.times[0]]))

    def to_plaid(self) -> Any:
        """Return the sample as a `plaid.Sample`.

        Returns
        -------
        plaid.Sample
            It shares this sample's trees, which are not copied. A keyed sample's arrays become
            globals.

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
        for time, (name, value, nodes, label) in self.data.items() if self.keyed else ():
            arrays = {node[0]: node[1] for node in nodes if node[3] == "DataArray_t"}
            bases = [node for node in nodes if node[0] not in arrays]
            sample.data[time] = with_globals([name, value, bases, label], time, arrays)
        return sample

    def __repr__(self) -> str:
        contents = f"{counted(len(self.data), 'time step')}, {counted(len(self.features), 'array')}"
        if self.keyed:
            contents = listed([*self.features, *self.extras])
        return f"<Sample {self.run!r}: {contents}>"
