"""Works out what a dataset does not hold of its runs, and so what deleting them loses."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from simshard.config.settings import Config
from simshard.config.sources import FieldChoice, ReadOptions
from simshard.maintenance.deletable.groups import RunGroup
from simshard.maintenance.deletable.unread import Sizes, Unread, by_pattern, unread_of
from simshard.model.manifest import Record
from simshard.model.naming import with_cgns_names
from simshard.model.ordering import natural
from simshard.model.tree import children, holds_fields, walk
from simshard.model.wording import counted, format_bytes, listed, printable, shortened
from simshard.sources.choosing import FieldSelector
from simshard.sources.entries import Run
from simshard.sources.formats.lazy_sample import Advice
from simshard.sources.formats.references import within_runs
from simshard.sources.results.inventory import file_pattern
from simshard.stages.stored_runs import recipe_of
from simshard.store.catalog.recipes import flat_settings, shown

# The settings by which a sample can have less than its run.
_LOSSY = (
    *("files", "exclude", "samples.groups", "fields.include", "fields.exclude", "times"),
    *("float32", "reader", "transforms"),
)
# About how many runs are opened at most, and how many bytes they have.
_MAX_OPENED, _MAX_OPENED_BYTES = 200, 2_000_000_000
_MAX_KINDS = 10
_MAX_LINES = 20


class LeftOut(Record):
    """What the dataset does not hold of some runs. Steps, fields and notes are of those opened."""

    files: list[Unread] = []
    arrays: list[Unread] = []
    settings: dict[str, Any] = {}
    opened: int = 0  # how many of the runs
    steps: int = 0
    stored_steps: int = 0
    fields: dict[str, int] = {}  # by name, how many runs have it
    notes: list[str] = []

    def lines(self, num_runs: int) -> list[str]:
        """Return what is left out of this many runs, as text."""
        lines = [*_unread_lines(self.files, "file"), *_unread_lines(self.arrays, "array")]
        which = "" if self.opened == num_runs else f", in {counted(self.opened, 'run')} looked at"
        if self.steps > self.stored_steps:
            lines.append(f"{self.steps - self.stored_steps:,} of {self.steps:,} steps{which}")
        if self.fields:
            lines.append(f"{counted(len(self.fields), 'field')}{which}: {listed(self.fields, 40)}")
        lines += shortened(self.notes, _MAX_LINES, "more notes, which --json lists")
        if 0 < self.opened < num_runs:
            rest = f"{num_runs - self.opened:,} of {num_runs:,} runs were not opened"
            lines.append(f"perhaps other steps or fields, since {rest}")
        if reader := self.settings.get("reader"):
            lines.append(f"every file or value that {reader} does not return, which only you know")
        if given := [f"{k}: {shown(value)}" for k, value in self.settings.items() if k != "reader"]:
            lines.append(f"whatever else these settings leave out or round: {'; '.join(given)}")
        return lines


def _unread_lines(patterns: list[Unread], noun: str) -> list[str]:
    count, nbytes = sum(own.count for own in patterns), sum(own.nbytes for own in patterns)
    rows = [f"{o.pattern}: {counted(o.count, noun)}, {format_bytes(o.nbytes)}" for o in patterns]
    rows = [f"  {row}" for row in shortened(rows, _MAX_LINES, "more, which --json lists")]
    return [f"{counted(count, f'unread {noun}')} ({format_bytes(nbytes)}):", *rows] if rows else []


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
        self._unread: dict[RunGroup, tuple[Sizes, Sizes]] = {}
        self._compared: dict[RunGroup, list[_Comparison]] = {}

    def look_into(self, group: RunGroup) -> None:
        """Find what is left out of a group's runs, or raise if they cannot be read."""
        with group.survey.source, within_runs(group.config, *group.entries[0].paths):
            self._unread[group] = unread_of(group)
            self._compared[group] = [_compare(group, *own) for own in self._to_open[group]]

    def of(self, groups: Collection[RunGroup]) -> LeftOut:
        """Return what is left out of these runs."""
        compared = [run for group in groups for run in self._compared[group]]
        fields = Counter(name for run in compared for name in run.fields)
        configs = {group.config.runs: group.config for group in groups}.values()
        return LeftOut(
            files=by_pattern(file for group in groups for file in self._unread[group][0]),
            arrays=by_pattern(array for group in groups for array in self._unread[group][1]),
            settings={key: value for own in configs for key, value in _lossy_settings(own)},
            opened=len(compared),
            steps=sum(run.steps for run in compared),
            stored_steps=sum(run.stored_steps for run in compared),
            fields={name: fields[name] for name in sorted(fields, key=natural)},
            notes=list(dict.fromkeys(note for run in compared for note in run.notes)),
        )


def _lossy_settings(config: Config) -> Iterator[tuple[str, Any]]:
    settings = flat_settings(recipe_of(config)).items()
    return ((key, value) for key, value in settings if key.startswith(_LOSSY))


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
