"""A folder of runs, each of which is a file or a folder and becomes one sample."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from simshard.codec.blocks import Spool
from simshard.codec.given import as_sample
from simshard.config.settings import Config
from simshard.config.sources import ReadOptions
from simshard.model.errors import SampleError, SimshardError, UsageError
from simshard.model.sample import Sample
from simshard.model.wording import listed
from simshard.sources.custom import load_reader
from simshard.sources.entries import Entry, Run, paths_of
from simshard.sources.formats.detect import OPTIONAL, STL
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.source import Source
from simshard.sources.read import Reading, StepChange, blaming, read_results, trees
from simshard.sources.results.gather import ResultFiles, find_results
from simshard.sources.results.inventory import (
    file_patterns,
    inventory_of,
    samples_advice,
)
from simshard.sources.runs import list_runs
from simshard.store.tar_paths import is_tar_name

_OPTIONAL = {kind.name: kind.key for kind in OPTIONAL}
_MAX_COMPARED = 20
_SELECTING = ("files", "fields", "times", "float32")


class FolderSource(Source):
    """Runs that the built-in readers, or the user's own, turn into one sample each."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        # By the patterns of a run's files. One run stands for all that have the same.
        self._advice: dict[frozenset[str], list[str]] = {}

    def entries(self) -> list[Entry]:
        return list_runs(self.config, self.config.output)

    def read(self, run: Run, notes: list[str], spool: Spool, change: StepChange | None) -> Reading:
        paths = paths_of(run)
        if self.config.reader:
            return chosen_from(self._reader(paths[0]), self.config, notes, spool, change)
        if is_tar_name(paths[0].name) and paths[0].is_file():
            raise SampleError(
                f"{paths[0].name} is a tar among other runs. If the tars are WebDataset shards, "
                'ingest a pattern such as "runs/*.tar". If this is no run, list it in exclude'
            )
        results = self.results(paths, run["name"])
        if not self._has_usual_result(results) and self._others_have_usual_results:
            raise SampleError(
                f"unlike other runs, it has only {listed({each.format for each in results})}. "
                "If that is a result, list it in formats. If this is no run, list it in exclude"
            )
        reading = read_results(results, paths[0], self.config, notes, spool, change)
        notes += self.account_for(paths, run["name"], results)
        return reading

    def results(self, paths: list[Path], name: str) -> list[ResultFiles]:
        """Return the results among a run's files."""
        with blaming(paths[0]), within_runs(self.config, *paths):
            return find_results(paths, name, self.config)

    def account_for(self, paths: list[Path], name: str, results: list[ResultFiles]) -> list[str]:
        """Add a run's notable files to `unread`, and return any doubt that it is one sample."""
        patterns = file_patterns(paths, name)
        if patterns not in self._advice:
            config = self.config
            self.unread.update(
                inventory_of(paths, name, results, config, config.parameters).notable
            )
            self._advice[patterns] = [] if config.samples else samples_advice(results)
        return self._advice[patterns]

    @cached_property
    def _reader(self) -> Callable[[Path], Sample]:
        assert self.config.reader
        return load_reader(self.config.reader)

    def _has_usual_result(self, results: list[ResultFiles]) -> bool:
        """Return False for a geometry alone, or for an optional format that was not asked for."""
        asked = {None, *self.config.formats} - {STL.key}
        return any(_OPTIONAL.get(result.format) in asked for result in results)

    @cached_property
    def _others_have_usual_results(self) -> bool:
        entries = list_runs(self.config, self.config.output)
        for entry in entries[:: len(entries) // _MAX_COMPARED + 1]:
            with suppress(SimshardError, OSError):
                if self._has_usual_result(self.results(entry.paths, entry.name)):
                    return True
        return False


def chosen_from(
    given: Any, options: ReadOptions, notes: list[str], spool: Spool, change: StepChange | None
) -> Reading:
    """Return the wanted steps and fields of a sample that is in memory."""
    sample = as_sample(given)
    if not (data := sample.data):
        raise SampleError("it has no time steps")
    reading, usual = Reading(data, sorted(data)), ReadOptions()
    changed = [key for key in _SELECTING if getattr(options, key) != getattr(usual, key)]
    changed += ["transforms"] if change else []
    if sample.keyed and (unusable := [key for key in changed if key != "files"]):
        raise UsageError(f"{listed(unusable)}: a keyed sample's members are stored as they are.")
    if changed and not sample.keyed:
        reading = trees(LazySample.of(data), options, notes, spool, change, fit_names=False)
    return reading._replace(given=sample.with_data({}, sample.run))
