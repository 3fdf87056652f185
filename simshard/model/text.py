"""Text files as editors and spreadsheets save them."""

import codecs
from pathlib import Path

from simshard.model.errors import UsageError


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16 by the byte-order mark; without one UTF-8, or else Windows-1252."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if wide else ["utf-8-sig", "cp1252"]:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise UsageError(f"{path} is not a text file. Save it as UTF-8 text (for a table, as CSV).")
