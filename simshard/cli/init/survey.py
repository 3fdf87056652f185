"""Finds out what a folder of runs holds, by reading a few of them."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from simshard.checks.mesh import measure_mesh
from simshard.checks.settings import check_settings
from simshard.cli.init import guessing
from simshard.config.settings import Config
from simshard.config.sources import ColumnType
from simshard.model.errors import SampleError, SimshardError, UsageError, describe
from simshard.model.tree import Node, children, holds_fields, walk
from simshard.model.wording import counted, listed, printable
from simshard.sources.entries import Entry, Value, as_run, run_id
from simshard.sources.load import loader
from simshard.sources.parameters.join import merge_sources, read_sources
from simshard.sources.plaid_dataset import is_plaid_dataset
from simshard.sources.read import read_ends
from simshard.sources.runs import list_runs


class RunSurvey(BaseModel):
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
    looks: list[RunSurvey]
    parameters: dict[str, str]  # the keys that say where they are
    types: dict[str, ColumnType]
    example: str  # one run's parameters, in words
    warnings: list[str]


def survey(runs: Path, config_file: Path) -> Survey:
    """Guess the settings for a folder of runs, and try them on up to three runs."""
    runs, home = runs.expanduser().resolve(), config_file.absolute().parent.resolve()
    output = home / ("shards" if runs == home / "dataset" else "dataset")
    config, warnings = Config(runs=runs, output=output), list[str]()
    if not is_plaid_dataset(runs):
        config = _guessed(config, home, warnings)
    if not (entries := list_runs(config, output)):
        raise SimshardError(f"No run was found in {runs}.")

    looks = []
    for entry in guessing.first_middle_last(entries):
        try:
            looks.append(_survey_run(entry, config, warnings))
        except (SampleError, OSError) as error:
            warnings.append(f"{entry.id} would go to quarantine: {describe(error).rstrip('.')}.")
    if not looks:
        raise SimshardError(
            "\n".join([f"None of the runs tried in {runs} can be read.", *warnings])
        )

    sources = read_sources(config, entries, ())
    found = merge_sources(sources, ())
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
    where = config.parameters.model_dump(exclude_defaults=True) if config.parameters else {}
    return Survey(
        config=config_file,
        runs=runs,
        output=output,
        pattern=config.pattern,
        num_runs=len(entries),
        looks=looks,
        parameters={key: str(value) for key, value in where.items()},
        types={name: kind for source in sources for name, kind in source.table.types.items()},
        example=next((_example(*item) for item in found.values.items()), ""),
        warnings=list(dict.fromkeys(map(printable, warnings))),
    )


def _example(run: str, values: dict[str, Value]) -> str:
    return printable(f"{run} has {listed(f'{name}={value!r}' for name, value in values.items())}")


def _guessed(config: Config, home: Path, warnings: list[str]) -> Config:
    paths, _ = guessing.runs_among(list_runs(config, config.output))
    if not paths:
        raise SimshardError(
            f"Nothing in {config.runs} is in a format that simshard reads. Each of its entries "
            "should be one run. For another format, name a reader in simshard.yaml."
        )
    runs = list({run_id(path): Entry(run_id(path), path) for path in paths}.values())
    parameters = guessing.parameters_for(runs, [config.runs, home, config.runs.parent], warnings)
    config = config.model_copy(update={"parameters": parameters})
    paths, others = guessing.runs_among(list_runs(config, config.output))
    config = config.model_copy(update={"pattern": guessing.pattern_for(paths, others)})
    if left := [path.name for path in others if fnmatchcase(path.name, config.pattern)]:
        warnings.append(f"These are not runs, and would go to quarantine: {listed(left)}.")
    return config


def _survey_run(entry: Entry, config: Config, warnings: list[str]) -> RunSurvey:
    if entry.stamp:
        run = as_run(entry, {}, None)
        data = loader(config, run)(run).sample.data
        formats, times = ["PLAID dataset"], sorted(data)
    else:
        formats, times, data = read_ends([entry.path, *entry.others], entry.id, warnings)
    surveyed = RunSurvey(
        run=entry.id, formats=formats, times=times, zones={}, fields={}, allowances={}
    )
    for tree in data.values():
        for base in children(tree, "CGNSBase_t"):
            for zone in children(base, "Zone_t"):
                points, cells, _ = np.reshape(zone[1], (-1, 3)).prod(axis=0).tolist()
                surveyed.zones[printable(f"{base[0]}/{zone[0]}")] = points, cells
        for _, holder in walk(tree):
            for name, value, _, _ in children(holder, "DataArray_t"):
                if value is not None and holds_fields(holder):
                    dtype = "text" if value.dtype.kind in "SU" else value.dtype.name
                    surveyed.fields.setdefault(printable(holder[0]), {})[printable(name)] = dtype
    for name, key in dict.fromkeys(_needed_allowances(data)):
        surveyed.allowances.setdefault(printable(name), []).append(key)
    return surveyed


def _needed_allowances(data: dict[float, Node]) -> Iterator[tuple[str, str]]:
    """Yield each field that would fail a check, with the key that allows it."""
    for check in measure_mesh(data)[0]:
        if check["size"] != check["expected"]:
            yield check["path"].rpartition("/")[2], "allow_any_size"
    for _, (name, value, _, _) in (item for tree in data.values() for item in walk(tree)):
        if value is not None and value.dtype.kind in "fc":
            tests = {"allow_nan": np.isnan, "allow_inf": np.isinf}
            yield from ((name, key) for key, test in tests.items() if test(value).any())
