"""Works out what a dataset does not hold of its runs, and so what deleting them loses."""

import os
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from simshard.config.settings import Config
from simshard.config.sources import FieldChoice, ReadOptions
from simshard.maintenance.deletable.groups import RunGroup
from simshard.model.manifest import Record
from simshard.model.naming import with_cgns_names
from simshard.model.ordering import natural
from simshard.model.paths import matches
from simshard.model.tree import children, holds_fields, walk
from simshard.model.wording import counted, format_bytes, listed, printable, shortened
from simshard.sources.choosing import FieldSelector
from simshard.sources.entries import Run
from simshard.sources.formats.lazy_sample import Advice
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.results.inventory import file_pattern, names_read
from simshard.stages.stored_runs import recipe_of
from simshard.store.catalog.recipes import flat_settings, shown

# The settings by which a sample can have less than its run.
_LOSSY = ("files", "exclude", "samples", "fields.include", "fields.exclude", "times", "float32")
_OWN_CODE = ("reader", "transforms")
# About how many runs are opened at most, and how many bytes they have.
_MAX_OPENED, _MAX_OPENED_BYTES = 200, 2_000_000_000
_MAX_KINDS = 10
_MAX_LINES = 20


class UnreadFiles(Record):
    """The files of one pattern that were not read."""

    pattern: str
    count: int
    nbytes: int


class LeftOut(Record):
    """What the dataset does not hold of some runs. Steps, fields and notes are of those opened."""

    files: list[UnreadFiles] = []
    settings: dict[str, Any] = {}
    opened: int = 0  # how many of the runs
    steps: int = 0
    stored_steps: int = 0
    fields: dict[str, int] = {}  # by name, how many runs have it
    notes: list[str] = []

    def lines(self, num_runs: int) -> list[str]:
        """Return what is left out of this many runs, as text."""
        lines = []
        if self.files:
            count = sum(unread.count for unread in self.files)
            nbytes = sum(unread.nbytes for unread in self.files)
            rows = [
                f"{unread.pattern}: {counted(unread.count, 'file')}, {format_bytes(unread.nbytes)}"
                for unread in self.files
            ]
            lines.append(f"{counted(count, 'unread file')} ({format_bytes(nbytes)}):")
            lines += [f"  {row}" for row in shortened(rows, _MAX_LINES, "more, which --json lists")]
        which = "" if self.opened == num_runs else f", in {counted(self.opened, 'run')} looked at"
        if self.steps > self.stored_steps:
            lines.append(f"{self.steps - self.stored_steps:,} of {self.steps:,} steps{which}")
        if self.fields:
            lines.append(f"{counted(len(self.fields), 'field')}{which}: {listed(self.fields, 40)}")
        lines += shortened(self.notes, _MAX_LINES, "more notes, which --json lists")
        if self.settings:
            given = "; ".join(f"{key}: {shown(value)}" for key, value in self.settings.items())
            lines.append(f"whatever else these settings leave out or round: {given}")
        return lines


class _Comparison(NamedTuple):
    """What one run has beyond its sample."""

    steps: int
    stored_steps: int
    fields: set[str]
    notes: list[str]


class LeftOutFinder:
    """Looks into runs once, and then sums up any of them."""

    def __init__(self, to_open: Iterable[tuple[RunGroup, Run, Mapping[str, Any]]]) -> None:
        self._to_open = defaultdict(list)
        for group, run, row in to_open:
            self._to_open[group].append((run, row))
        self._unread: dict[RunGroup, list[tuple[str, int]]] = {}
        self._compared: dict[RunGroup, list[_Comparison]] = {}

    def look_into(self, group: RunGroup) -> None:
        """Find what is left out of a group's runs, or raise if they cannot be read."""
        with group.survey.source, within_runs(group.config, *group.entries[0].paths):
            self._unread[group] = _unread_files(group)
            self._compared[group] = [_compare(group, *own) for own in self._to_open[group]]

    def of(self, groups: Collection[RunGroup]) -> LeftOut:
        """Return what is left out of these runs."""
        sizes = defaultdict(list)
        for pattern, size in (file for group in groups for file in self._unread[group]):
            sizes[pattern].append(size)
        files = [
            UnreadFiles(pattern=p, count=len(own), nbytes=sum(own)) for p, own in sizes.items()
        ]
        compared = [run for group in groups for run in self._compared[group]]
        fields = Counter(name for run in compared for name in run.fields)
        configs = {group.config.runs: group.config for group in groups}.values()
        return LeftOut(
            files=sorted(files, key=lambda unread: (-unread.nbytes, unread.pattern)),
            settings={key: value for own in configs for key, value in _lossy_settings(own)},
            opened=len(compared),
            steps=sum(run.steps for run in compared),
            stored_steps=sum(run.stored_steps for run in compared),
            fields={name: fields[name] for name in sorted(fields, key=natural)},
            notes=list(dict.fromkeys(note for run in compared for note in run.notes)),
        )


