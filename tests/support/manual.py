"""The pages of the manual, and their examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", text_of(page), re.S)
    assert found
    return found


def assert_printed(shown, printed):
    """The shown lines come in this order. `...` is anything, and a table may be aligned anew."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        assert line == "..." or any(re.fullmatch(pattern, text) for text in lines), (line, printed)
