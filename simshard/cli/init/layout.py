"""Works out which files and folders of a campaign are its runs, at whatever depth."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import TypeVar

from simshard.cli.init.evidence import ANY_FORMAT, lie_in_one_place, weigh
from simshard.cli.init.fetching import fetch_ends, fetch_if_small, fetch_setup
from simshard.cli.init.interview import Interview
from simshard.cli.init.loose_steps import as_one_run
from simshard.cli.init.patterns import nested_patterns, pattern_for
from simshard.config.settings import Config
from simshard.model.errors import AmbiguousError, Choice, SampleError, SimshardError, UsageError
from simshard.model.ordering import unnumbered
from simshard.model.split_names import SPLIT_FOLDERS
from simshard.model.wording import listed
from simshard.sources.entries import Entry, run_id
from simshard.sources.formats.detect import NPY, STL, promised_format
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.openfoam.convergence import never_ran
from simshard.sources.formats.stacks.opening import STACKABLE
from simshard.sources.formats.zarr_store import is_zarr
from simshard.sources.read import blaming
from simshard.sources.results.gather import NoResultsError, ResultFiles, find_results
from simshard.sources.results.inventory import guessed_samples
from simshard.sources.results.split_files import whole_file
from simshard.sources.runs import list_runs, visible

T = TypeVar("T")
_MAX_DEPTH = 8
_TEMPLATE = re.compile(r"(?i)templ|base|orig|master|setup|skel|default|blank|clean")
_MAX_SEEN = 10_000


def first_middle_last(items: Sequence[T]) -> list[T]:
    """Return the first, the middle and the last item, each only once."""
    return [items[index] for index in sorted({0, len(items) // 2, len(items) - 1}) if items]


def with_layout(config: Config, interview: Interview) -> Config:
    """Return the configuration with the `pattern` and `exclude` that choose its runs."""
    if "pattern" not in interview.given:
        config = _with_pattern(config.model_copy(update={"pattern": "*"}), interview)
    return _without_templates(config, interview)


def suffixes_seen(folder: Path) -> str:
    """Return a sentence that counts the files below a folder by suffix."""
    files = (name for _, _, names in os.walk(folder) for name in names if name[0] != ".")
    counts = Counter(Path(name).suffix or "no suffix" for name in islice(files, _MAX_SEEN))
    shown = listed((f"{suffix} ({count:,})" for suffix, count in counts.most_common()), 12)
    which = f"Its first {_MAX_SEEN:,}" if counts.total() == _MAX_SEEN else "Its"
    return f"{which} files have these suffixes: {shown}." if counts else "It holds no files."


def _with_pattern(config: Config, interview: Interview) -> Config:
    if holds_steps(config.runs) and any(config.runs.glob("*_[0-9]*/internal.vtu")):
        raise UsageError(
            f"{config.runs} holds the steps of one run, as foamToVTK writes them. Give the folder "
            "that holds the runs."
        )
    runs, others = runs_among(list_runs(config, config.output))
    folders = [path for path in (*runs, *others) if path.is_dir()]
    output = config.output
    if holders := _holders(folders, output, 0, interview):
        nested = [run for holder in holders for run in _runs_below(holder, output, 1, interview)]
        # A folder of the same kind as the nested runs is one of them, and a loose file is not.
        kinds = {unnumbered(run.name) for run in nested}
        beside = [run for run in runs if run not in holders and unnumbered(run.name) in kinds]
        if nested:
            if rest := [run.name for run in runs if run.is_dir() and run not in holders + beside]:
                interview.notes.append(
                    f"These have results, but are unlike the runs and left out: {listed(rest)}."
                )
            return _with_nested(config, [*nested, *beside], interview.notes)
    if not runs:
        raise SimshardError(
            f"Nothing in {config.runs} is in a format that simshard reads. "
            f"{suffixes_seen(config.runs)} Each of its entries should be one run. For another "
            "format, name a reader in simshard.yaml."
        )
    pattern = pattern_for(runs, others)
    if left := [path.name for path in others if fnmatchcase(path.name, pattern)]:
        interview.notes.append(f"These are not runs, and would go to quarantine: {listed(left)}.")
    if runs[1:] and len(_alike(runs)) == len(runs) and all(run.suffix == ".npy" for run in runs):
        raise AmbiguousError(
            f"{listed(run.name for run in runs)} each hold one array, and are not numbered.",
            [
                Choice("the arrays belong together", as_one_run(config.runs)),
                Choice("each is a run", {"pattern": "*.npy"}),
            ],
        )
    return config.model_copy(update={"pattern": pattern})


def holds_steps(folder: Path) -> bool:
    """Return whether a folder is what foamToVTK writes, in which `case_100` is a step."""
    is_marked = folder.name == "VTK" or any(folder.glob("*.vtm.series"))
    return is_marked and any(
        any(folder.glob(f"*_[0-9]*{end}")) for end in (".vtm", ".vtk", "/internal.vtu")
    )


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
        results = find_results([path], run_id(path), ANY_FORMAT)
    except (SampleError, OSError) as error:
        return None if isinstance(error, NoResultsError) else "result"
    return "geometry" if all(found.format == STL.name for found in results) else "result"


def _holders(folders: Sequence[Path], output: Path, depth: int, interview: Interview) -> list[Path]:
    """Return those of some sibling folders that hold runs, and are not runs themselves."""
    names = {folder.name.lower() for folder in folders}
    has_splits = names <= set(SPLIT_FOLDERS) or any(name.startswith("train") for name in names)
    found = []
    for group in _alike(folders) if depth < _MAX_DEPTH else ():
        is_split = has_splits and group[0].name.lower() in SPLIT_FOLDERS
        looked = first_middle_last(group)
        if any(_holds_runs(folder, is_split, output, depth, interview) for folder in looked):
            found += group
    return found


def _holds_runs(
    folder: Path, is_split: bool, output: Path, depth: int, interview: Interview
) -> bool:
    if is_case(folder) or is_zarr(folder) or (folder / "meshes").is_dir():
        return False
    if holds_steps(folder) or holds_steps(folder / "VTK"):
        return False
    results = []
    with suppress(SampleError, OSError), blaming(folder):
        results = find_results([folder], folder.name, ANY_FORMAT)
    results = [found for found in results if found.format != STL.name]
    own = [found for found in results if found.files[0].parent == folder]
    if is_split:
        # `x.npy` and `y.npy` belong together.
        arrays = own[0].files if len(own) == 1 and own[0].format == NPY.name else []
        return len(_alike(arrays)) < 2 or len(_alike(arrays)) < len(arrays)
    fetch_ends(result for result in own if result.format in STACKABLE)
    if (guess := guessed_samples(own)) and guess.known_as:
        return True
    inner = [] if own else [path for path in _inside(folder, output) if path.is_dir()]
    if any(is_case(path) or holds_steps(path / "VTK") for path in inner):
        return True
    if _holders(inner, output, depth + 1, interview):
        return True
    if why := _why_runs(folder, results) or (not own and _why_load_cases(folder, results)):
        interview.decide("pattern", f"{unnumbered(folder.name)} holds several runs, since {why}.")
    return bool(why)


def _why_runs(folder: Path, results: list[ResultFiles]) -> str | None:
    """Return the evidence that a folder's numbered results are separate runs, if there is any."""
    for result in results:
        for files in [result.files] if result.series else _alike(result.files):
            if (verdict := weigh(files, folder)) and verdict.kind == "runs":
                return verdict.why
    return None


