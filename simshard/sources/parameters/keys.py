"""Matches rows to runs by a key whose columns are parts of a run's id, like design and load."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, combinations, product

from simshard.config.parameters import PLACEHOLDER, Parameters
from simshard.model.ordering import number_in_name
from simshard.sources.parameters.matching import NUMBER, Matches, compact, is_counter, match
from simshard.sources.parameters.sheet import ID_NAMES, normalize_name, subject_of
from simshard.sources.parameters.units import split_unit

# Where one part of an id may end. Numbers are matched too, so that none is cut in two.
_GAP = re.compile(rf"{NUMBER}|(?P<gap>[/_\s]+|-(?![0-9]))")
_AFTER_NUMBER = re.compile(r"-(?=[0-9])|(?=[^\W\d_]+[_=-]?[0-9])")
_LABELLED = re.compile(rf"(?:[^0-9]*/)?(?P<label>[^0-9]*?)(?P<hyphen>-?)(?P<number>{NUMBER})")


def match_key(
    rows: Mapping[str, Sequence[str]],
    columns: Sequence[str],
    key: Sequence[str],
    runs: Collection[str],
    settings: Parameters,
) -> Matches:
    """Match rows, given with their cells in `columns`, which are all of `key` or some, to the runs.

    A row's id is also tried as a whole.
    """
    key, columns = ([normalize_name(split_unit(n)[0]) for n in own] for own in (key, columns))
    in_name = set(map(normalize_name, PLACEHOLDER.findall(settings.run_name or "")))
    run_name = settings.run_name if in_name.issuperset(columns) else None
    if not (key[1:] or run_name) and subject_of(key[0]) in ID_NAMES:
        return match(rows, runs)
    found = _match_parts(rows, columns, key, runs, run_name, bool(settings.files[1:]))
    whole = match(rows, [run for run in runs if not (columns[1:] and run in found.rows)])
    spelt = {run: row for run, row in whole.rows.items() if run == row or not is_counter(row)}
    matched = {
        run: row
        for run, row in whole.rows.items()
        if run not in found.doubts and (run in spelt or _may_count(row, columns[0], key, run))
    } | found.rows
    if not key[1:]:  # A row that spells out a run's id is that run's alone.
        taken = set(spelt.values())
        matched = {run: row for run, row in matched.items() if row not in taken} | spelt
    doubts = (whole.doubts | found.doubts).items()
    return Matches(matched, {run: doubt for run, doubt in doubts if run not in matched})


def _may_count(row: str, column: str, key: list[str], run: str) -> bool:
    """Return False if a bare number is for another part of an id, like the `2` of `d1_l2`."""
    labelled = re.findall(r"([a-z]+)[_=-]?([0-9]+)", run.lower())
    if key[1:]:
        others = [name for name in key if name != column and name not in ID_NAMES]
        is_taken = any(name.startswith(label) for name in others for label, _ in labelled)
        return not is_taken and len(re.findall(NUMBER, run)) == 1
    own = {int(number) for label, number in labelled if column.startswith(label)}
    return not own or abs(number_in_name(row)) in own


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


def labelled_part(column: str, run: str) -> str:
    """Return the `load_2` of `design_1/load_2` for the column `load_case`, or else nothing."""
    found = _label_pattern(column).search(run)
    return found[0] if found else ""


@lru_cache(64)
def _label_pattern(column: str) -> re.Pattern[str]:
    labels = "|".join(map(re.escape, (subject_of(column), column.partition("_")[0])))
    # The number must end there, unlike those of `re10k` and `mach0_8`.
    end = r"$|/|[_\s-]+[^\W\d_]|[^\W\d_]+[_=-]?[0-9]"
    return re.compile(rf"(?<![a-z])(?:{labels})[_=-]?(?>{NUMBER})(?={end})", re.I)


def _match_parts(
    rows: Mapping[str, Sequence[str]],
    columns: list[str],
    key: list[str],
    runs: Collection[str],
    run_name: str | None,
    has_other_tables: bool,
) -> Matches:
    """Give each run the one row that has the parts of its id.

    Runs share a row if they share a folder that it is for, or have the same parts and are told
    apart by `run_name` or by another table.
    """
    by_values = defaultdict(list)
    for row, cells in rows.items():
        by_values[tuple(map(_value, cells))].append(row)
    signed = [any(cells[n][0] == "-" for cells in rows.values()) for n in range(len(columns))]
    fitting = defaultdict(set)
    claims: dict[str, dict[str, object]] = defaultdict(dict)
    for run in runs:
        # A hyphen only separates if it does so throughout, as in `design-1/load-2`.
        has_minus = bool(re.search(r"[^\W\d][0-9]", run))
        for owner, parts in _parts(run, columns, key, run_name):
            meanings = (
                _meanings(*own, has_minus) for own in zip(parts, columns, signed, strict=True)
            )
            for row in (row for values in product(*meanings) for row in by_values.get(values, ())):
                fitting[run].add(row)
                claims[row][run] = (
                    tuple(map(compact, parts)) if run_name or has_other_tables else owner
                )
    contested = {row: sorted(own) for row, own in claims.items() if len(set(own.values())) > 1}
    found = Matches({}, {})
    for run, (row, *others) in fitting.items():
        if others or row in contested:
            found.doubts[run] = sorted([row, *others]), contested.get(row, [run])
        else:
            found.rows[run] = row
    return found


def _parts(
    run: str, columns: list[str], key: list[str], run_name: str | None
) -> Iterator[tuple[str, list[str]]]:
    """Yield each way to find the columns in an id, with the run or the folder that has them."""
    if run_name:
        if cells := cells_in_name(run_name, run):
            named = {normalize_name(name): cell for name, cell in cells.items()}
            yield run, [named[column] for column in columns]
        return
    for owner in accumulate(run.split("/"), "{}/{}".format):
        if all(parts := [labelled_part(column, owner) for column in columns]):
            yield owner, parts
            return
    for parts in _divisions(run, len(key)) if key[1:] else ():
        if all(_may_be(part, name, key) for part, name in zip(parts, key, strict=True)):
            yield run, [parts[key.index(column)] for column in columns]


def _divisions(run: str, count: int) -> Iterator[list[str]]:
    """Yield the ways to cut an id into parts, of which only the first may be in folders.

    Each later part has one number at most.
    """
    gaps = (m if m["gap"] else _AFTER_NUMBER.match(run, m.end()) for m in _GAP.finditer(run))
    for cuts in combinations([gap.span() for gap in gaps if gap], count - 1):
        starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), None]
        parts = [run[start:end] for start, end in zip(starts, ends, strict=True)]
        if all(parts) and not any("/" in p or re.findall(NUMBER, p)[1:] for p in parts[1:]):
            yield parts


def _may_be(part: str, column: str, key: list[str]) -> bool:
    """Return False for a bare label, or a number with another column's initial."""
    if part.rpartition("/")[2].lower() in (*key, "run"):
        return False
    initial = found["label"][:1].lower() if (found := _LABELLED.fullmatch(part)) else ""
    return initial == column[0] or initial not in [name[0] for name in key]


@lru_cache(4096)
def _meanings(part: str, column: str, is_signed: bool, has_minus: bool) -> set[float | str]:
    """Return the values that a part of an id stands for: `lc2` for both `LC 2` and `2.0`."""
    meanings = {_value(part), _value(re.sub(rf"(?i)^(.*/)?{re.escape(column)}[_=]", "", part))}
    if found := _LABELLED.fullmatch(part):
        label = found["label"].lower()
        is_minus = found["hyphen"] and (is_signed or has_minus or not label[-1:].isalpha())
        # Among negative numbers, any other letters may be a sign, as in `aoam2`.
        if not is_signed or column.startswith(label.rstrip("_= ")):
            meanings.add(number_in_name(found["number"]) * (-1 if is_minus else 1))
    return meanings


@lru_cache(4096)
def _value(text: str) -> float | str:
    return number_in_name(text) if re.fullmatch(NUMBER, text) else compact(text)
