"""Parses numbers that are separated by white space, as C and Fortran programs write them."""

import re
from typing import Any

import numpy as np

from simshard.model.tree import Array

# Fortran writes 1D-5 in double precision, and drops the letter from an exponent of three digits.
FORTRAN_EXPONENT = re.compile(rb"(?<=[0-9.])(?:[dD](?=[-+]?[0-9])|(?=[-+][0-9]{3}(?!\S)))")
_LEADING_PLUS = re.compile(rb"(?<!\S)\+")
_SPACE = re.compile(rb"\s")
# The words of a text take several times its memory.
_CHUNK = 1 << 19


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
            parts.append(_parsed(_LEADING_PLUS.sub(b"", FORTRAN_EXPONENT.sub(b"e", chunk)), dtype))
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
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers))
