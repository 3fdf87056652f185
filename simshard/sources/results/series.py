"""Reads files whose names differ only in numbers, as the time steps or the parts of a result."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simshard.config.sources import SeriesKind
from simshard.model.errors import SampleError
from simshard.model.ordering import NUMBER, unnumbered
from simshard.model.times import format_time
from simshard.model.tree import Array, Node
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import (
    Advice,
    LazySample,
    Step,
    by_time,
    with_missing_globals,
)
from simshard.sources.results.combine import check_time_units, combined
from simshard.sources.results.evidence import (
    ONE_MESH,
    Verdict,
    are_named_like_frames,
    by_meshes,
    by_names,
    kind_of_word,
)

Read = Callable[[Path, list[str]], LazySample]
ReadPieces = Callable[[list[Path], list[str]], LazySample]

_END_OF_A_NAME = re.compile(r"(?<![a-z])(?!(?:t|time)\d)[a-z]+(?!0\.)\d+\.(?=\d)", re.I)
_STEP_AND_RANK = re.compile(r"(.*?)([0-9]+)\.([0-9]+)(\.[^.]+)", re.S)
_TIME_FOLLOWS = re.compile(r"(?i)(?<![a-z])(t|time)[_=-]?$")
_REMEDIES = {
    "time": "If they are, set series: time. If they are parts of one model, set series: parts. "
    "If each is a run, add it to pattern after a slash.",
    "parts": "If they are parts of one model, set series: parts, and otherwise series: time.",
    "runs": "If each is a run, add it to pattern after a slash, as `simshard init` does. "
    "Otherwise set series to time or parts.",
}


def without_run(name: str, run: str) -> str:
    """Remove the run's id from a file's name.

    An id that is only a number could be a step's, and stays.
    """
    if NUMBER.fullmatch(run):
        return name
    return re.sub(_whole_word(run) + "[_.-]?", "", name).strip("_.-")


def _whole_word(text: str) -> str:
    return rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"


class _SeriesFile(NamedTuple):
    """One file of a series, or the files that the ranks wrote for one step."""

    name: str  # its path in the run, without the run's id
    numbers: list[float]  # those in its name that could be its time
    open: Callable[[list[str]], LazySample]


class _OpenedFile(NamedTuple):
    item: _SeriesFile
    sample: LazySample


class Series:
    """The files of a run whose paths differ only in numbers."""

    def __init__(
        self, files: list[Path], root: Path, run: str, read: Read, read_pieces: ReadPieces | None
    ) -> None:
        self._run, self._read, self._read_pieces = run, read, read_pieces
        self._paths = [file.relative_to(root).as_posix() for file in files]
        names = [without_run(path, run) for path in self._paths]
        # The 12 of `naca0012.5` and `naca0012.10` belongs to the name, unlike the 1 of `t1.5`.
        has_ending = len({tuple(_END_OF_A_NAME.findall(name)) for name in names}) == 1
        bare = [_END_OF_A_NAME.sub("_", name) for name in names] if has_ending else names
        self._bare = dict(zip(files, bare, strict=True))
        items = (
            _SeriesFile(
                name, list(map(float, NUMBER.findall(self._bare[file]))), partial(read, file)
            )
            for file, name in zip(files, names, strict=True)
        )
        self._files = sorted(items, key=lambda item: item.numbers)

    @property
    def pattern(self) -> str:
        """A pattern for the files' paths, which is the same in other runs."""
        without_id = re.sub(_whole_word(self._run), "0", self._paths[0])
        return unnumbered(without_id).replace("**", "*")

    def read(self, kind: SeriesKind | None, notes: list[str]) -> LazySample:
        """Read the files as `kind`. By default they are steps, if their times allow that."""
        items = self._files if kind == "parts" else self._by_step()
        opened = _open(items, notes)
        if len(opened) == 1:
            return opened[0].sample
        if strands := _strands(opened):
            parts = {
                self._label(own, kind): _as_steps(own, notes) if own[1:] else own[0].sample
                for own in strands
            }
            return combined(parts, notes)
        if kind == "parts" or (kind is None and _state_one_time(opened)):
            parts = {self._label([file], kind): file.sample for file in opened}
            if len(parts) == len(opened):
                return combined(parts, notes)
        if kind is None and not _state_their_times(opened):
            self._advise(items, notes)
            self._advise_of_ranks(items, notes)
        return _as_steps(opened, notes)

    def verdict(self) -> Verdict:
        """Judge what the files are, by their own times, their names and their meshes."""
        items = self._by_step()
        if len(items) == 1:
            return Verdict("time", True, "as the ranks of one step")
        with suppress(SampleError):
            ends = _open([items[0], items[-1]], [])
            if _state_one_time(ends) or _strands(ends):
                return Verdict("parts", True, "since they state the same times")
            if _state_their_times(ends):
                return Verdict("time", True, "since they state their times")
        return _judged(items)

    def _advise(self, items: list[_SeriesFile], notes: list[str]) -> None:
        kind, is_sure, why = _judged(items)
        if kind != "time" or not is_sure:
            doubt = why if kind == "time" else f"but they look like {kind}, {why}"
            text = f"The files {self.pattern} are read as time steps, {doubt}. {_REMEDIES[kind]}"
            notes.append(Advice(text))

    def _label(self, strand: list[_OpenedFile], kind: SeriesKind | None) -> str:
        """Name a part by its path, without the numbers of its steps and, by choice, of its run."""
        stem = strand[0].item.name.rsplit(".", 1)[0]
        own = {float(number) for number in NUMBER.findall(self._run)} if kind else set()
        everywhere = [NUMBER.findall(item.name) for item in self._files]
        here = [NUMBER.findall(file.item.name) for file in strand]
        for index, found in reversed(list(enumerate(NUMBER.finditer(stem)))):
            is_shared = len({tuple(numbers[index:][:1]) for numbers in everywhere}) == 1
            is_step = len({tuple(numbers[index:][:1]) for numbers in here}) > 1
            if is_step or (is_shared and float(found[0]) in own):
                stem = stem[: found.start()].rstrip("_.-") + stem[found.end() :]
        return stem.replace("/", "_")

    def _ranks_by_step(self) -> dict[tuple[str, str], dict[int, Path]]:
        """Return the files by prefix and step, and rank, if they are like `sol_0000.1.vtu`."""
        found = {file: _STEP_AND_RANK.fullmatch(name) for file, name in self._bare.items()}
        steps: dict[tuple[str, str], dict[int, Path]] = defaultdict(dict)
        for file, match in found.items():
            if match is None or int(match[3]) in steps[match[1], match[2]]:
                return {}
            steps[match[1], match[2]][int(match[3])] = file
        ranks = sorted({rank for own in steps.values() for rank in own})
        is_counted = ranks[1:] and ranks[0] in (0, 1) and ranks[-1] - ranks[0] < len(ranks)
        return steps if is_counted and len({prefix for prefix, _ in steps}) == 1 else {}

    def _advise_of_ranks(self, items: list[_SeriesFile], notes: list[str]) -> None:
        """Say how a name like `sol_0001.2` was taken, since it may be a time or a step and rank."""
        steps = self._ranks_by_step()
        counts = {len(ranks) for ranks in steps.values()}
        if len(items) < len(self._files):
            how = (
                f"{len(items)} steps of {max(counts)} ranks each. If their numbers are times with "
                "a fraction, list the files in a .pvd"
            )
        # Times go through all ten digits before the number in front of the point changes.
        elif len(steps) > 1 and len(counts) == 1 and counts != {10}:
            how = (
                f"steps at t={listed((format_time(item.numbers[-1]) for item in items), 4)}, but "
                "are named like the ranks of a parallel run. If they are, list each step's in a "
                ".pvtu"
            )
        else:
            return
        notes.append(
            Advice(f"The files {self.pattern} are read as {how}. Otherwise set series: time.")
        )

    def _by_step(self) -> list[_SeriesFile]:
        """Return an item for each file, or for each step if the files are the ranks of steps."""
        if not (steps := self._ranks_by_step()):
            return self._files
        ranks = sorted({rank for own in steps.values() for rank in own})
        # Times are seldom padded with zeros, and if they are, all ten digits follow the point.
        is_padded = any(re.match("0[0-9]", step) for _, step in steps) and len(ranks) != 10
        is_padded = is_padded and not _TIME_FOLLOWS.search(next(iter(steps))[0])
        kind, _, why = _compare(*self._files[:2])
        if kind != "parts" and (why == ONE_MESH or not is_padded):
            return self._files
        items = []
        for (prefix, step), own in steps.items():
            if missing := [rank for rank in ranks if rank not in own]:
                raise SampleError(f"step {step} of {self.pattern} lacks rank {listed(missing)}")
            files = [own[rank] for rank in ranks]
            items.append(
                _SeriesFile(f"{prefix}{step}.", [float(step)], partial(self._pieces, files))
            )
        return sorted(items, key=lambda item: item.numbers)

    def _pieces(self, files: list[Path], notes: list[str]) -> LazySample:
        if self._read_pieces:
            return self._read_pieces(files, notes)
        return combined({f"rank_{n}": self._read(f, notes) for n, f in enumerate(files)}, notes)


