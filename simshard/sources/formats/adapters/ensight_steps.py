"""Opens one step of an EnSight geometry or variable.

The files of a "file set" hold many steps, each between `BEGIN TIME STEP` and `END TIME STEP`.
"""

from mmap import ACCESS_READ, mmap
from pathlib import Path

from simshard.model.errors import SampleError
from simshard.sources.formats.adapters.ensight_case import Case, CaseLine
from simshard.sources.formats.adapters.ensight_files import (
    LINE_BYTES,
    NUMBER_BYTES,
    BinaryFile,
    EnsightFile,
    TextFile,
)
from simshard.sources.formats.references import existing_file
from simshard.sources.formats.text_numbers import check_last_number

_BEGIN, _END = b"BEGIN TIME STEP", b"END TIME STEP"
# The start of a geometry or a variable, in binary and as text.
_MARK = (
    rb"(?i)(.{4})?((C|Fortran) Binary|BEGIN TIME STEP)|(.{80}|.{92})part[ \0]"
    rb"|([^\n]*\n){1,2} *(node id |part\s+\d)"
)


class CaseFiles:
    """The files of one case. Each file of many steps is searched once."""

    def __init__(self, path: Path, case: Case) -> None:
        self._path = path
        self._spans: dict[Path, list[slice]] = {}
        with existing_file(case.model.files(0)[0], path, _MARK).open("rb") as file:
            start = file.read(LINE_BYTES).lower()
        self._margin = NUMBER_BYTES if start.startswith(b"fortran binary", NUMBER_BYTES) else 0
        self._is_binary = start.startswith((b"c binary", b"fortran binary"), self._margin)

    def open(self, item: CaseLine, step: int) -> list[EnsightFile]:
        """Return the files of one step of `item`: one, or two for a complex variable."""
        paths = (existing_file(name, self._path, _MARK) for name in item.files(step))
        return [self._opened(path, item, item.place_in_file(step)) for path in paths]

    def _opened(self, path: Path, item: CaseLine, place: int) -> EnsightFile:
        line = LINE_BYTES + 2 * self._margin
        with path.open("rb") as file:
            if _BEGIN in file.read(2 * line):
                with mmap(file.fileno(), 0, access=ACCESS_READ) as content:
                    data = content[self._span(path, content, place)]
            elif place:
                raise SampleError(f'{path.name} is in a file set, and has no "BEGIN TIME STEP"')
            else:
                # A geometry names its kind of binary first.
                file.seek(line if self._is_binary and not item.name else 0)
                data = file.read()
        if self._is_binary:
            return BinaryFile(path, data, is_fortran=bool(self._margin))
        if (last := data.rfind(b"\n")) < 0:
            raise SampleError(f"{path.name} is cut short: it has no whole line")
        # In columns of a fixed width, a whole last line is as long as the one before it.
        if len(data[last + 1 :]) < len(data[data.rfind(b"\n", 0, last) + 1 : last].rstrip()):
            check_last_number(path)
        return TextFile(path, data)

    def _span(self, path: Path, content: mmap, place: int) -> slice:
        if path not in self._spans:
            self._spans[path] = self._find_steps(content)
        if place >= len(spans := self._spans[path]):
            raise SampleError(
                f"{path.name} is cut short: it has {len(spans):,} whole steps, "
                f"and the case asks for step {place + 1:,}"
            )
        return spans[place]

    def _find_steps(self, content: mmap) -> list[slice]:
        """Return where each whole step lies, without the lines that mark it."""
        spans, end = [], 0
        while (begin := content.find(_BEGIN, end)) >= 0 and (end := content.find(_END, begin)) >= 0:
            if self._is_binary:
                spans.append(slice(begin + LINE_BYTES + self._margin, end - self._margin))
            else:
                spans.append(slice(content.find(b"\n", begin) + 1, end))
        return spans
