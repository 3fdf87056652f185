"""Finds the patches and zones that the names in a transform's settings stand for."""

from collections.abc import Sequence
from typing import NamedTuple

from simshard.model.errors import SampleError
from simshard.model.feature_names import fits_pattern
from simshard.model.meshes.patches import INTERFACE, Patch, patches_of
from simshard.model.meshes.zone_view import ZoneView
from simshard.model.naming import cgns_name
from simshard.model.wording import did_you_mean, listed


class Named(NamedTuple):
    """What some names stand for in one zone."""

    zone: ZoneView
    patches: list[Patch] | None  # None for the zone as a whole


def named_in(zones: list[ZoneView], names: Sequence[str]) -> list[Named]:
    """Return what the names or patterns stand for, or raise if one of them stands for nothing.

    A name is that of a patch, of its family, or else of a zone.
    """
    patches = [[patch for patch in patches_of(zone) if patch.kind != INTERFACE] for zone in zones]
    chosen: list[dict[int, Patch]] = [{} for _ in zones]
    whole: set[int] = set()
    for name in names:
        hits = [
            (number, index)
            for number, zone in enumerate(zones)
            for index, patch in enumerate(patches[number])
            if _matches(name, patch.name, patch.family, f"{zone.name}/{patch.name}")
        ]
        named_zones = {number for number, zone in enumerate(zones) if _matches(name, zone.name)}
        if not hits and not named_zones:
            known = [
                label for own in patches for patch in own for label in (patch.name, patch.family)
            ]
            known = list(dict.fromkeys([*filter(None, known), *(zone.name for zone in zones)]))
            raise SampleError(
                f'it has no patch or zone "{name}".{did_you_mean(name, known)} '
                f"It has: {listed(known, 30)}"
            )
        for number, index in hits:
            chosen[number][index] = patches[number][index]
        whole |= named_zones if not hits else set()
    return [
        Named(zone, None if number in whole else [own[index] for index in sorted(own)])
        for number, (zone, own) in enumerate(zip(zones, chosen, strict=True))
        if number in whole or own
    ]


def _matches(pattern: str, *names: str) -> bool:
    return any(
        fits_pattern(pattern, "", name) or name == cgns_name(pattern) for name in names if name
    )
