"""Sorts the zones of a Tecplot file into steps, by their `SOLUTIONTIME` or else by their titles."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from simshard.model.errors import AmbiguousError, SampleError
from simshard.model.ordering import unnumbered
from simshard.model.wording import listed
from simshard.sources.formats.declared import declared_series
from simshard.sources.formats.lazy_sample import by_time
from simshard.sources.formats.tecplot.zone import Zone

# Reads two zones, and returns whether they have the same points.
Coincide = Callable[[Zone, Zone], bool]

_NUMBER = r"(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?)"
_UNIT = (
    r"\s*[(\[]?(?P<unit>[numµ]?s|sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|y(?:ea)?rs?"
    r"|(?<=[(\[])[hdy](?=[)\]]))[)\]]?"
)
# A capital `T=300` is a temperature.
_WORD = r"(?<![a-z0-9])(?:(?:solution ?)?time(?:-|(?:\s*[(\[]\w+[)\]])?[\s=:_]*)|(?-i:t)\s*[=:]\s*)"
_END = r"(?!\w|[-.:/]\d)"
_TIMES = [
    re.compile(rf"{_WORD}{_NUMBER}(?:{_UNIT})?{_END}", re.I),
    re.compile(rf"^(?:t\s*=?\s*)?{_NUMBER}{_UNIT}$", re.I),
]
_COUNTS = [
    re.compile(rf"(?<![a-z])(?:(?:time[ _]?)?step|iter(?:ation)?)[-\s=:_#]*{_NUMBER}{_END}", re.I)
]
# These may be times, or temperatures, cases and blocks.
_DOUBTFUL = [re.compile(rf"^(?:T\s*=|frame)?\s*{_NUMBER}$", re.I)]


class _TitleTime(NamedTuple):
    time: float
    unit: str
    rest: str  # of the title


def steps_of(
    zones: list[Zone], title: str, coincide: Coincide, notes: list[str]
) -> dict[float, list[Zone]]:
    """Return the zones at each time, or nothing if none has a time. `title` is the file's.

    A zone without a time is there at every one.
    """
    has_strands = any(zone.strand for zone in zones)
    # Among zones that change with time, strand 0 marks those that do not.
    changing = [zone for zone in zones if not (has_strands and zone.strand == 0)]
    for zone in set(zones) - set(changing):
        zone.time = None
    are_parts = declared_series().kind == "parts"
    if not are_parts and not any(zone.time for zone in changing):
        _set_times_from_titles(changing, title, coincide)
    steady = [zone for zone in zones if zone.time is None]
    timed = [zone for zone in zones if zone.time is not None]
    steps = _grouped(timed, (lambda *_: False) if are_parts else coincide)
    times = [step[0].time or 0.0 for step in steps]
    return by_time(times, [steady + step for step in steps], notes)


def _set_times_from_titles(zones: list[Zone], title: str, coincide: Coincide) -> None:
    """Move the times that the zones' titles state from their names to their times."""
    found = _in_titles(zones, _TIMES)
    if not found and len({own.time for own in _in_titles(zones, _COUNTS).values()}) > 1:
        found = _in_titles(zones, _COUNTS)
    if any(zone.time is not None for zone in zones) and len({t.time for t in found.values()}) < 2:
        return  # a SOLUTIONTIME of 0 yields only to titles that tell steps apart
    if not found and (whole := _time_in(title, _TIMES)) and not whole.rest:
        found = {zone: whole._replace(rest=zone.name) for zone in zones}
    found = found or _declared_times(zones, coincide)
    if len({own.unit for own in found.values()} - {""}) > 1:
        names = listed((f'"{zone.name}"' for zone in found), 4)
        raise SampleError(
            f"the zones {names} of {zones[0].path.name} have their times in different units. "
            "Give each a SOLUTIONTIME. If they are not steps, set series: parts"
        )
    for zone, own in found.items():
        zone.time, zone.name = own.time, own.rest


