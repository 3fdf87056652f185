"""A folder of runs, each of which is a file or a folder and becomes one sample."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.errors import SampleError, SimshardError
from simshard.model.sample import Sample
from simshard.model.wording import listed
from simshard.sources.custom import load_reader
from simshard.sources.entries import Entry, Run, paths_of
from simshard.sources.formats.detect import OPTIONAL, STL
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.references import recording, within_runs
from simshard.sources.kinds.source import Source
from simshard.sources.mirror.choosing import fetched_results
from simshard.sources.read import blaming, open_results, unused_axes_advice
from simshard.sources.results.gather import ResultFiles
from simshard.sources.results.inventory import (
    check_is_one_sample,
    file_patterns,
    inventory_of,
    offering_samples,
    samples_advice,
)
from simshard.sources.runs import list_runs
from simshard.store.tar_paths import is_tar_name

_OPTIONAL = {kind.name: kind.key for kind in OPTIONAL}
_MAX_COMPARED = 20


class FolderSource(Source):
    """Runs that the built-in readers, or the user's own, turn into one sample each."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        # By the patterns of a run's files. One run stands for all that have the same.
        self._advice: dict[frozenset[str], list[str]] = {}

    def entries(self) -> list[Entry]:
        return list_runs(self.config, self.config.output)

    def read(self, run: Run, notes: list[str]) -> LazySample:
        paths = paths_of(run)
        if self.config.reader:
            sample = LazySample.of_sample(self._reader(paths[0], notes))
            notes += unused_axes_advice()
            return sample
        if is_tar_name(paths[0].name) and paths[0].is_file():
            raise SampleError(
                f"{paths[0].name} is a tar among other runs. If the tars are WebDataset shards, "
                'ingest a pattern such as "runs/*.tar". If this is no run, list it in exclude'
            )
        results = self.results(paths, run["name"])
        if not self._has_usual_result(results) and self._others_have_usual_results:
            raise SampleError(
                f"unlike other runs, it has only {listed({result.format for result in results})}. "
                "If that is a result, list it in formats. If this is no run, list it in exclude"
            )
        advice = self.account_for(paths, run["name"], results)
        with nullcontext() if self.config.samples else offering_samples(results):
            sample = open_results(results, paths[0], notes)
        notes += [*advice, *unused_axes_advice()]
        return sample

    def results(self, paths: list[Path], name: str) -> list[ResultFiles]:
        """Return the results among a run's files."""
        with blaming(paths[0]), within_runs(self.config, *paths):
            return fetched_results(paths, name, self.config)

    def account_for(self, paths: list[Path], name: str, results: list[ResultFiles]) -> list[str]:
        """Add a run's notable files to `unread`, and return any advice on `samples`."""
        patterns = file_patterns(paths, name)
        if patterns not in self._advice:
            config = self.config
            self.unread.update(
                inventory_of(paths, name, results, config, config.parameters).notable
            )
            advice = [] if config.samples else samples_advice(results)
            if advice:
                check_is_one_sample(results)
            self._advice[patterns] = advice
        return self._advice[patterns]

    @cached_property
    def _reader(self) -> Callable[[Path, list[str]], Sample]:
        assert self.config.reader
        return load_reader(self.config.reader)

    def _has_usual_result(self, results: list[ResultFiles]) -> bool:
        """Return False for a geometry alone, or for an optional format that was not asked for."""
        asked = {None, *self.config.formats} - {STL.key}
        return any(_OPTIONAL.get(result.format) in asked for result in results)

    @cached_property
    @recording(None)
    def _others_have_usual_results(self) -> bool:
        entries = list_runs(self.config, self.config.output)
        for entry in entries[:: len(entries) // _MAX_COMPARED + 1]:
            with suppress(SimshardError, OSError):
                if self._has_usual_result(self.results(entry.paths, entry.name)):
                    return True
        return False
