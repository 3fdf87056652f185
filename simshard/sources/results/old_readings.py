"""Keeps a dataset from mixing two readings of one format.

Release 0.2.0 read netCDF-4 and MATLAB 7.3 files as plain HDF5, unless `formats` listed them. Such
a sample has other axes than its run gives today, although the recipe is the same.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from simshard.config.sources import ReadOptions
from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest
from simshard.sources.formats.detect import MATLAB, NETCDF
from simshard.sources.results.inventory import optional_formats

# By format, the internal attributes that only its reading as plain HDF5 stores, and what differs.
_SIGNS = {
    MATLAB: (re.compile(r"^Global/.*MATLAB_class"), "with their axes reversed"),
    NETCDF: (re.compile(r"^Global/.*(_NCProperties|_Netcdf4)"), "without their grids and times"),
}


def check_read_alike(
    manifest: Manifest | None, options: ReadOptions, runs: Iterable[Sequence[Path]]
) -> None:
    """Raise `UsageError` if these runs would be read otherwise than the stored samples were.

    `runs` has the paths of each run. Listing the format in `formats` ends the refusal, since that
    changes the recipe, and so marks the stored samples as outdated.
    """
    splits = manifest.splits.values() if manifest else ()
    paths = [path for split in splits for path in split.stats]
    suspects = {
        kind.key: kind
        for kind, (sign, _) in _SIGNS.items()
        if kind.key not in options.formats and any(map(sign.search, paths))
    }
    if not suspects:
        return
    for key in (key for run in runs for key in optional_formats(run) if key in suspects):
        kind = suspects[key]
        raise UsageError(
            f"The dataset has samples that an earlier release read from {kind.name} files as plain "
            f"HDF5, {_SIGNS[kind][1]}. Runs that are read today would not match them, so none was "
            f"read. Add {key} to formats in simshard.yaml, as in `formats: [{key}]`, and ingest "
            "with --reread. If the files of the stored runs are gone, ingest into a new dataset."
        )
