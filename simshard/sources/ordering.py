"""Sorts names in the order in which people number things."""

import re


def natural(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts `run_2` before `run_10`."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
