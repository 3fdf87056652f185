"""Finding this process's rank in a distributed job, and dividing work among ranks."""

import os
import sys
from itertools import accumulate, pairwise

from simshard.model.errors import UsageError


class Rank:
    """This process's rank and the world size.

    They are the given ones, or else those of `torch.distributed`, or else the variables `RANK` and
    `WORLD_SIZE`, or else 0 and 1.
    """

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        if (rank is None) != (world_size is None) and world_size != 1:
            raise UsageError("Give both rank and world_size, or neither.")
        self._given = None if world_size is None else _checked(rank or 0, world_size)
        self._in_group: tuple[int, int] | None = None
        self.find()

    def find(self) -> tuple[int, int]:
        """Return the rank and the world size now, since a process group may be made later."""
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            self._in_group = distributed.get_rank(), distributed.get_world_size()
        return self._given or self._in_group or _from_environment()

    def on_this_node(self) -> int:
        """Return how many ranks this node has: `LOCAL_WORLD_SIZE`, or else all of them."""
        given, world_size = os.environ.get("LOCAL_WORLD_SIZE", ""), self.find()[1]
        return int(given) if given.isdecimal() and 0 < int(given) < world_size else world_size

    def __getstate__(self) -> dict[str, object]:
        # A worker that is spawned is in no process group.
        self.find()
        return self.__dict__


def _from_environment() -> tuple[int, int]:
    if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
        return 0, 1
    return _checked(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


def _checked(rank: int, world_size: int) -> tuple[int, int]:
    if not 0 <= rank < world_size:
        raise UsageError(f"There is no rank {rank} in a world_size of {world_size}.")
    return rank, world_size


def even_ranges(count: int, readers: int) -> list[tuple[int, int]]:
    """Divide `range(count)` into a (start, stop) for each reader, equal in length to within 1."""
    sizes = (count // readers + (reader < count % readers) for reader in range(readers))
    return list(pairwise([0, *accumulate(sizes)]))
