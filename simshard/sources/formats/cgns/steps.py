"""Cuts a CGNS base that holds many time steps into one base for each."""

import re
from collections import Counter, defaultdict

import numpy as np

from simshard.model.errors import AmbiguousError, Choice
from simshard.model.meshes.zones import grid_location
from simshard.model.ordering import natural
from simshard.model.tree import Array, Node, as_text, child, children, text_node, text_of, value_of
from simshard.model.wording import listed

_BY_STEP = ("FlowSolution_t", "GridCoordinates_t", "DiscreteData_t")


def times_of(base: Node) -> list[float]:
    """Return a base's times or, for a steady solver, its iteration numbers."""
    for clock in children(base, "BaseIterativeData_t"):
        for name in ("TimeValues", "IterationValues"):
            if (values := value_of(clock, name)) is not None:
                return [float(value) for value in values.ravel()]
    return []


class Timeline:
    """A base of many time steps, with the steps that each zone and solution belongs to."""

    def __init__(self, base: Node, keep_names: bool) -> None:
        self._base, self._keep_names = base, keep_names
        self._count = max(len(times_of(base)), 1)
        self._clock = next(iter(children(base, "BaseIterativeData_t")), None)
        self._zone_steps = _pointed_at(self._clock, "ZonePointers")
        self._unplaced: list[str] = []  # the nodes whose time nothing gives
        zones = children(base, "Zone_t")
        self._steps = {zone[0]: self._steps_by_node(zone) for zone in zones}
        # Where something changes with time, a solution without a pointer is one that does not.
        if self._count > 1 and not (self._zone_steps or any(self._steps.values())):
            solutions = (node for zone in zones for node in children(zone, "FlowSolution_t"))
            self._unplaced += [node[0] for node in solutions]

    def base_at(self, step: int, clock: Node) -> Node:
        """Return the base as it is at `step`, with `clock` as its iterative data."""
        if self._keep_names:
            return self._base
        if self._unplaced and step < self._count - 1:
            raise AmbiguousError(
                f"The CGNS base {self._base[0]} lists {self._count} times, but nothing gives the "
                f"time of {listed(dict.fromkeys(self._unplaced))}.",
                [Choice("keep all of it, at the last time", {"times": {"last": 1}})],
            )
        for node in self._cut(self._clock, step):
            if node[0] == "IterationValues":
                clock[2][0] = node
            elif node[0] != "TimeValues":
                clock[2].append(node)
        below = [clock]
        for node in self._base[2]:
            if node[3] == "Zone_t":
                if step in self._zone_steps.get(node[0], [step]):
                    below.append(self._zone_at(node, step))
            elif node is not self._clock:
                below.append(node)
        return [*self._base[:2], below, self._base[3]]

    def _steps_by_node(self, zone: Node) -> dict[str, list[int]]:
        """Return the steps of each of a zone's nodes that does not belong to all of them."""
        pointers = _pointed_at(next(iter(children(zone, "ZoneIterativeData_t")), None), "Pointers")
        steps = {name: found for name, found in pointers.items() if child(zone, name)}
        if self._count == 1:
            return {}
        # Pointers are often incomplete or wrong, but the numbers in the names are not.
        numbered = {_number(name): found for name, found in pointers.items()}
        iterations = value_of(self._clock, "IterationValues") if self._clock else None
        if iterations is not None:
            numbered = {int(n): [step] for step, n in enumerate(iterations.ravel())} | numbered
        families = defaultdict(list)
        for name, _, _, label in zone[2]:
            if label in _BY_STEP and name not in steps and _number(name) is not None:
                families[label, re.sub(r"[0-9]+", "0", name)].append(name)
        for names in families.values():
            if len(names) == self._count:
                steps |= {name: [step] for step, name in enumerate(sorted(names, key=natural))}
            elif all(_number(name) in numbered for name in names):
                steps |= {name: numbered[_number(name)] for name in names}
            else:
                self._unplaced += names
        return steps

    def _zone_at(self, zone: Node, step: int) -> Node:
        steps = self._steps[zone[0]]
        nodes = [node for node in zone[2] if step in steps.get(node[0], [step])]
        grids = [node for node in nodes if node[3] == "GridCoordinates_t"]
        grid = min(
            grids, key=lambda n: (n[0] not in steps, n[0] != "GridCoordinates"), default=None
        )
        if grid is None:
            grid = child(zone, "GridCoordinates")
            nodes += [grid] if grid else []
        names = {id(node): _steady_name(node, node[0] in steps) for node in nodes}
        # Solutions that last through all steps give way to those of this one.
        ranks = Counter((names[id(node)], node[0] in steps) for node in nodes)
        below = []
        for node in nodes:
            name, value, inside, label = node
            if node is grid:
                name = "GridCoordinates"
            elif label == "GridCoordinates_t":
                # pyplaid takes one grid for a zone.
                name = "ReferenceCoordinates" if name == "GridCoordinates" else name
                label, inside = "DiscreteData_t", [grid_location("Vertex"), *inside]
            elif label == "ZoneIterativeData_t":
                if not (inside := self._cut(node, step)):
                    continue
            elif name in steps:
                alone = ranks[names[id(node)], True] == 1
                name = names[id(node)] if alone else _without_step(name)
            elif ranks[names[id(node)], False] == 1 and not ranks[names[id(node)], True]:
                if name != names[id(node)]:
                    inside = [*inside, text_node("OriginalName", name)]
                name = names[id(node)]
            below.append([name, value, inside, label])
        return [*zone[:2], below, zone[3]]

    def _cut(self, holder: Node | None, step: int) -> list[Node]:
        """Return one step of the arrays in iterative data, without the pointers."""
        nodes = []
        for name, value, below, label in holder[2] if holder else ():
            if label == "DataArray_t" and np.shape(value)[-1:] == (self._count,):
                value = np.atleast_1d(value[..., step])
            if not name.endswith("Pointers"):
                nodes.append([name, value, below, label])
        return nodes


def _steady_name(node: Node, by_step: bool) -> str:
    """Return a name that is the same at every step, so that a field has one path in time."""
    if node[3] == "FlowSolution_t" and child(node, "GridLocation"):
        return f"{text_of(node, 'GridLocation')}Fields"
    return _without_step(node[0]) if by_step else str(node[0])


def _without_step(name: str) -> str:
    return re.sub(r"[0-9][0-9.]*(?=[^0-9]*$)", "", name).rstrip("_-# ") or "Step"


def _number(name: str) -> int | None:
    numbers = re.findall(r"[0-9]+", name)
    return int(numbers[-1]) if numbers else None


def _pointed_at(holder: Node | None, ending: str) -> dict[str, list[int]]:
    """Return, by node name, the steps at which the pointer arrays name it."""
    steps = defaultdict(list)
    for name, value, _, _ in children(holder, "DataArray_t") if holder else ():
        if name.endswith(ending) and value is not None and value.dtype.kind == "S":
            for step, names in enumerate(_names_by_step(value)):
                for target in names:
                    steps[target].append(step)
    return dict(steps)


def _names_by_step(value: Array) -> list[list[str]]:
    """Decode the names in characters of shape (length, steps) or (length, names, steps)."""
    rows = value.T.reshape(value.shape[-1] if value.ndim > 1 else 1, -1, len(value))
    return [
        [as_text(name).partition("\0")[0].strip().rpartition("/")[2] for name in row]
        for row in rows
    ]
