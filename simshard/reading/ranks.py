"""Which process of a distributed job this is."""

import os
import sys

from simshard.model.errors import UsageError


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """As given, or else as `torch.distributed` has it, or else as the launcher's variables say."""
    if (rank is None) != (world_size is None) and world_size != 1:
        raise UsageError("Give both rank and world_size, or neither.")
    if world_size is None:
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return 0, 1
        rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    rank = rank or 0
    if not 0 <= rank < world_size:
        raise UsageError(f"There is no rank {rank} in a world_size of {world_size}.")
    return rank, world_size
