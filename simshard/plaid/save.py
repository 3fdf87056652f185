"""`save_to_disk`, with PLAID's arguments."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

from simshard.model.config import Sharding
from simshard.model.config_file import validated
from simshard.model.errors import UsageError
from simshard.model.manifest import Metadata, check_split_name
from simshard.stages import progress
from simshard.stages.executors import Executor, ProcessExecutor
from simshard.stages.save import save
from simshard.store.folder import Folder


def save_to_disk(
    output_folder: str | PathLike[str],
    sample_constructor: Callable[[Any], Any],
    ids: Mapping[str, Sequence[Any]],
    infos: Any = None,
    backend: str = "webdataset",
    pb_defs: Mapping[str, Any] | None = None,
    num_proc: int = 1,
    verbose: bool = False,
    overwrite: bool = False,
    *,
    shard_size: int | str = "512MB",
    share_meshes: bool = True,
) -> None:
    """Store `sample_constructor(id)` for each of `ids[split]`, exactly as it is given.

    The constructor is called once per id, in `num_proc` processes if that is above 1. Every shard
    is read back before the dataset appears, all at once. With `overwrite`, a dataset in the folder
    stays whole until then; a folder that holds anything but a dataset is refused.
    """
    if backend != "webdataset":
        raise UsageError(f'simshard writes backend="webdataset"; for {backend!r}, use PLAID.')
    if not callable(sample_constructor):
        raise UsageError("sample_constructor must be a function from an id to a sample.")
    if num_proc < 1:
        raise UsageError(f"num_proc must be 1 or more, not {num_proc}.")
    if not isinstance(pb_defs, Mapping | None):
        raise UsageError("pb_defs must map a name to each problem definition.")
    described = {
        "infos": _plain(infos or {}),
        "problem_definitions": {name: _plain(each) for name, each in (pb_defs or {}).items()},
    }
    metadata = validated(Metadata, described, "save_to_disk")
    limits = validated(
        Sharding, {"shard_size": shard_size, "share_meshes": share_meshes}, "save_to_disk"
    )
    by_split = _checked_ids(ids)
    executor = ProcessExecutor(num_proc) if num_proc > 1 else Executor()
    with progress.showing(verbose):
        folder = Folder(output_folder)
        save(folder, sample_constructor, by_split, metadata, limits, executor, overwrite)


def _plain(value: Any) -> Any:
    """PLAID's `Infos` and `ProblemDefinition` are pydantic models."""
    if not hasattr(value, "model_dump"):
        return value
    return value.model_dump(exclude_none=True, warnings=False)


def _checked_ids(ids: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    if not isinstance(ids, Mapping) or not ids:
        raise UsageError('ids must map each split to its ids, as in {"train": range(100)}.')
    checked = {}
    for split, keys in ids.items():
        if isinstance(keys, str) or not (hasattr(keys, "__len__") and hasattr(keys, "__getitem__")):
            raise UsageError(f"ids[{split!r}] must be a sequence, not {type(keys).__name__}.")
        try:
            checked[check_split_name(str(split))] = list(keys)
        except ValueError as error:
            raise UsageError(f"ids: {error}.") from None
    return checked
