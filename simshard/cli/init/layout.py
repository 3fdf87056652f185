"""Works out which files and folders of a campaign are its runs, at whatever depth."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from simshard.cli.init.patterns import nested_patterns, pattern_for
from simshard.config.settings import Config
from simshard.config.sources import ReadOptions
from simshard.model.errors import SampleError, SimshardError
from simshard.model.ordering import unnumbered
from simshard.model.split_names import SPLIT_FOLDERS
from simshard.model.wording import listed
from simshard.sources.entries import Entry, run_id
from simshard.sources.formats.detect import NPY, STL, promised_format
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.openfoam.convergence import never_ran
from simshard.sources.formats.zarr_store import is_zarr
from simshard.sources.read import blaming
from simshard.sources.results.evidence import Verdict, by_meshes, by_names
from simshard.sources.results.gather import NoResultsError, ResultFiles, find_results
from simshard.sources.results.inventory import guessed_samples
from simshard.sources.results.split_files import whole_file
from simshard.sources.runs import list_runs, visible

T = TypeVar("T")
_MAX_DEPTH = 8
_TEMPLATE = re.compile(r"(?i)templ|base|orig|master|setup|skel|default|blank|clean")
_ANY_FORMAT = ReadOptions(formats=["matlab", "netcdf", "zarr"])


def first_middle_last(items: Sequence[T]) -> list[T]:
    """Return the first, the middle and the last item, each only once."""
    return [items[index] for index in sorted({0, len(items) // 2, len(items) - 1}) if items]


def with_layout(config: Config, notes: list[str]) -> Config:
    """Return the configuration with the `pattern` and `exclude` that choose its runs."""
    runs, others = runs_among(list_runs(config, config.output))
    folders = [path for path in (*runs, *others) if path.is_dir()]
    if holders := _holders(folders, config.output, 0, notes):
        nested = [run for holder in holders for run in _runs_below(holder, config.output, 1, notes)]
        # A folder of the same kind as the nested runs is one of them, and a loose file is not.
        kinds = {unnumbered(run.name) for run in nested}
        beside = [run for run in runs if run not in holders and unnumbered(run.name) in kinds]
        if nested:
            return _without_templates(_with_nested(config, [*nested, *beside], notes), notes)
    if not runs:
        raise SimshardError(
            f"Nothing in {config.runs} is in a format that simshard reads. Each of its entries "
            "should be one run. For another format, name a reader in simshard.yaml."
        )
    pattern = pattern_for(runs, others)
    if left := [path.name for path in others if fnmatchcase(path.name, pattern)]:
        notes.append(f"These are not runs, and would go to quarantine: {listed(left)}.")
    notes += _doubts_of_the_top(runs)
    return _without_templates(config.model_copy(update={"pattern": pattern}), notes)


def runs_among(entries: Sequence[Entry]) -> tuple[list[Path], list[Path]]:
    """Return the paths that look like runs, and the others. A damaged run is still one."""
    paths = [
        path
        for entry in entries
        for path in (entry.path, *(entry.others if entry.problem else ()))
        if path == entry.path or run_id(path) == entry.name
    ]
    runs = _results_among(paths)
    return runs, sorted(set(paths) - set(runs))


def _alike(paths: Iterable[Path]) -> list[list[Path]]:
    """Group the paths whose names differ only in numbers."""
    groups = defaultdict(list)
    for path in paths:
        groups[re.sub(r"-?[0-9]+", "0", path.name)].append(path)
    return list(groups.values())


def _results_among(paths: Sequence[Path]) -> list[Path]:
    """Return the paths that have results. A geometry alone counts only if there is nothing else."""
    groups = [(group, set(map(_content, first_middle_last(group)))) for group in _alike(paths)]
    wanted = "result" if any("result" in found for _, found in groups) else "geometry"
    return [path for group, found in groups if wanted in found for path in group]


def _content(path: Path) -> str | None:
    """Return "result", "geometry" or None, for what a file or folder holds."""
    if kind := path.is_file() and promised_format(whole_file(path)):
        return "geometry" if kind is STL else "result"
    try:
        results = find_results([path], run_id(path), _ANY_FORMAT)
    except (SampleError, OSError) as error:
        return None if isinstance(error, NoResultsError) else "result"
    return "geometry" if all(found.format == STL.name for found in results) else "result"


def _holders(folders: Sequence[Path], output: Path, depth: int, notes: list[str]) -> list[Path]:
    """Return those of some sibling folders that hold runs, and are not runs themselves."""
    names = {folder.name.lower() for folder in folders}
    has_splits = names <= set(SPLIT_FOLDERS) or any(name.startswith("train") for name in names)
    found = []
    for group in _alike(folders) if depth < _MAX_DEPTH else ():
        is_split = has_splits and group[0].name.lower() in SPLIT_FOLDERS
        if any(_holds_runs(f, is_split, output, depth, notes) for f in first_middle_last(group)):
            found += group
    return found


def _holds_runs(folder: Path, is_split: bool, output: Path, depth: int, notes: list[str]) -> bool:
    if is_case(folder) or is_zarr(folder) or (folder / "meshes").is_dir():
        return False
    results = []
    with suppress(SampleError, OSError), blaming(folder):
        results = find_results([folder], folder.name, _ANY_FORMAT)
    own = [
        found for found in results if found.format != STL.name and found.files[0].parent == folder
    ]
    if is_split:
        # `x.npy` and `y.npy` belong together.
        arrays = own[0].files if len(own) == 1 and own[0].format == NPY.name else []
        return len(_alike(arrays)) < 2 or len(_alike(arrays)) < len(arrays)
    if (guess := guessed_samples(own)) and guess.known_as:
        return True
    inner = [path for path in _inside(folder, output) if path.is_dir()]
    if not own and (any(map(is_case, inner)) or _holders(inner, output, depth + 1, notes)):
        return True
    verdict = _runs_verdict(folder, results)
    if verdict and not verdict.is_sure and not own:
        notes.append(
            f"What is in {unnumbered(folder.name)} is taken for several runs, {verdict.why}. If it "
            "is one run, cut the last name off pattern, and set series to time or parts."
        )
    return verdict is not None and (verdict.is_sure or not own)


def _runs_verdict(folder: Path, results: list[ResultFiles]) -> Verdict | None:
    """Return the evidence that a folder's results are separate runs, if there is any."""
    by_name = defaultdict(list)
    for result in (found for found in results if found.format != STL.name):
        names = [file.relative_to(folder).as_posix() for file in result.files]
        with suppress(SimshardError, OSError), blaming(folder):
            verdicts = (
                [result.series.verdict()]
                if result.series
                else [
                    by_names([path.as_posix() for path in group])
                    for group in _alike(map(Path, names))
                ]
            )
            if verdict := next(
                (found for found in verdicts if found and found.kind == "runs"), None
            ):
                return verdict
        if "/" in names[0]:
            by_name[names[0].partition("/")[2]].append(result)
    # Folders like `bending` and `torsion`, with a result of one name in each.
    for one, other, *_ in (twins for twins in by_name.values() if twins[1:]):
        with suppress(SimshardError, OSError), blaming(folder):
            if by_meshes(one.read([]).first_tree(), other.read([]).first_tree(), "").kind == "time":
                return Verdict("runs", False, "since its folders have like results in one place")
    return None


