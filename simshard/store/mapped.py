"""Reading without a copy, from shards that are mapped into memory."""

import mmap
import os
from functools import lru_cache, partial
from io import RawIOBase

import numpy as np

from simshard.model.manifest import SplitManifest, StoredFile
from simshard.model.tree import Array
from simshard.store.local import Folder
from simshard.store.lookup import Lookup
from simshard.store.shard_reader import InMemory

# Each holds a file descriptor, and so does any other while an array of it lives.
_MOST_MAPPED = 64


class MappedLookup(Lookup):
    def __init__(self, location: Folder, split: SplitManifest) -> None:
        super().__init__(location, split)
        self._mapped = lru_cache(_MOST_MAPPED)(partial(_map, location))

    def _open(self, tar: StoredFile) -> RawIOBase:
        return InMemory(self._mapped(tar))


def _map(folder: Folder, tar: StoredFile) -> Array:
    with folder.open(tar) as file:
        is_empty = not os.fstat(file.fileno()).st_size
        mapped = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(mapped, np.uint8)
