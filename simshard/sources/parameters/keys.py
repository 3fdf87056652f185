"""Matches rows to runs by a key whose columns are parts of a run's id, like design and load."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from itertools import filterfalse, product

from simshard.config.parameters import PLACEHOLDER
from simshard.sources.parameters.matching import Matches, compact, is_counter, match
from simshard.sources.parameters.sheet import normalize_name

_NUMBER = r"(?:(?<![^_=/])-)?[0-9]+(?:[.,p][0-9]+)?(?:[eE][+-]?[0-9]+)?"
_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=[0-9])")

# By a normalised column's name, its value in a row or in a run's id.
KeyCells = Mapping[str, str]


def match_key(
    rows: Mapping[str, KeyCells], key: Sequence[str], runs: Collection[str], run_name: str | None
) -> Matches:
    """Match rows, which have all the columns of `key` or some of them, to the runs.

    A run's value for a column is what `run_name` finds under that name, or else a part of its id.
    Where neither finds a row, the row's own id is tried as a whole.
    """
    key, columns = list(map(normalize_name, key)), list(next(iter(rows.values()), ()))
    ways = []
    if run_name and set(columns) <= set(map(normalize_name, PLACEHOLDER.findall(run_name))):
        ways.append(_match_parts(rows, columns, runs, partial(_named_parts, run_name)))
    elif len(key) > 1:
        ways.append(_match_parts(rows, columns, runs, partial(_parts, key)))
        if columns in (key[: len(columns)], key[-len(columns) :]) and columns != key:
            ways.append(
                _match_end(rows, [r for r in runs if not _parts(key, r)], columns[0] == key[0])
            )
    whole = match(rows, runs)
    if len(columns) < len(key) or (ways and ways[0].rows):
        # A bare number then stands for one part, and a name with several does not say which.
        vague = [run for run, row in whole.rows.items() if is_counter(row)]
        for run in (run for run in vague if len(re.findall(_NUMBER, run)) > 1):
            del whole.rows[run]
    found = Matches({}, {})
    for way in reversed([*ways, whole]):
        found.rows.update(way.rows)
        found.doubts.update(way.doubts)
    found.rows.update({run: run for run in runs if run in rows})
    return Matches(found.rows, {r: own for r, own in found.doubts.items() if r not in found.rows})


def cells_in_name(pattern: str, run: str) -> dict[str, str] | None:
    """Return what the `run_name` pattern finds in a run's id, or None if the id does not fit.

    In a nested id, it takes the last names that fit, as many as the pattern has.
    """
    pieces = PLACEHOLDER.split(pattern)
    parts = [".*?".join(map(re.escape, text.split("*"))) for text in pieces[::2]]
    names, length = run.split("/"), pattern.count("/") + 1
    for start in range(len(names) - length, -1, -1):
        if found := re.fullmatch("(.+?)".join(parts), "/".join(names[start:][:length]), re.I):
            return dict(zip(pieces[1::2], found.groups(), strict=True))
    return None


def _named_parts(pattern: str, run: str) -> KeyCells | None:
    cells = cells_in_name(pattern, run)
    return cells and {normalize_name(name): cell for name, cell in cells.items()}


def _parts(key: Sequence[str], run: str) -> KeyCells | None:
    """Divide an id among the columns: by their names in it, by folder, by word or by number."""
    labelled = {name: _after_label(name, run) for name in key}
    if all(labelled.values()):
        return labelled
    numbered = re.findall(rf"[^0-9]*?{_NUMBER}", run) if run[-1:].isdigit() else []
    for parts in (run.split("/"), re.split(r"[/_\s]+", run), numbered):
        if len(parts) == len(key):
            parts = [part.lstrip("/_ ") for part in parts]
            initials, wanted = ([name[:1].lower() for name in own] for own in (parts, key))
            # `lc2_d1` is not in the order of [design, load_case].
            is_swapped = initials != wanted and sorted(initials) == sorted(wanted)
            return None if is_swapped else dict(zip(key, parts, strict=True))
    return None


def _after_label(name: str, run: str) -> str:
    """Return the `2` of `load_case_2` or `load2` for the column `load_case`, or else nothing."""
    label = "|".join(map(re.escape, (name, name.partition("_")[0])))
    found = re.search(rf"(?i)(?<![a-z])(?:{label})[_=]?({_NUMBER}|(?<=[_=])[^_/]+)", run)
    return found[1] if found else ""


def _match_parts(
    rows: Mapping[str, KeyCells],
    columns: Sequence[str],
    runs: Collection[str],
    parts_of: Callable[[str], KeyCells | None],
) -> Matches:
    """Give each run the row that has its parts. Runs share a row only if those parts are equal."""
    by_spelling = defaultdict(list)
    for row, cells in rows.items():
        for spelling in product(*(_spellings(cells[name], True) for name in columns)):
            by_spelling[spelling].append(row)
    # Where a column has negative numbers, the hyphen of `a-2` is a minus sign.
    signed = {name for cells in rows.values() for name in columns if cells[name].startswith("-")}
    alike = defaultdict(list)
    for run in runs:
        if parts := parts_of(run):
            texts = (_HYPHEN.sub("_-", parts[n]) if n in signed else parts[n] for n in columns)
            alike[tuple(_spellings(text, False) for text in texts)].append(run)
    fitting = {
        spellings: sorted({row for one in product(*spellings) for row in by_spelling.get(one, ())})
        for spellings in alike
    }
    claims: dict[str, list[str]] = defaultdict(list)
    for spellings, own in fitting.items():
        for row in own:
            claims[row] += alike[spellings]
    found = Matches({}, {})
    for spellings, own in fitting.items():
        if len(own) == 1 and claims[own[0]] == alike[spellings]:
            found.rows.update(dict.fromkeys(alike[spellings], own[0]))
        elif own:
            found.doubts.update(dict.fromkeys(alike[spellings], (own, sorted(claims[own[0]]))))
    return found


def _match_end(rows: Collection[str], runs: Collection[str], is_start: bool) -> Matches:
    """Give each run the row that its first or last words spell, as `wing_a` in `wing_a_cruise`."""
    by_spelling = defaultdict(list)
    for row in filterfalse(is_counter, rows):
        by_spelling[compact(row)].append(row)
    found = Matches({}, {})
    for run in runs:
        words = re.split(r"[/_\s]+", run)
        ends = (words[:cut] if is_start else words[cut:] for cut in range(1, len(words)))
        fitting = [row for end in ends for row in by_spelling.get(compact("_".join(end)), ())]
        if fitting[1:]:
            found.doubts[run] = fitting, [run]
        elif fitting:
            found.rows[run] = fitting[0]
    return found


def _spellings(text: str, is_cell: bool) -> tuple[Hashable, ...]:
    """Return values of which a cell and a part of an id share one if they mean the same.

    `2` means `2.0` and `lc2`, but `lc2` does not mean `d2`.
    """
    numbers = [float(re.sub("[,p]", ".", number)) for number in re.findall(_NUMBER, text)]
    if re.fullmatch(_NUMBER, text):
        return numbers[0], (numbers[0], "labelled in the id" if is_cell else "labelled in the cell")
    if len(numbers) == 1:
        return compact(text), (
            numbers[0],
            "labelled in the cell" if is_cell else "labelled in the id",
        )
    return (compact(text),)
