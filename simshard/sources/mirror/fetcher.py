"""Gives each run at a URL a folder for as long as it is read, and fetches the next meanwhile."""

import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, Self
from uuid import uuid4

from simshard.codec.checksums import checksum_of_json
from simshard.config.settings import Config
from simshard.model.context import with_value
from simshard.model.urls import url_of
from simshard.sources.entries import Entry, Run, as_run, paths_of
from simshard.sources.formats.references import within_runs
from simshard.sources.mirror.choosing import fetch_for_reader, fetched_results
from simshard.sources.mirror.run_folder import RunMirror


class _Fetch(NamedTuple):
    """A run whose files are on their way."""

    mirror: RunMirror
    done: Future[None]


_FETCHER: ContextVar["RunFetcher | None"] = ContextVar("fetcher", default=None)


class RunFetcher(ExitStack):
    """Has a configuration's runs on the disk, one after another. Local ones are there already.

    The `progress` file is touched while the run at hand waits for its store, since that is no hang.
    A fetcher inside the block of another touches that one's.
    """

    def __init__(self, config: Config, progress: Path | None = None) -> None:
        super().__init__()
        self._config, self._progress = config, progress
        self._ahead: dict[str, _Fetch] = {}  # by the run's path
        self._at_hand: RunMirror | None = None

    def __enter__(self) -> Self:
        if index := self._config.mirror:
            self.enter_context(index)  # a worker has it only from here
            outer, name = _FETCHER.get(), checksum_of_json(str(self._progress or uuid4()))[:16]
            self._folder: Path = (outer._folder if outer else index.root / "runs") / name
            self._progress = self._progress or (outer._progress if outer else None)
            self.enter_context(with_value(_FETCHER, self))
            # A worker that was killed at the same work has left its files.
            shutil.rmtree(self._folder, ignore_errors=True)
            self.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self._threads = self.enter_context(ThreadPoolExecutor(2))
            self.callback(self._give_up)
            if self._progress:
                ended = threading.Event()
                self._threads.submit(self._show_progress, self._progress, ended)
                self.callback(ended.set)
        return self

    @contextmanager
    def on_disk(self, run: Run, following: Run | None = None) -> Iterator[Run]:
        """Yield the run with the paths at which it can be read, and fetch the `following` one.

        If a download fails, its error is raised at the end of the block, whatever was done with it
        inside. So an outage is never taken for the run's fault.
        """
        if not url_of(run["path"]) or run["stored"]:
            yield run
            return
        fetch = self._ahead.pop(run["path"], None) or self._begin(run)
        mirror = self._at_hand = fetch.mirror
        try:
            if following and not following["stored"]:
                self._ahead[following["path"]] = self._begin(following)
            fetch.done.result()
            if not mirror.failure:
                path, *others = (str(mirror.path_for(own)) for own in paths_of(run))
                with mirror.index.noticing_outages():  # a run may be compared with others
                    yield {**run, "path": path, "others": others}
            if mirror.failure:
                raise mirror.failure
        except BaseException as error:
            _end(fetch, error)
            raise
        _end(fetch)

    @contextmanager
    def entry_on_disk(self, entry: Entry, is_shared: bool = False) -> Iterator[Entry]:
        """Do as `on_disk` for an entry. It `is_shared` if its samples are to be read later."""
        if not url_of(entry.path):
            yield entry
            return
        run = as_run(entry._replace(member="" if is_shared else entry.member), {}, None)
        with self.on_disk(run) as fetched:
            path, *others = paths_of(fetched)
            yield entry._replace(path=path, others=tuple(others))

    def _begin(self, run: Run) -> _Fetch:
        # Several workers read a file of many samples.
        own = paths_of(run) if run["member"] is None else []
        mirror = RunMirror(self._folder / uuid4().hex[:8], self._config.mirror, own)
        paths = list(map(mirror.__enter__().path_for, paths_of(run)))
        return _Fetch(mirror, self._threads.submit(self._fetch, paths, run["name"]))

    def _fetch(self, paths: list[Path], name: str) -> None:
        # Reading the run meets the same fault again, and a failed download is noted in the mirror.
        with suppress(Exception), within_runs(self._config, *paths):
            fetch = fetch_for_reader if self._config.reader else fetched_results
            fetch(paths, name, self._config)

    def _give_up(self) -> None:
        while self._ahead:
            _end(self._ahead.popitem()[1])

    def _show_progress(self, progress: Path, ended: threading.Event) -> None:
        while not ended.wait(min(1, self._config.read_timeout / 4)):
            if any(own and own.is_downloading for own in (self._at_hand, self._config.mirror)):
                with suppress(OSError):
                    progress.touch()


def _end(fetch: _Fetch, error: BaseException | None = None) -> None:
    """Stop a run's downloads, and delete its files."""
    fetch.mirror.stop()
    try:
        if not fetch.done.cancel():
            fetch.done.result()
    finally:
        fetch.mirror.__exit__(None, error, None)
