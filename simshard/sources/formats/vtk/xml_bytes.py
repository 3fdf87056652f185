"""Decodes the bytes of one array of a VTK XML file, a chunk at a time."""

import binascii
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import lz4.block
import numpy as np

from simshard.sources.formats.damage import DEFLATE_RATIO
from simshard.sources.formats.text_numbers import parse_numbers

# Small enough to stay in the processor's cache, and a whole number of most tuples.
_CHUNK = 9 << 15
_MAX_WORD = 1000
_WHITE_SPACE = b" \t\r\n"
_BEST_RATIOS = {"vtkZLibDataCompressor": DEFLATE_RATIO, "vtkLZ4DataCompressor": 256}
_LZMA_RATIO = 7100


class DataError(ValueError):
    """An array's data cannot be decoded. The message is what follows the array's name."""


class FileRanges:
    """A stream of some ranges of a file."""

    def __init__(self, file: BinaryIO, ranges: Iterable[range]) -> None:
        self._file, self._left = file, list(ranges)

    def read(self, size: int, /) -> bytes:
        """Return the next `size` bytes, or those that are left."""
        parts = []
        while self._left and size:
            taken, rest = self._left[0][:size], self._left[0][size:]
            self._left[:1] = [rest] if rest else []
            self._file.seek(taken.start)
            parts.append(self._file.read(len(taken)))
            size -= len(taken)
        return b"".join(parts)


class Base64:
    """A stream of decoded base64. Writers may pad an array's header apart from its data."""

    def __init__(self, text: FileRanges) -> None:
        self._text, self._letters, self._decoded = text, b"", b""

    def read(self, size: int, /) -> bytes:
        """Return the next `size` bytes, or those that are left."""
        # No more is decoded than is needed, since another array or a tag may follow.
        while (lacking := size - len(self._decoded)) > 0:
            more = self._text.read(-(-lacking // 3) * 4 - len(self._letters))
            if not (more or self._letters):
                break
            letters = self._letters + (more or b"=" * (-len(self._letters) % 4))
            letters = letters.translate(None, _WHITE_SPACE)
            whole = len(letters) - len(letters) % 4
            letters, self._letters = letters[:whole], letters[whole:]
            self._decoded += _from_base64(letters)
        data, self._decoded = self._decoded[:size], self._decoded[size:]
        return data


def _from_base64(letters: bytes) -> bytes:
    parts = re.split(rb"(?<==)(?!=)", letters) if b"=" in letters[:-2] else [letters]
    try:
        return b"".join(binascii.a2b_base64(part, strict_mode=True) for part in parts)
    except binascii.Error as error:
        raise DataError(f"is not base64: {error}") from error


def text_chunks(text: FileRanges, dtype: np.dtype[Any]) -> Iterator[bytes]:
    """Yield the bytes of the numbers in a text."""
    unfinished = b""
    while words := unfinished + (more := text.read(_CHUNK)):
        end = max(map(words.rfind, _WHITE_SPACE)) + 1 if more else len(words)
        words, unfinished = words[:end], words[end:]
        if len(unfinished) > _MAX_WORD:
            raise DataError("is marked as ascii, but does not hold numbers")
        try:
            yield parse_numbers(words, dtype).tobytes()
        except ValueError as error:
            raise DataError(f"has a word that is no {dtype}: {str(error)[:100]}") from error


def binary_chunks(
    data: FileRanges | Base64, header: np.dtype[Any], compressor: str | None, expected: int
) -> tuple[int, Iterator[bytes]]:
    """Read the header of binary data, and return the size that it gives, and the chunks.

    `expected` is the size that the data should have, or 0 if that is unknown.
    """

    def numbers(count: int) -> list[int]:
        content = b"".join(_exactly(data, count * header.itemsize))
        return list(map(int, np.frombuffer(content, header)))

    if not compressor:
        (size,) = numbers(1)
        # Some writers count the header too, or the letters of base64.
        if expected and size in (expected + header.itemsize, -(-expected // 3) * 4):
            size = expected
        return size, _exactly(data, size)
    if compressor not in _DECOMPRESSORS:
        raise DataError(f"is compressed by {compressor}. Only zlib, LZ4 and LZMA are read")
    count, usual, last = numbers(3)
    packed = numbers(count)
    sizes = [*[usual] * (count - 1), last or usual][:count]
    blocks = (
        _decompressed(_DECOMPRESSORS[compressor], b"".join(_exactly(data, stored)), size)
        for stored, size in zip(packed, sizes, strict=True)
    )
    return sum(sizes), blocks


def best_ratio(compressor: str | None) -> int:
    """Return the most bytes that one byte of a file with this compressor can become."""
    return _BEST_RATIOS.get(compressor, _LZMA_RATIO) if compressor else 1


def _exactly(data: FileRanges | Base64, size: int) -> Iterator[bytes]:
    while size:
        if not (chunk := data.read(min(size, _CHUNK))):
            raise DataError(f"ends {size:,} bytes before its header says")
        size -= len(chunk)
        yield chunk


def _decompressed(decompress: Callable[[bytes, int], bytes], block: bytes, size: int) -> bytes:
    try:
        data = decompress(block, size)
    except (zlib.error, lzma.LZMAError, lz4.block.LZ4BlockError) as error:
        raise DataError(f"cannot be decompressed: {error}") from error
    if len(data) != size:
        raise DataError(f"has a compressed block that does not hold its {size:,} bytes")
    return data


def _from_lz4(block: bytes, size: int) -> bytes:
    data: bytes = lz4.block.decompress(block, uncompressed_size=size)
    return data


# One byte more is allowed, so that a block's checksum is reached and a longer block is noticed.
_DECOMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "vtkZLibDataCompressor": lambda block, size: zlib.decompressobj().decompress(block, size + 1),
    "vtkLZMADataCompressor": lambda block, size: lzma.LZMADecompressor().decompress(
        block, size + 1
    ),
    "vtkLZ4DataCompressor": _from_lz4,
}
