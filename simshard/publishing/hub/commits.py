"""Plans the commits that take a repository from one version to the next."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from simshard.store.names import is_shard_file

# The Hub's advice for one commit.
MAX_FILES = 100


class Commit(NamedTuple):
    """The paths that one planned commit adds and deletes."""

    added: list[str]
    deleted: list[str]
    # Whether readers see another version after it. Those before only add, and those after tidy.
    is_switch: bool

    @property
    def is_early(self) -> bool:
        """Whether it comes before the switch."""
        return bool(self.added) and not self.is_switch


def plan_commits(lacking: Collection[str], superseded: Collection[str]) -> list[Commit]:
    """Return the commits that add the `lacking` paths and delete the `superseded` ones.

    A file that is named by its hash means nothing to a reader until the manifest or the card names
    it, so it can come early and go late. Everything else changes in one commit, the switch.
    """
    early, switched = _split_by_naming(lacking)
    late, removed = _split_by_naming(superseded)
    room = max(0, MAX_FILES - len(switched) - len(removed))
    if len(early) <= room:
        switched, room, early = early + switched, room - len(early), []
    switch = Commit(switched, removed + late[:room], True)
    # The other commits are one short, which leaves room for a card.
    return [
        *(Commit(paths, [], False) for paths in _batches(early, MAX_FILES - 1)),
        *([switch] if switch.added or switch.deleted else []),
        *(Commit([], paths, False) for paths in _batches(late[room:], MAX_FILES - 1)),
    ]


def _split_by_naming(paths: Collection[str]) -> tuple[list[str], list[str]]:
    """Split paths into those that are named by their hash, and the others."""
    return [p for p in paths if is_shard_file(p)], [p for p in paths if not is_shard_file(p)]


def _batches(paths: list[str], size: int) -> Iterable[list[str]]:
    return (paths[at : at + size] for at in range(0, len(paths), size))
