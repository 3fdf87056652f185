"""Finds the readers that other packages add, through the entry point `simshard.readers`."""

from collections import defaultdict
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from simshard.model.errors import SampleError, UsageError, describe
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import LazySample, NameNote
from simshard.sources.formats.objects import sample_of

GROUP = "simshard.readers"


@cache
def installed_readers() -> dict[str, list[EntryPoint]]:
    """Return the entry points by the suffix that they are named after, without importing any."""
    found = defaultdict(list)
    for entry in entry_points(group=GROUP):
        found[f".{entry.name.lower().lstrip('.')}"].append(entry)
    return dict(sorted(found.items()))


def reader_versions() -> list[str]:
    """Return each installed reader with its package's version, for a checksum of the settings."""
    entries = (entry for own in installed_readers().values() for entry in own)
    return [f"{entry.name} {entry.value} {entry.dist and entry.dist.version}" for entry in entries]


def read_with_plugin(suffix: str, path: Path, notes: list[str]) -> LazySample:
    """Read a file with the reader that is installed for its suffix."""
    entry, *others = installed_readers()[suffix]
    if others:
        rivals = listed(rival.value for rival in (entry, *others))
        raise UsageError(f"Several installed readers take {suffix} files: {rivals}. Keep one.")
    try:
        function = entry.load()
    except Exception as error:
        raise UsageError(
            f"The reader {entry.value} for {suffix} files cannot be loaded: {describe(error)}"
        ) from error
    try:
        sample = sample_of(function(path), notes)
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        # The fault may as well be the reader's, so the file is not called damaged.
        raise SampleError(f"{entry.value} cannot read {path.name}: {describe(error)}") from error
    if sample.keyed or not sample.data:
        raise SampleError(f"{entry.value} must return named arrays, or a sample with a time step")
    if sample.extras:
        notes.append(
            NameNote(
                f"The extras that {entry.value} gives are not carried: {listed(sample.extras)}."
            )
        )
    return LazySample.of(sample.data)
