"""Sorts and groups names by the numbers in them."""

import re

NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?")


def unnumbered(name: str) -> str:
    """Return a pattern with `*` for each number in a name: `run_*` for `run_2`."""
    return NUMBER.sub("*", name)


def number_in_name(text: str) -> float:
    """Return the value of a number as a name may spell it: `0.25`, `0p25` or `0,25`."""
    return float(text.replace("p", ".").replace(",", "."))


def natural(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts `run_2` before `run_10`."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
