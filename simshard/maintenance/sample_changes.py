"""Says how two stored samples of one run differ, from their descriptions and catalog rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from simshard.codec.outline import Feature, Outline, once_per_outline
from simshard.model.manifest import Record
from simshard.model.times import format_time
from simshard.model.tree import GLOBAL
from simshard.model.wording import listed, printable
from simshard.store.catalog.rows import changed_parameters, describe_changes
from simshard.store.stored_sample import StoredSample

_MAX_NAMED = 5


class Differences(Record):
    """The names that only the second version has, only the first, and both but not the same."""

    added: list[str]
    removed: list[str]
    changed: list[str]

    @classmethod
    def between(cls, old: Mapping[str, Any], new: Mapping[str, Any]) -> "Differences":
        """Compare the values of two mappings by name."""
        return cls(
            added=[name for name in new if name not in old],
            removed=[name for name in old if name not in new],
            changed=[name for name in new if name in old and old[name] != new[name]],
        )


class SampleDigest(NamedTuple):
    """What a sample holds, with checksums in place of its arrays."""

    times: list[float]
    values: dict[str, list[Any]]  # by each feature's path and each extra's name

    @classmethod
    def of(cls, stored: StoredSample) -> "SampleDigest":
        """Make the digest of a sample, of which it reads only the description."""

        def arrays_of(feature: Feature) -> list[Any]:
            arrays = [(spec.dtype, spec.shape, stored.checksum_of(spec)) for spec in feature.specs]
            # What never changes is the same whichever times there are.
            if len(arrays) == 1:
                return arrays
            steps = zip(stored.outline.times, feature.at, strict=True)
            return [(time, arrays[index]) for time, index in steps if index is not None]

        values = {path: arrays_of(feature) for path, feature in _with_values(stored.outline)}
        values |= {own["name"]: own["blocks"] for own in stored.members if "dtype" not in own}
        return cls(stored.outline.time_values, values)


@once_per_outline
def _with_values(outline: Outline) -> list[tuple[str, Feature]]:
    """Return the fields and the meshes' arrays, with their paths."""
    return [(printable(own.path), own) for own in outline.features if own.kind != "structure"]


class SampleChange(Record):
    """How a run's sample changed. Each pair is the old value and the new one."""

    steps: tuple[int, int]
    last_time: tuple[float, float]
    fields: Differences  # without the parameters
    parameters: dict[str, list[Any]]

    @property
    def summary(self) -> str:
        """The change in one line, such as "steps 11 -> 2; lost k; nu 0.01 -> 0.02"."""
        parts = []
        if self.steps[0] != self.steps[1]:
            parts.append("steps {:,} -> {:,}".format(*self.steps))
        if self.last_time[0] != self.last_time[1]:
            old, new = (format_time(time, self.last_time) for time in self.last_time)
            parts.append(f"last time {old} -> {new}")
        fields = self.fields
        groups = {"lost": fields.removed, "gained": fields.added, "changed": fields.changed}
        for what, paths in groups.items():
            if names := dict.fromkeys(path.rpartition("/")[2] for path in paths):
                parts.append(f"{what} {listed(names, _MAX_NAMED)}")
        if self.parameters:
            parts.append(describe_changes(self.parameters))
        return "; ".join(parts) or "the same fields and parameters, stored differently"


def compare_samples(
    old: SampleDigest, new: SampleDigest, old_row: Mapping[str, Any], new_row: Mapping[str, Any]
) -> SampleChange:
    """Return what differs between two samples. Of their catalog rows it needs `parameters`."""
    parameters = changed_parameters(old_row, new_row)
    apart = {f"{GLOBAL}/{name}" for name in parameters}

    def fields(digest: SampleDigest) -> dict[str, list[Any]]:
        return {path: values for path, values in digest.values.items() if path not in apart}

    return SampleChange(
        steps=(len(old.times), len(new.times)),
        last_time=(old.times[-1], new.times[-1]),
        fields=Differences.between(fields(old), fields(new)),
        parameters=parameters,
    )
