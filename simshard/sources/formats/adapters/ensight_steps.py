"""Gives each step of an EnSight geometry or variable as a file of its own.

The files of a "file set" hold many steps, each between `BEGIN TIME STEP` and `END TIME STEP`.
"""

import re
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import SampleError
from simshard.sources.formats.adapters.ensight_case import Case, CaseLine
from simshard.sources.formats.references import existing_file

_BEGIN, _END = b"BEGIN TIME STEP", b"END TIME STEP"
# Words fill a line of this many bytes in a binary file.
_LINE = 80
# Fortran writes a record's length before and after it.
_RECORD_LENGTH = 4
# The start of a geometry or a variable, in binary and as text.
_MARK = (
    rb"(?i)(.{4})?((C|Fortran) Binary|BEGIN TIME STEP)|(.{80}|.{92})part[ \0]"
    rb"|([^\n]*\n){1,2} *(node id |part\s+\d)"
)


class StepFile(NamedTuple):
    """One step of one of a case's files."""

    source: Path  # the case's file
    path: Path  # a link to it, or a copy of the step if it has many


class StepFiles:
    """The files of one case. Each file of many steps is searched once."""

    def __init__(self, path: Path, case: Case) -> None:
        self._path = path
        self._spans: dict[Path, list[slice]] = {}
        start = _start_of(existing_file(case.model.files(0)[0], path, _MARK)).lower()
        self._margin = _RECORD_LENGTH if start.startswith(b"fortran binary", _RECORD_LENGTH) else 0
        self.is_binary = start.startswith((b"c binary", b"fortran binary"), self._margin)

    def put_in(self, folder: Path, item: CaseLine, step: int) -> list[StepFile]:
        """Make the files of one step of `item` in `folder`, under names that VTK can parse."""
        made = []
        for name in item.files(step):
            source = existing_file(name, self._path, _MARK)
            target = folder / f"f{len(list(folder.iterdir()))}_{_plain(source.name)}"
            if _BEGIN in _start_of(source):
                self._copy_step(source, item, step, target)
            elif item.place_in_file(step):
                raise SampleError(f'{source.name} is in a file set, and has no "BEGIN TIME STEP"')
            else:
                target.symlink_to(source.resolve())
            made.append(StepFile(source, target))
        return made

    def _copy_step(self, source: Path, item: CaseLine, step: int, target: Path) -> None:
        place = item.place_in_file(step)
        with source.open("rb") as opened, mmap(opened.fileno(), 0, access=ACCESS_READ) as content:
            if source not in self._spans:
                self._spans[source] = self._find_steps(content)
            spans = self._spans[source]
            if place >= len(spans):
                raise SampleError(
                    f"{source.name} is cut short: it has {len(spans):,} whole steps, "
                    f"and the case asks for step {place + 1:,}"
                )
            with target.open("wb") as copy:
                # A geometry names its kind of binary once, before all steps.
                if self.is_binary and not item.name:
                    copy.write(content[: content.find(_BEGIN) - self._margin])
                copy.write(content[spans[place]])

    def _find_steps(self, content: mmap) -> list[slice]:
        """Return where each whole step lies, without the lines that mark it."""
        spans, end = [], 0
        while (begin := content.find(_BEGIN, end)) >= 0 and (end := content.find(_END, begin)) >= 0:
            if self.is_binary:
                spans.append(slice(begin + _LINE + self._margin, end - self._margin))
            else:
                spans.append(slice(content.find(b"\n", begin) + 1, end))
        return spans


def _start_of(file: Path) -> bytes:
    """Return as many bytes as the first two lines of a binary file take."""
    with file.open("rb") as opened:
        return opened.read(2 * (_LINE + 2 * _RECORD_LENGTH))


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-_LINE:]