def _inside(folder: Path, output: Path) -> list[Path]:
    try:
        return [path for path in visible(folder) if path != output]
    except OSError:
        return []


def _runs_below(folder: Path, output: Path, depth: int, notes: list[str]) -> list[Path]:
    """Return the runs in a folder that holds runs."""
    inside = _inside(folder, output)
    if holders := _holders([path for path in inside if path.is_dir()], output, depth, notes):
        return [run for holder in holders for run in _runs_below(holder, output, depth + 1, notes)]
    runs = _results_among(inside)
    folders, files = [run for run in runs if run.is_dir()], [run for run in runs if run.is_file()]
    # The fewer are shared by the runs, as a mesh is.
    return max(folders, files, key=len)


def _with_nested(config: Config, runs: list[Path], notes: list[str]) -> Config:
    """Return the configuration with the pattern that finds the most of `runs`, and no others."""
    tried = []
    for pattern in nested_patterns(runs, config.runs):
        entries = list_runs(config.model_copy(update={"pattern": pattern}), config.output)
        found = {path for entry in entries for path in entry.paths}
        tried.append(([run for run in runs if run not in found], pattern, entries))
    missed, pattern, entries = min(tried, key=lambda attempt: len(attempt[0]))
    if missed := [run for run in missed if run.resolve() == run]:
        names = listed(run.relative_to(config.runs) for run in missed)
        notes.append(f"These look like runs, and pattern does not find them: {names}.")
    # One that is named like the runs is a run that has no result yet.
    kinds = {unnumbered(run.name) for run in runs}
    extra = [entry.path for entry in entries if unnumbered(entry.path.name) not in kinds]
    exclude = list(dict.fromkeys(glob.escape(path.name) for path in extra))
    return config.model_copy(update={"pattern": pattern, "exclude": exclude})


def _without_templates(config: Config, notes: list[str]) -> Config:
    """Exclude the OpenFOAM case that the runs were copied from."""
    entries = list_runs(config, config.output)
    cases = [entry for entry in entries if entry.path.is_dir() and is_case(entry.path)]
    names = {case.name for case in cases}
    kinds = Counter(map(unnumbered, names))
    unlike = (name for name in names if kinds[unnumbered(name)] == 1)
    templates = {name for name in unlike if _is_template(name, kinds.keys(), cases)}
    if all(entry.name in templates for entry in entries):
        return config
    if doubtful := sorted(name for name in templates if not _TEMPLATE.search(name)):
        notes.append(
            f"{listed(doubtful)} never ran, and is taken for the template. If it is a run, take "
            "it out of exclude."
        )
    exclude = [*config.exclude, *map(glob.escape, sorted(templates))]
    return config.model_copy(update={"exclude": exclude})


def _is_template(name: str, kinds: Iterable[str], cases: list[Entry]) -> bool:
    """Return whether the cases called `name` are a template, among cases named like `kinds`."""
    # Among `highRe` and `lowRe`, one that never ran is a run that has yet to.
    others = (kind for kind in kinds if kind != unnumbered(name))
    stands_out = _TEMPLATE.search(name) or all("*" in kind for kind in others)
    with suppress(SampleError, OSError):
        is_unrun = stands_out and all(never_ran(case.path) for case in cases if case.name == name)
        return "template" in name.lower() or bool(is_unrun)
    return False


def _doubts_of_the_top(runs: list[Path]) -> list[str]:
    """Say so if the entries of the folder of runs look like the pieces of one run."""
    advice = "If they belong to one run, move them into a folder of their own."
    groups = _alike(runs)
    for group in groups:
        verdict = by_names([path.name for path in group])
        if verdict and verdict.kind == "time":
            return [
                f"{unnumbered(group[0].name)} are taken for runs, but named like steps. {advice}"
            ]
    if runs[1:] and len(groups) == len(runs) and all(run.suffix == ".npy" for run in runs):
        return [f"{listed(run.name for run in runs)} are taken for a run each. {advice}"]
    return []
