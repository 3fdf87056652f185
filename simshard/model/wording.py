"""Phrases that messages share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[object], most: int = 8) -> str:
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest or "none"


def shortened(lines: list[str], most: int, more: str = "more") -> list[str]:
    """The first lines, and one that counts the rest."""
    return [*lines[:most], f"and {len(lines) - most:,} {more}"] if len(lines) > most else lines


def rounded(value: float | None) -> str:
    """A figure for a table's cell."""
    return "" if value is None else f"{value:.6g}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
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


def display_path(path: Path) -> Path:
    """Relative, if it is below the current folder."""
    here = Path.cwd()
    return path.relative_to(here) if here in path.parents else path


def escape_control_chars(text: str) -> str:
    """Run ids and field names come from files, and must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def markdown_text(value: object) -> str:
    """A user's text on one line, with nothing that Markdown or HTML would act on."""
    line = " ".join(str(value).split())
    line = re.sub(r"[\\`*\[\]<>|&#~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    # At the start of a line these would open a list, a rule or a heading.
    return re.sub(r"^(?:[-+=](?![\d.])|\d+[.)](?= ))", lambda m: _escape_last(m[0]), line)


def _escape_last(text: str) -> str:
    return f"{text[:-1]}\\{text[-1]}"
