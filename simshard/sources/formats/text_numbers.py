"""Parses numbers that are separated by white space, as C and Fortran programs write them."""

import os
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array

# Fortran writes 1D-5 in double precision, and drops the letter from an exponent of three digits.
_LETTER_D = re.compile(rb"(?<=[0-9.])[dD](?=[-+]?[0-9])")
_NO_LETTER = re.compile(rb"\.[0-9]*+(?=[-+][0-9]{3}(?![0-9.eE]))")
# In columns of a fixed width, a minus sign may be all that is between two numbers.
_NO_SPACE = re.compile(rb"(?<=[0-9.])(?=-)")
_LEADING_PLUS = re.compile(rb"(?<!\S)\+")
_SPACE = re.compile(rb"\s")
# The words of a text take several times its memory.
_CHUNK = 1 << 19
_TAIL_BYTES = 256


def float_or_none(word: str) -> float | None:
    """Return a word's value, or None if it is not a number."""
    try:
        return float(word)
    except ValueError:
        return None


def from_fortran(text: bytes) -> bytes:
    """Return the numbers in a text as C would write them."""
    return _NO_SPACE.sub(b" ", _NO_LETTER.sub(rb"\g<0>e", _LETTER_D.sub(b"e", text)))


def check_last_number(path: Path) -> None:
    """Raise `SampleError` if a text file may end in the middle of its last number.

    Without a line end after it, that number must be written as long as any of those before it.
    """
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        tail = file.read()
    if not tail or tail[-1:].isspace():
        return
    *before, last = from_fortran(tail).split()
    numbers = takewhile(
        lambda word: float_or_none(word.decode("latin-1")) is not None, before[::-1]
    )
    if any(len(number.lstrip(b"+-")) > len(last.lstrip(b"+-")) for number in numbers):
        raise SampleError(
            f"{path.name} may be cut short: it has no line end after its last number, which is "
            "shorter than others. If the file is whole, add a line end to it"
        )


def parse_numbers(text: bytes, dtype: np.dtype[Any]) -> Array:
    """Return the numbers in `text`, or raise `ValueError` for a word that `dtype` cannot hold."""
    parts, start = [np.empty(0, dtype)], 0
    while start < len(text):
        space = _SPACE.search(text, start + _CHUNK)
        chunk = text[start : space.end() if space else None]
        start += len(chunk)
        try:
            parts.append(_parsed(chunk, dtype))
        except ValueError:
            parts.append(_parsed(_LEADING_PLUS.sub(b"", from_fortran(chunk)), dtype))
    return np.concatenate(parts)


def _parsed(text: bytes, dtype: np.dtype[Any]) -> Array:
    # Only here, since the import takes longer than reading most binary files.
    import pyarrow as pa
    import pyarrow.compute as pc

    if not (text := text.strip()):
        return np.empty(0, dtype)
    # Through buffers, since pyarrow's conversions from and to other objects import pandas.
    ends = pa.py_buffer(np.array([0, len(text)], np.int32))
    words = pc.ascii_split_whitespace(pa.StringArray.from_buffers(1, ends, pa.py_buffer(text)))
    numbers = words.values.cast(pa.from_numpy_dtype(dtype))
    values = np.frombuffer(numbers.buffers()[1], dtype, len(numbers))
    if dtype == np.float32 and np.isinf(values).any() and b"inf" not in text.lower():
        raise ValueError("a number is too large for it")
    return values
