"""Lists which of a run's files are read and which are not, and which hold many samples."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from simshard.config.parameters import Parameters
from simshard.config.sources import ReadOptions
from simshard.model.errors import AmbiguousError, Choice, SampleError, SimshardError
from simshard.model.meshes.axis_choices import AmbiguousAxesError
from simshard.model.ordering import natural, unnumbered
from simshard.model.paths import is_excluded, matches
from simshard.model.wording import counted, listed, printable
from simshard.sources.entries import file_names
from simshard.sources.formats.detect import TECPLOT, VTK, format_of, promised_format
from simshard.sources.formats.lazy_sample import Advice
from simshard.sources.formats.openfoam.case import is_case, is_case_data
from simshard.sources.formats.openfoam.tables import find_tables
from simshard.sources.formats.stacks.opening import STACKABLE, guess_samples
from simshard.sources.formats.stacks.stack import Guess
from simshard.sources.formats.zarr_store import is_zarr
from simshard.sources.results.gather import (
    OPENFOAM,
    ResultFiles,
    parts_of,
    wanted_files,
)
from simshard.sources.results.jobs import working_files
from simshard.sources.results.split_files import shipped_parts

_RESULTS = ".cas .hdf .med .odb .op2 .part .plt .rmed .szplt .zarr"
_GEOMETRIES = ".brep .glb .iges .igs .msh .obj .off .ply .step .stp"
_TABLES = ".csv .dat .parquet .tsv .xls .xlsx .xy"
_NOTABLE = {*_RESULTS.split(), *_GEOMETRIES.split(), *_TABLES.split()}
# With more patterns than this, a folder whose files all fare alike is shown as one.
_MAX_IN_FOLDER = 3


class Inventory(NamedTuple):
    """A run's files by pattern, with `*` for its id and for numbers."""

    read: list[str]
    unread: list[str]
    notable: list[str]  # unread, though like a result, a geometry or a table, and not on purpose


def inventory_of(
    paths: Sequence[Path],
    run: str,
    results: list[ResultFiles],
    options: ReadOptions,
    parameters: Parameters | None = None,
) -> Inventory:
    """Sort the files of the run at `paths` by whether `results` or `parameters` read them."""
    root, names = run_files(paths)
    used = names_read(root, names, results, options)
    own = [name.replace("{run}", run) for name in parameters.run_files] if parameters else []
    own += [entry.partition(":")[0] for entry in parameters.openfoam.values()] if parameters else []
    wanted = wanted_files(run, options)
    known = [*results[0].unlisted, *working_files(root / name for name in names)]
    noted = {os.path.relpath(file, root) for file in known}
    read, unread, notable = set(), set(), set()
    for name in names:
        path, pattern = Path(name), file_pattern(name, run)
        if name in used or matches(path, own):
            read.add(pattern)
            continue
        unread.add(pattern)
        is_wanted = matches(path, wanted) and not is_excluded(path, options.exclude)
        if is_wanted and is_notable(path, root) and name not in noted:
            notable.add(pattern)
    return Inventory(_collapsed(read, unread), _collapsed(unread, read), _collapsed(notable, read))


def names_read(
    root: Path, names: list[str], results: list[ResultFiles], options: ReadOptions
) -> set[str]:
    """Return those of the files `names`, in the folder `root`, that `results` are read from."""
    used = {os.path.relpath(file, root) for file in _files_read(results, root, options)}
    is_case = results[0].format == OPENFOAM
    return {
        name
        for name in names
        if (is_case and is_case_data(name))
        or any(str(path) in used for path in (name, *Path(name).parents))
        or _repeats(root / name, root, used)
    }


def _repeats(file: Path, root: Path, used: set[str]) -> bool:
    """Return whether a file only lists others that are read."""
    parts = parts_of(file, VTK) if promised_format(file) is VTK else set()
    return bool(parts) and all(os.path.relpath(part, root) in used for part in parts)


def run_files(paths: Sequence[Path]) -> tuple[Path, list[str]]:
    """Return the folder that a run's files are named from, and their names."""
    if paths[0].is_dir() and paths[0].suffix != ".zarr":
        return paths[0], file_names(paths[0])
    return paths[0].parent, [os.path.relpath(path, paths[0].parent) for path in paths]


def optional_formats(paths: Sequence[Path]) -> Iterator[str]:
    """Yield the key of each optional format that the run at `paths` has a file of."""
    is_folder = paths[0].is_dir()
    if is_folder and is_case(paths[0]):
        return
    root, names = run_files(paths)
    if any(map(is_zarr, {root / above for name in names for above in Path(name, "_").parents})):
        yield "zarr"
    for name in {file_pattern(name, paths[0].stem): name for name in names}.values():
        with suppress(SampleError, OSError):
            is_named = promised_format(Path(name)) or not is_folder
            if is_named and (kind := format_of(root / name)) and kind.key:
                yield kind.key


def file_patterns(paths: Sequence[Path], run: str) -> frozenset[str]:
    """Return the patterns of a run's files. Runs that have the same are read alike."""
    return frozenset(file_pattern(name, run) for name in run_files(paths)[1])


