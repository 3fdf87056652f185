"""Finding a feature by its path, or by a tail of its path."""

from collections.abc import Collection, Iterable

from simshard.model.naming import cgns_name
from simshard.model.tree import is_path_or_tail
from simshard.model.wording import listed


def feature_of_member(name: str) -> str:
    """Return the feature that a keyed sample's member is: `u` for `U.npy`.

    WebDataset reads member names in lower case.
    """
    return name.lower().removesuffix(".npy")


def stored_names(name: str) -> list[str]:
    """Return what a solver's name may have become, if CGNS cannot hold it as it is.

    The second is for a name that another one took first. A slash may be part of the name, as in
    `U [m/s]`, or come after the nodes above it.
    """
    above, slash, leaf = name.rpartition("/")
    own = [("", name), *[(above + slash, leaf)] * bool(slash)]
    return [
        start + cgns_name(end + repeat)
        for start, end in own
        if cgns_name(end) != end
        for repeat in ("", "~2")
    ]


def has_path(name: str, paths: Iterable[str]) -> bool:
    """Return whether `name` stands for at least one of the paths."""
    member = feature_of_member(name)
    names = [name, *stored_names(name)]
    return any(path == member or any(is_path_or_tail(n, path) for n in names) for path in paths)


def matching_paths(name: str, paths: Collection[str]) -> list[str]:
    """Return the paths that `name` stands for. A whole path wins over those that end with it."""
    matches = [path for path in paths if is_path_or_tail(name, path)]
    if name in matches:
        return [name]
    names = [] if matches else stored_names(name)
    return matches or [path for path in paths if any(is_path_or_tail(n, path) for n in names)]


def find_path(name: str, paths: Collection[str]) -> str | None:
    """Return the one path that `name` stands for, or None if it stands for none.

    A tail that several paths have is a `KeyError`, which lists them.
    """
    matches = matching_paths(name, paths)
    if len(matches) > 1:
        raise KeyError(f'"{name}" could be any of {listed(matches)}; give more of the path')
    if not matches and (member := feature_of_member(name)) in paths:
        return member
    return matches[0] if matches else None


def check_is_name(key: object) -> None:
    """Raise `TypeError` unless a key in square brackets is a string."""
    if not isinstance(key, str):
        raise TypeError(f"a feature is named by a string, not by {key!r}")


def leaf_names(paths: Iterable[str]) -> list[str]:
    """Return the last component of each path, which is what messages list and suggest."""
    return [path.rpartition("/")[2] for path in paths]
