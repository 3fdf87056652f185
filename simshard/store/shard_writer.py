"""Writing samples into a deterministic tar."""

import tarfile
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, TypedDict

from simshard.store.description import MemberInfo, member_size
from simshard.store.files import Hasher, checksum

BLOCK = tarfile.BLOCKSIZE
TRAILER = bytes(2 * BLOCK)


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
    info = tarfile.TarInfo(name)
    info.size = size
    # GNU's base-256 sizes pass 8 GiB in the one block; PAX would add a meta member.
    return info.tobuf(tarfile.GNU_FORMAT)


def size_in_tar(size: int) -> int:
    return BLOCK + size + -size % BLOCK


class ShardWriter:
    def __init__(self, file: BinaryIO) -> None:
        self.size = 0
        self._file = file
        self._whole = Hasher()
        self._sample = Hasher()
        self._shared: dict[str, int] = {}

    def add(
        self,
        key: str,
        run: str,
        description: bytes,
        members: list[MemberInfo],
        content: Callable[[int], Iterable[Any]],
    ) -> IndexEntry:
        """Append a sample. `content(n)` gives the buffers of its member n, and is not called for a
        shared member that the shard already holds."""
        start = self.size
        self._sample.reset()
        self._add_file(f"{key}.json", len(description), [description])
        offsets = []
        for number, member in enumerate(members):
            offset = self._shared.get(member.get("shared", ""))
            if offset is None:
                name = f"{key}.{member['name']}"
                offset = self._add_file(name, member_size(member), content(number))
                if "shared" in member:
                    self._shared[member["shared"]] = offset
            offsets.append(offset)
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
        self._write(tar_header(name, size))
        offset = self.size
        for buffer in buffers:
            self._write(buffer)
        self._write(bytes(-size % BLOCK))
        return offset

    def _write(self, buffer: Any) -> None:
        self._file.write(buffer)
        self._whole.update(buffer)
        self._sample.update(buffer)
        self.size += len(buffer)
