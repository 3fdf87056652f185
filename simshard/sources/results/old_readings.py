"""Keeps a dataset from mixing two readings of one format.

Release 0.2.0 read netCDF-4 and MATLAB 7.3 files as plain HDF5, unless `formats` listed them. Such
a sample has other axes than its run gives today, although the recipe is the same.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from simshard.config.sources import ReadOptions
from simshard.model.errors import SampleError, UsageError
from simshard.model.manifest import Manifest
from simshard.sources.entries import run_id
from simshard.sources.formats.detect import MATLAB_7_3, NETCDF_4
from simshard.sources.results.gather import find_results

# By format: its key, the internal attributes that only the old reading stores, and what differs.
_SIGNS = {
    MATLAB_7_3.name: ("matlab", "MATLAB_class", "with their axes reversed"),
    NETCDF_4.name: ("netcdf", "_NCProperties|_Netcdf4", "without their grids and times"),
}


def check_read_alike(
    manifest: Manifest | None, options: ReadOptions, runs: Iterable[Sequence[Path]]
) -> None:
    """Raise `UsageError` if these runs would be read otherwise than the stored samples were.

    `runs` has the paths of each run. Listing the format in `formats` ends the refusal, since that
    changes the recipe, and so marks the stored samples as outdated.
    """
    splits = manifest.splits.values() if manifest else ()
    stored = [path for split in splits for path in split.stats if path.startswith("Global/")]
    runs = list(runs)
    for name, (key, sign, difference) in _SIGNS.items():
        is_suspect = key not in options.formats and any(re.search(sign, path) for path in stored)
        if is_suspect and name in _formats_in(runs, options):
            raise UsageError(
                f"The dataset has samples that an earlier release read from {name} files as plain "
                f"HDF5, {difference}. Runs that are read today would not match them, so none was "
                f"read. Add {key} to formats in simshard.yaml, as in `formats: [{key}]`, and "
                "ingest with --reread. If the files of the stored runs are gone, ingest into a "
                "new dataset."
            )


def _formats_in(runs: Iterable[Sequence[Path]], options: ReadOptions) -> Iterator[str]:
    for paths in runs:
        with suppress(SampleError, OSError):  # reading the run reports it
            yield from (result.format for result in find_results(paths, run_id(paths[0]), options))
