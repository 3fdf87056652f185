"""Writes the simplest `pattern` for paths that are known to be runs."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from simshard.model.split_names import SPLIT_FOLDERS
from simshard.sources.results.split_files import whole_file


def pattern_for(runs: Sequence[Path], others: Sequence[Path]) -> str:
    """Return the simplest pattern that matches all `runs` and the fewest `others`."""
    names = [path.name for path in runs]
    start = re.split(r"[0-9*?\[]", _common_start(names))[0]
    suffixes = [path.suffix if path.is_file() else "" for path in runs]
    end = _common_start(suffixes) + ("*" if len(set(suffixes)) > 1 else "")
    patterns = [
        "*",
        f"*{end}",
        f"{start}*",
        f"{start}*{end}",
        f"{start}[0-9]*{end}",
        f"{start}*[0-9]",
    ]
    whole = [pattern for pattern in patterns if all(fnmatchcase(name, pattern) for name in names)]
    return min(whole, key=lambda pattern: sum(fnmatchcase(path.name, pattern) for path in others))


def _common_start(names: Sequence[str]) -> str:
    columns = map(set, zip(*names, strict=False))
    return "".join(own.pop() for own in takewhile(lambda own: len(own) == 1, columns))


def nested_patterns(runs: Sequence[Path], root: Path) -> list[str]:
    """Return the patterns to try for runs in folders: for the usual depth, and for any."""
    paths = [run.relative_to(root) for run in runs]
    depth = Counter(len(path.parts) for path in paths).most_common(1)[0][0]
    usual = [path for path in paths if len(path.parts) == depth]
    folders = [_folder_pattern(names) for names in zip(*(p.parts[:-1] for p in usual), strict=True)]
    by_depth = "/".join([*folders, name_pattern([root / path for path in usual])])
    return [by_depth, f"**/{name_pattern(runs)}"]


def name_pattern(runs: Sequence[Path]) -> str:
    """Return a pattern that shows what the runs are called: `load_*`, or `*.vtu` for files."""
    if all(run.is_dir() for run in runs):
        return _folder_pattern([run.name for run in runs])
    suffixes = {whole_file(run).suffix for run in runs}
    return "*" + (suffixes.pop() if len(suffixes) == 1 else "")


def _folder_pattern(names: Sequence[str]) -> str:
    starts = {re.split(r"-?[0-9]|[*?\[]", name)[0] for name in names}
    if len(starts) > 1 or (start := starts.pop()).lower() in SPLIT_FOLDERS:
        return "*"
    return start if set(names) == {start} else f"{start}*"
