"""Text files as editors and spreadsheets save them."""

import codecs
from pathlib import Path

from simshard.model.errors import UsageError
from simshard.model.wording import size_of


def read_bytes(path: Path, most: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most and most + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if most and len(data) > most:
        raise UsageError(f"{path} is larger than {size_of(most)}, which is the limit.")
    return data


def read_text(path: Path, most: int | None = None) -> str:
    return decoded(read_bytes(path, most), path)


def decoded(data: bytes, path: Path) -> str:
    """UTF-16 by its byte-order mark or its zero bytes; otherwise UTF-8, or else Windows-1252."""
    encodings = ["utf-8-sig", "cp1252"]
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:2]:
        encodings = ["utf-16-le" if data[0] else "utf-16-be"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise UsageError(f"{path} is not a text file. Save it as UTF-8 text (for a table, as CSV).")
