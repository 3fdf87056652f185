"""Finds out what a folder of runs holds, by reading a few of them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from simshard.checks.mesh import mesh_faults
from simshard.checks.settings import check_settings
from simshard.cli.init.inference import Inference, infer
from simshard.cli.init.layout import first_middle_last
from simshard.cli.init.patterns import name_pattern
from simshard.codec.blocks import Spool
from simshard.config.parameters import ColumnType
from simshard.config.settings import Config
from simshard.config.sources import Samples, Times
from simshard.model.errors import SampleError, SimshardError, UsageError, describe
from simshard.model.meshes.zone_view import zones_in
from simshard.model.split_names import DEFAULT_SPLIT
from simshard.model.tree import Node, children, dtype_label, holds_fields, walk
from simshard.model.wording import counted, listed, printable
from simshard.sources.campaign_files import campaign_files
from simshard.sources.entries import Entry, Value, as_run
from simshard.sources.formats.references import confined_to, within_runs
from simshard.sources.given_splits import with_given_splits
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.dataset import is_plaid_dataset
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.kinds.shards import holds_shards
from simshard.sources.parameters.join import join_parameters
from simshard.sources.read import chosen
from simshard.sources.results.inventory import unread_warning

_INFERRED = {
    "exclude",
    "formats",
    "samples",
    "series",
    "post_processing",
    "times",
    "splits",
    "checks",
}


class SurveyedRun(BaseModel):
    """The contents of one run, as seen at its first and last time."""

    run: str
    formats: list[str]
    times: list[float]
    zones: dict[str, tuple[int, int]]  # its points and cells
    fields: dict[str, dict[str, str]]  # by holder and name, the dtype
    # By name, the keys of `checks.fields` without which the run would fail.
    allowances: dict[str, list[str]]


class Survey(BaseModel):
    """All that `simshard init` found, which is also its `--json` output."""

    config: Path
    runs: Path
    output: Path
    pattern: str
    num_runs: int
    looks: list[SurveyedRun]
    layout: str  # in words
    settings: dict[str, Any]  # what was inferred, besides the pattern and the parameters
    suggested: dict[str, Any]  # settings that the files alone cannot settle
    splits: dict[str, int]  # the number of runs in each, if the campaign has splits
    read: list[str]  # the patterns of the files
    not_read: list[str]
    parameters: dict[str, Any]  # the keys that say where they are
    types: dict[str, ColumnType]
    example: str  # one run's parameters, in words
    warnings: list[str]


def survey(runs: Path, config_file: Path) -> Survey:
    """Guess the settings for a folder of runs, and try them on up to three runs."""
    runs, home = runs.expanduser().resolve(), config_file.absolute().parent.resolve()
    with confined_to([runs], [path for path in runs.glob("*") if path.is_symlink()]):
        return _survey(runs, home, config_file)


def _survey(runs: Path, home: Path, config_file: Path) -> Survey:
    output = home / ("shards" if runs == home / "dataset" else "dataset")
    config, warnings = Config(runs=runs, output=output, workers=0), list[str]()
    is_dataset = is_plaid_dataset(runs) or holds_shards(config)
    inferred = Inference(config, [], None, {}) if is_dataset else infer(config, home, warnings)
    config = inferred.config
    found_runs = open_source(config).entries()
    entries, _, unlisted = with_given_splits(config, found_runs, ())
    if not entries:
        raise SimshardError(f"No run was found in {runs}.")
    warnings += [f"{e.id} would go to quarantine: {e.problem}" for e in entries if e.problem][:5]

    looks = []
    for entry in first_middle_last(inferred.good or [e for e in entries if not e.problem]):
        try:
            looks.append(_survey_run(entry, inferred, warnings))
        except (SampleError, OSError) as error:
            warnings.append(f"{entry.id} would go to quarantine: {describe(error).rstrip('.')}.")
    if not looks:
        raise SimshardError(
            "\n".join([f"None of the runs tried in {runs} can be read.", *warnings])
        )

    found = join_parameters(config, entries, ())
    try:
        check_settings(config)
    except UsageError as error:
        warnings += str(error).splitlines()
    else:
        warnings += found.warnings
        if found.problems:
            lacking = counted(len(found.problems), "run")
            warnings.append(
                f"{lacking} would go to quarantine, lacking parameters: {listed(found.problems)}."
            )
    where = (
        config.parameters.model_dump(mode="json", exclude={"types"}, exclude_defaults=True)
        if config.parameters
        else {}
    )
    files = campaign_files(config, found_runs)
    warnings += [*unlisted, *unread_warning(files.notable)]
    has_splits = any(entry.split for entry in entries)
    return Survey(
        config=config_file,
        runs=runs,
        output=output,
        pattern=config.pattern,
        num_runs=len(entries),
        looks=looks,
        layout=printable(_layout(config, entries, looks)),
        settings=config.model_dump(mode="json", include=_INFERRED, exclude_defaults=True),
        suggested=inferred.suggested,
        splits=Counter(entry.split or DEFAULT_SPLIT for entry in entries if has_splits),
        read=files.read,
        not_read=files.unread,
        parameters=where,
        types=found.types,
        example=next((_example(*item) for item in found.values.items()), ""),
        warnings=list(dict.fromkeys(map(printable, warnings))),
    )


def _layout(config: Config, entries: list[Entry], looks: list[SurveyedRun]) -> str:
    """Describe the runs, as in "6 runs in geometry_*/load_*, steady"."""
    paths = list(dict.fromkeys(entry.path for entry in entries))
    if holds_shards(config):
        return f"{counted(len(entries), 'run')} in {counted(len(paths), 'WebDataset shard')}"
    pattern = config.pattern if config.pattern != "*" else name_pattern(paths)
    files = f"{counted(len(paths), 'file')}, " if any(entry.parent for entry in entries) else ""
    place = "the dataset" if is_plaid_dataset(config.runs) else files + pattern
    is_steady = config.times.last == 1 or all(len(look.times) == 1 for look in looks)
    return f"{counted(len(entries), 'run')} in {place}, {'steady' if is_steady else 'transient'}"


def _example(run: str, values: dict[str, Value]) -> str:
    return printable(f"{run} has {listed(f'{name}={value!r}' for name, value in values.items())}")


def _survey_run(entry: Entry, inferred: Inference, warnings: list[str]) -> SurveyedRun:
    # Any doubt that it is one sample has been told already.
    config = inferred.config
    config = config.model_copy(update={"samples": config.samples or Samples()})

    is_shard = holds_shards(config)
    with open_source(config) as source, within_runs(config, *entry.paths):
        sample = source.read(as_run(entry, {}, None), warnings)
        times = sorted(sample.steps)[-1 if config.times.last else 0 :]
        sample.steps = {time: sample.steps[time] for time in (times[0], times[-1])}
        options = config.model_copy(update={"times": Times()})
        data = chosen(sample, options, warnings).load(Spool()).data
    if is_shard:
        formats = ["WebDataset"]
    elif entry.stamp and not entry.parent:
        formats = ["PLAID dataset"]
    elif entry.parent and inferred.samples and inferred.samples.known_as:
        formats = [inferred.samples.known_as]
    else:
        formats = [found.format for found in FolderSource(config).results(entry.paths, entry.name)]
    surveyed = SurveyedRun(
        run=entry.id, formats=formats, times=times, zones={}, fields={}, allowances={}
    )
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
    return surveyed


def _needed_allowances(data: dict[float, Node]) -> Iterator[tuple[str, str]]:
    """Yield each field that would fail a check, with the key that allows it."""
    for fault in mesh_faults(data):
        if fault["is_size"]:
            yield fault["path"].rpartition("/")[2], "allow_any_size"
    for _, (name, value, _, _) in (item for tree in data.values() for item in walk(tree)):
        if value is not None and value.dtype.kind in "fc":
            tests = {"allow_nan": np.isnan, "allow_inf": np.isinf}
            yield from ((name, key) for key, test in tests.items() if test(value).any())
