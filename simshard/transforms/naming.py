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
    patches = {zone: [own for own in patches_of(zone) if own.kind != INTERFACE] for zone in zones}
    chosen: set[Patch | ZoneView] = set()
    for name in names:
        found: list[Patch | ZoneView] = [
            patch
            for zone in zones
            for patch in patches[zone]
            if _matches(name, patch.name, patch.family, f"{zone.name}/{patch.name}")
        ]
        found = found or [zone for zone in zones if _matches(name, zone.name)]
        if not found:
            labels = [text for own in patches.values() for p in own for text in (p.name, p.family)]
            known = dict.fromkeys([*filter(None, labels), *(zone.name for zone in zones)])
            raise SampleError(
                f'it has no patch or zone "{name}".{did_you_mean(name, known)} '
                f"It has: {listed(known, 30)}"
            )
        chosen.update(found)
    named = (
        Named(zone, None if zone in chosen else [patch for patch in own if patch in chosen])
        for zone, own in patches.items()
    )
    return [part for part in named if part.patches != []]


def _matches(pattern: str, *names: str) -> bool:
    return any(
        fits_pattern(pattern, "", name) or name == cgns_name(pattern) for name in names if name
    )
