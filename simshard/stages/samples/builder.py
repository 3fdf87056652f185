"""Takes one run through its reader, the transforms and the user's checks, and encodes it."""

from functools import cached_property
from pathlib import Path

from simshard.checks.convergence import check_converged
from simshard.checks.functions import load_checks, rejections_of
from simshard.checks.summary import summarise
from simshard.codec.blocks import Spool
from simshard.codec.encode import Encoded
from simshard.codec.flatten import flatten
from simshard.config.settings import Config
from simshard.model.errors import SampleError
from simshard.sources.custom import load_reader
from simshard.sources.entries import Run
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.source import Source
from simshard.sources.load import Loaded, load
from simshard.stages.part_table import RunResult
from simshard.stages.samples.corrections import load_corrected
from simshard.store.catalog.rows import Row
from simshard.transforms.pipeline import Pipeline, load_transforms
from simshard.transforms.user_functions import LoadedFunction
from simshard.writing.parts import prepare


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

    def build(self, result: RunResult, spool: Spool) -> tuple[Encoded, Row]:
        """Return a run's encoded sample with its row, and fill in the rest of its result."""
        run = result.run

        def fail(error: SampleError) -> None:
            if run["id"] not in self.config.checks.accept:
                raise error
            result.waived.append(f"{str(error).rstrip('.')}.")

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
        encoded, row = prepare(sample, flat, self.config, spool, joined)
        row["recipe"] = run["stored"]["recipe"] if run["stored"] else self._recipe
        notes += read_notes
        result.summary = summarise(sample.data, flat, row["features"], notes, last_time)
        return encoded, row

    def _load(self, run: Run, spool: Spool) -> Loaded:
        if run["stored"]:
            return load_corrected(self.config, run, run["stored"], spool)
        if not self.config.transforms:
            return load(self._source, run, spool, None)
        pipeline = Pipeline(self.config, self._transforms, run["id"])
        loaded = load(self._source, run, spool, pipeline.step)
        sample = pipeline.finish(loaded.sample)
        return loaded._replace(sample=sample, notes=[*loaded.notes, *pipeline.notes])
