"""Finds the files and folders that are runs, at any depth of the folder of runs."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from simshard.config.sources import SourceConfig
from simshard.model.errors import UsageError
from simshard.model.ordering import natural
from simshard.model.paths import is_excluded
from simshard.model.signals import MARKER_SUFFIX
from simshard.model.wording import listed, printable
from simshard.sources.code_files import module_file
from simshard.sources.entries import Entry, run_id
from simshard.sources.formats.detect import VTK, promised_format
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.references import within_runs
from simshard.sources.formats.zarr_store import is_zarr
from simshard.sources.mirror.folders import fetch_lists
from simshard.sources.results.gather import LISTS, parts_of
from simshard.sources.results.grouping import continued_file
from simshard.sources.results.jobs import job_file, working_files
from simshard.sources.results.split_files import whole_file
from simshard.sources.results.unlisted import UnlistedFiles, with_stray_steps_refused

_NEVER_RUNS = ("simshard.yaml", "__pycache__", "lost+found", "Thumbs.db", "__MACOSX")
_NAME_NO_FILES = (".vtk", ".vtu", ".vtp", ".vti", ".vtr", ".vts")


class Folder(NamedTuple):
    """A folder that the pattern leads through."""

    path: Path
    entries: list[Path]
    inside: list[Path]  # without the output, the configuration's files and what is excluded
    chosen: list[Path]  # those that match the end of the pattern


def list_runs(settings: SourceConfig, output: Path) -> list[Entry]:
    """Return the runs in natural order, without the output and the configuration's files."""
    folder = settings.runs
    if folder == output:
        raise UsageError(f"{folder} cannot be both the runs and the output.")
    if not folder.is_dir():
        what = "is a file" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {what}. Give the folder that holds the runs.")
    if (folder / "meshes" / "mesh_000000000.cgns").is_file() or (
        (folder / "constant").is_dir() and is_case(folder)
    ):
        raise UsageError(f"{folder} is one run. Give the folder that holds the runs.")
    entries = [
        entry for found in walk_runs(settings, output) for entry in _runs_in(found, settings)
    ]
    by_id = {entry.id: entry for entry in _without_aliases(entries, folder)}
    entries = [by_id[run] for run in sorted(by_id, key=natural)]
    are_declared = settings.pattern != "*" or settings.reader
    return entries if are_declared else with_stray_steps_refused(entries)


def walk_runs(settings: SourceConfig, output: Path) -> Iterator[Folder]:
    """Yield the folder of runs, and each folder below it that may hold runs."""
    parameters = settings.parameters
    code = [*settings.user_functions, parameters and parameters.pandera]
    modules = [module_file(function) for function in code if function]
    files = [output, settings.splits_file, *(parameters.files if parameters else ()), *modules]
    ours = {path for path in files if isinstance(path, Path)}
    # In a flat campaign, a folder with one of these in it is no run either.
    is_flat = "/" not in settings.pattern
    ours |= {above for path in ours for above in path.parents if is_flat}
    ours |= {path.with_name(f"~${path.name}") for path in ours if path.name}  # Excel's lock

    def visit(folder: Path, patterns: set[tuple[str, ...]], above: set[Path]) -> Iterator[Folder]:
        entries = list(visible(folder))
        inside = [p for p in entries if p not in ours and not _is_left_out(p, settings)]
        patterns |= {parts[1:] for parts in patterns if parts[0] == "**" and parts[1:]}
        ends = [parts[0] for parts in patterns if not parts[1:]]
        chosen = inside if "*" in ends else [p for p in inside if any(_fits(p, e) for e in ends)]
        yield Folder(folder, entries, inside, chosen)
        above, taken = above | {folder.resolve()}, set(chosen)
        for path in () if is_flat else (p for p in inside if p not in taken and p.is_dir()):
            below = {p[1:] for p in patterns if p[1:] and fnmatchcase(path.name, p[0])}
            if not (is_case(path) or is_zarr(path)):
                below |= {parts for parts in patterns if parts[0] == "**"}
            if below and path.resolve() not in above:
                yield from visit(path, below, above)

    return visit(settings.runs, {tuple(settings.pattern.split("/"))}, set())


def visible(folder: Path) -> Iterator[Path]:
    """Return a folder's entries in order, but for markers and what no user has put there."""
    return (
        folder / name
        for name in sorted(os.listdir(folder))  # noqa: PTH208 (some callers need only the first)
        if not (name[0] == "." or name in _NEVER_RUNS or name.endswith(MARKER_SUFFIX))
    )


def _fits(path: Path, pattern: str) -> bool:
    return fnmatchcase(path.name, pattern) or fnmatchcase(whole_file(path).name, pattern)


def _is_left_out(path: Path, settings: SourceConfig) -> bool:
    names = settings.parameters.run_files if settings.parameters else []
    if any(_holds_parameters(path, name, path.parent != settings.runs) for name in names):
        return True
    return bool(settings.exclude) and is_excluded(path.relative_to(settings.runs), settings.exclude)


