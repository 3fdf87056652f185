"""Files that hold many samples, along an axis or by group, read one sample at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import get_args

from simshard.config.settings import Config
from simshard.config.sources import Samples
from simshard.model.errors import SampleError
from simshard.model.steps import StepKind
from simshard.model.wording import listed
from simshard.sources.entries import Entry, Run, paths_of
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.stacks.opening import STACKABLE, open_stack
from simshard.sources.formats.stacks.stack import Stack
from simshard.sources.kinds.members import MemberSource
from simshard.sources.read import blaming, naming_file, open_results, unused_axes_advice
from simshard.sources.results.gather import ResultFiles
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
            assert self.config.samples
            if files := stack_files(results):
                with blaming(files[0]):
                    stack = self._files.enter_context(open_stack(files, self.config.samples))
            else:
                stack = _stack_of_steps(results, paths[0], self.config.samples)
            self.account_for(paths, name, results)
            self._stacks[paths[0]] = stack
        return self._stacks[paths[0]]


def _stack_of_steps(results: list[ResultFiles], path: Path, rule: Samples) -> Stack:
    """Return each mode, load case or other step of a structural result as a sample."""
    whole = None if results[1:] or results[0].series else open_results(results, path, [])
    if not (whole and whole.step_samples):
        has = listed(file.name for result in results for file in result.files)
        raise SampleError(
            f"samples needs one structural result or one whole file of {listed(STACKABLE)}, and it "
            f"has {has}. Make each such file a run with pattern, or choose one with files"
        )
    # Every kind cuts at every step, so that runs of one and of several load cases go together.
    if rule.axis not in (0, *get_args(StepKind)):
        raise SampleError(
            f"only the steps of {results[0].files[0].name} can be samples. For that, set "
            f"samples: {{axis: {whole.step_kind}}}"
        )

    def read(member: str, notes: list[str]) -> LazySample:
        # Opened again, so that a sample's notes do not depend on those read before it.
        step_samples = open_results(results, path, notes).step_samples
        assert step_samples
        return step_samples()[member]

    return Stack(list(whole.step_samples()), read)
