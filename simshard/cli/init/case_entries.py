"""Finds the entries of OpenFOAM's dictionaries that differ between the cases of a sweep."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.formats.openfoam.setup import all_entries, plain_values
from simshard.sources.formats.text_numbers import float_or_none
from simshard.sources.parameters.sheet import normalize_name

# These say how a case was run, and not what was simulated.
_BOOKKEEPING = re.compile(
    r"system/decomposeParDict:.*|.*:FoamFile/.*"
    r"|system/controlDict:(start\w+|stopAt|endTime|(.*/)?(write\w+|purgeWrite))"
)
_COMPUTED = re.compile("#(eval|calc)")
_MAX_ENTRIES = 50


def differing_entries(
    cases: Sequence[Entry], taken: Collection[str], notes: list[str]
) -> dict[str, str]:
    """Return, by a name for it that is not `taken`, each entry that differs, as `file:entry`.

    A value that is used in several places counts once, in the place where it is likely set.
    """
    written = [all_entries(case.path) for case in cases]
    found = [{k: v for k, entry in own.items() if (v := plain_values(entry))} for own in written]
    shared = [key for key in (found[0] if found else ()) if all(key in own for own in found)]
    computed = {
        key for own in written for key, entry in own.items() if _COMPUTED.search(str(entry))
    }
    if lost := sorted(key for key in computed if len({str(own.get(key)) for own in written}) > 1):
        notes.append(
            f"These differ between the cases, but only OpenFOAM can work them out: {listed(lost)}. "
            "To store their values, put them in a table, and name it in parameters.file."
        )
    sizes = Counter(key.partition(":")[0] for key in shared)

    def rank(key: str) -> tuple[int, int]:
        file, _, path = key.partition(":")
        return path.count("/"), sizes[file]

    entries: dict[str, str] = {}
    seen: set[tuple[str, ...]] = set()
    for key in sorted((key for key in shared if not _BOOKKEEPING.fullmatch(key)), key=rank):
        columns = zip(*(map(_plain, own[key]) for own in found), strict=False)
        if varying := {column for column in columns if len(set(column)) > 1} - seen:
            seen |= varying
            short, full = _names(key)
            if normalize_name(short) not in map(normalize_name, taken):
                entries[full if short in entries else short] = key
    return dict(list(entries.items())[:_MAX_ENTRIES])


def _plain(value: str) -> str:
    return value if (number := float_or_none(value)) is None else repr(number)


def _names(key: str) -> tuple[str, str]:
    """Return a short and a full name: `nu`, or `U_inlet` for the value of U on the inlet."""
    file, _, path = key.partition(":")
    words = [file.rpartition("/")[2], *path.split("/")]
    if file.startswith(("0/", "0.orig/")) and (words[2:] or words[1] == "internalField"):
        short = [word for word in words if word not in ("boundaryField", "value")]
    else:
        short = words[-2:] if words[-1] in ("value", "type", "default") else words[-1:]
    return "_".join(re.findall(r"\w+", " ".join(short))), "_".join(re.findall(r"\w+", key))
