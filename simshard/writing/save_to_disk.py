"""`save_to_disk`, which checks PLAID's arguments and passes them to the writer."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from os import PathLike
from typing import Any, Literal

from simshard.config.loader import validated
from simshard.config.settings import Sharding
from simshard.config.sources import ReadOptions
from simshard.execution import progress
from simshard.execution.executors import Executor, ProcessExecutor, construct, stopping
from simshard.model.errors import UsageError
from simshard.model.manifest import Layout, Metadata, check_split_name
from simshard.model.wording import listed
from simshard.store.local import LocalStore
from simshard.writing.build import GeneratorCall
from simshard.writing.save import ByCalls, ById, SplitSamples, save

_LISTS = "shards_ids"
_IN_TURN = (
    "The generators run in this process, and num_proc only packs the shards. To run them in "
    'parallel, give gen_kwargs={split: {"shards_ids": [ids, ids, ...]}}.'
)


def save_to_disk(
    output_folder: str | PathLike[str],
    sample_constructor: Callable[[Any], Any] | None = None,
    ids: Mapping[str, Sequence[Any]] | None = None,
    infos: Any = None,
    backend: str = "webdataset",
    pb_defs: Any = None,
    num_proc: int = 1,
    verbose: bool = False,
    overwrite: bool = False,
    *,
    generators: Mapping[str, Callable[..., Iterable[Any]]] | None = None,
    gen_kwargs: Mapping[str, Mapping[str, Any]] | None = None,
    worker_initializer: Callable[[], object] | None = None,
    layout: Layout = "sharded",
    shard_size: int | str = "512MB",
    share_meshes: bool = True,
    compression: Literal["none", "gzip"] = "none",
    schema: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """Write samples as a new dataset, exactly as they are given.

    It takes the arguments of PLAID's function of this name. It needs no Prefect server. It
    quarantines nothing, and warns of NaNs, outliers and samples that several splits share. Every
    shard is read back before the dataset appears, all at once.

    Parameters
    ----------
    output_folder : str or path
        A new or empty folder, or a dataset if `overwrite` is set.
    sample_constructor : callable, optional
        Takes an id and returns a sample: a dict of named arrays, a PyVista mesh or `MultiBlock`,
        an `xarray.Dataset`, a WebDataset dict with a `__key__`, or anything whose `.data` maps time
        to a CGNS tree. It is called once for each id, and again only if its shard does not read
        back, or if all processes begin with the same values, which may be copied random numbers.
    ids : mapping, optional
        A sequence of ids for each split, as in `{"train": range(100)}`.
    infos : dict or plaid.Infos, optional
        Facts about the dataset, such as `owner` and `license`.
    backend : str, default "webdataset"
        No other value is accepted.
    pb_defs : dict or plaid.ProblemDefinition, optional
        Problem definitions by name, or a single one, which is then called `default`.
    num_proc : int, default 1
        The number of processes. With 1, the constructor runs in this process.
    verbose : bool, default False
        Show progress bars.
    overwrite : bool, default False
        Replace the folder's dataset and its history. The old one stays whole until the new one is
        committed.
    generators : mapping, optional
        In place of `sample_constructor` and `ids`: for each split, a function that yields its
        samples. Without `shards_ids` it runs once, in this process.
    gen_kwargs : mapping, optional
        For each split, the keyword arguments of its generator. If `shards_ids` is among them, as a
        list of lists of ids, the generator is called with `shards_ids=[ids]` for each list, in the
        workers. The samples are in the order of the lists.
    worker_initializer : callable, optional
        It is called once in each process that builds samples, before the first.
    layout : {"sharded", "single"}, default "sharded"
        "single" writes one tar for each split, and ignores `shard_size`.
    shard_size : int or str, default "512MB"
        The size of the largest shard. A larger sample gets a shard of its own.
    share_meshes : bool, default True
        Store a mesh that several samples have only once in each shard.
    compression : {"none", "gzip"}, default "none"
        "gzip" trades time for space.
    schema : mapping, optional
        The `axes`, `components` and `units` of features, by name or pattern, as in the
        configuration: `{"u": {"axes": ["time", "x"], "units": "m/s"}}`.

    Raises
    ------
    UsageError
        If an argument is wrong, or the folder cannot be used.
    SampleError
        If the constructor fails, a sample cannot be stored, a key repeats in a split, or samples
        repeat because each process has a copy of one random generator.

    Examples
    --------
    >>> ids = {"train": ["run_0.npz", "run_1.npz"], "test": ["run_2.npz"]}
    >>> simshard.save_to_disk("small", simshard.read_run, ids, infos={"license": "mit"})
    >>> simshard.open_dataset("small")
    <Dataset, version 1; train: 2, test: 1>

    WebDataset's own samples keep their keys and members:

    >>> def build(number):
    ...     return {"__key__": f"s{number}", "u.npy": np.ones(3), "cls": number}
    >>> simshard.save_to_disk("keyed", build, {"train": range(4)})
    >>> simshard.open_dataset("keyed")["train"][3]["cls"]
    3

    With a generator:

    >>> train = simshard.open_dataset("dataset")["train"]
    >>> simshard.save_to_disk("fast", generators={"train": lambda: train.where("mach > 0.15")})
    >>> simshard.open_dataset("fast")
    <Dataset, version 1; train: 2>
    """
    if backend != "webdataset":
        raise UsageError(f'simshard writes backend="webdataset"; for {backend!r}, use PLAID.')
    if num_proc < 1:
        raise UsageError(f"num_proc must be 1 or more, not {num_proc}.")
    described = {"infos": _plain(infos or {}), "problem_definitions": _definitions(pb_defs or {})}
    metadata = validated(Metadata, described, "save_to_disk")
    sharding = {
        "layout": layout,
        "shard_size": shard_size,
        "share_meshes": share_meshes,
        "compression": compression,
    }
    limits = validated(Sharding, sharding, "save_to_disk")
    declared = validated(ReadOptions, {"schema": schema or {}}, "save_to_disk").schema
    if not (worker_initializer is None or callable(worker_initializer)):
        raise UsageError("worker_initializer must be a function without arguments.")
    splits: dict[str, SplitSamples]
    if generators is None and gen_kwargs is None:
        constructor, splits = sample_constructor, _by_id(sample_constructor, ids, num_proc > 1)
    elif sample_constructor is None and ids is None:
        constructor, splits = _generated(generators, gen_kwargs or {}, num_proc > 1)
    else:
        raise UsageError(
            "Give either generators, or sample_constructor and ids. gen_kwargs is for generators."
        )
    try:
        splits = {check_split_name(str(name)): samples for name, samples in splits.items()}
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    is_parallel = [num_proc > 1 and isinstance(split, ById | ByCalls) for split in splits.values()]
    executor = Executor()
    if any(is_parallel):
        executor = ProcessExecutor(num_proc, constructor, worker_initializer)
    elif num_proc > 1:
        warnings.warn(_IN_TURN, stacklevel=2)
        executor = ProcessExecutor(num_proc)
    with stopping(executor), progress.showing(verbose):
        if worker_initializer and not all(is_parallel):
            worker_initializer()
        folder = LocalStore(output_folder)
        found = save(folder, splits, metadata, limits, executor, overwrite, declared)
    for warning in found:
        warnings.warn(warning, stacklevel=2)


def _plain(value: Any) -> Any:
    """Return a pydantic model, such as PLAID's `Infos`, as a dict, and anything else as it is."""
    if not hasattr(value, "model_dump"):
        return value
    return value.model_dump(exclude_none=True, warnings=False)


