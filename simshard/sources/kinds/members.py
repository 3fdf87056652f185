"""Lists the samples inside files that hold many, in worker processes and only once."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from simshard.codec.checksums import to_json
from simshard.config.settings import Config
from simshard.execution.executors import Executor, ProcessExecutor, Watch, stopping
from simshard.model.errors import OutOfMemoryError, Reject, UsageError, WorkerLostError
from simshard.model.urls import as_typed
from simshard.model.wording import listed, printable
from simshard.sources.custom import reading_checksum
from simshard.sources.entries import Entry, stamp_of
from simshard.sources.failures import why_unreadable
from simshard.sources.formats.references import recording, within_runs
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.links import Links, located, stamp_of_link
from simshard.sources.mirror.fetcher import RunFetcher
from simshard.sources.mirror.folders import mirror_of
from simshard.store.cache import chosen_cache


class Members(NamedTuple):
    """What the samples in one file are called."""

    names: list[str]
    problem: str | None  # why there are none, or no more
    is_lasting: bool = True  # whether the same file would give the same again
    links: tuple[tuple[str, str], ...] = ()  # each other file that was read, with its checksum


class MemberSource(FolderSource):
    """A folder whose files each hold many samples. The sample 17 of `file` is the run `file/17`."""

    @abstractmethod
    def members(self, entry: Entry) -> Iterator[str]:
        """Yield the name of each sample in a file."""

    def entries(self) -> list[Entry]:
        listed_files = self.list_members(super().entries())
        return [entry for file, members in listed_files for entry in _expanded(file, members)]

    def list_members(self, files: list[Entry]) -> list[tuple[Entry, Members | None]]:
        """Return each file with its stamp, and its samples unless it has a problem already."""
        files = [file._replace(stamp=stamp_of(*file.paths)) for file in files]
        mirror, made_by = mirror_of(self.config.runs), reading_checksum(self.config)
        cache = mirror.cache if mirror else chosen_cache()
        keys = {
            file.id: [
                "listing",
                as_typed(file.path),
                file.stamp and file.stamp.checksum,
                made_by,
            ]
            for file in files
            if not file.problem
        }
        found = {run: cache.recall(key) for run, key in keys.items()}
        for file in files:
            links = Members(*json.loads(data)).links if (data := found.get(file.id)) else ()
            now = (stamp_of_link(located(name, file.path.parent)).checksum for name, _ in links)
            if list(now) != [checksum for _, checksum in links]:
                cache.drop(keys[file.id])
                found[file.id] = None
        if new := [file for file in files if not file.problem and not found[file.id]]:
            workers = self.config.workers
            executor = (
                Executor() if workers == 0 else ProcessExecutor(1 if not new[1:] else workers)
            )

            def look(file: Entry) -> None:
                found[file.id] = cache.remember(
                    keys[file.id],
                    lambda: to_json(self._look_into(executor, file)),
                    keep=lambda data: Members(*json.loads(data)).is_lasting,
                )

            with ThreadPoolExecutor(executor.workers) as threads, stopping(executor):
                list(threads.map(look, new))
        members = {run: Members(*json.loads(data)) for run, data in found.items() if data}
        return [(file, members.get(file.id)) for file in files]

    def _look_into(self, executor: Executor, entry: Entry) -> Members:
        """List a file's samples in a worker, since a damaged file may crash or hang a library."""
        with NamedTemporaryFile(prefix="simshard-") as file:
            watch = Watch(Path(file.name), self.config.read_timeout)
            arguments = type(self), self.config, entry, watch.file
            try:
                try:
                    return executor.run(_list, *arguments, watch=watch)
                except WorkerLostError:  # perhaps of what another file left behind
                    return executor.run(_list, *arguments, watch=watch, fresh=True)
            except WorkerLostError as error:
                return Members([], f"while listing its samples, {error}. Check its files.", False)
            except OutOfMemoryError as error:
                return Members([], error.reason, False)


def _list(kind: type[MemberSource], config: Config, entry: Entry, progress: Path) -> Members:
    with RunFetcher(config, progress) as fetcher, fetcher.entry_on_disk(entry, True) as fetched:
        links = Links(fetched.paths)
        with recording(links):
            members = _list_names(kind, config, fetched, progress)
        if config.reader:
            links.forget_deleted()
    checksums = ((name, stamp.checksum) for name, stamp in links.stamps.items())
    return members._replace(links=tuple(checksums))


def _list_names(kind: type[MemberSource], config: Config, entry: Entry, progress: Path) -> Members:
    names: list[str] = []
    try:
        with within_runs(config, *entry.paths):
            for name in kind(config).members(entry):
                names.append(name)
                progress.touch()
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        reason, is_lasting = why_unreadable(error, config.reader)
        if isinstance(error, MemoryError):
            raise OutOfMemoryError(entry.id, reason) from None  # so that a fresh worker tries
        after = f'after its sample "{names[-1]}", ' if names else ""
        after = "" if isinstance(error, Reject) else after
        # A reader's error may be put right in a package that it imports.
        return Members(names, printable(after + reason), is_lasting and not config.reader)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        return Members([], f"several of its samples have the id {listed(twice)}.")
    return Members(names, None if names else "it holds no sample.")


def _expanded(file: Entry, members: Members | None) -> Iterator[Entry]:
    if members is None or file.stamp is None:
        yield file
        return
    share = file.stamp._replace(nbytes=file.stamp.nbytes // max(len(members.names), 1))
    for name in members.names:
        yield file._replace(
            id=printable(f"{file.id}/{name}"), member=name, parent=file.id, stamp=share
        )
    if members.problem:
        yield file._replace(problem=members.problem)
