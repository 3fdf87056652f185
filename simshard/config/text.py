"""Reads text files in UTF-8, in UTF-16 with a byte-order mark, or in an encoding that is named."""

import codecs
import re
from pathlib import Path

import webencodings

from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.wording import format_bytes

# Only examples for the user to pick from. No rule tells these apart in a small file.
_CODE_PAGES = {"cp1252": "Western European", "cp1250": "Central European", "cp1251": "Cyrillic"}


class EncodingError(UsageError):
    """A file is not text, or not in the encoding that it must have."""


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
    """Decode a file whose encoding no setting can name, or raise an error with the line."""
    try:
        return _decode(data, path, "utf-8")
    except UnicodeDecodeError as error:
        raise EncodingError(
            f"{_where(error, path)} is not UTF-8. Save the file as UTF-8."
        ) from None


def decode_parameters(data: bytes, path: Path, encoding: str | None) -> str:
    """Decode a file of parameters, in `parameters.encoding` if that is set.

    A file that needs this setting raises `AmbiguousError`.
    """
    try:
        return _decode(data, path, encoding or "utf-8")
    except UnicodeDecodeError as error:
        where = _where(error, path)
        if encoding:
            raise EncodingError(
                f"{where} is not in {encoding}. Save the file as UTF-8, or correct "
                "parameters.encoding."
            ) from None
        start, end = max(error.start - 20, 0), error.start + 20
        before = re.split(rb"[\r\n]", error.object[start : error.start])[-1]
        excerpt = before + error.object[error.start : end].splitlines()[0]
        raise AmbiguousError(
            f"{where} is not UTF-8. Save the file as UTF-8, or name its encoding, as in "
            "`parameters.encoding: cp1252`.",
            [
                Choice(
                    f"{region}: {excerpt.decode(name, 'replace')!r}",
                    {"parameters": {"encoding": name}},
                )
                for name, region in _CODE_PAGES.items()
            ],
        ) from None


def _decode(data: bytes, path: Path, encoding: str) -> str:
    """Decode by the byte-order mark, or else in `encoding`."""
    # Not by the library's own names, which are those of the web and lack many of Python's.
    named = webencodings.Encoding(encoding, codecs.lookup(encoding))
    text: str = webencodings.decode(data, named, errors="strict")[0]
    if "\0" in text:
        raise _not_text(path, text.partition("\0")[0])
    return text


def _where(error: UnicodeDecodeError, path: Path) -> str:
    """Return the file and the line of an error, unless the file is no text at all."""
    before = error.object[: error.start].decode(
        error.encoding.replace("charmap", "ascii"), "ignore"
    )
    if error.encoding == "utf-8" and b"\0" in error.object:
        raise _not_text(path, before) from None
    return f"{path}, line {_last_line(before)}"


def _not_text(path: Path, before: str) -> EncodingError:
    return EncodingError(
        f"{path}, line {_last_line(before)}: this is not a text file, or it is UTF-16 without a "
        "byte-order mark. Save it as UTF-8."
    )


def _last_line(text: str) -> int:
    return len(re.findall(r"\r\n?|\n", text)) + 1
