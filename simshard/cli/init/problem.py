"""Proposes which features are a model's inputs, and which its outputs."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from simshard.cli.init.evidence import COUNTER
from simshard.cli.init.looks import Feature
from simshard.model.feature_names import NameIndex, is_global, leaf_name, names_of
from simshard.model.naming import parameter_name
from simshard.model.tree import GLOBAL
from simshard.sources.entries import Value

_RESULT = re.compile(r"(?i)(^|[\W_])(c_?[dlm]|drag|lift)(_?coeff\w*)?$")


class Proposal(NamedTuple):
    """A value for `problem`."""

    problem: dict[str, list[str]]
    is_sure: bool  # its inputs are parameters that vary. Otherwise it only shows the form


def propose_problem(
    looks: Sequence[Mapping[str, Feature]],
    rows: Iterable[Mapping[str, Value]],
    results: Collection[str],
) -> Proposal | None:
    """Take the numbers that vary between runs for inputs, and the results for outputs.

    `rows` has each run's parameters, among which `results` came from a file of results.
    """
    features = {path: own for path, own in looks[0].items() if all(path in o for o in looks)}
    varying = {p for p in features if len({look[p].fingerprint for look in looks}) > 1}
    columns: dict[str, set[Value]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, set()).add(value)
    kinds = {path: feature.kind for path, feature in features.items()}
    for name, values in columns.items():
        path = f"{GLOBAL}/{parameter_name(name)}"
        if not (COUNTER.fullmatch(name) or any(isinstance(value, str) for value in values)):
            kinds[path] = "result" if name in results else "number"
            varying |= {path} if len(values) > 1 else set()
    for path, kind in kinds.items():
        if kind in ("number", "table") and _RESULT.search(leaf_name(path)):
            kinds[path] = "result"

    def of_kind(*wanted: str) -> list[str]:
        return [path for path, kind in kinds.items() if kind in wanted]

    fields = of_kind("field") or of_kind("array")
    # What is the same in all runs is no result: a mask, perhaps, or a grid's coordinate.
    index = names_of([*{path: None for look in looks for path in look}, *kinds])
    changing = {_whole(path, index) for path in varying}
    fields = [path for path in fields if _whole(path, index) in changing] or fields
    outputs = [*_names(fields, index), *map(index.shortest, of_kind("result"))]
    inputs = [index.shortest(path) for path in of_kind("number") if path in varying]
    if inputs and outputs:
        return Proposal({"inputs": inputs, "outputs": outputs}, True)
    others = [path for path in of_kind("number", "array", "coordinate") if path not in fields]
    inputs, outputs = (_names(others, index), outputs) if others else (outputs[:1], outputs[1:])
    return Proposal({"inputs": inputs, "outputs": outputs}, False) if inputs and outputs else None


def _whole(path: str, index: NameIndex) -> str:
    return index.owners[path].path if path in index.owners else path


def _names(paths: Sequence[str], index: NameIndex) -> list[str]:
    """Name each vector once, and a field of several zones once if that name means no other."""
    wholes = dict.fromkeys(_whole(path, index) for path in paths)
    names = []
    for path in wholes:
        meant = index.resolve(leaf_name(path))
        is_plain = path in [field.path for field in index.preferred(leaf_name(path))] and all(
            is_global(field.path) == is_global(path) for field in meant
        )
        names.append(leaf_name(path) if is_plain else index.shortest(path))
    return list(dict.fromkeys(names))
