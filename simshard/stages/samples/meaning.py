"""Adds to what a sample states the facts that only its run knows: its parameters, and origins."""

import json
from functools import lru_cache

from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.errors import SampleError
from simshard.model.feature_names import is_global, leaf_name
from simshard.model.naming import parameter_name
from simshard.model.tree import GLOBAL, Node, walk
from simshard.model.units import same_units
from simshard.sources.entries import Run
from simshard.store.schema.facts import parsed

# Whether an array is in `Global`, and its name. A transform that moves a field keeps both.
ArrayName = tuple[bool, str]


def parameter_path(name: str) -> str:
    """Return the path under which a run's parameter is stored."""
    return f"{GLOBAL}/{parameter_name(name)}"


class RunMeaning:
    """What is learnt about a run's arrays while it is read, and is not in its sample."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._read: set[ArrayName] = set()

    def before_transforms(self, tree: Node, time: float) -> Node:
        """Note the arrays of a step as it was read, and return it."""
        self._read.update((is_global(path), node[0]) for path, node in walk(tree))
        return tree

    def added_to(self, stated: str) -> str:
        """Return a result of `stated_by`, with the table's units and each array's origin."""
        run = self._run
        given = tuple([(name, run.get("units", {}).get(name)) for name in run["parameters"]])
        return _added(stated, given, frozenset(self._read), bool(run["stored"]))


@lru_cache(CACHE_SIZE)
def _added(
    stated: str,
    given: tuple[tuple[str, str | None], ...],
    read: frozenset[ArrayName],
    is_correction: bool,
) -> str:
    arrays, parameters = parsed(stated), {parameter_path(name): units for name, units in given}
    for path, facts in arrays.items():
        if path in parameters:
            facts["origin"] = "parameter"
            own, units = facts.get("units"), parameters[path]
            if own and units and not same_units(own, units):
                raise SampleError(
                    f'its own "{leaf_name(path)}" is in {own}, and the table\'s is in {units}. '
                    "Correct one of them, or rename the column"
                )
            if units:
                facts["units"] = units
        elif is_correction:
            del facts["origin"]  # Its files are gone, and the dataset knows better.
        elif read and facts["origin"] != "mesh" and (is_global(path), leaf_name(path)) not in read:
            facts["origin"] = "transform"
    return json.dumps(arrays)
