"""Finds the entries of OpenFOAM's dictionaries that differ between the cases of a sweep."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from simshard.cli.init.interview import Interview
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.formats.openfoam.setup import all_entries, members, plain_values
from simshard.sources.formats.text_numbers import float_or_none
from simshard.sources.parameters.sheet import normalize_name

# These say how a case was run, and not what was simulated.
_BOOKKEEPING = re.compile(
    r"system/decomposeParDict:.*|.*:FoamFile/.*"
    r"|system/controlDict:(start\w+|stopAt|endTime|(.*/)?(write\w+|purgeWrite))"
)
_COMPUTED = re.compile("#(eval|calc)")
_MAX_ENTRIES = 50
_TENSOR_SIZE = 9
# Fewer values than this rise together by chance too often.
_MIN_RISING = 5
# What rounding in the files may leave of a linear relation, as a share of a number's spread.
_ROUNDING = 2e-3

_Column = tuple[str, ...]  # one value in each case


class _Value(NamedTuple):
    """A word, a number or a vector in a case's dictionaries."""

    words: list[str] | None  # None if only OpenFOAM can work it out
    entry: str  # the innermost entry of a dictionary that it lies in
    axis: str = ""  # x, y or z, for a coordinate in a list of points


def differing_entries(
    cases: Sequence[Entry], taken: Collection[str], interview: Interview
) -> dict[str, str]:
    """Return, by a name for it that is not `taken`, each entry that differs, as `file:entry`.

    A value that is used in several places counts once, in the place where it is likely set. So do
    the numbers of one list that vary together, as the vertices of a mesh do with its height.
    """
    written = [all_entries(case.path) for case in cases]
    keys = [key for key in written[0] if all(key in own for own in written)]
    sizes = Counter(key.partition(":")[0] for key in keys)
    keys = [key for key in keys if not _BOOKKEEPING.fullmatch(key)]
    keys = [key for key in keys if len({str(own[key]) for own in written}) > 1]
    found = [dict(pair for key in keys for pair in _values(key, own[key], key)) for own in written]
    _note_computed(written, interview)

    def rank(key: str) -> tuple[int, int]:
        file, _, path = key.partition(":")
        return path.count("/"), sizes[file]

    entries: dict[str, str] = {}
    seen: set[_Column] = set()
    leading: dict[str, list[_Column]] = defaultdict(list)
    following = []
    for key in sorted(found[0], key=rank):
        values = [own[key].words if key in own else None for own in found]
        columns = zip(*(map(_plain, words or ()) for words in values), strict=False)
        if not (varying := {column for column in columns if len(set(column)) > 1}):
            continue
        value, is_new = found[0][key], not varying <= seen
        seen |= varying
        if value.entry != key:
            (column,) = varying
            if _follows(column, leading[value.entry]):
                following += [value.entry] if is_new else []
                continue
            leading[value.entry].append(column)
        short, full = _names(key, value)
        if is_new and normalize_name(short) not in map(normalize_name, taken):
            entries[full if short in entries else short] = key
    if following:
        interview.decide(
            "parameters",
            f"Other numbers in {listed(dict.fromkeys(following))} vary together with those that "
            "are taken, and add nothing.",
        )
    if rest := list(entries.values())[_MAX_ENTRIES:]:
        interview.notes.append(f"These differ too, and are not in parameters: {listed(rest)}.")
    return dict(list(entries.items())[:_MAX_ENTRIES])


def _note_computed(written: list[dict[str, Any]], interview: Interview) -> None:
    computed = {
        key for own in written for key, entry in own.items() if _COMPUTED.search(str(entry))
    }
    if lost := sorted(key for key in computed if len({str(own.get(key)) for own in written}) > 1):
        interview.notes.append(
            f"These differ between the cases, but only OpenFOAM can work them out: {listed(lost)}. "
            "To store their values, put them in a table, and name it in parameters.file."
        )


def _values(key: str, item: Any, entry: str, axis: str = "") -> Iterator[tuple[str, _Value]]:
    """Yield an entry that is one value or one vector whole, and any other number by number."""
    inside, words = members(item), plain_values(item)
    is_flat = isinstance(item, list) and all(
        isinstance(own, list) and not isinstance(own[0], list) for own in inside.values()
    )
    limit = _TENSOR_SIZE if key == entry else 1
    if is_flat and len(inside) <= limit:
        yield key, _Value(words, entry, axis)
        return
    is_point = is_flat and len(inside) == 3 and None not in map(float_or_none, words or [""])
    for index, (name, member) in enumerate(inside.items()):
        path = key + "/" + name.strip('"')
        owner = path if isinstance(item, dict) else entry
        if "/" not in name:
            yield from _values(path, member, owner, "xyz"[index] if is_point else "")


def _follows(column: _Column, others: list[_Column]) -> bool:
    """Return whether numbers are a linear function of `others`, or rise and fall with one."""
    numeric = [own for own in (column, *others) if None not in map(float_or_none, own)]
    if column in others or not (numeric[1:] and numeric[0] is column):
        return column in others
    table = np.nan_to_num(np.array(numeric, float))
    wanted, known = table[0] - table[0].mean(), table[1:] - table[1:].mean(axis=1, keepdims=True)
    residual = wanted - known.T @ np.linalg.lstsq(known.T, wanted, rcond=None)[0]
    if np.abs(residual).max() <= _ROUNDING * np.ptp(wanted):
        return True
    steps = (np.diff(wanted[np.argsort(own)]) for own in known if len(set(own)) == len(own))
    return len(wanted) >= _MIN_RISING and any((s > 0).all() or (s < 0).all() for s in steps)


def _plain(value: str) -> str:
    return value if (number := float_or_none(value)) is None else repr(number)


def _names(key: str, value: _Value) -> tuple[str, str]:
    """Return a short and a full name: `nu`, `box_1_y`, or `U_inlet` for U on the inlet."""
    file, _, path = value.entry.partition(":")
    words = [file.rpartition("/")[2], *path.split("/")]
    if file.startswith(("0/", "0.orig/")) and (words[2:] or words[1] == "internalField"):
        short = [word for word in words if word not in ("boundaryField", "value")]
    else:
        short = words[-2:] if words[-1] in ("value", "type", "default") else words[-1:]
    place = key.removeprefix(value.entry)
    short.append(place[:-1] + value.axis if value.axis else place)
    return "_".join(re.findall(r"\w+", " ".join(short))), "_".join(re.findall(r"\w+", key))
