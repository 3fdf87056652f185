"""`Batch`, the items of one training step."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.sample import Sample
from simshard.model.times import fit_float32
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.reading.arrays.clouds import coordinates_of, zone_of
from simshard.reading.selection import select_paths
from simshard.training.shapes.features import FeatureDict, OffsetDict
from simshard.training.shapes.geometry import INTERIOR
from simshard.training.shapes.nodes import Context, Nodes

NEEDS_TORCH = "This needs PyTorch. Install it with: pip install torch"


@dataclass
class Batch:
    """The items of one training step, as numpy arrays until `to` makes tensors of them.

    Get one from a `Loader`; the constructor is not public. `batch[name]` is `batch.arrays[name]`,
    and `len(batch)` is the number of items. The dicts below have paths as keys, and also take any
    name that a `Sample` takes. `batch["U"]` is a new array with a vector's components along its
    last axis.

    `points`, `edge_index` and `node_types` read the mesh when they are first asked for, whether or
    not it is among the features.

    Attributes
    ----------
    runs : list of str
        Each item's run id.
    valid : array of bool
        False for an item that is only a copy to fill the batch. Leave it out of a loss.
    times : array
        A row for each item with its times, padded with NaN.
    sources : array of int
        For each item, the index of its split in a mixture, or else 0.
    arrays : dict
        Each feature's array. Its shape is (item, step, node, ...) with `collate="pad"`, and (step,
        nodes of all items, ...) with "concat". Parameters and a static mesh have no step axis. Nor
        has any feature if all samples have one step and there is no `window`.
    inputs, outputs : dict
        With a `problem`: the arrays of its inputs and of its outputs.
    masks : dict
        With "pad": an array of the same shape for each feature, which is false at the padding.
    offsets : dict
        With "concat": for each feature, item `i` is `offsets[i]:offsets[i + 1]` on the node axis.
    samples : list of Sample
        With `collate=None`: the items as samples. There are then no arrays.
    context : object
        Internal: what the batch needs to find its items' meshes.

    Examples
    --------
    >>> train = simshard.open_dataset("dataset")["train"]
    >>> batch = next(iter(train.loader(batch_size=2, shuffle=False)))
    >>> batch.runs, batch["pressure"].shape, batch["mach"].shape
    (['run_0', 'run_1'], (2, 2, 3), (2, 1))
    >>> batch = next(iter(train.loader(batch_size=2, collate="concat")))
    >>> batch["pressure"].shape, batch.offsets["pressure"]
    ((2, 6), array([0, 3, 6]))
    """

    runs: list[str]
    valid: Any
    times: Any
    sources: Any
    arrays: FeatureDict[Any] = field(default_factory=FeatureDict)
    inputs: FeatureDict[Any] = field(default_factory=FeatureDict)
    outputs: FeatureDict[Any] = field(default_factory=FeatureDict)
    masks: FeatureDict[Any] = field(default_factory=FeatureDict)
    offsets: FeatureDict[Any] = field(default_factory=OffsetDict)
    samples: list[Sample] = field(default_factory=list)
    context: Context = field(default_factory=Context)

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    @property
    def points(self) -> Any:
        """The positions of the fields' values, with the coordinates on the last axis.

        They are the cells' centres for cell fields. They have a time axis only if the mesh moves.

        Examples
        --------
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> batch = next(iter(train.loader(features="pressure")))
        >>> batch.points.shape
        (4, 3, 2)
        """
        return self._nodes().positions().array

    @property
    def weights(self) -> Any:
        """For each item, N / k: how many of the run's points each of its points stands for.

        It is 1 without `points=`.

        Examples
        --------
        >>> clouds = map(simshard.transforms.point_cloud, simshard.open_dataset("dataset")["test"])
        >>> simshard.save_to_disk("clouds", generators={"test": lambda: clouds})
        >>> test = simshard.open_dataset("clouds")["test"]
        >>> next(iter(test.loader(points=2))).weights
        array([1.5, 1.5])
        """
        return self._nodes().weights()

    @property
    def indices(self) -> Any:
        """With `points=`, the index of each point among those that its sample has.

        Examples
        --------
        >>> clouds = map(simshard.transforms.point_cloud, simshard.open_dataset("dataset")["test"])
        >>> simshard.save_to_disk("clouds", generators={"test": lambda: clouds})
        >>> test = simshard.open_dataset("clouds")["test"]
        >>> batch = next(iter(test.loader(points=2, shuffle=False)))
        >>> batch["pressure"][0, 0].tolist() == test[0]["pressure"][batch.indices[0]].tolist()
        True
        """
        return self._nodes().indices()

    @property
    def edge_index(self) -> Any:
        """With `collate="concat"`, the edges as (2, edges), each in both directions.

        The nodes are those of `points`, counted from 0 across the batch. Points are joined along
        the edges of their cells, and cells across their faces.

        Examples
        --------
        >>> test = simshard.open_dataset("dataset")["test"]
        >>> next(iter(test.loader(collate="concat"))).edge_index
        array([[0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5],
               [1, 2, 0, 2, 0, 1, 4, 5, 3, 5, 3, 4]])
        """
        return self._nodes().edges()

    @property
    def node_types(self) -> Any:
        """For each of `points`, the index in `node_type_names` of the boundary that it lies on.

        Examples
        --------
        >>> test = simshard.open_dataset("dataset")["test"]
        >>> next(iter(test.loader(collate="concat"))).node_types
        array([0, 0, 0, 0, 0, 0])
        """
        return self._nodes().types()

    @property
    def node_type_names(self) -> list[str]:
        """The name `interior`, and then those of all the dataset's boundaries, sorted.

        Examples
        --------
        >>> next(iter(simshard.open_dataset("dataset")["test"].loader())).node_type_names
        ['interior']
        """
        return [INTERIOR, *self._nodes().geometry.boundaries]

    def part(self, name: str) -> "Batch":
        """Return the batch with only the features below one node, and those that lie in no zone.

        Parameters
        ----------
        name : str
            A zone such as `wing`, or a group of fields such as `CellCenterFields`.

        Returns
        -------
        Batch
            It shares this batch's arrays.

        Examples
        --------
        >>> batch = next(iter(simshard.open_dataset("dataset")["test"].loader()))
        >>> list(batch.part("VertexFields"))
        ['Base_2_2/Zone/VertexFields/pressure', 'Global/mach']
        """
        types = self._nodes().geometry.specs.types
        kept = select_paths([name], types)
        zones = sorted({zone for path in kept if (zone := zone_of(path, types))})
        if self.context.rows:
            kept.update(path for zone in zones for path in coordinates_of(zone, types))
        narrowed: dict[str, Any] = {
            key: type(own)({p: a for p, a in own.items() if p in kept or not zone_of(p, types)})
            for key, own in vars(self).items()
            if isinstance(own, FeatureDict)
        }
        return replace(self, context=replace(self.context, zones=zones, from_mesh={}), **narrowed)

    def stack(self, names: Iterable[str], channels_first: bool | None = None) -> Any:
        """Return features as the channels of one array.

        Parameters
        ----------
        names : iterable of str
            The features, in the order of their channels. `"points"` stands for `batch.points`. A
            parameter is repeated at every point, and what has no time axis at every step.
        channels_first : bool, optional
            Put the channels before the points. By default they are so on a grid, as in (item,
            channel, height, width), and otherwise last. A time axis comes before both.

        Returns
        -------
        array or tensor
            Its dtype is that of the floating-point fields, if there are any.

        Raises
        ------
        KeyError
            If a name is unknown or ambiguous.
        UsageError
            If the fields do not lie on the same points.

        Examples
        --------
        >>> batch = next(iter(simshard.open_dataset("dataset")["train"].loader(times=-1)))
        >>> batch.stack(["points", "mach", "pressure"]).shape
        (4, 3, 4)
        """
        return self._nodes().stack(names, channels_first)

    def to_pyg(self, x: Iterable[str] | None = None, y: Iterable[str] | None = None) -> Any:
        """With `collate="concat"`, return the items as a batch of torch_geometric's graphs.

        Parameters
        ----------
        x, y : iterable of str, optional
            The features to `stack` as the nodes' inputs and targets. By default they are the
            problem's. Without a problem, `x` is every field on the nodes and every parameter
            that is not in `y`, and whose origin in the schema is not "mesh".

        Returns
        -------
        torch_geometric.data.Batch
            It has `x`, `y`, `pos`, `edge_index`, `node_type` and `valid`. The nodes are on the
            first axis, and any steps on the second. A `y` of parameters has a row for each graph.

        Raises
        ------
        UsageError
            If torch_geometric is not installed, or the loader pads.

        Examples
        --------
        >>> import torch_geometric
        >>> test = simshard.open_dataset("dataset")["test"]
        >>> graphs = next(iter(test.loader(collate="concat"))).to_pyg("mach", "pressure")
        >>> graphs.num_graphs, tuple(graphs.x.shape), tuple(graphs.y.shape)
        (2, (6, 1), (6, 2, 1))
        """
        try:
            from torch_geometric import data
        except ImportError as error:
            raise UsageError(
                "This needs torch_geometric. Install it with: pip install torch_geometric"
            ) from error
        batch = self.to()
        nodes, kinds = batch._nodes(), ("field", "mesh")
        y = nodes.usable(batch.outputs, kinds, ()) if y is None else y
        if x is None and batch.inputs:
            x = nodes.usable(batch.inputs, kinds, ())
        elif x is None:
            x = nodes.usable(batch.arrays, ["field"], y)
            x = [path for path in x if path not in nodes.geometry.specs.describing_mesh]
        return data.Batch.from_data_list([data.Data(**graph) for graph in nodes.graphs(x, y)])

    def _nodes(self) -> Nodes:
        if self.samples:
            raise UsageError("With collate=None, a batch has only its samples.")
        return Nodes(self.context, self.arrays, self.offsets, self.valid)

    def to(self, device: Any = None, dtype: Any = None, *, non_blocking: bool = False) -> "Batch":
        """Return a batch that has torch tensors in place of the arrays.

        Parameters
        ----------
        device : str or torch.device, optional
            Where to put the tensors. As in torch, a dtype may be given here instead.
        dtype : torch.dtype, optional
            The dtype for floating-point arrays. The others keep theirs. So do `times` that float32
            cannot hold, such as seconds since 1970.
        non_blocking : bool, default False
            It is passed to `torch.Tensor.to`.

        Returns
        -------
        Batch
            Arrays that torch has no dtype for, such as text, stay numpy arrays. `runs` and
            `samples` stay as they are.

        Raises
        ------
        UsageError
            If PyTorch is not installed.

        Examples
        --------
        >>> import torch
        >>> train = simshard.open_dataset("dataset")["train"]
        >>> batch = next(iter(train.loader())).to("cpu", torch.float32)
        >>> batch["pressure"].dtype, batch.valid.dtype
        (torch.float32, torch.bool)
        """
        try:
            import torch
        except ImportError as error:
            raise UsageError(NEEDS_TORCH) from error
        if isinstance(device, torch.dtype):
            device, dtype = None, device

        def moved(value: Any) -> Any:
            if isinstance(value, np.ndarray) and not fits_torch(value):
                return value
            tensor = torch.as_tensor(value)
            wanted = dtype if tensor.is_floating_point() else None
            if value is self.times and dtype == torch.float32 and not fit_float32(tensor.cpu()):
                wanted = None
            return tensor.to(device, wanted, non_blocking=non_blocking)

        batch = converted(self, moved)
        batch.context.float_dtype = dtype or batch.context.float_dtype
        return TensorBatch(**{own.name: getattr(batch, own.name) for own in fields(batch)})

    def __repr__(self) -> str:
        shapes = (f"{path.rpartition('/')[2]}: {tuple(self[path].shape)}" for path in self)
        return f"<Batch of {len(self)}; {listed(shapes) if self.arrays else 'samples'}>"


@MutableMapping.register
class TensorBatch(Batch):
    """A batch of tensors.

    Lightning's `self.log` takes the batch size from the values of a mapping, and finds none in
    anything else that can be iterated over. Torch copies a mutable mapping and updates the copy,
    where it would make a dict of any other.
    """

    def items(self) -> Iterable[tuple[str, Any]]:
        """Internal: return the paths with their tensors."""
        return self.arrays.items()

    def update(self, tensors: Mapping[str, Any]) -> None:
        """Internal: replace tensors, but not in a batch that this is a copy of."""
        for key in ("arrays", "inputs", "outputs"):
            own = getattr(self, key)
            setattr(self, key, FeatureDict({path: tensors.get(path, own[path]) for path in own}))

    def values(self) -> list[Any]:
        """Internal: return what Lightning is to take the batch size from."""
        return [self.valid]


def fits_torch(array: Array) -> bool:
    """Return whether torch has a dtype for the array."""
    return array.dtype.kind in "biufc" and array.dtype not in (np.longdouble, np.clongdouble)


def converted(batch: Batch, convert: Callable[[Any], Any]) -> Batch:
    """Return a copy of the batch with `convert` applied to each array.

    An array that is also among the inputs or outputs is converted only once.
    """
    result: Batch = _converted(batch, convert, {})
    return result


def _converted(value: Any, convert: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    if isinstance(value, Batch | Context):
        own = {e.name: _converted(getattr(value, e.name), convert, done) for e in fields(value)}
        return replace(value, **own)
    if isinstance(value, dict):
        return type(value)({key: _converted(own, convert, done) for key, own in value.items()})
    if id(value) not in done:
        done[id(value)] = convert(value) if hasattr(value, "shape") else value
    return done[id(value)]
