"""Reads text files in the encodings that editors and spreadsheets use."""

import codecs
from pathlib import Path

from charset_normalizer import from_bytes

from simshard.model.errors import UsageError
from simshard.model.wording import size_of

# With "ascii" in the list, the library accepts clean UTF-8 without weighing the others against it.
_DETECTED = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_SAVE_AS_UTF8 = "Save it as UTF-8 text"


class EncodingError(UsageError):
    """A file is not text, or not in an encoding that was named or can be detected."""


def read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    """Return a file's bytes, or raise `UsageError` if it is unreadable or too large."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes and max_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if max_bytes and len(data) > max_bytes:
        raise UsageError(f"{path} is larger than {size_of(max_bytes)}, which is the limit.")
    return data


def decode_text(data: bytes, path: Path, advice: str = _SAVE_AS_UTF8) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, or raise an `EncodingError` that ends in `advice`."""
    # Not preemptive, or `encoding: cp1252` in simshard.yaml would pass for that file's own.
    match = from_bytes(data, cp_isolation=_DETECTED, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise EncodingError(f"{path} is not a text file, or its encoding is unclear. {advice}.")
    return text


def decode_parameters(data: bytes, path: Path, encoding: str | None) -> str:
    """Decode a file of parameters as `parameters.encoding` says, if that is set."""
    advice = f"{_SAVE_AS_UTF8} (for a table, as CSV), or name its encoding in parameters.encoding"
    if encoding is None:
        return decode_text(data, path, advice)
    try:
        # A code page would make letters of this byte-order mark, in the first column's name.
        text = data.decode("utf-8" if data.startswith(codecs.BOM_UTF8) else encoding)
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise EncodingError(f"{path} is not a text file in {encoding}. {advice}.")
    return text.removeprefix("\ufeff")
