"""Says what the numbers in the names of files count, from the names alone."""

import glob
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from simshard.model.ordering import NUMBER, number_in_name

Counted = Literal["time", "output", "parts"]

# Unlike `NUMBER`, it takes `0p25`, `0,25` and `1e3` whole.
UNSIGNED = re.compile(r"[0-9]+(?:[.,p][0-9]+)?(?:[eE](?:[+-][0-9]+|[0-9]{1,2}(?![0-9])))?")
_SIGNED = re.compile(f"-?{UNSIGNED.pattern}")
# A place along an axis, as in `xNormal_m05000` or `z=0.5`.
POSITION = re.compile(r"(?i)(?:^|[\W_])[xyz](?:normal|plane|cut|slice)?[_=]?[mp-]?$")
CLOCK = re.compile(r"(?<![A-Za-z])(t|(?i:time))[_=-]?$")

_WORDS: dict[Counted, str] = {
    "time": "t ts time timestep step it iter iteration frame cycle snap snapshot inc increment "
    "dump state chk checkpoint restart plt hour day month year date",
    "output": "out output sol soln solution result flow flowfield field data vol volume surf "
    "surface vtk",
    "parts": "part block patch piece zone region domain component rank proc processor slice "
    "plane cut section blade wing body wall",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
# Quantities whose names end like plain output.
_QUANTITY = re.compile(r"(?i)(mass|vol|volume|heat)[_ -]?flow$|(magnetic|electric)[_ -]?field$")
_TIME_STEP = re.compile(r"(?i)time[_ -]?step[_=-]?$")
_DIMENSIONS = re.compile(r"(?<![0-9])[123][dD](?![a-z])")
_END_OF_A_NAME = re.compile(r"(?<![a-z])(?!(?:t|time)\d)[a-z]+(?!0\.)\d+\.(?=\d)", re.I)
_LAST_UNDERSCORE = re.compile(r"(?<=[0-9])_(?=[0-9])(?!.*[0-9]_[0-9])")


def without_run(name: str, run: str) -> str:
    """Remove the run's id from a file's name.

    An id that is only a number could be a step's, and stays.
    """
    if not run or NUMBER.fullmatch(run):
        return name
    return _replace_word(name, run, "", separators=("_", ".", "-")).strip("_.-")


def _replace_word(text: str, word: str, new: str, separators: tuple[str, ...] = ()) -> str:
    """Replace a word wherever no letter or digit touches it, with one of `separators` after it.

    A regular expression would be compiled anew for each run's id.
    """
    result, done, start = "", 0, text.find(word)
    while start >= 0:
        end = start + len(word)
        if not (text[:start][-1:].isalnum() or text[end : end + 1].isalnum()):
            result += text[done:start] + new
            done = end + 1 if text.startswith(separators, end) else end
        start = text.find(word, max(done, start + 1))
    return result + text[done:]


def skeleton(name: str) -> str:
    """Return what the names that are numbered alike have in common, with a NUL for each number."""
    text = _SIGNED.sub("\0", name)
    before, pair, after = text.rpartition("\0_\0")
    # `t1` goes with `t0_5`.
    is_one_number = pair and kind_of_word(before) in ("time", "output")
    return f"{before}\0{after}" if is_one_number else text


def pattern_of(name: str, run: str) -> str:
    """Return a pattern for the files that are numbered like this one, in this run and in others."""
    stem, suffix = _split_suffix(name)
    stem = _replace_word(stem, run, "0") if run else stem
    return re.sub(r"\*+", "*", glob.escape(skeleton(stem)).replace("\0", "*")) + suffix


def kind_of_word(before: str) -> Counted | None:
    """Return what a number counts, by the word that ends the text `before` it."""
    # `boundary` is where foamToVTK puts the patches.
    if POSITION.search(before) or re.search(r"(^|/)boundary/[^/]+$", before):
        return "parts"
    text = _DIMENSIONS.sub("", before).rpartition("/")[2].rstrip("_.=- ")
    if not text:
        return "output"
    if _QUANTITY.search(text):
        return None
    return _kind_of(words[-1]) if (words := _WORD.findall(text)) and text[-1].isalpha() else None


def _kind_of(word: str) -> Counted | None:
    # A capital T is as often a temperature.
    word = "" if word == "T" else word.lower()
    return _KINDS.get(word) or _KINDS.get(word.removesuffix("s") if word[2:] else word)


def _split_suffix(name: str) -> tuple[str, str]:
    found = re.search(r"(\.(cas|dat))?\.[A-Za-z][A-Za-z0-9]*$", name)
    return (name[: found.start()], found[0]) if found else (name, "")


class NumberColumn(NamedTuple):
    """The numbers at one place in the names."""

    values: list[float]
    before: str  # the first name, up to its number
    kind: Counted | None
    has_word: bool  # False if only a separator parts it from the number before
    width: int  # of the first name's number
    may_be_fraction: bool = False  # as the 25 of `t0_25`
    is_padded: bool = False  # with zeros, if it has no word

    @property
    def counts_steps(self) -> bool:
        """Whether the name says time or plain output."""
        return self.kind in ("time", "output")

    @property
    def is_time(self) -> bool:
        """Whether the numbers are times, and not those of a counter."""
        is_whole = all(value.is_integer() for value in self.values)
        return bool(CLOCK.search(self.before)) or not is_whole

    def rises(self, files: Sequence[int]) -> bool:
        """Return whether the number rises through the files at these indices."""
        return all(self.values[one] < self.values[other] for one, other in pairwise(files))


class Numbering:
    """The numbers in some paths that are numbered alike, in the run called `run`.

    With `is_decimal`, the last `_` between digits is a decimal point, and so is every `.`.
    """

    def __init__(self, paths: Sequence[str], run: str = "", is_decimal: bool = False) -> None:
        stems = [without_run(_split_suffix(path)[0], run) for path in paths]
        if is_decimal:
            stems = [_LAST_UNDERSCORE.sub(".", stem) for stem in stems]
        elif len({tuple(_END_OF_A_NAME.findall(stem)) for stem in stems}) == 1:
            stems = [_END_OF_A_NAME.sub(_as_end_of_name, stem) for stem in stems]
        self.stems = stems
        self._own = NUMBER.findall(run)
        rows = [list(_SIGNED.finditer(stem)) for stem in stems]
        self.is_ragged = len(set(map(len, rows))) > 1
        self.columns: list[NumberColumn] = []
        previous: Sequence[re.Match[str]] = ()
        for found in zip(*rows, strict=False):
            self.columns.append(self._column(found, previous))
            previous = found
        self.varying = [column for column in self.columns if len(set(column.values)) > 1]
        keys = [
            [column.values[index] for column in self.columns]
            + [abs(number_in_name(found[0])) for found in row[len(self.columns) :]]
            for index, row in enumerate(rows)
        ]
        self.order = sorted(range(len(stems)), key=keys.__getitem__)

    def _column(
        self, found: Sequence[re.Match[str]], previous: Sequence[re.Match[str]]
    ) -> NumberColumn:
        first, texts = found[0], [match[0] for match in found]
        before, after = first.string[: first.start()], first.string[first.end() :]
        # The hyphen of `flow-1` is no sign, unless there is a `flow1` too.
        if all(text[0] == "-" for text in texts) and not before.endswith(("_", "=")):
            before, texts = f"{before}-", [text[1:] for text in texts]
        values, kind, width = list(map(number_in_name, texts)), kind_of_word(before), len(texts[0])
        gap = before[previous[0].end() :] if previous else None
        if gap not in ("_", "-", "."):
            # The unit of `flow_4deg` or `4_deg` says more than what comes before.
            is_bare = not before.rpartition("/")[2]
            unit = re.match(r"[_ -]?([A-Za-z]+)" if is_bare else "([A-Za-z]+)", after)
            if kind == "output" and unit and unit[1] not in ("s", "ms"):
                kind = _kind_of(unit[1])
            # Steps are counted in whole numbers, so `time_step_0.1` may be a step's length.
            if _TIME_STEP.search(before) and not all(map(float.is_integer, values)):
                kind = None
            return NumberColumn(values, before, kind, True, width)
        is_padded = any(re.match("0[0-9]{2}", text) for text in texts)
        last, wholes = self.columns[-1], {match[0].lstrip("-") for match in previous}
        # In `run_0`, the 0 of `flow_0_25` proves nothing.
        is_own = len(wholes) == 1 and wholes <= set(self._own) and not CLOCK.search(last.before)
        is_own = is_own and (wholes != {"0"} or min(map(len, texts)) > 3)
        if is_own or last.kind == "parts":
            return NumberColumn(values, before, last.kind if is_own else "output", False, width)
        are_digits = all(text.isdigit() for text in (*wholes, *texts))
        is_in_name = len(wholes) == 1 and wholes != {"0"} and not last.counts_steps
        may_be_fraction = gap == "_" and are_digits and not is_in_name
        return NumberColumn(values, before, None, False, width, may_be_fraction, is_padded)

    @property
    def may_have_fractions(self) -> bool:
        """Whether a number that varies may be only the digits after a decimal point."""
        return self.is_ragged or any(column.may_be_fraction for column in self.varying)

    @property
    def says_steps(self) -> bool:
        """Whether each number that varies follows a word for time or for plain output."""
        return bool(self.varying) and all(column.counts_steps for column in self.varying)

    @property
    def lone_step(self) -> NumberColumn | None:
        """The number of a single file, if that is not the run's and is named like a step's."""
        own = set(map(float, self._own))
        if self.columns and self.columns[-1].may_be_fraction:
            return Numbering([f"{self.stems[0]}.x"], is_decimal=True).lone_step
        steps = (column for column in reversed(self.columns) if column.counts_steps)
        return next((c for c in steps if c.kind == "time" or c.values[0] not in own), None)

    def step_column(self, files: Sequence[int]) -> NumberColumn | None:
        """Return the number that rises through these files: a time, a step's, or else the last."""
        rising = [column for column in self.varying if column.rises(files)]
        return max(
            reversed(rising),
            key=lambda column: (bool(CLOCK.search(column.before)), column.counts_steps),
            default=None,
        )


def _as_end_of_name(found: re.Match[str]) -> str:
    """Part the digits that end a name, as in `naca0012.5`, from the number after the point."""
    # With four digits or more it is a model's name, and what follows is a bare number.
    is_model = re.search(r"[0-9]{4}", found[0]) and not kind_of_word(found[0].rstrip("0123456789."))
    return "_" if is_model else f"{found[0][:-1]}_"


def named_like_steps(paths: Sequence[str], run: str = "") -> bool:
    """Return whether the paths of files that are numbered alike say time or plain output."""
    numbering = Numbering(paths, run)
    if paths[1:]:
        return numbering.says_steps or Numbering(paths, run, is_decimal=True).says_steps
    return any(column.counts_steps for column in numbering.columns[-1:])
