"""Reading the datasets that the WebDataset backend proposed in PLAID's pull request 306 wrote.

They have no manifest. `data/{split}.tar` holds each sample's variable features, and `constants/`
the rest. A feature's steps lie in one array, and `<path>_times` has (time, start, end) for each.
"""

import io
import json
import math
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from simshard.codec.blocks import STORABLE_KINDS
from simshard.codec.description import Description, MemberInfo
from simshard.codec.flatten import FlatSample, flatten
from simshard.codec.npy import checked_layout, read_header
from simshard.codec.outline import ArraySpec, Outline, once_per_outline
from simshard.config.loader import read_yaml
from simshard.model.errors import DamageError, UsageError
from simshard.model.manifest import check_split_name
from simshard.model.tree import Array, Node, as_characters, child, new_time_node, new_tree
from simshard.store.base import MANIFEST, MAX_SAMPLES, UnlistedFile
from simshard.store.local import LocalStore
from simshard.store.names import sample_key
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import TRAILER, IndexEntry
from simshard.store.shards import ReadableShard
from simshard.store.stored_sample import StoredSample

Values = dict[str, Array | None]

_MAX_HEADER_BYTES = 1 << 14
_NOT_OURS = (
    "This dataset has no catalog or statistics, since simshard did not write it. "
    "Convert it with `simshard ingest`."
)


def is_flattened(folder: Path) -> bool:
    """Return whether the folder is such a dataset, and not one that simshard wrote."""
    infos = folder / "infos.yaml"
    return (
        not any((folder / ours).exists() for ours in (MANIFEST, "index", ".simshard"))
        and infos.is_file()
        and read_yaml(infos).get("storage_backend") == "webdataset"
    )


def flattened_splits(folder: Path) -> dict[str, "FlattenedShard"]:
    """Open each split of such a dataset, by name."""
    types = read_yaml(folder / "cgns_types.yaml")
    try:
        counts = read_yaml(folder / "infos.yaml")["num_samples"].items()
        return {check_split_name(k): FlattenedShard(folder, k, int(n), types) for k, n in counts}
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise DamageError(f"{folder / 'infos.yaml'} has no valid num_samples: {error}") from None


class _Entries(Sequence[IndexEntry]):
    """The entries of samples that are found by their keys alone."""

    def __init__(self, split: str, count: int) -> None:
        self._split, self._count = split, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: Any) -> Any:
        key = sample_key(range(self._count)[position])
        return {"key": key, "run": f"{self._split}/{key}", "start": 0, "end": 0}


class _Arrays(ShardBytes):
    """The bytes of arrays that are in memory already. An array's offset is its number."""

    def __init__(self, raws: list[Array]) -> None:
        super().__init__(io.RawIOBase())
        self._raws = raws

    def read(self, offset: int, size: int) -> Array:
        return self._raws[offset]


class _FlattenedSample(StoredSample):
    """A sample that was rebuilt from the flattened form, with a member for each array."""

    def __init__(self, entry: IndexEntry, flat: FlatSample) -> None:
        raws = [block.raw for own in flat.blocks for block in own.values()]
        entry["members"] = list(range(len(raws)))
        super().__init__(_Arrays(raws), entry, verify=False)
        self.description = Description(entry["run"], *_with_members(flat.outline))

    def as_dict(self) -> NoReturn:
        raise UsageError(_NOT_OURS)


@once_per_outline
def _with_members(outline: Outline) -> tuple[Outline, list[MemberInfo]]:
    """Give each array that is not inline a member. Return the new outline, and the members."""
    members: list[MemberInfo] = []

    def placed(spec: ArraySpec) -> ArraySpec:
        if spec.inline is not None:
            return spec
        dtype = np.dtype(spec.dtype).newbyteorder("<")
        blocks = [(0, math.prod(spec.shape) * dtype.itemsize, "")]
        members.append(MemberInfo(name="", dtype=dtype.str, fortran=spec.fortran, blocks=blocks))
        return spec._replace(member=len(members) - 1, block=0)

    features = [own._replace(specs=tuple(map(placed, own.specs))) for own in outline.features]
    return replace(outline, features=tuple(features)), members


