"""Walks an ordinary WebDataset shard, which has no index, from one sample to the next."""

import gzip
import re
import tarfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from io import BufferedReader
from typing import IO, Any, NamedTuple, cast

from simshard.codec.checksums import CHUNK
from simshard.codec.compression import GZIP_ERRORS
from simshard.codec.member_names import split_name
from simshard.codec.npy import is_npy, read_header
from simshard.model.errors import DamageError, SampleError
from simshard.model.wording import listed, printable
from simshard.store.shard_writer import BLOCK, TRAILER

# WebDataset keeps such names for what is not a sample.
_META = re.compile(r"__[^/]*__($|/)")
# A size is only a header's word, so room is made for this much at a time.
_MAX_READ_BYTES = 1 << 28


class TarMember(NamedTuple):
    """One file of a sample."""

    name: str  # without the key
    offset: int  # of its content
    size: int
    header_crc: int  # of the block before its content
    content: bytes  # in a scan of the headers, only the header of an `.npy`


class TarSample(NamedTuple):
    """Neighbouring files that have the same key."""

    key: str
    start: int  # where a walk must begin to meet it first
    members: list[TarMember]

    @property
    def contents(self) -> dict[str, bytes]:
        return {member.name: member.content for member in self.members}


def is_gzipped(file: BufferedReader) -> bool:
    """Return whether a file that is at its start is gzipped."""
    return file.peek(2)[:2] == b"\x1f\x8b"


def unpacked(file: BufferedReader) -> IO[bytes]:
    """Return the plain tar in a file that is at its start, and may be gzipped."""
    return cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_gzipped(file) else file


def headers_in(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield the headers of a tar that was just opened, without keeping them."""
    # Opening reads the first header, and may have met the end already.
    if tar.firstmember:  # type: ignore[attr-defined]
        while header := tar.next():
            # tarfile would keep every header, and a tar can have millions.
            tar.members.clear()  # type: ignore[attr-defined]
            yield header


def skipped_note(names: Sequence[str]) -> str:
    """Word the warning for the files that `walk_tar` passed over."""
    return printable(
        f"Not read, as links, hidden files or names without an extension: {listed(names, 3)}."
    )


def walk_tar(
    plain: IO[bytes], skipped: list[str], headers_only: bool = False
) -> Generator[TarSample, None, None]:
    """Yield the samples from the tar's present position, and add other files to `skipped`.

    It raises `DamageError` where tarfile would end without a word. A sample is yielded only once
    what follows it has been seen, so one that has lost a member to a cut never is. Files that are
    out of order are a `SampleError`: the samples before them may not be whole, so it is not damage
    that could be skipped.
    """
    file = _Watched(plain)
    try:
        yield from _samples(file, skipped, headers_only)
    except GZIP_ERRORS as error:
        raise DamageError(f"its gzip stream is cut short or damaged ({error})") from None
    except (tarfile.TarError, OverflowError):
        raise _end_error(file) from None


class _Watched:
    """A file that remembers its last read, since tarfile does not say why it has ended."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.position = file.tell()
        self.last = b""

    def read(self, size: int) -> bytes:
        pieces = []
        while size > 0 and (piece := self._file.read(min(size, _MAX_READ_BYTES))):
            pieces.append(piece)
            size -= len(piece)
        self.last = b"".join(pieces)
        self.position += len(self.last)
        return self.last

    def seek(self, position: int) -> None:
        self._file.seek(position)
        self.position = position

    def tell(self) -> int:
        return self.position


def _samples(file: _Watched, skipped: list[str], headers_only: bool) -> Iterator[TarSample]:
    sample, start = None, file.position
    names: dict[str, set[str]] = {}  # of the members so far, by key
    for header, key, name in _members(file, skipped):
        if sample is None or key != sample.key:
            if key in names and name.lower() not in names[key]:
                raise SampleError(
                    f'the files of "{key}" are not next to each other, so it would be read as '
                    "several samples. Pack it again with tar --sort=name"
                )
            if sample:
                yield sample
            sample, names[key] = TarSample(key, start, []), set()
        if name.lower() in names[key]:
            raise DamageError(f'"{key}" has the member "{name.lower()}" twice')
        names[key].add(name.lower())
        crc = zlib.crc32(file.last)
        if headers_only:
            content = read_header(cast(Any, file), header.size) if is_npy(name) else b""
        elif len(content := file.read(header.size)) < header.size:
            raise DamageError(f'it is cut short in "{header.name}"')
        sample.members.append(TarMember(name, header.offset_data, header.size, crc, content))
        start = header.offset_data + header.size + -header.size % BLOCK
    _check_end(file)
    if sample:
        yield sample


def _members(file: _Watched, skipped: list[str]) -> Iterator[tuple[tarfile.TarInfo, str, str]]:
    """Yield each member's header, key and name, with the file at the start of its content."""
    with tarfile.open(fileobj=cast(Any, file), mode="r:", encoding="utf-8") as tar:
        for header in headers_in(tar):
            if header.issparse():
                raise DamageError(f'"{header.name}" is sparse. Pack it again without --sparse')
            if header.isdir() or _META.match(header.name):
                continue
            named = split_name(header.name)
            if header.isreg() and named and not named[1].startswith("__"):
                yield header, *named
            else:
                skipped.append(header.name)


def _check_end(file: _Watched) -> None:
    """Raise `DamageError` unless the block that was last read began a proper end of the tar."""
    if file.last != bytes(BLOCK):
        raise _end_error(file)
    end = file.position - BLOCK
    while rest := file.read(CHUNK):
        if rest.count(0) < len(rest):
            raise DamageError(
                f"it has data after its end at byte {end:,}: it is damaged, or is several tars "
                "joined together"
            )
    if file.position < end + len(TRAILER) or file.position % BLOCK:
        raise DamageError(f"it is cut short, at byte {file.position:,}")


def _end_error(file: _Watched) -> DamageError:
    if not file.position:
        return DamageError("it is empty")
    if file.position <= BLOCK:
        return DamageError("it is not a tar, plain or gzipped, or is cut short")
    if len(file.last) < BLOCK:
        return DamageError(f"it is cut short, before byte {file.position + 1:,}")
    return DamageError(f"it has a damaged header before byte {file.position:,}")
