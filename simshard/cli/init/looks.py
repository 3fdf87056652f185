"""Reads one run at its first and last time, and describes what it holds."""

import glob
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from simshard.checks.mesh import mesh_faults
from simshard.cli.init.fetching import MAX_BYTES, fetch_if_small, files_of, size_of
from simshard.codec.blocks import Spool
from simshard.config.settings import Config
from simshard.config.sources import Times
from simshard.model.meshes.zone_view import zones_in
from simshard.model.schema import UNDEFINED
from simshard.model.steps import StepKind
from simshard.model.tree import GLOBAL, Node, child, children, dtype_label, holds_fields, walk
from simshard.model.urls import url_of
from simshard.model.wording import format_bytes, printable
from simshard.sources.entries import Entry, as_run
from simshard.sources.formats.lazy_sample import QuietNote
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.kinds.shards import holds_shards
from simshard.sources.mirror.fetcher import RunFetcher
from simshard.sources.read import chosen
from simshard.sources.results.gather import OPENFOAM
from simshard.sources.results.inventory import file_pattern

_NUM_COMPARED = 1_000
# These say when a step was written.
_CLOCK = ("IterationValues", "TimeValues", "TimeValue", "time", "t")
# A number or an array lies on no mesh, and a table is a result that lies on none.
Kind = Literal["field", "number", "array", "table", "coordinate", "result", "other"]


class SurveyedRun(BaseModel):
    """The contents of one run, as seen at its first and last time."""

    run: str
    formats: list[str]
    times: list[float]
    step_kind: StepKind = Field(default="time", exclude=True)
    zones: dict[str, tuple[int, int]]  # its points and cells
    fields: dict[str, dict[str, str]]  # by holder and name, the dtype
    # By name, the keys of `checks.fields` without which the run would fail.
    allowances: dict[str, list[str]]


class Feature(NamedTuple):
    """An array of numbers at a run's last time."""

    kind: Kind
    fingerprint: int  # differs if its values do, as a rule


class Look(NamedTuple):
    """All that reading one run showed."""

    run: SurveyedRun
    features: dict[str, Feature]  # by path
    notes: list[str]
    is_whole: bool = True  # not if a result at a URL was too large to fetch


def look_at(entry: Entry, config: Config, known_as: str | None) -> Look:
    """Read a run. `known_as` is the layout of the file that holds it among others, if any."""
    if not url_of(entry.path):
        return _look_at(entry, config, known_as)
    results = FolderSource(config).results(entry.paths, entry.name)
    large = [result for result in results if size_of(result.files) > MAX_BYTES]
    names = (file_pattern(result.files[0].name, entry.name) for result in large)
    notes = [
        f"{name} is above {format_bytes(MAX_BYTES)}, so it was not fetched and is not described. "
        "An ingest reads it, unless files or exclude leave it out."
        for name in names
    ]
    formats = [result.format for result in results]
    if large == results:
        run = SurveyedRun(
            run=entry.id, formats=formats, times=[], zones={}, fields={}, allowances={}
        )
        return Look(run, {}, notes, is_whole=False)
    for result in (result for result in results if result not in large):
        fetch_if_small(result.files if result.format != OPENFOAM else [])
    unopened = {file for result in large for file in files_of(result.files)}
    exclude = [*config.exclude, *(glob.escape(file.name) for file in unopened)]
    config = config.model_copy(update={"exclude": exclude})
    path, *others = (own for own in entry.paths if own not in unopened)
    entry = entry._replace(path=path, others=tuple(others))
    with RunFetcher(config) as fetcher, fetcher.entry_on_disk(entry) as fetched:
        look = _look_at(fetched, config, known_as)
    if large:
        look.run.formats = formats
    return look._replace(notes=[*look.notes, *notes], is_whole=not large)


def _look_at(entry: Entry, config: Config, known_as: str | None) -> Look:
    notes: list[str] = []
    is_shard = holds_shards(config)
    with open_source(config) as source, within_runs(config, *entry.paths):
        sample = source.read(as_run(entry, {}, None), notes)
        times = sorted(sample.steps)[-1 if config.times.last else 0 :]
        sample.steps = {time: sample.steps[time] for time in (times[0], times[-1])}
        options = config.model_copy(update={"times": Times()})
        data = chosen(sample, options, notes).load(Spool()).data
    notes = [note for note in notes if not isinstance(note, QuietNote)]
    if is_shard:
        formats = ["WebDataset"]
    elif entry.stamp and not entry.parent:
        formats = ["PLAID dataset"]
    elif entry.parent and known_as:
        formats = [known_as]
    else:
        formats = [found.format for found in FolderSource(config).results(entry.paths, entry.name)]
    surveyed = SurveyedRun(
        run=entry.id, formats=formats, times=times, zones={}, fields={}, allowances={}
    )
    surveyed.step_kind = sample.step_kind
    for tree in data.values():
        for zone in zones_in(tree):
            surveyed.zones[printable(zone.path)] = zone.num_points, zone.num_cells
        for holder in [tree] if is_shard else (n for _, n in walk(tree) if holds_fields(n)):
            for name, value, _, _ in children(holder, "DataArray_t"):
                if value is not None:
                    dtype = dtype_label(value.dtype)
                    group = "Arrays" if is_shard else printable(holder[0])
                    surveyed.fields.setdefault(group, {})[printable(name)] = dtype
    for name, key in dict.fromkeys(_needed_allowances(data)):
        surveyed.allowances.setdefault(printable(name), []).append(key)
    return Look(surveyed, dict(_features(data, config)), notes)


def _features(data: dict[float, Node], config: Config) -> Iterator[tuple[str, Feature]]:
    first, last = (dict(walk(data[time])) for time in (min(data), max(data)))
    nodes = first | last
    for path, node in nodes.items():
        name, value, _, label = node
        holder = nodes.get(path.rpartition("/")[0]) if label == "DataArray_t" else None
        if holder is None or value is None:
            continue
        if value.dtype.kind not in "fciu" or name in _CLOCK:
            yield path, Feature("other", 0)
            continue
        kind: Kind = "other"
        if holder[3] == "GridCoordinates_t":
            kind = "coordinate"
        elif holder[0] == GLOBAL and config.post_processing:
            kind = "table"
        elif holder[0] == GLOBAL:
            moves = path in first and not np.array_equal(first[path][1], value, equal_nan=True)
            kind = "array" if moves or value.size != 1 else "number"
        elif holder[3] == "FlowSolution_t" and value.dtype.kind in "fc":
            kind = "field"
        yield path, Feature(kind, hash(value.flat[:: value.size // _NUM_COMPARED + 1].tobytes()))


def _needed_allowances(data: dict[float, Node]) -> Iterator[tuple[str, str]]:
    """Yield each field that would fail a check, with the key that allows it."""
    for fault in mesh_faults(data):
        if fault["is_size"]:
            yield fault["path"].rpartition("/")[2], "allow_any_size"
    for _, node in (item for tree in data.values() for item in walk(tree)):
        name, value = node[:2]
        if value is not None and value.dtype.kind in "fc":
            tests = {"allow_nan": np.isnan, "allow_inf": np.isinf}
            if child(node, UNDEFINED):  # the checks pass that
                del tests["allow_nan"]
            yield from ((name, key) for key, test in tests.items() if test(value).any())
