"""Finds the steps that lie beside a list of steps, such as a `.pvd`, which does not name them.

A rerun leaves such files behind, and a running solver writes them. Their times are not known.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from simshard.model.ordering import NUMBER
from simshard.sources.entries import Entry, run_id
from simshard.sources.results.numbering import named_like_steps, skeleton

STEP_LISTS = (".pvd", ".series")
_STEP = re.compile(r"\.(p?vt[kupirs]|vtmb?)")
_STRAY = (
    "it is numbered like a time step, and no list beside it names it. If an earlier run left it, "
    'delete it or list it in exclude. If it is a run, set pattern: "?*".'
)


class UnlistedFiles:
    """The files that no list names, among which each list's own can be looked up."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._alike: dict[Path, list[Path]] = defaultdict(list)
        for file in files:
            self._alike[_unnumbered(file)].append(file)
        self._suffixes = {key.suffix for key in self._alike}

    def numbered_like(self, lists: Mapping[Path, set[Path]], run: str) -> set[Path]:
        """Return the files that are numbered like those that the `lists` of one run name."""
        groups = defaultdict(set)
        for path, listed in lists.items():
            for file in (file for file in listed if file.suffix in self._suffixes):
                # A step may take its mesh from another step, and is then no list of steps.
                if file.suffix != path.suffix or _unnumbered(file) != _unnumbered(path):
                    groups[_unnumbered(file)].add(file)
        found = set()
        for key in groups.keys() & self._alike.keys():
            first, *others = groups[key]
            if not (others or first.name.startswith(run) or named_like_steps([first.name])):
                continue
            # That `case_1.xdmf` names `case_1.h5` says nothing about `case_2.h5`.
            own = [set(column) for column in zip(*map(_numbers, groups[key]), strict=False)]
            ids = NUMBER.findall(run)
            fixed = {}
            for index, column in enumerate(own):
                if len(column) == 1 and (number := min(column)) in ids:
                    fixed[index] = number
                    ids.remove(number)
            found |= {
                file
                for file in self._alike[key]
                if all(_numbers(file)[index:][:1] == [number] for index, number in fixed.items())
            }
        return found


def with_stray_steps_refused(entries: list[Entry]) -> list[Entry]:
    """Return the entries of a folder of runs, with a problem for each that may be a stray step.

    That is a numbered VTK file beside a list of steps, or a folder that is numbered like one which
    holds listed steps. One that is numbered like a list itself is a run like it.
    """
    if not (lists := [entry for entry in entries if entry.path.suffix in STEP_LISTS]):
        return entries
    runs = {skeleton(entry.id) for entry in lists}
    holders = {file.parent for entry in lists for file in entry.others}
    folders = {skeleton(str(folder)) for holder in holders for folder in (holder, *holder.parents)}

    def is_stray(entry: Entry) -> bool:
        path = entry.path
        is_step = _STEP.fullmatch(path.suffix) or (skeleton(str(path)) in folders and path.is_dir())
        # What `files` has gathered has an id of its own.
        is_numbered = entry.id == run_id(path) and NUMBER.search(entry.id)
        return bool(is_step and is_numbered) and skeleton(entry.id) not in runs

    return [entry._replace(problem=_STRAY) if is_stray(entry) else entry for entry in entries]


def _unnumbered(file: Path) -> Path:
    return Path(skeleton(str(file.with_suffix(""))).replace("\0", "*") + file.suffix)


def _numbers(file: Path) -> list[str]:
    """Return the numbers in a file's name and its folder's, those of the name first."""
    return re.findall("[0-9]+", f"{file.stem}/{file.parent.name}")
