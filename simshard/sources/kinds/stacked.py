"""Files that hold many samples, along an axis or by group, read one sample at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.errors import SampleError
from simshard.model.wording import listed
from simshard.sources.entries import Entry, Run, paths_of
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.stacks.opening import STACKABLE, open_stack
from simshard.sources.formats.stacks.stack import Stack
from simshard.sources.kinds.members import MemberSource
from simshard.sources.read import blaming, naming_file, unused_axes_advice
from simshard.sources.results.inventory import stack_files


class StackedSource(MemberSource):
    """Reads files by the setting `samples`. The file of the last run stays open."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._files = ExitStack()
        self._stacks: dict[Path, Stack] = {}

    def members(self, entry: Entry) -> Iterator[str]:
        with self:
            yield from self._open(entry.paths, entry.name).members

    def read(self, run: Run, notes: list[str]) -> LazySample:
        paths = paths_of(run)
        stack = self._open(paths, run["name"])
        with blaming(paths[0]), naming_file(paths[0], "in each sample of "):
            sample = stack.read(str(run["member"]), notes)
        notes += unused_axes_advice()
        return replace(sample, path=paths[0])

    def close(self) -> None:
        self._stacks.clear()
        self._files.close()

    def _open(self, paths: list[Path], name: str) -> Stack:
        if paths[0] not in self._stacks:
            self.close()
            results = self.results(paths, name)
            if not (files := stack_files(results)):
                has = listed(file.name for result in results for file in result.files)
                raise SampleError(
                    f"samples needs one whole file of {listed(STACKABLE)}, and it has {has}. "
                    "Make each such file a run with pattern, or choose one with files"
                )
            self.account_for(paths, name, results)
            assert self.config.samples
            with blaming(files[0]):
                opened = open_stack(files, self.config.samples)
                self._stacks[paths[0]] = self._files.enter_context(opened)
        return self._stacks[paths[0]]
