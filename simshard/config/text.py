"""Reads text files in the encodings that editors and spreadsheets use."""

import codecs
import re
from math import inf
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from simshard.model.errors import UsageError
from simshard.model.wording import format_bytes

# The lowest rank that decodes wins. The library's own order goes by how much a reading looks like
# prose, and would take a UTF-8 table of "CO₂" or "k-ω" for Windows-1252.
_RANKS = {"utf_8": 0, "utf_16": 0, "cp1252": 1, "utf_16_le": 2, "utf_16_be": 2}
# Nearly any bytes are valid Windows-1252, so that reading must also pass the library's usual limit.
_MAX_CHAOS = 0.2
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
        raise UsageError(f"{path} is larger than {format_bytes(max_bytes)}, which is the limit.")
    return data


def decode_text(data: bytes, path: Path) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, or raise an `EncodingError`."""
    return str(_detect(data, path, _SAVE_AS_UTF8))


def _detect(data: bytes, path: Path, advice: str) -> CharsetMatch:
    # Not preemptive, or `encoding: cp1252` in simshard.yaml would pass for that file's own.
    matches = from_bytes(data, cp_isolation=[*_RANKS], threshold=inf, preemptive_behaviour=False)
    texts = [match for match in matches if "\0" not in str(match)]
    match = min(texts, key=lambda match: _RANKS[match.encoding], default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _MAX_CHAOS):
        raise EncodingError(f"{path} is not a text file, or its encoding is unclear. {advice}.")
    return match


def decode_parameters(data: bytes, path: Path, encoding: str | None, warnings: list[str]) -> str:
    """Decode a file of parameters as `parameters.encoding` says, if that is set.

    Windows-1252 cannot be told from other code pages with certainty, so that guess adds a warning.
    """
    advice = f"{_SAVE_AS_UTF8} (for a table, as CSV), or name its encoding in parameters.encoding"
    if encoding is None:
        match = _detect(data, path, advice)
        if match.encoding == "cp1252":
            words = (word for word in re.findall(r'[^\s,;"]+', str(match)) if not word.isascii())
            warnings.append(
                f'{path.name} is not UTF-8, and was read as Windows-1252: "{next(words, ""):.40}". '
                "Set parameters.encoding to cp1252 if that is right, or else to the true encoding."
            )
        return str(match)
    try:
        # A code page would make letters of this byte-order mark, in the first column's name.
        text = data.decode("utf-8" if data.startswith(codecs.BOM_UTF8) else encoding)
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise EncodingError(f"{path} is not a text file in {encoding}. {advice}.")
    return text.removeprefix("\ufeff")
