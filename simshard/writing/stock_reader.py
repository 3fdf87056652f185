"""Going through a tar with webdataset's own reader."""

import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from io import RawIOBase
from types import ModuleType
from typing import Any

from simshard.codec.checksums import Hasher

_ALIAS = "simshard._webdataset"
# tarfile asks for 10 kB at a time, takes whatever it gets, and copies the excess at each header.
_PIECE = 1 << 15


@cache
def _tariterators() -> Any:
    """Importing webdataset imports torch wherever that is installed, which costs each worker
    seconds and 200 MB. So its tar reader is loaded under another name, without that one module."""
    spec = find_spec("webdataset")
    package, pytorch = ModuleType(_ALIAS), ModuleType(f"{_ALIAS}.pytorch")
    package.__path__ = list((spec and spec.submodule_search_locations) or ())
    vars(pytorch)["TorchTensor"] = type("TorchTensor", (), {})
    sys.modules.update({each.__name__: each for each in (package, pytorch)})
    return import_module(f"{_ALIAS}.tariterators")


class HashingStream:
    """Gives the reader a file's bytes, and takes their checksum on the way."""

    def __init__(self, file: RawIOBase) -> None:
        self._file = file
        self._hasher = Hasher()

    def read(self, size: int) -> bytes:
        piece = self._file.read(max(size, _PIECE)) or b""
        self._hasher.update(piece)
        return piece

    def checksum(self) -> str:
        """Of the whole file, also of what the reader has left."""
        while self.read(_PIECE):
            pass
        return self._hasher.hexdigest()


def stock_samples(stream: HashingStream, name: str) -> Iterator[dict[str, Any]]:
    stock = _tariterators()
    samples: Iterator[dict[str, Any]] = stock.group_by_keys(
        stock.tar_file_expander([{"url": name, "stream": stream}])
    )
    return samples
