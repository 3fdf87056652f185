"""Adds to what a sample states the facts that only its run knows: a table's units, and origins."""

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


def note_arrays(seen: set[ArrayName], tree: Node, time: float) -> Node:
    """Add the names of a step's arrays to `seen`, and return the step."""
    seen.update((is_global(path), node[0]) for path, node in walk(tree))
    return tree


def stated_by_run(run: Run, stated: str, has_table: bool, read: frozenset[ArrayName]) -> str:
    """Return a result of `stated_in`, with the run's units and each array's origin.

    `read` are the arrays that it had before its transforms, if there are any.
    """
    units = run.get("units", {})
    given = tuple([(name, units.get(name)) for name in run["parameters"]])
    return _stated_by_run(stated, given, has_table, read, bool(run["stored"]))


@lru_cache(CACHE_SIZE)
def _stated_by_run(
    stated: str,
    given: tuple[tuple[str, str | None], ...],
    has_table: bool,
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
        elif has_table and facts["origin"] == "parameter":
            facts["origin"] = "result"
    return json.dumps(arrays)
