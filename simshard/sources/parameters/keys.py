"""Matches rows to runs by a key whose columns are parts of a run's id, like design and load."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from itertools import product

from simshard.config.parameters import PLACEHOLDER
from simshard.sources.parameters.matching import Matches, compact, is_counter, match
from simshard.sources.parameters.sheet import normalize_name

_NUMBER = r"(?:(?<![^_=/])-)?[0-9]+(?:[.,p][0-9]+)?(?:[eE][+-]?[0-9]+)?"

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
    labelled = {
        name: found[1]
        for name in key
        if (
            found := re.search(
                rf"(?i)(?<![a-z]){re.escape(name)}[_=]?({_NUMBER}|(?<=[_=])[^_/]+)", run
            )
        )
    }
    if len(labelled) == len(key):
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
    alike = defaultdict(list)
    for run in runs:
        if parts := parts_of(run):
            alike[tuple(_spellings(parts[name], False) for name in columns)].append(run)
    fitting = {
        parts: sorted({row for one in product(*parts) for row in by_spelling.get(one, ())})
        for parts in alike
    }
    claims = defaultdict(list)
    for parts, own in fitting.items():
        for row in own:
            claims[row] += alike[parts]
    found = Matches({}, {})
    for parts, own in fitting.items():
        if len(own) == 1 and claims[own[0]] == alike[parts]:
            found.rows.update(dict.fromkeys(alike[parts], own[0]))
        elif own:
            found.doubts.update(dict.fromkeys(alike[parts], (own, sorted(claims[own[0]]))))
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
