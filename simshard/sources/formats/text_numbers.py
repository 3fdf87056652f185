"""Parses numbers that are separated by white space, as C and Fortran programs write them."""

import re
from typing import Any

import numpy as np

from simshard.model.tree import Array

# Fortran writes 1D-5 in double precision, and drops the letter from an exponent of three digits.
FORTRAN_EXPONENT = re.compile(rb"(?<=[0-9.])(?:[dD](?=[-+]?[0-9])|(?=[-+][0-9]{3}(?!\S)))")
_LEADING_PLUS = re.compile(rb"(?<!\S)\+")


def parse_numbers(text: bytes, dtype: np.dtype[Any]) -> Array:
    """Return the numbers in `text`, or raise `ValueError` for a word that `dtype` cannot hold."""
    try:
        return _parsed(text, dtype)
    except ValueError:
        return _parsed(_LEADING_PLUS.sub(b"", FORTRAN_EXPONENT.sub(b"e", text)), dtype)


def _parsed(text: bytes, dtype: np.dtype[Any]) -> Array:
    # Only here, since the import takes longer than reading most binary files.
    import pyarrow as pa
    import pyarrow.compute as pc

    if not (text := text.strip()):
        return np.empty(0, dtype)
    words = pc.ascii_split_whitespace(pa.array([text.decode("latin-1")])).flatten()
    numbers: Array = words.cast(pa.from_numpy_dtype(dtype)).to_numpy()
    return numbers
