"""Recognises a replacement that only loses steps or fields, as a purge of scratch space gives."""

from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Any

from simshard.codec.description import Description, FeatureInfo
from simshard.model.errors import DamageError
from simshard.model.manifest import Manifest
from simshard.model.tree import GLOBAL
from simshard.model.wording import listed
from simshard.store.local import LocalStore
from simshard.store.lookup import Lookup
from simshard.store.shard_reader import StoredSample
from simshard.writing.parts import StagedSample


def thinned_warning(runs: list[str]) -> list[str]:
    """Return the warning about the runs that have lost files, or none if there are none."""
    text = (
        f"Files have gone from {listed(runs, 3)}, so the stored samples stay as they are. "
        "To have what is left read in their place, use `simshard notify`."
    )
    return [text] if runs else []


def only_loses(
    folder: LocalStore, base: Manifest, old_row: Mapping[str, Any], staged: StagedSample
) -> bool:
    """Return whether a new sample has less than the stored one, and no array that it lacks.

    Arrays are compared by checksum alone, since what is left may have other times and paths.
    """
    lookup = Lookup(folder, base.splits[old_row["split"]])
    try:
        (old,) = lookup.each([old_row["position"]], lambda stored: stored.description)
    except DamageError:
        return False
    with Path(staged["tar"]).open("rb", buffering=0) as file:
        new = StoredSample(file, staged["entry"]).description
    if len(new["times"]) >= len(old["times"]) and _count(new) >= _count(old):
        return False
    # A lone array in Fortran's order is stored in that order, and so has another checksum.
    reordered = _in_fortran_order(new) if len(new["times"]) < len(old["times"]) else set()
    return _checksums(new) - reordered <= _checksums(old)


def _features(description: Description) -> Iterator[FeatureInfo]:
    """Yield the fields and the mesh, without the parameters, which may be corrected meanwhile."""
    for feature in description["features"]:
        arrays = feature["arrays"]
        is_single = all(prod(each["shape"]) == 1 or each["dtype"] == "|S1" for each in arrays)
        is_parameter = feature["path"].startswith(f"{GLOBAL}/") and is_single and not arrays[1:]
        if feature["kind"] != "structure" and not is_parameter:
            yield feature


def _count(description: Description) -> int:
    return sum(index is not None for each in _features(description) for index in each["at"])


def _checksums(description: Description) -> set[str]:
    arrays = (array for feature in _features(description) for array in feature["arrays"])
    members = description["members"]
    return {members[a["member"]]["blocks"][a["block"]][2] for a in arrays if "member" in a}


def _in_fortran_order(description: Description) -> set[str]:
    return {member["blocks"][0][2] for member in description["members"] if member.get("fortran")}
