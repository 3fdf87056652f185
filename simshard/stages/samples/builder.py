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
from simshard.config.sources import SourceConfig
from simshard.model.errors import SampleError, UsageError
from simshard.model.noted_units import noting_units
from simshard.model.sample import Sample
from simshard.model.schema import FactsByPath
from simshard.model.wording import listed, printable
from simshard.sources.custom import load_reader
from simshard.sources.entries import paths_of
from simshard.sources.failures import why_unreadable
from simshard.sources.formats.lazy_sample import QuietNote
from simshard.sources.formats.openfoam.run_id import solver_run_id
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.source import Source
from simshard.sources.notes import with_notes, without_paths_in_notes
from simshard.sources.parameters.dictionaries import dictionary_checksums
from simshard.sources.read import chosen
from simshard.stages.part_table import RunResult
from simshard.stages.samples.corrections import load_corrected
from simshard.stages.samples.meaning import RunMeaning
from simshard.stages.samples.parameters import with_parameters
from simshard.store.catalog.rows import Row
from simshard.store.schema.stated import stated_by
from simshard.transforms.pipeline import RunTransforms, load_transforms
from simshard.transforms.user_functions import LoadedFunction
from simshard.writing.parts import prepare

_CHANGING = ("fields", "times", "float32", "transforms")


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
        config, usual = source.config, SourceConfig(runs=source.config.runs)
        # The settings that change a sample once it is read, as far as they are used.
        self._changing = [key for key in _CHANGING if getattr(config, key) != getattr(usual, key)]
        # Transforms get the full precision, and narrow their results.
        narrows = config.float32 and not config.transforms
        self._options = config.model_copy(update={"float32": narrows})

    @cached_property
    def _transforms(self) -> dict[int, LoadedFunction]:
        return load_transforms(self.config)

    @cached_property
    def _checks(self) -> list[LoadedFunction]:
        return load_checks(self.config.checks)

    def build(self, result: RunResult, spool: Spool) -> tuple[Encoded, Row]:
        """Return a run's encoded sample with its row, and fill in the rest of its result."""
        run, notes, joined = result.run, list[str](), list[str]()
        meaning, noted = RunMeaning(run), FactsByPath()
        if place := run["stored"]:
            sample, times = load_corrected(self.config, run, place, spool, joined), list[float]()
        else:
            # Steps are read lazily, so this block has to last until the sample is loaded.
            with within_runs(self.config, *paths_of(run)) as refused, noting_units() as units:
                try:
                    if self.config.checks.converged:
                        notes += check_converged(Path(run["path"]))
                except SampleError as error:
                    if "has_changed" in run and run["id"] not in self.config.checks.accept:
                        result.why_unconverged, _ = why_unreadable(error, None)
                    else:
                        self._fail_unless_accepted(result, error)
                sample, times = self._read(result, spool, notes, joined, meaning)
                result.solver_run = solver_run_id(Path(run["path"]))
                result.dictionaries = dictionary_checksums(Path(run["path"]))
            result.refused = refused
            noted = {self.config.fields.rename.get(name, name): own for name, own in units.items()}
        for rejection in rejections_of(sample, self._checks):
            self._fail_unless_accepted(result, rejection)
        flat = flatten(sample.data)
        encoded, row = prepare(sample, flat, self.config, spool, joined)
        row["recipe"] = place["recipe"] if place else self._recipe
        result.summary = summarise(sample.data, flat, row["features"], notes, times)
        result.stated = meaning.added_to(stated_by(sample, flat.outline, noted))
        return encoded, row

    def _read(
        self,
        result: RunResult,
        spool: Spool,
        notes: list[str],
        joined: list[str],
        meaning: RunMeaning,
    ) -> tuple[Sample, list[float]]:
        """Return a run's sample, and the run's own times, whichever steps are kept."""
        config, run, read_notes = self.config, result.run, list[str]()
        transforms = RunTransforms(config, self._transforms, run["id"])
        lazy = self._source.read(run, read_notes)
        times = list(lazy.steps)
        result.is_whole, result.is_numbered = lazy.is_whole, lazy.is_numbered
        if lazy.keyed and self._changing:
            raise UsageError(
                f"{listed(self._changing)}: a keyed sample's members are stored as they are."
            )
        if self._changing or not lazy.in_memory:
            lazy = chosen(lazy, self._options, read_notes)
        if not config.reader:
            lazy = lazy.map_first(without_paths_in_notes)
        lazy = with_parameters(lazy, run["parameters"], joined)
        if config.transforms:
            lazy = lazy.map(meaning.before_transforms)
        sample = transforms.stream(lazy).load(spool, run["id"])
        # The order of the nodes is part of a sample's bytes, which a repair has to give again.
        sample = with_notes(sample, read_notes, before=[] if config.transforms else joined)
        sample = transforms.finish(sample)
        shown = [note for note in read_notes if not isinstance(note, QuietNote)]
        notes += map(printable, dict.fromkeys([*shown, *transforms.notes]))
        return sample, times

    def _fail_unless_accepted(self, result: RunResult, error: SampleError) -> None:
        if result.run["id"] not in self.config.checks.accept:
            raise error
        result.waived.append(f"{str(error).rstrip('.')}.")