def file_pattern(name: str, run: str) -> str:
    """Return a file's path with `*` for the run's id and for numbers, but with its suffix."""
    if state := re.search(r"d3plot([0-9]*)$", name):  # whose 3 is no number
        return file_pattern(name[: state.start()], run) + "d3plot" + ("*" if state[1] else "")
    suffix = Path(name).suffix if Path(name).suffix[1:2].isalpha() else ""
    stem = name.removesuffix(suffix)
    stem = stem.replace(run, "0") if any(map(str.isdigit, run)) else stem
    return printable(unnumbered(stem) + suffix)


def is_notable(path: Path, root: Path) -> bool:
    """Return whether a file below `root` is named like a result, a geometry or a table."""
    plain = root / path.with_name(path.name.removesuffix(".gz") or path.name)
    if plain.suffix == ".e":  # more often a job's error log than Exodus
        return False
    is_output = "postProcessing" in path.parts or ".zarr" in (
        above.suffix for above in path.parents
    )
    return is_output or plain.suffix.lower() in _NOTABLE or bool(promised_format(plain))


def _files_read(results: list[ResultFiles], root: Path, options: ReadOptions) -> Iterator[Path]:
    for result in (result for result in results if result.format != OPENFOAM):
        for file in result.files:
            # Tecplot's usual suffix, .dat, promises no format.
            kind = TECPLOT if result.format == TECPLOT.name else promised_format(file)
            yield from (file, *shipped_parts(file), *parts_of(file, kind))
    for table in find_tables(root, options.post_processing).values():
        yield from (file.path for file in table)
    # A case that crashed at once has tables with nothing in them.
    for name in options.post_processing:
        tables = root.glob(f"postProcessing/{name}/*/*")
        yield from (path for path in tables if path.is_file() and not path.stat().st_size)


def _collapsed(patterns: Iterable[str], others: Collection[str]) -> list[str]:
    """Return the patterns in order, with one for each large folder that holds none of `others`."""
    by_folder = defaultdict(list)
    for pattern in patterns:
        by_folder[pattern.rpartition("/")[0]].append(pattern)
    mixed = {"", *(pattern.rpartition("/")[0] for pattern in others)}
    shown = []
    for folder, own in by_folder.items():
        shown += [f"{folder}/*"] if len(own) > _MAX_IN_FOLDER and folder not in mixed else own
    return sorted(shown, key=natural)


def unread_warning(notable: Iterable[str]) -> list[str]:
    """Return one warning about these unread files, or none if there are none."""
    if not (patterns := sorted(set(notable), key=natural)):
        return []
    keys = {
        kind.key for pattern in patterns if (kind := promised_format(Path(pattern))) and kind.key
    }
    ways = [f"formats: [{', '.join(sorted(keys))}]"] if keys else []
    if any("postProcessing/" in pattern for pattern in patterns):
        ways.append("post_processing")
    if any(pattern.endswith((".csv", ".tsv", ".xlsx", ".parquet")) for pattern in patterns):
        ways.append("parameters")
    to_read = f" To read more, set {' or '.join(ways)}." if ways else ""
    return [
        f"These look like results, geometry or tables, and are not read: {listed(patterns, 12)}."
        f"{to_read} To leave them out on purpose, list them in exclude."
    ]


def stack_files(results: list[ResultFiles]) -> list[Path]:
    """Return the files of a run's only result, if that could hold many samples."""
    first = results[0]
    is_stack = len(results) == 1 and first.format in STACKABLE and not first.series
    return first.files if is_stack and first.files[0].exists() else []


def guessed_samples(results: list[ResultFiles], min_axes: int = 3) -> Guess | None:
    """Return the samples that the first of a run's files to hold many seems to hold."""
    for result in (found for found in results if found.format in STACKABLE):
        # Reading the file reports any damage.
        with suppress(SimshardError, OSError, ValueError, LookupError, TypeError):
            files = result.files[:1] if result.series else result.files
            if guess := guess_samples(files, min_axes):
                return guess
    return None


def samples_advice(results: list[ResultFiles]) -> list[str]:
    """Return a note if a run that is read as one sample could be cut into many."""
    if not (guess := guessed_samples(results)):
        return []
    what = f"holds many, going by {guess.evidence}" if guess.known_as else "may hold many"
    return [
        Advice(
            f"It is read as one sample, but {what}. To ingest each of its samples, set "
            f"{guess.setting}. If it is one sample, set samples: one."
        )
    ]


def check_is_one_sample(results: list[ResultFiles]) -> None:
    """Raise `AmbiguousError` if a run's only file says that it holds many samples."""
    files = stack_files(results)
    if files and (guess := guessed_samples(results)) and guess.known_as:
        raise AmbiguousError(
            f"{files[0].name} seems to hold {counted(guess.number, 'sample')}, going by "
            f"{guess.evidence}.",
            [guess.choice, Choice("one sample", {"samples": "one"})],
        )


@contextmanager
def offering_samples(results: list[ResultFiles]) -> Iterator[None]:
    """Add a choice to a doubt about axes inside the block, if one of them may count samples."""
    try:
        yield
    except AmbiguousAxesError as error:
        if not (stack_files(results) and (guess := guessed_samples(results))):
            raise
        raise AmbiguousError(error.question, [guess.choice, *error.choices]) from None