def _runs_in(folder: Folder, settings: SourceConfig) -> list[Entry]:
    if not folder.chosen:
        return []
    parts = {} if settings.reader else _parts(folder.chosen, folder.inside, settings)
    # Files that name each other stay runs, so that they are accounted for.
    owned = {
        _entry_of(part, folder.path)
        for path, own in parts.items()
        for part in own
        if path not in parts.get(part, ())
    }
    owned |= set() if settings.reader else working_files(folder.entries)
    above = printable("".join(f"{name}/" for name in folder.path.relative_to(settings.runs).parts))
    by_id = defaultdict(list)
    for path in (path for path in folder.chosen if path not in owned):
        whole = path if settings.reader else job_file(whole_file(path), parts.get(path, ()))
        by_id[above + (_named_run(path, settings.files) or run_id(whole))].append(path)
    return [_entry(run, paths, parts, settings) for run, paths in by_id.items()]


def _without_aliases(entries: list[Entry], root: Path) -> list[Entry]:
    """Leave out the links that lead to another run, or into one, as `latest` may."""
    resolved, paths = cache(Path.resolve), {entry.path for entry in entries}
    depth = len(root.parts) + 1

    def is_alias(path: Path) -> bool:
        is_link = path.is_symlink()
        if not is_link and len(path.parts) == depth:
            return False
        targets = [resolved(path.parent) / path.name] if path.parent != root else []
        if is_link and path.exists():
            # Also after one step, since the runs may all be links to somewhere else.
            step = os.path.normpath(resolved(path.parent) / path.readlink())
            targets += [Path(step), path.resolve()]
        inside = (t.relative_to(resolved(root)) for t in targets if resolved(root) in t.parents)
        return any(root / p in paths and root / p != path for t in inside for p in (t, *t.parents))

    return [entry for entry in entries if not is_alias(entry.path)]


def _named_run(path: Path, patterns: list[str]) -> str | None:
    """Return the id in a file's name, by a pattern like `{run}_surface.vtp`."""
    for pattern in (pattern for pattern in patterns if "{run}" in pattern):
        parts = (".*".join(map(re.escape, text.split("*"))) for text in pattern.split("{run}", 1))
        if (found := re.fullmatch("(.+)".join(parts), path.name)) and path.is_file():
            return printable(found[1])
    return None


def _holds_parameters(path: Path, name: str, is_nested: bool) -> bool:
    """Return whether `path` is the `run_file` called `name`, or the folder of those files."""
    first, slash, _ = name.replace("../", "").partition("/")
    if "{run}" in name:
        is_beside = first not in ("{run}", "*")
    else:
        is_beside = not slash and (is_nested or name.startswith("../"))
    is_named = is_beside and fnmatchcase(path.name, first.replace("{run}", "*"))
    return is_named and path.is_dir() == bool(slash)


def _parts(chosen: list[Path], paths: list[Path], settings: SourceConfig) -> dict[Path, set[Path]]:
    """Return, by file, the others that it is made of. Those are no runs of their own."""
    parts: dict[Path, set[Path]] = defaultdict(set)
    fetch_lists(chosen)
    for path in chosen:
        kind = promised_format(path)
        if kind and kind.owns_parts and path.suffix.lower() not in _NAME_NO_FILES:
            with within_runs(settings, path):
                parts[path] = parts_of(path, kind)
            if kind is VTK and not parts[path]:
                parts[path] = _namesakes(path, paths)
    _add_unlisted(parts, paths)
    for path in (path for path in paths if path.name[-1].isdigit()):
        if (first := continued_file(path)) != path and first.is_file():
            parts[first].add(path)
    return parts


def _add_unlisted(parts: dict[Path, set[Path]], paths: list[Path]) -> None:
    """Give each list the steps that it does not name. Reading the run leaves them out."""
    if not (named := set().union(*parts.values())):
        return
    unlisted = UnlistedFiles(path for path in paths if path not in named)
    for path, own in parts.items():
        if own and promised_format(path) in LISTS:
            steps = unlisted.numbered_like({path: own}, run_id(path))
            own.update(steps, *(parts.get(step, ()) for step in steps))


def _namesakes(path: Path, paths: list[Path]) -> set[Path]:
    """Return the files that a truncated VTK list would have named, so none passes for a run."""
    own = re.compile(rf"{re.escape(run_id(path))}([_.-].*\.p?vt[kupirs])?")
    return {other for other in paths if own.fullmatch(other.name)} - {path}


def _entry_of(path: Path, folder: Path) -> Path:
    return folder / path.relative_to(folder).parts[0] if folder in path.parents else path


def _entry(
    run: str, paths: list[Path], parts: dict[Path, set[Path]], settings: SourceConfig
) -> Entry:
    others = {*paths[1:], *(part for path in paths for part in parts.get(path, ()))}
    entry = Entry(run, paths[0], others=tuple(sorted(others)))
    results = (promised_format(whole_file(path)) and not path.is_dir() for path in paths)
    if len(paths) == 1 or (all(results) and not settings.reader):
        return entry
    problem = (
        f"{listed(path.name for path in paths)} all have this id. Rename them, "
        'or choose the runs with pattern, as in pattern: "*.npz".'
    )
    return entry._replace(problem=problem)
