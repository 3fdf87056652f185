"""Parses an EnSight case file, which names the files of the geometry and of each variable."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import SampleError
from simshard.sources.formats.references import existing_file, referred_file

_WORDS = re.compile(r'"([^"]*)"|(\S+)')
_VARIABLE = re.compile(r"(complex )?(scalar|vector|tensor a?symm?) per (node|element)")
_MAX_STEPS = 1_000_000


class TimeSet(NamedTuple):
    """The times of some files, and the numbers that stand for the asterisks in their names."""

    times: list[float]
    numbers: list[int]


class CaseLine(NamedTuple):
    """One line that names files or gives a constant, such as `scalar per node: 1 p p.***`."""

    kind: str  # what is before the colon
    name: str  # empty for a geometry
    words: list[str]  # the names of its files, or the constant's value at each step
    time_set: TimeSet | None
    is_in_file_set: bool  # whose files each hold many steps
    cells_step: int | None  # the step that has the cells, if only the coordinates change

    @property
    def is_complex(self) -> bool:
        return self.kind.startswith("complex")

    @property
    def is_on_cells(self) -> bool:
        return self.kind.endswith("element")

    def step_at(self, time: float) -> int | None:
        """Return its step at `time`, or None if it has others but not that one."""
        times = self.time_set.times if self.time_set else []
        if not times:
            return 0
        return times.index(time) if time in times else None

    def latest_step(self, time: float) -> int:
        """Return its last step up to `time`, or its first. A geometry stays until it changes."""
        times = self.time_set.times if self.time_set else []
        earlier = [step for step, own in enumerate(times) if own <= time]
        return max(earlier, key=times.__getitem__, default=0)

    def place_in_file(self, step: int) -> int:
        """Return how many steps come before `step` in the file that has it."""
        if not self.is_in_file_set or not self.time_set:
            return 0
        numbers = self.time_set.numbers
        return numbers[:step].count(numbers[step])

    def files(self, step: int) -> list[str]:
        """Return the names of its files at one of its steps."""
        numbers = self.time_set.numbers if self.time_set else []
        if not numbers:
            return self.words
        return [re.sub(r"\*+", lambda s: f"{numbers[step]:0{len(s[0])}}", w) for w in self.words]


class Case(NamedTuple):
    """What a case file lists."""

    is_gold: bool
    model: CaseLine  # the geometry
    variables: list[CaseLine]
    constants: list[CaseLine]
    unread: list[str]  # the kinds of line and the sections that are passed over
    times: list[float]


class _Sets(NamedTuple):
    """A case's time sets and file sets, by their numbers."""

    times: dict[str, TimeSet]
    files: dict[str, list[int]]  # for each step, the number in the name of the file that has it


def parse_case(path: Path) -> Case:
    """Parse a case file, or raise `SampleError`."""
    lines = _lines(path)
    sets = _Sets(_time_sets(lines.pop("TIME", []), path), _file_sets(lines.pop("FILE", [])))
    is_gold = any("gold" in " ".join(words).lower() for _, words in lines.pop("FORMAT", []))
    models, variables, constants, unread = [], [], [], []
    for kind, words in [*lines.pop("GEOMETRY", []), *lines.pop("VARIABLE", [])]:
        if kind == "model":
            models.append(_item(kind, words, 1, sets, is_named=False))
        elif _VARIABLE.fullmatch(kind):
            if kind.startswith("complex"):  # it has two files, and then a frequency
                variables.append(_item(kind, words[:-1], 2, sets))
            else:
                variables.append(_item(kind, words, 1, sets))
        elif kind == "constant per case":
            has_set = words[0].isdecimal() and len(words) > 2
            constants.append(_item(kind, words, len(words) - 1 - has_set, sets))
        else:
            unread.append("measured particles" if "measured" in kind else kind)
    if not models:
        raise SampleError(f"{path.name} names no geometry, and so may be cut short")
    items = [models[-1], *variables, *constants]
    for item in items:
        _check_file_set(item, path)
    return Case(is_gold, models[-1], variables, constants, [*unread, *lines], _times(items))


