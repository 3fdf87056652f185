"""Reads what the folder of an OpenFOAM time shows of the run that wrote it."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.openfoam.case import CaseFolders, is_result
from simshard.sources.formats.openfoam.file import file_at, unzipped
from simshard.sources.formats.text_numbers import float_or_none

# Two spellings of one value differ by no more than this, even with few digits.
_ROUNDING = 1e-4
# A smaller continuity error, as in a closed domain, can be the same in two runs by chance.
_ROUND_OFF = 1e-13


class TimeFolder:
    """One time in one copy of a case. The first processor stands for all."""

    def __init__(self, copy: CaseFolders, time: float) -> None:
        self.copy, self.time, self.name = copy, time, copy.times[time]
        self._path = str(copy.shared(self.name))
        # Of the files outside `uniform`, by their paths in the folder.
        self.dates = dict(_dates_in(self._path))
        # By their paths in the folder, the meshes that have points here, with the dates of those.
        self.meshes = {
            name: path.stat().st_mtime
            for name in (f"{region}/polyMesh".lstrip("/") for region in copy.regions)
            if (path := file_at(Path(self._path, name, "points")))
        }
        state, written = self._uniform("time")
        # False if the user, a mesher or a function object made the folder.
        self.is_solved = written is not None
        # Post-processing adds files, but leaves `uniform/time` alone.
        self.date = max(self.dates.values(), default=0.0) if written is None else written
        self.index = int(_number(state, b"index"))  # of its step through all restarts, or 0
        self.step = _number(state, b"deltaT")
        # Hardly two runs have the same cumulative continuity error. It is 0 if none is written.
        self.error = _number(self._uniform("cumulativeContErr")[0], b"value")

    def _uniform(self, name: str) -> tuple[bytes, float | None]:
        """Return the text and the date of a file in `uniform`, if there is one."""
        with suppress(SampleError):
            if path := file_at(Path(self._path, "uniform", name)):
                data = unzipped(path, name) if path.suffix == ".gz" else path.read_bytes()
                return data, path.stat().st_mtime
        return b"", None

    def has_values_of(self, other: "TimeFolder") -> bool:
        """Return whether the fields that both copies have agree, in whichever order of cells."""
        for name in sorted(self.copy.results(self.time) & other.copy.results(self.time)):
            own, theirs = self._cell_values(name), other._cell_values(name)
            if own is not None and theirs is not None:
                tolerance = _ROUNDING * np.abs(own).max(initial=0)
                if own.shape != theirs.shape or (np.abs(own - theirs) > tolerance).any():
                    return False
        return True

    def _cell_values(self, name: str) -> Array | None:
        """Return a field's values in ascending order, if each processor has a list of them."""
        # Damage is passed over here, since reading the step reports it.
        with suppress(SampleError):
            files = self.copy.files(f"{self.name}/{name}")
            if files[0].kind.startswith("vol"):
                entries = (file.dictionary().get("internalField") for file in files)
                lasts = (entry[-1] for entry in entries if isinstance(entry, list) and entry)
                parts = [last for last in lasts if isinstance(last, np.ndarray)]
                if len(parts) == len(files):
                    return np.sort(np.concatenate(parts, axis=None))
        return None


def is_same_error(one: float, other: float) -> bool:
    """Return whether two cumulative continuity errors are the same but for rounding."""
    return math.isclose(one, other, rel_tol=_ROUNDING)


def disagreeing(folders: list[TimeFolder]) -> list[TimeFolder]:
    """Return the folders whose results differ from another copy's at the same time."""
    by_time, found, unproven = defaultdict(list), [], []
    for folder in folders:
        by_time[folder.time].append(folder)
    for one, other in (pair for time in sorted(by_time) for pair in combinations(by_time[time], 2)):
        if one.error and other.error and not is_same_error(one.error, other.error):
            found.append((one, other))
        elif min(abs(one.error), abs(other.error)) < _ROUND_OFF:
            unproven.append((one, other))
    # Fields are slow to compare, so the times between are looked at only to name them.
    if not all(one.has_values_of(other) for one, other in {*unproven[:1], *unproven[-1:]}):
        found += ((one, other) for one, other in unproven if not one.has_values_of(other))
    return list(dict.fromkeys(folder for pair in found for folder in pair))


def _number(text: bytes, key: bytes) -> float:
    """Return the number of an entry in a small dictionary, or 0."""
    found = re.search(rb"\n%b\s+([-+.\deE]+);" % key, text)
    return (float_or_none(found[1].decode()) or 0.0) if found else 0.0


def _dates_in(folder: str, above: str = "") -> Iterator[tuple[str, float]]:
    """Yield the path and date of each result below a folder. Links are not followed."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in (entry for entry in entries if is_result(entry.name)):
            if entry.is_dir(follow_symlinks=False):
                yield from _dates_in(entry.path, f"{above}{entry.name}/")
            else:
                yield above + entry.name, entry.stat(follow_symlinks=False).st_mtime
