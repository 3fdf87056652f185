"""Finds what a derived dataset's features mean by its parent's schema."""

from collections.abc import Mapping

from simshard.model.feature_names import is_global, leaf_name
from simshard.model.schema import TIME, Facts, FactsByPath, StoredSchema
from simshard.store.schema.facts import COMPARED, allows, merged


def inherited_facts(
    parent: StoredSchema, stated: FactsByPath, rename: Mapping[str, str]
) -> FactsByPath:
    """Return what the parent knows of these arrays, unless their own samples state otherwise.

    An array that a transform has moved is known by its name.
    """
    by_name: dict[tuple[bool, str], dict[str, str]] = {}
    for path in parent.stated | parent.declared:
        name = renamed(leaf_name(path), rename)
        by_name.setdefault((is_global(path), name), {})[path.rpartition("/")[0]] = path
    found = {TIME: parent.declared[TIME]} if TIME in parent.declared else {}
    for path, own in stated.items():
        by_folder = by_name.get((is_global(path), leaf_name(path)), {})
        same = by_folder.get(path.rpartition("/")[0])
        if sources := [same] if same else list(by_folder.values()):
            theirs = [parent.facts(source) for source in sources]
            if facts := _beyond(own, theirs, has_moved=not same):
                found[path] = facts
    return found


def _beyond(own: Facts, sources: list[Facts], has_moved: bool) -> Facts:
    facts, theirs = Facts(), merged(sources)
    if wrong := sources[0].get("instead_of"):
        facts["instead_of"] = wrong
    for key in COMPARED:
        # Otherwise a transform has converted the values, and said so.
        if key in theirs and (key not in own or allows(theirs | facts, key, own[key])):
            facts[key] = theirs[key]
    if theirs.get("origin", own.get("origin")) != own.get("origin"):
        facts["origin"] = theirs["origin"]
    axes, named = own.get("axes", []), theirs.get("axes", [])
    if None in axes and named != axes and len(named) == len(axes) and not has_moved:
        facts["axes"] = named
    return facts


def renamed(name: str, rename: Mapping[str, str]) -> str:
    """Return the name that `fields.rename` gives to an array, or to a component of a vector."""
    above, slash, leaf = name.rpartition("/")
    for old, new in sorted(rename.items(), key=lambda item: -len(item[0])):
        rest = leaf.removeprefix(old)
        is_component = rest.replace("_", "").isdecimal() or rest.lstrip("_").lower() in set("xyz")
        if rest != leaf and (not rest or (is_component and not rest[0].isdecimal())):
            return above + slash + new + rest
    return name
