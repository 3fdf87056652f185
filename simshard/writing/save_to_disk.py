"""`save_to_disk`, which checks PLAID's arguments and passes them to the writer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from simshard.config.loader import validated
from simshard.config.settings import Sharding
from simshard.execution import progress
from simshard.execution.executors import Executor, ProcessExecutor, construct, stopping
from simshard.model.errors import UsageError
from simshard.model.manifest import Layout, Metadata, check_split_name
from simshard.store.local import LocalStore
from simshard.writing.save import ById, save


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
    generators: Mapping[str, Callable[[], Iterable[Any]]] | None = None,
    layout: Layout = "sharded",
    shard_size: int | str = "512MB",
    share_meshes: bool = True,
    compression: Literal["none", "gzip"] = "none",
) -> None:
    """Write samples as a new dataset, exactly as they are given.

    It takes the arguments of PLAID's function of this name. It needs no Prefect server and applies
    no physics checks. Every shard is read back before the dataset appears, all at once.

    Parameters
    ----------
    output_folder : str or path
        A new or empty folder, or a dataset if `overwrite` is set.
    sample_constructor : callable, optional
        Takes an id and returns a sample: anything whose `.data` maps time to a CGNS tree. It is
        called once for each id, and again only if its shard does not read back.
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
        samples. It runs once, in this process.
    layout : {"sharded", "single"}, default "sharded"
        "single" writes one tar for each split, and ignores `shard_size`.
    shard_size : int or str, default "512MB"
        The size of the largest shard. A larger sample gets a shard of its own.
    share_meshes : bool, default True
        Store a mesh that several samples have only once in each shard.
    compression : {"none", "gzip"}, default "none"
        "gzip" trades time for space.

    Raises
    ------
    UsageError
        If an argument is wrong, or the folder cannot be used.
    SampleError
        If the constructor fails, or a sample cannot be stored.

    Examples
    --------
    >>> ids = {"train": ["run_0.npz", "run_1.npz"], "test": ["run_2.npz"]}
    >>> simshard.save_to_disk("small", simshard.read_run, ids, infos={"license": "mit"})
    >>> simshard.open_dataset("small")
    <Dataset, version 1; train: 2, test: 1>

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
    if generators is None:
        splits: dict[str, Any] = _by_id(sample_constructor, ids, in_workers=num_proc > 1)
    elif sample_constructor is None and ids is None:
        splits = _generated(generators)
    else:
        raise UsageError("Give either generators, or sample_constructor and ids.")
    try:
        splits = {check_split_name(str(name)): samples for name, samples in splits.items()}
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    executor = ProcessExecutor(num_proc, sample_constructor) if num_proc > 1 else Executor()
    with stopping(executor), progress.showing(verbose):
        save(LocalStore(output_folder), splits, metadata, limits, executor, overwrite)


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
    return {name: _plain(each) for name, each in plain.items()}


def _by_id(constructor: Any, ids: Any, in_workers: bool) -> dict[str, ById]:
    if not callable(constructor):
        raise UsageError(
            "sample_constructor must be a function from an id to a sample. "
            "For functions that yield samples, use generators=."
        )
    if not isinstance(ids, Mapping) or not ids:
        raise UsageError('ids must map each split to its ids, as in {"train": range(100)}.')
    for split, keys in ids.items():
        if isinstance(keys, str) or not (hasattr(keys, "__len__") and hasattr(keys, "__getitem__")):
            raise UsageError(f"ids[{split!r}] must be a sequence, not {type(keys).__name__}.")
    build = construct if in_workers else constructor
    return {split: ById(build, list(keys)) for split, keys in ids.items()}


def _generated(generators: Any) -> dict[str, Iterator[Any]]:
    def samples(generator: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        yield from generator()

    if not (
        isinstance(generators, Mapping) and generators and all(map(callable, generators.values()))
    ):
        raise UsageError("generators must map each split to a function that yields its samples.")
    return {split: samples(generator) for split, generator in generators.items()}
