"""Which process of a distributed job this is."""

import os
import sys
from itertools import accumulate, pairwise

from simshard.model.errors import UsageError


class Rank:
    """As given, or else as `torch.distributed` has it, or else as the launcher's variables say."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        if (rank is None) != (world_size is None) and world_size != 1:
            raise UsageError("Give both rank and world_size, or neither.")
        self._given = None if world_size is None else _checked(rank or 0, world_size)
        self._in_group: tuple[int, int] | None = None
        self.find()

    def find(self) -> tuple[int, int]:
        """The rank and the world size now: the process group may have been made meanwhile."""
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            self._in_group = distributed.get_rank(), distributed.get_world_size()
        return self._given or self._in_group or _of_launcher()

    def __getstate__(self) -> dict[str, object]:
        # A worker that is spawned is in no process group.
        self.find()
        return self.__dict__


def _of_launcher() -> tuple[int, int]:
    if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
        return 0, 1
    return _checked(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


def _checked(rank: int, world_size: int) -> tuple[int, int]:
    if not 0 <= rank < world_size:
        raise UsageError(f"There is no rank {rank} in a world_size of {world_size}.")
    return rank, world_size


def stretches(count: int, readers: int) -> list[tuple[int, int]]:
    """Each reader's range of `count` things. Their lengths differ by one at most."""
    sizes = (count // readers + (reader < count % readers) for reader in range(readers))
    return list(pairwise([0, *accumulate(sizes)]))
