"""Reads text files in UTF-8, in UTF-16 with a byte-order mark, or in an encoding that is named."""

import codecs
import re
from pathlib import Path

import webencodings

from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.wording import format_bytes

# Only examples for the user to pick from. No rule tells these apart in a small file.
_CODE_PAGES = {"cp1252": "Western European", "cp1250": "Central European", "cp1251": "Cyrillic"}


def read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    """Return a file's bytes, or raise `UsageError` if it is unreadable or too large."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes and max_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    check_size(path, len(data), max_bytes)
    return data


def check_size(path: Path, size: int, max_bytes: int | None) -> None:
    """Raise `UsageError` if a file of this size is too large."""
    if max_bytes and size > max_bytes:
        raise UsageError(f"{path} is larger than {format_bytes(max_bytes)}, which is the limit.")


def decode_text(data: bytes, path: Path, encoding: str | None = None) -> str:
    """Decode by the byte-order mark, or else in `encoding` or UTF-8. An error names the line."""
    name = encoding or "utf-8"
    # Not by the library's own names, which are those of the web and lack many of Python's.
    named = webencodings.Encoding(name, codecs.lookup(name))
    try:
        text: str = webencodings.decode(data, named, errors="strict")[0]
    except UnicodeDecodeError as error:
        text = webencodings.decode(data, named, errors="replace")[0].partition("\ufffd")[0]
        if not (error.encoding == "utf-8" and b"\0" in data):
            raise UsageError(
                f"{path}, line {_last_line(text)} is not {f'in {name}' if encoding else 'UTF-8'}. "
                f"Save the file as UTF-8{', or correct parameters.encoding' if encoding else ''}."
            ) from error
    else:
        if "\0" not in text:
            return text
    line = _last_line(text.partition("\0")[0])
    raise UsageError(
        f"{path}, line {line}: this is not a text file, or it is UTF-16 without a byte-order mark. "
        "Save it as UTF-8."
    )


def decode_parameters(data: bytes, path: Path, encoding: str | None) -> str:
    """Decode a file of parameters. One that needs `parameters.encoding` raises `AmbiguousError`."""
    try:
        return decode_text(data, path, encoding)
    except UsageError as error:
        if encoding or not isinstance(cause := error.__cause__, UnicodeDecodeError):
            raise
        before = re.split(rb"[\r\n]", cause.object[: cause.start][-20:])[-1]
        excerpt = before + cause.object[cause.start :][:20].splitlines()[0]
        raise AmbiguousError(
            f"{str(error).rstrip('.')}, or name its encoding, as in `parameters.encoding: cp1252`.",
            [
                Choice(
                    f"{region}: {excerpt.decode(name, 'replace')!r}",
                    {"parameters": {"encoding": name}},
                )
                for name, region in _CODE_PAGES.items()
            ],
        ) from None


def _last_line(text: str) -> int:
    return len(re.findall(r"\r\n?|\n", text)) + 1
