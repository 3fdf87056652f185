"""Finds the files that the ranks of a parallel solver wrote for each step, as `sol_0010.3.vtu`."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from simshard.model.errors import AmbiguousError, SampleError
from simshard.model.tree import Array, Node, children, walk
from simshard.model.wording import listed
from simshard.sources.formats.declared import declared_series
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.results.numbering import CLOCK, Numbering

Open = Callable[[list[str]], LazySample]


def ranks_by_step(opens: Mapping[str, Open], run: str) -> dict[str, list[str]]:
    """Return the paths of each step's ranks, under a path for the step. Other files give none.

    `opens` has, by path, the function that opens each file.
    """
    declared = declared_series()
    if declared.kind in ("parts", "decimal"):
        return {}
    is_declared = declared.kind == "ranks"
    name = re.compile(rf"(.*?)([0-9]+){'[^0-9]+' if is_declared else '[.p]'}([0-9]+)", re.S)
    steps: dict[str, dict[int, str]] = defaultdict(dict)
    prefixes = set()
    for path, stem in zip(opens, Numbering(list(opens), run).stems, strict=True):
        if not (found := name.fullmatch(stem)) or int(found[3]) in steps[found[2]]:
            return {}
        steps[found[2]][int(found[3])] = path
        prefixes.add(found[1])
    ranks = sorted({rank for own in steps.values() for rank in own})
    is_counted = ranks[1:] and ranks[0] in (0, 1) and ranks[-1] - ranks[0] < len(ranks)
    if len(prefixes) > 1:
        return {}
    (prefix,) = prefixes
    if not (is_declared or (is_counted and not CLOCK.search(prefix) and _are_ranks(steps, opens))):
        return {}
    for step, own in steps.items():
        if missing := [rank for rank in ranks if rank not in own]:
            raise SampleError(f"step {step} of {declared.files} lacks rank {listed(missing)}")
    return {
        f"{prefix}{step}.{own[ranks[0]].rpartition('.')[2]}": [own[rank] for rank in ranks]
        for step, own in steps.items()
    }


def _are_ranks(steps: dict[str, dict[int, str]], opens: Mapping[str, Open]) -> bool:
    """Return whether names like `sol_1.2` are a step and a rank, and not a time with a fraction."""
    fullest = max(steps.values(), key=len)
    is_padded = any(re.match("0[0-9]", step) for step in steps)
    is_complete = all(own.keys() == fullest.keys() for own in steps.values())
    if len(fullest) < 2 or not (is_padded or is_complete):
        return False
    if len(steps) == 1 and not is_padded and 0 not in fullest:
        return False
    one, other, *_ = (opens[path] for path in fullest.values())
    if (time := list(one([]).steps)) != list(other([]).steps) or have_one_mesh(one, other):
        return False
    if time != [0]:
        return True
    if (declared := declared_series()).kind:
        # Times go through all ten digits before the number in front of the point changes.
        return is_padded or (len(steps) > 1 and len(fullest) != 10)
    raise AmbiguousError(
        f"The files {listed(opens, 4)} have different meshes, and their names may end with a "
        "step and a rank, or with a time.",
        [
            declared.choice("ranks", "time steps, each in a file for each rank"),
            declared.choice("decimal", "time steps, at times with a fraction"),
            declared.choice("parts", "parts of one model, each a zone"),
        ],
    )


def have_one_mesh(one: Open, other: Open) -> bool:
    """Return whether two files have the same points, and so are not pieces of one mesh."""
    first, second = (_coordinates(read([]).first_tree()) for read in (one, other))
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def _coordinates(tree: Node) -> list[Array]:
    holders = (node for _, node in walk(tree) if node[3] == "GridCoordinates_t")
    return [axis[1] for node in holders for axis in children(node, "DataArray_t")]