def _why_load_cases(folder: Path, results: list[ResultFiles]) -> str | None:
    """Return the same for folders like `bending` and `torsion`, with a result of one name each."""
    by_name = defaultdict(list)
    for result in results:
        by_name[result.files[0].relative_to(folder).parts[1:]].append(result)
    for one, other, *_ in (twins for twins in by_name.values() if twins[1:]):
        with suppress(SimshardError, OSError), blaming(folder):
            fetch_if_small([*one.files, *other.files])
            if lie_in_one_place(one.read([]).first_tree(), other.read([]).first_tree()):
                return "its folders have like results in one place"
    return None


def _inside(folder: Path, output: Path) -> list[Path]:
    try:
        return [path for path in visible(folder) if path != output]
    except OSError:
        return []


def _runs_below(folder: Path, output: Path, depth: int, interview: Interview) -> list[Path]:
    """Return the runs in a folder that holds runs."""
    inside = _inside(folder, output)
    if holders := _holders([path for path in inside if path.is_dir()], output, depth, interview):
        return [run for own in holders for run in _runs_below(own, output, depth + 1, interview)]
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
    exclude = list(dict.fromkeys([*config.exclude, *(glob.escape(path.name) for path in extra)]))
    return config.model_copy(update={"pattern": pattern, "exclude": exclude})


def _without_templates(config: Config, interview: Interview) -> Config:
    """Exclude the OpenFOAM case that the runs were copied from."""
    entries = list_runs(config, config.output)
    cases = [entry for entry in entries if entry.path.is_dir() and is_case(entry.path)]
    names = {case.name for case in cases}
    kinds = Counter(map(unnumbered, names))
    unlike = (name for name in names if kinds[unnumbered(name)] == 1)
    templates = {name for name in unlike if _is_template(name, kinds.keys(), cases)}
    if all(entry.name in templates for entry in entries):
        return config
    for name in sorted(templates):
        why = "its name says so" if "template" in name.lower() else "it never ran, and stands out"
        interview.decide("exclude", f"{name} is the template of the cases, since {why}.")
    exclude = [*config.exclude, *map(glob.escape, sorted(templates))]
    return config.model_copy(update={"exclude": exclude})


def _is_template(name: str, kinds: Iterable[str], cases: list[Entry]) -> bool:
    """Return whether the cases called `name` are a template, among cases named like `kinds`."""
    # Among `highRe` and `lowRe`, one that never ran is a run that has yet to.
    others = (kind for kind in kinds if kind != unnumbered(name))
    stands_out = _TEMPLATE.search(name) or all("*" in kind for kind in others)
    with suppress(SampleError, OSError):
        fetch_setup(case.path for case in cases if stands_out and case.name == name)
        is_unrun = stands_out and all(never_ran(case.path) for case in cases if case.name == name)
        return "template" in name.lower() or bool(is_unrun)
    return False
