"""Files whose samples a user's reader yields, as pairs of an id and a sample."""

from collections.abc import Generator, Iterator
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.errors import SampleError
from simshard.sources.custom import Conversion, yielded_samples
from simshard.sources.entries import Entry, Run
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.kinds.members import MemberSource


class YieldedSource(MemberSource):
    """Runs the reader once to list a file's ids, and again up to each sample that is wanted."""

    is_sequential = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._running: dict[str, Generator[tuple[str, Conversion], None, None]] = {}

    def members(self, entry: Entry) -> Iterator[str]:
        assert self.config.reader
        return (name for name, _ in yielded_samples(self.config.reader, entry.path))

    def read(self, run: Run, notes: list[str]) -> LazySample:
        assert self.config.reader
        path = run["path"]
        # It goes on from the last sample. If that does not lead to this one, it starts again.
        if not (sample := self._advance_to(run)):
            self.close()
            self._running[path] = yielded_samples(self.config.reader, Path(path))
            sample = self._advance_to(run)
        if not sample:
            raise SampleError(
                "the reader no longer yields its id. It must give the same ids each time"
            )
        return LazySample.of_sample(sample(notes))

    def _advance_to(self, run: Run) -> Conversion | None:
        pairs = self._running.get(run["path"], ())
        return next((sample for name, sample in pairs if name == run["member"]), None)

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1].close()