def _times(items: list[CaseLine]) -> list[float]:
    """Return the times of all items. A geometry that has one time is there at all the others."""
    timed = [(item, item.time_set.times) for item in items if item.time_set]
    own = {time for item, times in timed if item.name or len(times) > 1 for time in times}
    return sorted(own or {time for _, times in timed for time in times})


def named_files(path: Path) -> list[Path]:
    """Return the files that a case file names, at all of its times."""
    case = parse_case(path)
    names = (
        name
        for item in [case.model, *case.variables]
        for step in range(len(item.time_set.times) if item.time_set else 1)
        for name in item.files(step)
    )
    return [referred_file(name, path) for name in dict.fromkeys(names)]


def _check_file_set(item: CaseLine, path: Path) -> None:
    """Raise `SampleError` unless an item's file set has a step for each of its times."""
    if item.is_in_file_set and item.time_set:
        steps, times = len(item.time_set.numbers), len(item.time_set.times)
        if steps < times:
            raise SampleError(
                f"the file set of {item.words[0]} in {path.name} has {steps:,} steps, and its "
                f"time set has {times:,}"
            )


def _lines(path: Path) -> dict[str, list[tuple[str, list[str]]]]:
    """Return, by section, each line's key and words. A line with no key continues the last."""
    sections: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
    section = ""
    for line in path.read_text("utf-8-sig", "surrogateescape").splitlines():
        key, colon, rest = line.partition("#")[0].strip().partition(":")
        words = [quoted or plain for quoted, plain in _WORDS.findall(rest if colon else key)]
        if colon:
            sections[section].append((" ".join(key.lower().split()), words))
        elif re.fullmatch("[A-Z_]+", key):
            section = key
        elif sections.get(section):
            sections[section][-1][1].extend(words)
    return sections


def _time_sets(lines: list[tuple[str, list[str]]], path: Path) -> dict[str, TimeSet]:
    settings: dict[str, dict[str, list[str]]] = defaultdict(dict)
    number = "1"
    for key, words in lines:
        number = words[0] if key == "time set" else number
        settings[number][key] = words
    time_sets = {}
    for number, own in settings.items():
        for key in ("time values", "filename numbers"):
            for name in own.get(f"{key} file", ()):
                own[key] = existing_file(name, path).read_text().split()
        times, count = list(map(float, own.get("time values", []))), int(own["number of steps"][0])
        start, step = (
            int(own.get(f"filename {key}", ["1"])[0]) for key in ("start number", "increment")
        )
        numbers = list(map(int, own.get("filename numbers", [])))
        numbers = numbers or [start + step * index for index in range(len(times))]
        if not len(times) == len(set(times)) == len(numbers) == count:
            raise SampleError(
                f"time set {number} in {path.name} should have {count:,} steps, and has "
                f"{len(set(times)):,} different times and {len(numbers):,} file numbers"
            )
        time_sets[number] = TimeSet(times, numbers)
    return time_sets


def _file_sets(lines: list[tuple[str, list[str]]]) -> dict[str, list[int]]:
    file_sets: dict[str, list[int]] = defaultdict(list)
    number, index = "1", 0
    for key, words in lines:
        if key == "file set":
            number = words[0]
        elif key == "filename index":
            index = int(words[0])
        elif key == "number of steps":
            file_sets[number] += [index] * min(int(words[0]), _MAX_STEPS)
    return file_sets


def _item(kind: str, words: list[str], count: int, sets: _Sets, is_named: bool = True) -> CaseLine:
    """Parse a line that ends with `count` words, after its time set, file set and name if any."""
    cells_step = None
    # Each part of the geometry then says itself what has changed.
    words = [word for word in words if word != "changing_geometry_per_part"]
    if "change_coords_only" in words:
        place = words.index("change_coords_only")
        cells_step = int(words[-1]) if words[place + 1 :] else 0
        words = words[:place]
    numbers = words[: len(words) - count - is_named]
    # Without a time set of its own, a name with asterisks has the only one.
    implied = next(iter(sets.times.values()), None) if "*" in words[-1] else None
    time_set = sets.times.get(numbers[0]) if numbers else implied
    if time_set and numbers[1:]:
        time_set = time_set._replace(numbers=sets.files.get(numbers[1], []))
    name = words[len(numbers)] if is_named else ""
    return CaseLine(kind, name, words[-count:], time_set, len(numbers) > 1, cells_step)
