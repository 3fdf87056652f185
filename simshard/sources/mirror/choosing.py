"""Fetches the files of a run that will be read, as the rules for a local run choose them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.errors import SampleError
from simshard.model.paths import is_excluded, matches
from simshard.sources.formats.detect import format_of, promised_format
from simshard.sources.formats.openfoam.case import is_case, is_case_data
from simshard.sources.formats.plugins import installed_readers
from simshard.sources.mirror.folders import PICTURES, Mirror, files_at, mirror_of
from simshard.sources.mirror.run_folder import RunMirror
from simshard.sources.results.gather import (
    CASE_MARKERS,
    OPENFOAM,
    ResultFiles,
    find_results,
    parts_of,
    wanted_files,
)
from simshard.sources.results.inventory import names_read, run_files
from simshard.sources.results.split_files import whole_file

# What a case has in these folders is for the mesher.
_GEOMETRY = ("constant/triSurface/", "constant/geometry/", "constant/extendedFeatureEdgeMesh/")


def fetched_results(paths: Sequence[Path], run: str, config: Config) -> list[ResultFiles]:
    """Return a run's results. If it is in a folder for reading, their files are fetched."""
    if not isinstance(mirror := mirror_of(paths[0]), RunMirror):
        return find_results(paths, run, config)
    is_marker = paths[0].suffix.lower() in CASE_MARKERS and "" in mirror.files_at(paths[0])
    with mirror.showing([paths[0].parent] if is_marker else paths):
        # A fetched file may turn out to be no result, or to name others.
        while True:
            results = find_results(paths, run, config)
            needed = _files_for(paths, run, results, config)
            if not (lacking := list(filter(mirror.lacks, needed))):
                return results
            mirror.fetch(lacking)


def fetch_for_reader(paths: Sequence[Path], run: str, config: Config) -> None:
    """Fetch what a user's reader may open: the run's chosen files, and the shared folders."""
    mirror = mirror_of(paths[0])
    assert mirror
    shared = (
        file for folder in config.shared_folders for file in files_at(mirror.path_for(folder))
    )
    mirror.fetch([*chosen_by_name(paths, run, config), *shared])


def chosen_by_name(paths: Sequence[Path], run: str, config: Config) -> Iterator[Path]:
    """Yield the listed files of a run that `files` and `exclude` leave."""
    wanted = wanted_files(run, config)
    for path in paths:
        for file in files_at(path):
            name = file.relative_to(path)
            # A store in the run's folder is chosen as a whole.
            names = (whole_file(name), name, *name.parents[:-1])
            is_wanted = file == path or any(matches(own, wanted) for own in names)
            if is_wanted and not is_excluded(name, config.exclude):
                yield file


def _files_for(
    paths: Sequence[Path], run: str, results: list[ResultFiles], config: Config
) -> list[Path]:
    """Return the listed files that reading these results opens, but for those that they link to."""
    mirror = mirror_of(paths[0])
    assert mirror
    is_read_as_case = results[0].format == OPENFOAM
    folder = results[0].files[0] if is_read_as_case else paths[0]
    # Tables are chosen by their names here, since finding them would open them.
    options = config.model_copy(update={"post_processing": []})
    root, names = run_files([folder] if is_read_as_case else paths)
    chosen = [root / name for name in names_read(root, names, results, options)]
    for file in (file for result in results if not is_read_as_case for file in result.files):
        # A store's description is in hidden files, and not every format shows in a name.
        with suppress(SampleError, OSError):
            chosen += [file, *parts_of(file, None if promised_format(file) else format_of(file))]
        if file.name.lower().endswith(tuple(installed_readers())):  # it may open any other
            chosen += chosen_by_name(paths, run, config)
    if folder.is_dir():
        chosen += _beside_results(mirror, folder, config)
    return sorted({file for path in chosen for file in files_at(path)})


def _beside_results(mirror: Mirror, folder: Path, config: Config) -> Iterator[Path]:
    """Yield the tables of `post_processing`, and what tells how an OpenFOAM case was run."""
    has_case = is_case(folder)
    for name in (below[1:] for below in mirror.files_at(folder)):
        top, *inner = name.split("/")
        if top == "postProcessing":
            functions = ["/".join(inner[start:end]) for start in (0, 1) for end in (1, 2)]
            is_read = any(fnmatchcase(f, p) for f in functions for p in config.post_processing)
        elif is_case_data(name):
            is_read = has_case and config.checks.converged
        else:
            is_read = has_case and is_case_setup(name)
        if is_read:
            yield folder / name


def is_case_setup(name: str) -> bool:
    """Return whether a file that is not a case's data may be one of its dictionaries or logs."""
    top, path = name.partition("/")[0], Path(name)
    is_in_place = top in (name, "system", "constant", "log", "logs")
    is_other = name.startswith(_GEOMETRY) or path.suffix.lower() in PICTURES
    return is_in_place and not (is_other or promised_format(whole_file(path)))
