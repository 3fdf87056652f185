"""Reads files whose names differ only in numbers, as the time steps or the parts of a result.

They are steps if they state times, or if their names say time or plain output. Anything else has to
be declared with the setting `series`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from simshard.model.errors import AmbiguousError, Choice
from simshard.model.ordering import NUMBER
from simshard.model.times import format_time
from simshard.model.tree import Array, Node
from simshard.model.wording import listed
from simshard.sources.formats.declared import declared_series
from simshard.sources.formats.lazy_sample import LazySample, Step, by_time, with_missing_globals
from simshard.sources.results.combine import check_time_units, combined, scalar_time
from simshard.sources.results.numbering import NumberColumn, Numbering, pattern_of, without_run
from simshard.sources.results.ranks import Open, have_one_mesh, ranks_by_step

Read = Callable[[Path, list[str]], LazySample]
ReadPieces = Callable[[list[Path], list[str]], LazySample]
# The indices of the files that hold one part's steps, in order.
_Strand = list[int]
_AS_PARTS = "parts of one model, each a zone"


class Series:
    """The files of a run whose paths differ only in numbers."""

    def __init__(
        self,
        files: list[Path],
        root: Path,
        run: str,
        read: Read,
        read_pieces: ReadPieces | None,
        are_jobs: bool = False,
    ) -> None:
        self._are_jobs = are_jobs
        self._run, self._read, self._read_pieces = run, read, read_pieces
        self._files = {file.relative_to(root).as_posix(): file for file in files}
        # It is the same in other runs.
        self.pattern = pattern_of(next(iter(self._files)), run)

    def read(self, notes: list[str]) -> LazySample:
        """Open the files as steps or parts, or raise `AmbiguousError` if they could be either."""
        opens: dict[str, Open] = {
            name: partial(self._read, file) for name, file in self._files.items()
        }
        if self._are_jobs:
            samples = {name: read(notes) for name, read in opens.items()}
            return _OpenedFiles(samples, opens, self._run, notes).joined_jobs()
        if steps := ranks_by_step(opens, self._run):
            opens = {name: partial(self._pieces, ranks) for name, ranks in steps.items()}
        samples = {name: read(notes) for name, read in opens.items()}
        if len(samples) == 1:
            return next(iter(samples.values()))
        return _OpenedFiles(samples, opens, self._run, notes).joined()

    def _pieces(self, ranks: list[str], notes: list[str]) -> LazySample:
        files = [self._files[name] for name in ranks]
        if self._read_pieces:
            return self._read_pieces(files, notes)
        return combined({f"rank_{n}": self._read(f, notes) for n, f in enumerate(files)}, notes)


class _OpenedFiles:
    """The files of a series once their times are known, and before any array is read."""

    def __init__(
        self, samples: dict[str, LazySample], opens: dict[str, Open], run: str, notes: list[str]
    ) -> None:
        self._paths, self._samples = list(samples), list(samples.values())
        self._opens, self._run, self._notes = list(opens.values()), run, notes
        self._declared = declared_series()
        self._kind = self._declared.kind
        self._numbering = Numbering(self._paths, run, is_decimal=self._kind == "decimal")
        self._all = self._numbering.order

        scalars = list(map(scalar_time, self._samples))
        if None not in scalars and len(set(scalars)) > 1:
            for sample, time in zip(self._samples, scalars, strict=True):
                sample.steps, sample.timed = {time or 0.0: sample.steps[0.0]}, True
        times = self._times(self._all)
        self._num_timed = sum(sample.timed for sample in self._samples)
        self._hold_many = len(times) > len(samples)
        # A file at t=0 may not say so.
        are_timed = self._num_timed >= len(samples) - 1 and len(set(times)) > 1
        self._state_times = self._hold_many or (are_timed and self._kind != "numbered")

    def joined(self) -> LazySample:
        """Return the files as one result."""
        strands = self._strands_by_time() if self._state_times else self._strands_by_name()
        if not strands and (self._kind == "parts" or self._are_parts_at_one_time()):
            strands = [[file] for file in self._all]
        if not strands:
            return self._as_steps(self._all)
        return self._as_parts(strands)

    def joined_jobs(self) -> LazySample:
        """Return files that are each a whole job as one result, if `series` says how."""
        if self._kind == "parts":
            return self._as_parts([[file] for file in self._all])
        are_times = all(sample.step_kind == "time" for sample in self._samples)
        if self._kind and are_times:
            self._state_times |= self._kind != "numbered"
            return self._as_steps(self._all)
        choices = [*self._as_runs(), self._declared.choice("parts", _AS_PARTS)]
        if are_times:
            times = self._times(self._all)
            choices += (
                [self._declared.choice("time", "one job and its restarts")]
                if times == sorted(set(times))
                else self._declared.for_repeated_times()
            )
        raise AmbiguousError(f"The files {self._listed()} are each a job's whole result.", choices)

    def _as_parts(self, strands: list[_Strand]) -> LazySample:
        names = [NUMBER.findall(without_run(path, self._run)) for path in self._paths]
        is_shared = [len(set(column)) == 1 for column in zip(*names, strict=False)]
        parts: dict[str, LazySample] = {}
        for own in strands:
            label = self._label(own, [names[file] for file in own], is_shared)
            while label in parts:
                label += "_"
            parts[label] = self._as_steps(own) if own[1:] else self._samples[own[0]]
        return combined(parts, self._notes)

    def _times(self, files: _Strand) -> list[float]:
        return [time for file in files for time in self._samples[file].steps]

    def _are_parts_at_one_time(self) -> bool:
        times = set(self._times(self._all))
        # Some writers give every step the time 0.
        if self._kind or self._num_timed < len(self._all) or len(times) > 1 or times == {0}:
            return False
        varying, (one, other, *_) = self._numbering.varying, self._all
        evidence = f"all state the time {format_time(times.pop())}"
        if not varying:  # as in Exodus files that continue each other
            raise self._question(evidence, self._declared.for_repeated_times()[:1])
        if all(column.kind == "parts" for column in varying):
            return True
        # Output that is split between files, as a parallel solver writes it.
        is_plain = all(c.kind in ("parts", "output") or not c.has_word for c in varying)
        if is_plain and not have_one_mesh(self._opens[one], self._opens[other]):
            return True
        raise self._question(evidence)

    def _groupings(self) -> Iterator[tuple[list[NumberColumn], list[_Strand]]]:
        """Yield each choice of numbers that could tell parts apart, with the files of each part."""
        varying = self._numbering.varying
        all_but_one = ([c for c in varying if c is not step] for step in reversed(varying))
        for columns in (*([column] for column in varying), *all_but_one, varying):
            groups = defaultdict(list)
            for file in self._all:
                groups[tuple(column.values[file] for column in columns)].append(file)
            if len(groups) > 1:
                yield columns, list(groups.values())

    def _strands_by_time(self) -> list[_Strand] | None:
        """Divide files that state times into parts, if several have steps at the same times."""
        times, choices = self._times(self._all), self._declared.for_repeated_times()
        # The steps of `Re_100/flow_1` and `Re_200/flow_1` are not to be shuffled into one series.
        are_nested = sum(column.has_word for column in self._numbering.varying) > 1
        overlap = len(set(times)) < len(times) or (are_nested and times != sorted(times))
        if not overlap or self._kind in ("restart", "numbered"):
            return None
        for columns, groups in self._groupings():
            own = list(map(self._times, groups))
            if not all(len(part) == len(set(part)) > 1 for part in own):
                continue
            if self._kind == "parts" or all(column.kind == "parts" for column in columns):
                return groups
            # Otherwise a later file continues an earlier one, after a restart.
            if len(set(map(min, own))) == 1:
                # Numbered folders may as well be runs.
                if self._kind or len({Path(self._paths[part[0]]).parent for part in groups}) == 1:
                    return groups
                raise self._question("state times that start again", choices)
        if not (self._kind or self._hold_many or self._numbering.says_steps):
            raise self._question("state times that repeat or go back", choices)
        return None

    def _strands_by_name(self) -> list[_Strand] | None:
        """Divide files that state no times into parts, if one number counts each part's steps."""
        for columns, groups in self._groupings() if self._kind != "numbered" else ():
            steps = [self._numbering.step_column(own) for own in groups if own[1:]]
            # The parts of `rotor1_0001` have steps, and those of `tile_1_2` have none.
            are_steps = all(step and (step.counts_steps or step.is_padded) for step in steps)
            if len(steps) < len(groups) or not are_steps:
                continue
            are_parts = all(column.kind == "parts" for column in columns)
            is_declared = self._kind == "parts" or (
                self._kind == "time" and not self._numbering.may_have_fractions
            )
            if (are_parts or is_declared) and not any(c.kind == "time" for c in columns):
                return groups
        return None

    def _as_steps(self, files: _Strand) -> LazySample:
        """Join files as steps, at their own times or else at the numbers in their names."""
        samples = [self._samples[file] for file in files]
        check_time_units(samples, self._listed())
        constants = _constants(samples)
        steps = [step for sample in samples for step in sample.steps.values()]
        whole = LazySample({}, constants=constants, is_numbered=not self._state_times)
        column = self._numbering.step_column(files)
        numbers = [column.values[file] for file in files] if column else []
        if self._state_times:
            times = self._times(files)
            starts = accumulate(len(sample.steps) for sample in samples) if self._hold_many else ()
            whole.steps = by_time(times, steps, self._notes, set(starts))
            whole.numbers = {} if self._hold_many else dict(zip(times, numbers, strict=False))
            return whole
        if self._kind == "numbered":
            numbers = numbers or list(map(float, range(len(files))))
        else:
            self._check_numbers_are_times(files, column)
        whole.steps = dict(zip(numbers, steps, strict=True))
        whole.numbers = dict(zip(numbers, numbers, strict=True))
        is_time = self._kind in ("decimal", "numbered") or (column and column.is_time)
        whole.counted_by = None if is_time else self._declared
        return whole

    def _check_numbers_are_times(self, files: _Strand, column: NumberColumn | None) -> None:
        """Raise `AmbiguousError` unless `column` is what the steps in `files` are numbered by."""
        declared, is_whole = self._declared, len(files) == len(self._all)
        if is_whole and self._numbering.may_have_fractions:
            choices = [declared.choice("numbered", "time steps, at whole numbers")]
            decimal = Numbering(self._paths, self._run, is_decimal=True)
            if decimal.step_column(decimal.order) and self._kind != "decimal":
                choices.insert(0, declared.choice("decimal", "time steps, with 0_25 at 0.25"))
            counts = [len(set(number.values)) for number in self._numbering.varying]
            if counts[1:] and math.prod(counts) == len(files):
                choices.append(declared.choice("ranks", "time steps, each in a file for each rank"))
            what = "have" if column else "are numbered, but not as time steps. They have"
            raise self._question(
                f"{what} two numbers that may be one with a fraction", steps=choices
            )
        if not column:
            choice = declared.choice("numbered", "time steps 0, 1, 2 and so on, in that order")
            raise self._question("are numbered, but not as time steps", steps=[choice])
        if not self._kind and len(set(self._times(files))) > 1:
            raise self._question("do not all state a time")
        if is_whole and not (self._kind or self._numbering.says_steps):
            raise self._question("state no times, and their names do not say that they are steps")

    def _question(self, evidence: str, steps: Sequence[Choice] = ()) -> AmbiguousError:
        """Return the error that asks what the files are, with these `steps` in place of time."""
        declared = self._declared
        choices = [*steps] or [declared.choice("time", "time steps of one sample")]
        choices += [declared.choice("parts", _AS_PARTS), *self._as_runs()]
        return AmbiguousError(f"The files {self._listed()} {evidence}.", choices)

    def _as_runs(self) -> list[Choice]:
        levels = zip(*(path.split("/") for path in self._paths), strict=False)
        depth = min((n for n, names in enumerate(levels, 1) if len(set(names)) > 1), default=1)
        return self._declared.as_runs("/".join(self._declared.files.split("/")[:depth]))

    def _listed(self) -> str:
        return listed((self._paths[file] for file in self._all), 4)

    def _label(self, files: _Strand, numbers: list[list[str]], is_shared: list[bool]) -> str:
        """Name a part by its path, without the numbers of its steps and, by choice, of its run."""
        stem = without_run(self._paths[files[0]], self._run).rsplit(".", 1)[0]
        own = {float(number) for number in NUMBER.findall(self._run)} if self._kind else set()
        for index, found in reversed(list(enumerate(NUMBER.finditer(stem)))):
            is_step = len({tuple(row[index:][:1]) for row in numbers}) > 1
            if is_step or (any(is_shared[index:][:1]) and float(found[0]) in own):
                stem = stem[: found.start()].rstrip("_.-") + stem[found.end() :]
        return stem.replace("/", "_")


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