def _open(items: list[_SeriesFile], notes: list[str]) -> list[_OpenedFile]:
    """Open the files, and give each its scalar `time` if those differ."""
    samples = [item.open(notes) for item in items]
    stated = [sample.constants.get("time", np.empty(0)) for sample in samples]
    pairs = list(zip(samples, stated, strict=True))
    is_usable = all(not s.timed and t.size == 1 and t.dtype.kind in "fiu" for s, t in pairs)
    if is_usable and len({time.item() for time in stated}) > 1:
        for sample, time in pairs:
            sample.steps, sample.timed = {float(time.item()): sample.steps[0.0]}, True
    return list(map(_OpenedFile, items, samples))


def _times(opened: list[_OpenedFile]) -> list[float]:
    return [time for file in opened for time in file.sample.steps]


def _state_their_times(opened: list[_OpenedFile]) -> bool:
    times = _times(opened)
    # A file at t=0 may not say so.
    are_timed = sum(file.sample.timed for file in opened) >= len(opened) - 1
    return len(times) > len(opened) or (are_timed and len(set(times)) > 1)


def _state_one_time(opened: list[_OpenedFile]) -> bool:
    times = set(_times(opened))
    # Some writers give every step the time 0.
    return all(file.sample.timed for file in opened) and len(times) == 1 and times != {0}


