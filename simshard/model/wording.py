"""Helpers that format numbers, lists and a user's text for messages."""

import re
import shlex
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

from simshard.model.urls import url_of, with_urls


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 run" or "1,200 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def command_line(*arguments: object, ids: Sequence[str] = ()) -> str:
    """Return an indented command line that a shell takes as it is, with any run `ids` last."""
    # Without the dashes, such an id would be taken for an option.
    dashes = ["--"] if any(run.startswith("-") for run in ids) else []
    return f"  simshard {shlex.join(map(str, [*arguments, *dashes, *ids]))}"


def repair_command(dataset: object) -> str:
    """Return the command line that repairs a dataset."""
    return command_line("verify", "--repair", dataset)


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Join the first `limit` names with commas and count the rest. No names give "none"."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest or "none"


def shortened(lines: list[str], limit: int, more: str = "more") -> list[str]:
    """Return the first `limit` lines, and one that counts any others."""
    return [*lines[:limit], f"and {len(lines) - limit:,} {more}"] if len(lines) > limit else lines


def format_number(value: float | None) -> str:
    """Return a number to six significant digits for a table's cell, or "" for None."""
    return "" if value is None else f"{value:.6g}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return ` Did you mean "x"?` for the known name most like `name`, or "" if none is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f' Did you mean "{by_lower_case[matches[0]]}"?' if matches else ""


def format_bytes(nbytes: float) -> str:
    """Return a number of bytes in decimal units, as in "1.5 MB"."""
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} TB"


def printable(text: str) -> str:
    """Return `text` as valid Unicode, with lone surrogates escaped, and no path for a URL.

    File names that are not UTF-8 arrive with such surrogates.
    """
    return with_urls(text).encode("utf-8", "backslashreplace").decode()


def display_path(path: Path | str) -> Path | str:
    """Return `path` relative to the current folder if it is below that. A URL stays as it is."""
    if url := url_of(path):
        return url
    here = Path.cwd()
    return path.relative_to(here) if isinstance(path, Path) and here in path.parents else path


def escape_control_chars(text: str) -> str:
    """Return `text` with every control character except the newline escaped.

    Run ids and field names come from files, and must not be able to steer the terminal.
    """
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def markdown_text(value: object) -> str:
    """Return a user's text on one line, with Markdown and HTML syntax escaped."""
    line = " ".join(str(value).split())
    line = re.sub(r"[\\`*\[\]<>|&#~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    # At the start of a line these would open a list, a rule or a heading.
    return re.sub(r"^(?:[-+=](?![\d.])|\d+[.)](?= ))", lambda m: _escape_last(m[0]), line)


def _escape_last(text: str) -> str:
    return f"{text[:-1]}\\{text[-1]}"
