"""Reads how an OpenFOAM case was set up, from its dictionaries."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simshard.model.errors import MissingFileError, SampleError
from simshard.model.wording import listed
from simshard.sources.formats.openfoam.directives import UNKNOWN, FoamEntries
from simshard.sources.formats.openfoam.file import FoamFile, file_at, word
from simshard.sources.formats.references import confined_to
from simshard.sources.formats.text_numbers import float_or_none

_MAX_BYTES = 256_000


def dictionary_of(case: Path, name: str) -> FoamEntries:
    """Return the entries of the file `name` in a case, or none if it has no such file."""
    path = file_at(case / name)
    return FoamFile.open(path, name).dictionary() if path else {}


def find_entry(entries: FoamEntries, path: str) -> Any:
    """Return the entry at a path like `boundaryField/inlet/value` or `vertices/4/1`, or None."""
    return _along(entries, path)[-1]


def _along(entries: FoamEntries, path: str) -> list[Any]:
    """Return the entry at each step of a path. The last is None if there is no such entry."""
    found: list[Any] = [entries]
    for key in path.split("/"):
        inside = members(found[-1])
        if isinstance(found[-1], list):
            inside |= {str(index): member for index, member in enumerate(inside.values())}
        found.append(inside.get(key, inside.get(f'"{key}"')))
    return found[1:]


def members(entry: Any) -> FoamEntries:
    """Return what is in a dictionary or a list, by the keys that a path has for it.

    In a list, a dictionary goes by the word before it unless that is taken, and the rest by its
    position.
    """
    if not isinstance(entry, list):
        return entry if isinstance(entry, dict) else {}
    items = _bare(entry)
    # A list may come after its length.
    if items and isinstance(items[-1], list) and _is_length(items[:-1], items[-1]):
        items = items[-1]
    found: FoamEntries = {}
    pairs = iter(zip(items, [*items[1:], None], strict=False))
    for item, following in pairs:
        key, is_word = str(len(found)), isinstance(item, str)
        if is_word and isinstance(following, dict):
            is_free = item not in found and "/" not in item and not item.isdecimal()
            found[item if is_free else key] = next(pairs)[0]
        elif is_word and item.startswith("#"):
            found[key] = [item, next(pairs, [""])[0]]
        else:
            found[key] = item if isinstance(item, dict) else [item]
    return found


def _is_length(before: list[Any], items: list[Any]) -> bool:
    num_named = sum(isinstance(item, dict) for item in items)
    return list(map(str, before)) in ([], [str(len(items))], [str(num_named or len(items))])


def number_of(entries: FoamEntries, key: str) -> float | None:
    """Return an entry that is a plain number, or else None."""
    return float_or_none(word(entries, key))


def is_steady(case: Path) -> bool:
    """Return whether a case's times are the iterations towards a steady state."""
    schemes = dictionary_of(case, "system/fvSchemes").get("ddtSchemes")
    return isinstance(schemes, dict) and word(schemes, "default") in ("steadyState", "localEuler")


def residual_limits(case: Path) -> dict[str, float]:
    """Return the residuals at which a steady case stops, by each field's name or expression."""
    solution = dictionary_of(case, "system/fvSolution") if is_steady(case) else {}
    control = find_entry(solution, "SIMPLE/residualControl") or find_entry(
        solution, "PIMPLE/residualControl"
    )
    limits = {key: number_of(control, key) for key in control} if isinstance(control, dict) else {}
    return {key.strip('"'): limit for key, limit in limits.items() if limit is not None}


def plain_values(items: Any) -> list[str] | None:
    """Return the words or numbers of an entry, without its dimensions and the word `uniform`.

    It returns None for a dictionary, a field's list, and what only OpenFOAM can work out.
    """
    if not isinstance(items, list) or not items:
        return None
    words = list(_flattened(_bare(items)))
    if all(isinstance(item, str) and item[0] not in "$#" for item in words):
        return [item.strip('"') for item in words] or None
    return None


def _bare(items: list[Any]) -> list[Any]:
    """Return an entry without its dimensions and the word `uniform`."""
    # A dimensioned value is [dimensions] and then the value, perhaps after its name again.
    if len(items) in (2, 3) and isinstance(items[-2], list) and len(items[-2]) in (5, 7):
        items = items[-1:]
    return items[1:] if items[1:] and str(items[0]) in ("uniform", "constant") else items


def _flattened(items: list[Any]) -> Iterator[Any]:
    for item in items:
        yield from _flattened(item) if isinstance(item, list) else [item]


def entry_values(case: Path, name: str, paths: list[str]) -> list[list[str]]:
    """Return the values of the entries at `paths` in the file `name`, or raise `SampleError`."""
    if (path := file_at(case / name)) is None:
        raise MissingFileError(f"it has no {name}")
    with confined_to([], [case]):
        file = FoamFile.open(path, name)
        entries, found = file.dictionary(), []
    skipped = listed(directive.text for directive in file.skipped)
    for wanted in paths:
        *above, entry = _along(entries, wanted)
        if doubt := next(filter(None, (_doubt_about(own, file) for own in (*above, entry))), None):
            raise SampleError(f"{wanted} in {name} {doubt}")
        if entry is None:
            unread = f", unless in {skipped}, which is not read" if skipped else ""
            raise SampleError(f"{name} has no entry {wanted}{unread}")
        if (values := plain_values(entry)) is None:
            raise SampleError(f"{wanted} in {name} is not a plain number, word or vector")
        found.append(values)
    return found


def _doubt_about(entry: Any, file: FoamFile) -> str | None:
    """Say why an entry's value may not be the one that OpenFOAM used, or return None."""
    if isinstance(entry, list) and any(isinstance(i, str) and i == UNKNOWN for i in entry):
        return "depends on an #if that only OpenFOAM can work out"
    for text, earlier in file.skipped:
        if any(entry is leaf for _, leaf in _leaves(earlier, "")):
            return f"may be replaced by {text}, which is not read"
    return None


def all_entries(case: Path) -> FoamEntries:
    """Return the entries in a case's dictionaries and initial fields, by `file:entry`."""
    found: FoamEntries = {}
    # A case that is only decomposed often has its initial fields in 0.orig alone.
    for folder in ("system", "constant", "0" if (case / "0").is_dir() else "0.orig"):
        for path in sorted([*case.glob(f"{folder}/[!.]*"), *case.glob(f"{folder}/[!.]*/[!.]*")]):
            name = path.relative_to(case).as_posix()
            is_dictionary = path.parent.name not in ("polyMesh", "uniform") and not path.suffix
            if is_dictionary and path.is_file() and path.stat().st_size <= _MAX_BYTES:
                try:
                    file = FoamFile.open(path, name)
                    entries = file.dictionary()
                except SampleError:
                    continue
                for key, values in _leaves(entries, ""):
                    found[f"{name}:{key}"] = [UNKNOWN] if _doubt_about(values, file) else values
    return found


def _leaves(entries: FoamEntries, above: str) -> Iterator[tuple[str, Any]]:
    for key, entry in entries.items():
        path = above + key.strip('"')
        if isinstance(entry, dict):
            yield from _leaves(entry, f"{path}/")
        elif "/" not in key:
            yield path, entry