class FlattenedShard(ReadableShard):
    """One split of such a dataset. Its tar is scanned when the first sample is read."""

    def __init__(self, folder: Path, name: str, num_samples: int, types: dict[str, str]) -> None:
        if not 0 <= num_samples <= MAX_SAMPLES:
            raise ValueError(f"it claims {num_samples:,} samples in {name}")
        self._tar, self._split, self.types = folder / "data" / f"{name}.tar", name, types
        file = UnlistedFile(path=self._tar.name, size=0)
        super().__init__(LocalStore(self._tar.parent), file, str(self._tar), num_samples)
        self._constants_folder = folder / "constants" / name
        # Member names cannot be parsed back, since a node's own name may hold "__".
        paths = [path + ending for path in types for ending in ("_times", "")]
        self._paths = {path.replace("/", "__") + ".npy": path for path in paths}

    def entries(self) -> Sequence[IndexEntry]:
        return _Entries(self._split, self.num_samples)

    def rows(self, columns: list[str]) -> NoReturn:
        raise UsageError(_NOT_OURS)

    def sample(self, data: ShardBytes, entry: IndexEntry) -> StoredSample:
        return _FlattenedSample(entry, flatten(self._read(data, entry["key"])))

    def trees(self, position: int) -> dict[float, Node]:
        """Read one sample, as a CGNS tree for each time."""
        key = sample_key(position)
        try:
            return self._read(self.open(), key)
        except DamageError as error:
            raise DamageError(f"{self._tar}: {key}: {error}") from None

    def _read(self, data: ShardBytes, key: str) -> dict[float, Node]:
        try:
            if self._members and key not in self._members:
                raise ValueError("it is not in the tar")
            values = self._constants.copy()
            for path, offset, size in self._members.get(key, ()):
                values[path] = _array_of(data.read(offset, size))
            return _trees(values, self.types)
        except FileNotFoundError as error:
            raise DamageError(f"{error.filename} is missing") from None
        except (ValueError, KeyError, TypeError, EOFError, tarfile.TarError) as error:
            raise DamageError(f"it cannot be read: {error}") from None

    @cached_property
    def _members(self) -> dict[str, list[tuple[str, int, int]]]:
        """Scan the headers for each sample's members, as (path, offset, size) by key."""
        members: dict[str, list[tuple[str, int, int]]] = {}
        with self._tar.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                key, _, name = member.name.partition(".")
                if name not in self._paths:
                    raise ValueError(f"cgns_types.yaml has no feature for {member.name}")
                found = (self._paths[name], member.offset_data, member.size)
                members.setdefault(key, []).append(found)
            # tarfile ends without a word at a cut or damaged header.
            file.seek(tar.offset)
            if file.read(len(TRAILER)) != TRAILER:
                raise ValueError(f"the tar is cut short or damaged at byte {tar.offset:,}")
        return members

    @cached_property
    def _constants(self) -> Values:
        layout = json.loads((self._constants_folder / "layout.json").read_bytes())
        stored = any(layout.values())
        data = (self._constants_folder / "data.mmap").read_bytes() if stored else b""
        constants: Values = dict.fromkeys(layout)
        for path, entry in layout.items():
            if entry:
                dtype = np.dtype(entry.get("dtype", "S1"))
                if dtype.kind not in STORABLE_KINDS:
                    raise ValueError(f'the constant "{path}" claims the dtype {dtype}')
                array = np.frombuffer(data, dtype, math.prod(entry["shape"]), entry["offset"])
                constants[path] = array.reshape(entry["shape"])
        return constants


def _array_of(npy: Array) -> Array:
    """View the bytes of an `.npy` file as its array."""
    header = read_header(io.BytesIO(npy[:_MAX_HEADER_BYTES].tobytes()), len(npy))
    dtype, shape, fortran = checked_layout(header, len(npy))
    if dtype.hasobject:
        raise ValueError("it holds a pickle, and is read with allow_pickle=False")
    return np.ndarray(shape, dtype, npy.data, len(header), None, "F" if fortran else "C")


def _trees(values: Values, types: dict[str, str]) -> dict[float, Node]:
    steps: dict[float, Values] = {}
    for path in types:
        value, times = values.get(path), values.get(f"{path}_times")
        if value is not None:
            if times is None:
                raise ValueError(f'"{path}" has values but no times')
            for time, start, end in times.reshape(-1, 3).tolist():
                steps.setdefault(time, {})[path] = _step(value, int(start), int(end))
    # Nodes without a value have no times, and stand wherever their parent does.
    bare = {path for path in types if path in values or f"{path}_times" in values}
    bare -= {path for path in bare if values.get(path) is not None or "Array" in types[path]}
    return {time: _tree(time, steps[time], bare, types) for time in sorted(steps)}


def _step(value: Array, start: int, end: int) -> Array:
    if end > value.shape[min(1, value.ndim - 1)]:
        raise ValueError("an array is shorter than its times say")
    window = slice(start, None if end == -1 else end)
    step = value[:, window] if value.ndim > 1 else value[window]
    return as_characters(step.item()) if step.dtype.kind == "U" else step.copy()


def _tree(time: float, values: Values, bare: set[str], types: dict[str, str]) -> Node:
    wanted = set(values)
    for path in values:
        names = path.split("/")
        wanted.update("/".join(names[:depth]) for depth in range(1, len(names)))
    nodes = {"": new_tree()}
    for path in sorted(types, key=lambda path: path.count("/")):
        parent, _, name = path.rpartition("/")
        if path in wanted or (path in bare and parent in nodes):
            nodes[path] = [name, values.get(path), [], types[path]]
            nodes[parent][2].append(nodes[path])
    for base in nodes[""][2]:
        if base[3] == "CGNSBase_t" and not child(base, "Time"):
            base[2].append(new_time_node(time))
    return nodes[""]