def _declared_times(zones: list[Zone], coincide: Coincide) -> dict[Zone, _TitleTime]:
    """Return times for zones on one mesh that only a bare number, or nothing, tells apart."""
    declared, numbers = declared_series(), _in_titles(zones, _DOUBTFUL)
    are_numbered = len({own.time for own in numbers.values()}) > 1 and len(numbers) == len(zones)
    are_counted = declared.kind == "numbered" and len({unnumbered(z.name) for z in zones}) == 1
    # Lines often share their points, but a mesh that is written again is rarely meant as a part.
    are_repeated = zones[0].dimension > 1 and len({zone.name for zone in zones}) == 1
    are_counted |= are_repeated
    has_one_size = zones[1:] and len({zone.size for zone in zones}) == 1
    if not (has_one_size and (are_numbered or are_counted) and coincide(*zones[:2])):
        return {}
    if not declared.kind:
        titles = f"numbers for titles: {listed((zone.name for zone in zones), 4)}"
        raise AmbiguousError(
            f"The zones of {zones[0].path.name} have the same points, and "
            f"{titles if are_numbered else 'no times'}.",
            [
                declared.choice("time", "time steps, at those numbers")
                if are_numbered
                else declared.choice("numbered", "time steps, numbered from 0"),
                declared.choice("parts", "zones of one step"),
            ],
        )
    return numbers if are_numbered else {z: _TitleTime(n, "", "") for n, z in enumerate(zones)}


def _in_titles(zones: list[Zone], patterns: list[re.Pattern[str]]) -> dict[Zone, _TitleTime]:
    return {zone: own for zone in zones if (own := _time_in(zone.name, patterns))}


def _time_in(title: str, patterns: list[re.Pattern[str]]) -> _TitleTime | None:
    if not (match := next(filter(None, (pattern.search(title) for pattern in patterns)), None)):
        return None
    unit = (match.groupdict().get("unit") or "").lower()
    rest = (title[: match.start()] + title[match.end() :]).strip(" ,;:_-@")
    time = float(match["number"].lower().replace("d", "e"))
    return _TitleTime(time, unit[: 2 if unit.startswith("m") else 1], rest)


def _grouped(zones: list[Zone], coincide: Coincide) -> list[list[Zone]]:
    """Return the zones of each step, in the file's order. A time written again is another step."""
    alike: dict[object, dict[float | None, list[Zone]]] = defaultdict(lambda: defaultdict(list))
    for zone in zones:
        alike[zone.strand, unnumbered(zone.name), zone.size][zone.time].append(zone)
    # By time, for each set of zones that are alike, its zones at each writing of that time.
    writings = defaultdict(list)
    for own in alike.values():
        periods = _periods(list(own.values()), coincide)
        for time, group in own.items():
            period = periods[len(group)]
            writings[time].append([group[n : n + period] for n in range(0, len(group), period)])
    steps = []
    for sets in writings.values():
        for number in range(max(map(len, sets))):
            step = [zone for own in sets for zone in own[: number + 1][-1]]
            start = min(own[number][0].index for own in sets if own[number:])
            steps.append((start, sorted(step, key=lambda zone: zone.index)))
    return [step for _, step in sorted(steps, key=lambda pair: pair[0])]


def _periods(groups: list[list[Zone]], coincide: Coincide) -> dict[int, int]:
    """Return, by the number of like zones at a time, how many of them make one step.

    They are the blocks of a mesh, unless one lies where the first does.
    """
    by_count = {len(group): group for group in groups}
    # One zone at nearly every time is one zone, even if it moves.
    if 1 < len(groups) - 1 <= sum(len(group) == 1 for group in groups):
        return dict.fromkeys(by_count, 1)
    periods = {}
    for count, (first, *others) in by_count.items():
        # What has its own title at every time, such as a second phase, is no repeat.
        again = (
            number
            for number, zone in enumerate(others, 1)
            if (len(by_count) > 1 or zone.name == first.name) and coincide(first, zone)
        )
        periods[count] = next(again, count)
    return periods