def _lossy_settings(config: Config) -> Iterator[tuple[str, Any]]:
    settings = flat_settings(recipe_of(config)).items()
    return ((key, value) for key, value in settings if key.startswith((*_LOSSY, *_OWN_CODE)))


def _unread_files(group: RunGroup) -> list[tuple[str, int]]:
    """Return the pattern and size of each file that is deleted with a run, and was not read."""
    config, entry, source = group.config, group.entries[0], group.survey.source
    if config.reader or not (source.has_jobs and isinstance(source, FolderSource)):
        return []
    root = entry.path if entry.path.is_dir() and entry.path.suffix != ".zarr" else entry.path.parent
    files = (item for item in group.files.items() if stat.S_ISREG(item[1].st_mode))
    sizes = {os.path.relpath(path, root): status.st_size for path, status in files}
    read = names_read(root, list(sizes), source.results(entry.paths, entry.name), config)
    run_files = config.parameters.run_files if config.parameters else []
    own = [name.replace("{run}", entry.name) for name in run_files]
    return [
        (file_pattern(name, entry.name), size)
        for name, size in sizes.items()
        if name not in read and not matches(Path(name), own)
    ]


def runs_to_open(groups: Iterable[RunGroup]) -> list[tuple[RunGroup, Run]]:
    """Return runs from all over a campaign. A user's reader is not run, since it is not lazy."""
    runs = [(group, run) for group in groups if not group.config.reader for run in group.runs]
    nbytes = sum(run["nbytes"] for _, run in runs)
    stride = max(-(-len(runs) // _MAX_OPENED), -(-nbytes // _MAX_OPENED_BYTES), 1)
    # Runs with other files may have other fields, however few they are.
    by_patterns = {_patterns(group): number for number, (group, _) in enumerate(runs)}
    chosen = {*range(0, len(runs), stride), *list(by_patterns.values())[:_MAX_KINDS]}
    return [runs[number] for number in sorted(chosen)]


def _patterns(group: RunGroup) -> frozenset[str]:
    names = (str(path).removeprefix(str(group.path.parent)) for path in group.files)
    return frozenset(file_pattern(name.replace(group.entries[0].name, ""), "") for name in names)


def _compare(group: RunGroup, run: Run, row: Mapping[str, Any]) -> _Comparison:
    """Open a run, and compare its first and last steps with its row in the catalog."""
    config, notes, paths = group.config, list[str](), set[str]()
    renaming = FieldSelector(ReadOptions(fields=FieldChoice(rename=config.fields.rename)))
    sample = group.survey.source.read(run, notes)
    times = sorted(sample.steps)
    for time in dict.fromkeys([times[0], times[-1]]):
        tree = with_cgns_names(renaming.tree(sample.steps[time](time)))
        for path, holder in (item for item in walk(tree) if holds_fields(item[1])):
            paths.update(f"{path}/{field[0]}" for field in children(holder, "DataArray_t"))
    stored = {feature["path"] for feature in row["features"]}
    names = {path.rpartition("/")[2] for path in stored}
    fields = set()
    for path in map(printable, paths - stored):
        # A name that is stored in another place, as after a transform, needs its own place.
        *_, place, name = path.split("/")
        fields.add(f"{place}/{name}" if name in names else name)
    kept = [printable(note) for note in notes if not isinstance(note, Advice)]
    return _Comparison(len(times), row["steps"], fields, kept)
