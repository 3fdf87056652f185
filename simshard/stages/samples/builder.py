"""Takes one run through its reader, the transforms and the user's checks, and encodes it."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from simshard.checks.convergence import check_converged
from simshard.checks.functions import load_checks, rejections_of
from simshard.checks.summary import Summary, summarise
from simshard.codec.blocks import Spool
from simshard.codec.flatten import flatten
from simshard.config.settings import Config
from simshard.model.errors import SampleError
from simshard.sources.custom import load_reader
from simshard.sources.entries import Run
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.source import Source
from simshard.sources.load import Loaded, load
from simshard.stages.samples.corrections import load_corrected
from simshard.transforms.pipeline import Pipeline, load_transforms
from simshard.transforms.user_functions import LoadedFunction
from simshard.writing.parts import PreparedSample, prepare


class BuiltSample(NamedTuple):
    """A run's encoded sample, with what the remaining checks need to know of it."""

    prepared: PreparedSample
    summary: Summary
    waived: list[str]  # the reasons for which it would have failed, but for checks.accept


def import_user_code(config: Config) -> None:
    """Raise `UsageError` unless the user's reader, transforms and checks can all be imported."""
    if config.reader:
        load_reader(config.reader)
    load_transforms(config)
    load_checks(config.checks)


class SampleBuilder:
    """Builds the samples of a source's runs. The user's code is imported with the first."""

    def __init__(self, source: Source, recipe: str) -> None:
        self.config, self._source, self._recipe = source.config, source, recipe

    @cached_property
    def _transforms(self) -> dict[int, LoadedFunction]:
        return load_transforms(self.config)

    @cached_property
    def _checks(self) -> list[LoadedFunction]:
        return load_checks(self.config.checks)

    def build(self, run: Run, spool: Spool) -> BuiltSample:
        """Return the run's sample, or raise the reason why it cannot be stored."""
        waived: list[str] = []

        def fail(error: SampleError) -> None:
            if run["id"] not in self.config.checks.accept:
                raise error
            waived.append(f"{str(error).rstrip('.')}.")

        notes = []
        if self.config.checks.converged and not run["stored"]:
            try:
                with within_runs(self.config, path := Path(run["path"])):
                    notes = check_converged(path)
            except SampleError as error:
                fail(error)
        sample, joined, read_notes, last_time = self._load(run, spool)
        for rejection in rejections_of(sample, self._checks):
            fail(rejection)
        flat = flatten(sample.data)
        prepared = prepare(sample, flat, self.config, spool, joined)
        prepared.row["recipe"] = run["stored"]["recipe"] if run["stored"] else self._recipe
        features = prepared.row["features"]
        summary = summarise(sample.data, flat, features, [*notes, *read_notes], last_time)
        return BuiltSample(prepared, summary, waived)

    def _load(self, run: Run, spool: Spool) -> Loaded:
        if run["stored"]:
            return load_corrected(self.config, run, run["stored"], spool)
        if not self.config.transforms:
            return load(self._source, run, spool, None)
        pipeline = Pipeline(self.config, self._transforms, run["id"])
        loaded = load(self._source, run, spool, pipeline.step)
        sample = pipeline.finish(loaded.sample)
        return loaded._replace(sample=sample, notes=[*loaded.notes, *pipeline.notes])
