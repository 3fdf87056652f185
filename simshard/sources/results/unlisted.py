"""Finds the steps that lie beside a list of steps, such as a `.pvd`, which does not name them.

A rerun leaves such files behind, and a running solver writes them. Their times are not known.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from simshard.model.ordering import NUMBER
from simshard.sources.entries import run_id
from simshard.sources.results.numbering import named_like_steps, skeleton, whole_word

STEP_LISTS = (".pvd", ".series")
_STEP = re.compile(r"\.(p?vt[kupirs]|vtmb?)")


class UnlistedFiles:
    """The files that no list names, among which each list's own can be looked up."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._alike: dict[Path, list[Path]] = defaultdict(list)
        self._steps: list[Path] = []
        for file in files:
            self._alike[_unnumbered(file)].append(file)
            if _STEP.fullmatch(file.suffix):
                self._steps.append(file)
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

    def named_after(self, path: Path) -> set[Path]:
        """Return the numbered VTK files beside a list of steps that have its id in their names.

        A rerun may have named its steps in another way.
        """
        if path.suffix not in STEP_LISTS:
            return set()
        run = run_id(path)
        beside = (f for f in self._steps if run in f.name and f.parent == path.parent)
        rests = ((file, *re.subn(whole_word(run), "", file.stem, count=1)) for file in beside)
        return {file for file, rest, has_id in rests if has_id and NUMBER.search(rest)}


def _unnumbered(file: Path) -> Path:
    return Path(skeleton(str(file.with_suffix(""))).replace("\0", "*") + file.suffix)


def _numbers(file: Path) -> list[str]:
    """Return the numbers in a file's name and its folder's, those of the name first."""
    return re.findall("[0-9]+", f"{file.stem}/{file.parent.name}")
