"""Joins a file that was shipped in parts, as `volume.vtu.00.part` and `volume.vtu.01.part`."""

import re
import shutil
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from simshard.model.errors import MissingFileError
from simshard.model.lazy_array import lazily
from simshard.model.tree import Array, Node, walk
from simshard.sources.formats.detect import format_of, promised_format
from simshard.sources.formats.lazy_sample import LazySample, Step
from simshard.sources.formats.references import check_inside, confined_to
from simshard.sources.mirror.folders import scratch_beside

_PART = re.compile(r"(.+)\.([0-9]+)\.part")


def whole_file(path: Path) -> Path:
    """Return the result file that `path` is a part of, or else `path`."""
    found = _PART.fullmatch(path.name)
    return path.with_name(found[1]) if found and promised_format(Path(found[1])) else path


def shipped_parts(whole: Path) -> list[Path]:
    """Return the parts of a file in order, or none if the file itself is there."""
    if whole.exists():
        return []
    parts = [p for p in whole.parent.glob("*.part") if p != whole == whole_file(p)]
    return sorted(parts, key=_number)


def _number(part: Path) -> int:
    return int(part.suffixes[-2][1:])


def read_whole(
    read: Callable[[Path, list[str]], LazySample], path: Path, notes: list[str]
) -> LazySample:
    """Read a file with `read`, through a temporary copy if only its parts are there."""
    if not (parts := shipped_parts(path)):
        return read(path, notes)
    for expected, part in enumerate(parts, min(_number(parts[0]), 1)):
        if _number(part) != expected:
            raise MissingFileError(f"part {expected} of {path.name} is missing, before {part.name}")
        if whole_file(real := part.resolve()) == real:  # or else it is a result's, like any other
            check_inside(part, part.name)
    copy = _JoinedCopy(path.name, parts)
    with confined_to([copy.path.parent]):
        format_of(copy.path)  # refuses parts whose first is missing
    sample = read(copy.path, notes)
    sample.steps = {time: partial(copy.tree, step) for time, step in sample.steps.items()}
    return sample


class _JoinedCopy:
    """A temporary file of all the parts. It lasts while a step or an array may still be read."""

    def __init__(self, name: str, parts: list[Path]) -> None:
        folder = mkdtemp(prefix="simshard-", dir=scratch_beside(parts[0]))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, name)
        with self.path.open("wb") as target:
            for part in parts:
                with part.open("rb") as source:
                    shutil.copyfileobj(source, target, 1 << 20)

    def tree(self, step: Step, time: float) -> Node:
        """Read a step, and make its lazy arrays refer to this copy."""
        tree = step(time)
        for _, node in walk(tree):
            node[1] = lazily(self._unchanged, node[1])
        return tree

    def _unchanged(self, value: Array) -> Array:
        return value
