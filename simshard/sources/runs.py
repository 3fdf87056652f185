"""Finds the runs in a folder."""

import re
from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from simshard.config.sources import SourceConfig
from simshard.model.errors import UsageError
from simshard.model.signals import MARKER_SUFFIX
from simshard.model.wording import listed, printable
from simshard.sources.custom import reader_file
from simshard.sources.entries import Entry, run_id
from simshard.sources.formats.detect import VTK, XDMF, promised_format
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.gather import continued_file, parts_of
from simshard.sources.ordering import natural
from simshard.sources.plaid_dataset import dataset_entries, is_plaid_dataset

_NEVER_RUNS = ("simshard.yaml", "__pycache__", "lost+found", "Thumbs.db", "__MACOSX")
_NAME_NO_FILES = (".vtk", ".vtu", ".vtp", ".vti", ".vtr", ".vts")


def list_runs(settings: SourceConfig, output: Path) -> list[Entry]:
    """Return the runs in natural order, without the output and the configuration's files."""
    if settings.runs == output:
        raise UsageError(f"{settings.runs} cannot be both the runs and the output.")
    parameters = settings.parameters
    modules = [settings.reader, parameters and parameters.pandera]
    ours = [output, parameters and parameters.file, *(reader_file(m) for m in modules if m)]
    entries = _find(settings, [path for path in ours if isinstance(path, Path)])
    if settings.reader and entries and entries[0].stamp:
        raise UsageError(
            f"reader: the samples of {settings.runs} have no files of their own to read."
        )
    return entries


def _find(settings: SourceConfig, excluded: Collection[Path]) -> list[Entry]:
    folder, pattern = settings.runs, settings.pattern
    if not folder.is_dir():
        what = "is a file" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {what}. Give the folder that holds the runs.")
    if is_plaid_dataset(folder):
        return [e for e in dataset_entries(folder) if fnmatchcase(e.id.rpartition("/")[2], pattern)]
    if (folder / "meshes" / "mesh_000000000.cgns").is_file() or (
        (folder / "constant").is_dir() and is_case(folder)
    ):
        raise UsageError(f"{folder} is one run. Give the folder that holds the runs.")

    ours = {p.relative_to(folder).parts[0] for p in excluded if folder in p.parents}
    ours |= {f"~${name}" for name in ours}  # Excel's lock on an open table
    paths = [
        path
        for path in sorted(folder.iterdir(), key=lambda path: path.name)
        if not (path.name[0] == "." or path.name in _NEVER_RUNS or path.name in ours)
        and not (path.name.endswith(MARKER_SUFFIX) or _holds_parameters(path, settings))
    ]
    chosen = [path for path in paths if fnmatchcase(path.name, pattern)]
    parts = {} if settings.reader else _parts(chosen, paths)
    # Files that name each other stay runs, so that they are accounted for.
    owned = {
        _entry_of(part, folder)
        for path, own in parts.items()
        for part in own
        if path not in parts.get(part, ())
    }
    by_id = defaultdict(list)
    for path in chosen:
        if path not in owned:
            by_id[_named_run(path, settings.files) or run_id(path)].append(path)
    return [_entry(run, by_id[run], parts, settings) for run in sorted(by_id, key=natural)]


def _named_run(path: Path, patterns: list[str]) -> str | None:
    """Return the id in a file's name, by a pattern like `{run}_surface.vtp`."""
    for pattern in (each for each in patterns if "{run}" in each):
        parts = (".*".join(map(re.escape, text.split("*"))) for text in pattern.split("{run}", 1))
        if (found := re.fullmatch("(.+)".join(parts), path.name)) and path.is_file():
            return printable(found[1])
    return None


def _holds_parameters(path: Path, settings: SourceConfig) -> bool:
    """Return whether `path` is a run's own file of parameters, or the folder of those."""
    name = (settings.parameters and settings.parameters.run_file) or ""
    first, slash, _ = name.partition("/")
    if "{run}" not in name or first == "{run}" or path.is_dir() != bool(slash):
        return False
    return fnmatchcase(path.name, first.replace("{run}", "*"))


def _parts(chosen: list[Path], paths: list[Path]) -> dict[Path, set[Path]]:
    """Return, by file, the others that it is made of. Those are no runs of their own."""
    parts: dict[Path, set[Path]] = defaultdict(set)
    for path in chosen:
        kind = promised_format(path)
        if kind in (VTK, XDMF) and path.suffix.lower() not in _NAME_NO_FILES:
            parts[path] = parts_of(path, kind)
            if kind is VTK and not parts[path]:
                parts[path] = _namesakes(path, paths)
    for path in (path for path in paths if path.name[-1].isdigit()):
        if (first := continued_file(path)) != path and first.is_file():
            parts[first].add(path)
    return parts


def _namesakes(path: Path, paths: list[Path]) -> set[Path]:
    """Return the files that a truncated VTK list would have named, so none passes for a run."""
    own = re.compile(rf"{re.escape(run_id(path))}([_.-].*\.p?vt[kupirs])?")
    return {each for each in paths if own.fullmatch(each.name)} - {path}


def _entry_of(path: Path, folder: Path) -> Path:
    return folder / path.relative_to(folder).parts[0] if folder in path.parents else path


def _entry(
    run: str, paths: list[Path], parts: dict[Path, set[Path]], settings: SourceConfig
) -> Entry:
    others = {*paths[1:], *(part for path in paths for part in parts.get(path, ()))}
    entry = Entry(run, paths[0], others=tuple(sorted(others)))
    results = (promised_format(path) and not path.is_dir() for path in paths)
    if len(paths) == 1 or (all(results) and not settings.reader):
        return entry
    problem = (
        f"{listed(path.name for path in paths)} all have this id. Rename them, "
        'or choose the runs with pattern, as in pattern: "*.npz".'
    )
    return entry._replace(problem=problem)