def _definitions(pb_defs: Any) -> Any:
    plain = _plain(pb_defs)
    if not isinstance(plain, Mapping):
        raise UsageError("pb_defs must be a problem definition, or map a name to each of several.")
    if "input_features" in plain:
        return {"default": plain}
    return {name: _plain(definition) for name, definition in plain.items()}


def _by_id(constructor: Any, ids: Any, in_workers: bool) -> dict[str, SplitSamples]:
    if not callable(constructor):
        raise UsageError(
            "sample_constructor must be a function from an id to a sample. "
            "For functions that yield samples, use generators=."
        )
    if not isinstance(ids, Mapping) or not ids:
        raise UsageError('ids must map each split to its ids, as in {"train": range(100)}.')
    for split, keys in ids.items():
        if not _is_sequence(keys):
            raise UsageError(f"ids[{split!r}] must be a sequence, not {type(keys).__name__}.")
    build = construct if in_workers else constructor
    return {split: ById(build, list(keys)) for split, keys in ids.items()}


def _is_sequence(value: Any) -> bool:
    is_sized = hasattr(value, "__len__") and hasattr(value, "__getitem__")
    return is_sized and not isinstance(value, str)


def _generated(
    generators: Any, gen_kwargs: Any, in_workers: bool
) -> tuple[Callable[[Any], Any] | None, dict[str, SplitSamples]]:
    """Return the function that the workers are to call, if they have work, and the splits."""
    if not (
        isinstance(generators, Mapping) and generators and all(map(callable, generators.values()))
    ):
        raise UsageError("generators must map each split to a function that yields its samples.")
    if not isinstance(gen_kwargs, Mapping) or not all(
        split in generators and isinstance(given, Mapping) for split, given in gen_kwargs.items()
    ):
        raise UsageError(
            f"gen_kwargs must map splits of generators ({listed(generators)}) to keyword "
            f'arguments, as in {{"train": {{"{_LISTS}": [[0, 1], [2, 3]]}}}}.'
        )
    bound: dict[str, Callable[..., Iterable[Any]]] = {}
    call = partial(_call_generator, bound)
    splits: dict[str, SplitSamples] = {}
    for split, generator in generators.items():
        arguments = dict(gen_kwargs.get(split, {}))
        if _LISTS in arguments:
            calls = _calls(split, arguments.pop(_LISTS))
            bound[split] = partial(generator, **arguments)
            splits[split] = ByCalls(construct if in_workers else call, calls)
        else:
            splits[split] = _lazily(partial(generator, **arguments))
    return call if bound else None, splits


def _calls(split: str, lists: Any) -> list[GeneratorCall]:
    if not (_is_sequence(lists) and all(map(_is_sequence, lists))):
        raise UsageError(
            f"gen_kwargs[{split!r}][{_LISTS!r}] must be a list of lists of ids, "
            "as in [[0, 1], [2, 3]]."
        )
    firsts = accumulate(map(len, lists), initial=0)
    return [
        GeneratorCall(number, (split, ids), first, len(ids))
        for number, (ids, first) in enumerate(zip(lists, firsts, strict=False))
    ]


def _call_generator(
    generators: Mapping[str, Callable[..., Iterable[Any]]], argument: tuple[str, Any]
) -> Iterable[Any]:
    split, ids = argument
    return generators[split](shards_ids=[ids])


def _lazily(generator: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    yield from generator()