def _judged(items: list[_SeriesFile]) -> Verdict:
    names = [item.name for item in items]
    if verdict := by_names(names):
        return verdict
    verdict = _compare(items[0], items[-1])
    bare = [_END_OF_A_NAME.sub("_", name) for name in names]
    is_doubtful = verdict.kind == "time" and not are_named_like_frames(bare)
    return verdict._replace(is_sure=False) if is_doubtful else verdict


def _compare(one: _SeriesFile, other: _SeriesFile) -> Verdict:
    """Judge by two files' meshes. They are opened anew, since their notes are not wanted."""
    try:
        first, last = one.open([]).first_tree(), other.open([]).first_tree()
    except SampleError:
        return Verdict("time", False, "for want of other evidence")
    return by_meshes(first, last, one.name)


def _strands(opened: list[_OpenedFile]) -> list[list[_OpenedFile]] | None:
    """Divide the files into parts that each have several steps, if they are not one sequence."""
    times = _times(opened)
    has_times = _state_their_times(opened)
    if len(set(times)) == len(times) if has_times else _rising(opened):
        return None
    for column, groups in _groupings(opened):
        first, second, *_ = groups
        if has_times:
            own = list(map(_times, groups))
            are_parts = all(len(part) == len(set(part)) > 1 for part in own) and (
                # Otherwise a later file continues an earlier one, after a restart.
                len(set(map(min, own))) == 1
                or _compare(first[0].item, second[0].item).kind == "parts"
            )
        else:
            are_parts = all(own[1:] and _rising(own) for own in groups) and _counts_parts(
                column, first[0].item, second[0].item
            )
        if are_parts:
            return groups
    return None


def _groupings(opened: list[_OpenedFile]) -> Iterator[tuple[int, list[list[_OpenedFile]]]]:
    """Yield each number of the names that varies, with the files grouped by it."""
    for column in range(min(len(file.item.numbers) for file in opened)):
        groups = defaultdict(list)
        for file in opened:
            groups[file.item.numbers[column]].append(file)
        if len(groups) > 1:
            yield column, list(groups.values())


def _counts_parts(column: int, one: _SeriesFile, other: _SeriesFile) -> bool:
    """Return whether a number of the names, in which two files differ, tells parts apart."""
    kinds = [kind_of_word(one.name[: found.start()]) for found in NUMBER.finditer(one.name)]
    if len(kinds) == len(one.numbers) and any(kinds):
        return "runs" not in kinds and (
            kinds[column] == "parts" or ("time" in kinds and not kinds[column])
        )
    return _compare(one, other).kind == "parts"


def _rising(opened: list[_OpenedFile]) -> tuple[float, ...] | None:
    """Return the last number of the names that rises from file to file."""
    columns = zip(*(file.item.numbers for file in opened), strict=False)
    return next((c for c in reversed(list(columns)) if all(a < b for a, b in pairwise(c))), None)


def _as_steps(opened: list[_OpenedFile], notes: list[str]) -> LazySample:
    """Join files as steps, at their own times or else at the numbers in their names."""
    samples = [file.sample for file in opened]
    names = listed((Path(file.item.name).name for file in opened), 4)
    check_time_units(samples, names)
    constants = _constants(samples)
    steps = [step for sample in samples for step in sample.steps.values()]
    if _state_their_times(opened):
        return LazySample(by_time(_times(opened), steps, notes), constants=constants)
    if not (times := _rising(opened)):
        raise SampleError(
            f"{names} are numbered, but not as time steps. List them in a .pvd file or, in "
            "simshard.yaml, choose among them with files or pattern, or set series: parts"
        )
    return LazySample(dict(zip(times, steps, strict=True)), constants=constants, is_numbered=True)


def _constants(results: list[LazySample]) -> dict[str, Array]:
    """Return the constants that all files share, and move the others to each file's step."""
    first = results[0].constants
    shared = {
        name: value
        for name, value in first.items()
        if all(np.array_equal(result.constants.get(name, ()), value) for result in results)
    }
    for result in results:
        own = {name: value for name, value in result.constants.items() if name not in shared}
        time = min(result.steps)
        result.steps[time] = partial(_with_values, result.steps[time], own)
    return shared


def _with_values(step: Step, values: dict[str, Array], time: float) -> Node:
    return with_missing_globals(step(time), time, values)
