"""Recognises a replacement that only loses steps or fields, as a purge of scratch space gives."""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from simshard.codec.description import Description, FeatureInfo, parse_time
from simshard.config.settings import Config
from simshard.model.errors import DamageError, SampleError
from simshard.model.manifest import Manifest
from simshard.model.tree import GLOBAL
from simshard.model.wording import listed
from simshard.sources.entries import Run, paths_of, stamp_of
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.results.inventory import names_read, run_files
from simshard.store.local import LocalStore
from simshard.store.lookup import Lookup
from simshard.store.shard_reader import StoredSample
from simshard.writing.parts import StagedSample


def thinned_warning(runs: list[str], unsure: Collection[str]) -> list[str]:
    """Return the warnings about the runs that have lost files, or for the `unsure` may have."""
    lost, others = ([run for run in runs if (run in unsure) == each] for each in (False, True))
    remedy = "stay as they are. To have what is left read in their place, use `simshard notify`."
    texts = {
        f"Files have gone from {listed(lost, 3)}, so the stored samples {remedy}": lost,
        f"The files of {listed(others, 3)} have changed, and give less than before. The recipe may "
        f"do that, but so may a loss of files. So the stored samples {remedy}": others,
    }
    return [text for text, own in texts.items() if own]


def only_loses(
    config: Config,
    base: Manifest,
    old_row: Mapping[str, Any],
    run: Run,
    staged: StagedSample,
    is_made_otherwise: bool,
) -> bool:
    """Return whether a run's new sample has less than the stored one, and nothing new.

    Nothing is new if none of its results has been written since, or if the stored sample has all
    its arrays. Those are compared by checksum, since they may now have other times and paths.
    That tells nothing if another recipe made the stored sample.
    """
    lookup = Lookup(LocalStore(config.output), base.splits[old_row["split"]])
    try:
        (old,) = lookup.each([old_row["position"]], lambda stored: stored.description)
    except DamageError:
        return False
    with Path(staged["tar"]).open("rb", buffering=0) as file:
        new = StoredSample(file, staged["entry"]).description
    has_fewer_steps = len(new["times"]) < len(old["times"])
    ends_sooner = parse_time(new["times"][-1]) < parse_time(old["times"][-1])
    if not (has_fewer_steps or ends_sooner or _size(new) < _size(old)):
        return False
    # A lone array in Fortran's order is stored in that order, and so has another checksum.
    reordered = _in_fortran_order(new) if has_fewer_steps else set()
    if _checksums(new) - reordered <= _checksums(old):
        return True
    if is_made_otherwise and config.reader and paths_of(run)[0].is_dir():
        return True  # nor is it known which files the reader takes, so the sample is kept
    stored_at: float = old_row["source"]["modified"]
    return _results_written(config, run) <= stored_at <= time.time()


def _results_written(config: Config, run: Run) -> float:
    """Return when the newest of a folder's results was written, or infinity if that is unknown."""
    paths = paths_of(run)
    if config.reader or not paths[0].is_dir():
        return math.inf
    try:
        results = FolderSource(config).results(paths, run["name"])
    except (SampleError, OSError):
        return math.inf
    root, names = run_files(paths)
    read = names_read(root, names, results, config)
    return max((stamp_of(root / name).modified for name in read), default=math.inf)


def _features(description: Description) -> Iterator[FeatureInfo]:
    """Yield the fields and the mesh, without the parameters, which may be corrected meanwhile."""
    for feature in description["features"]:
        arrays = feature["arrays"]
        is_single = all(math.prod(each["shape"]) == 1 or each["dtype"] == "|S1" for each in arrays)
        is_parameter = feature["path"].startswith(f"{GLOBAL}/") and is_single and not arrays[1:]
        if feature["kind"] != "structure" and not is_parameter:
            yield feature


def _size(description: Description) -> int:
    """Return the number of values in the fields and the mesh, over all steps."""
    features = _features(description)
    return sum(
        math.prod(f["arrays"][i]["shape"]) for f in features for i in f["at"] if i is not None
    )


def _checksums(description: Description) -> set[str]:
    arrays = (array for feature in _features(description) for array in feature["arrays"])
    members = description["members"]
    return {members[a["member"]]["blocks"][a["block"]][2] for a in arrays if "member" in a}


def _in_fortran_order(description: Description) -> set[str]:
    return {member["blocks"][0][2] for member in description["members"] if member.get("fortran")}
