"""Phrases that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[object], most: int = 8) -> str:
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest or "none"


def nearest(name: str, known: Iterable[str]) -> str:
    """` Did you mean "x"?` for the known name most like `name`, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f' Did you mean "{by_lower_case[matches[0]]}"?' if matches else ""


def size_of(nbytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} TB"


def printable(text: str) -> str:
    """`text` as valid Unicode. File names that are not UTF-8 arrive with lone surrogates."""
    return text.encode("utf-8", "backslashreplace").decode()
