"""Writes samples into a tar whose bytes depend only on those samples."""

import tarfile
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, TypedDict

from simshard.codec.checksums import Hasher, checksum
from simshard.codec.description import MemberInfo, stored_size
from simshard.store.files import forget_cached
from simshard.store.names import description_name

BLOCK = tarfile.BLOCKSIZE
TRAILER = bytes(2 * BLOCK)

_TEMPLATE = tarfile.TarInfo("").tobuf(tarfile.GNU_FORMAT)
# A header's checksum counts its own field as spaces.
_TEMPLATE_SUM = sum(_TEMPLATE[100:124] + _TEMPLATE[136:148] + b" " * 8 + _TEMPLATE[156:])
# Large arrays go in pieces that stay in the cache from the write to the two checksums.
_PIECE = 1 << 18
_WRITE_BACK_BYTES = 1 << 23


class IndexEntry(TypedDict):
    """Where one sample lies in its tar. The description follows the header at `start`."""

    key: str
    run: str
    start: int
    end: int
    xxh3: str  # of start..end, tar headers and padding included
    json_size: int
    json_xxh3: str
    members: list[int]  # where each member's bytes begin; before `start` for a shared one


def tar_header(name: str, size: int) -> bytes:
    """Return a file's header, as tarfile writes it in GNU's format.

    That format holds sizes beyond 8 GiB in the one block, where PAX would add a meta member.
    Filling in a template is ten times quicker than tarfile.
    """
    text = name.encode()
    if len(text) > tarfile.LENGTH_NAME:
        # The name then takes blocks of its own.
        info = tarfile.TarInfo(name)
        info.size = size
        return info.tobuf(tarfile.GNU_FORMAT, "utf-8")
    digits = b"%011o\0" % size if size < 8**11 else b"\x80" + size.to_bytes(11)
    total = b"%06o\0 " % (_TEMPLATE_SUM + sum(text) + sum(digits))
    pieces = text.ljust(100, b"\0"), _TEMPLATE[100:124], digits, _TEMPLATE[136:148], total
    return b"".join(pieces) + _TEMPLATE[156:]


def size_in_tar(size: int, name: str = "") -> int:
    """Return the bytes that a file of this size takes in a tar, with its header and padding."""
    is_long = len(name.encode()) > tarfile.LENGTH_NAME
    return (len(tar_header(name, size)) if is_long else BLOCK) + size + -size % BLOCK


class ShardWriter:
    """Appends samples to an open file, and checksums each of them and the whole.

    With `write_back`, the disk starts to write the file while the next samples are made.
    """

    def __init__(self, file: BinaryIO, write_back: bool = False) -> None:
        self.size = 0
        self._write_back = write_back
        self._sent = 0
        self._file = file
        self._whole = Hasher()
        self._sample = Hasher()
        self._shared: dict[str, int] = {}
        self._small: list[Any] = []  # buffers that will be written as one

    def add(
        self,
        key: str,
        run: str,
        description: bytes,
        members: list[MemberInfo],
        content: Callable[[int], Iterable[Any]],
        own_key: str | None,
    ) -> IndexEntry:
        """Append a sample, and return its index entry.

        `content(n)` gives the buffers of its member n. It is not called for a shared member that
        the shard already holds. The members of a keyed sample go under its `own_key`.
        """
        start = self.size
        self._sample.reset()
        self._add_file(description_name(key, own_key is not None), len(description), [description])
        offsets = []
        for number, member in enumerate(members):
            offset = self._shared.get(member.get("shared", ""))
            if offset is None:
                name = f"{own_key or key}.{member['name']}"
                offset = self._add_file(name, stored_size(member), content(number))
                if "shared" in member:
                    self._shared[member["shared"]] = offset
            offsets.append(offset)
        self._write_small()
        if self._write_back and self.size - self._sent >= _WRITE_BACK_BYTES:
            forget_cached(self._file.fileno(), self._sent, self.size - self._sent)
            self._sent = self.size
        return {
            "key": key,
            "run": run,
            "start": start,
            "end": self.size,
            "xxh3": self._sample.hexdigest(),
            "json_size": len(description),
            "json_xxh3": checksum(description),
            "members": offsets,
        }

    def finish(self) -> str:
        """End the tar, and return its checksum."""
        self._write(TRAILER)
        return self._whole.hexdigest()

    def _add_file(self, name: str, size: int, buffers: Iterable[Any]) -> int:
        header = tar_header(name, size)
        offset = self.size + len(header)
        self._small.append(header)
        if size < _PIECE // 4:
            self._small += buffers
        else:
            self._write_small()
            for buffer in buffers:
                self._write(buffer)
        self._small.append(bytes(-size % BLOCK))
        self.size = offset + size + -size % BLOCK
        if len(self._small) > 256:
            self._write_small()
        return offset

    def _write_small(self) -> None:
        self._write(b"".join(self._small))
        self._small.clear()

    def _write(self, buffer: Any) -> None:
        view = memoryview(buffer)
        for start in range(0, len(view), _PIECE):
            piece = view[start : start + _PIECE]
            self._file.write(piece)
            self._whole.update(piece)
            self._sample.update(piece)
