"""Finds the steps that lie beside a list of steps, such as a `.pvd`, which does not name them.

A rerun leaves such files behind, and a running solver writes them. Their times are not known.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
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
        for file in files:
            self._alike[_unnumbered(file)].append(file)

    def numbered_like(self, listed: Collection[Path], lists: list[Path], run: str) -> set[Path]:
        """Return the files that are numbered like those that the `lists` of one run name."""
        groups = defaultdict(list)
        for file in listed if self._alike else ():
            groups[_unnumbered(file)].append(file)
        found = set()
        # A step may take its mesh from another step, and is then no list of steps.
        for key in (groups.keys() & self._alike.keys()) - set(map(_unnumbered, lists)):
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
        own = re.compile(whole_word(run_id(path)))
        return {
            file
            for key, files in self._alike.items()
            if key.parent == path.parent and _STEP.fullmatch(key.suffix)
            for file in files
            if own.search(file.stem) and NUMBER.search(own.sub("", file.stem, count=1))
        }


def _unnumbered(file: Path) -> Path:
    return Path(skeleton(str(file.with_suffix(""))).replace("\0", "*") + file.suffix)


def _numbers(file: Path) -> list[str]:
    """Return the numbers in a file's name and its folder's, those of the name first."""
    return re.findall("[0-9]+", f"{file.stem}/{file.parent.name}")
