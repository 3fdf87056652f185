"""Lists the samples inside files that hold many, in worker processes and only once."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from simshard.codec.checksums import checksum_of_json, to_json
from simshard.config.settings import Config
from simshard.execution.executors import Executor, ProcessExecutor, Watch, stopping
from simshard.model.errors import OutOfMemoryError, Reject, UsageError, WorkerLostError
from simshard.model.paths import cache_folder
from simshard.model.wording import listed, printable
from simshard.sources.custom import reading_checksum
from simshard.sources.entries import Entry, Stamp, stamp_of
from simshard.sources.failures import why_unreadable
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.folder import FolderSource


class Members(NamedTuple):
    """What the samples in one file are called."""

    names: list[str]
    problem: str | None  # why there are none, or no more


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
        files = [each._replace(stamp=stamp_of(*each.paths)) for each in files]
        made_by = reading_checksum(self.config)
        found = {each.id: _recall(each, made_by) for each in files if not each.problem}
        if new := [each for each in files if not each.problem and not found[each.id]]:
            workers = self.config.workers
            executor = (
                Executor() if workers == 0 else ProcessExecutor(1 if not new[1:] else workers)
            )
            look = partial(self._look_into, executor, made_by)
            with ThreadPoolExecutor(executor.workers) as threads, stopping(executor):
                found |= zip((each.id for each in new), threads.map(look, new), strict=True)
        return [(each, found.get(each.id)) for each in files]

    def _look_into(self, executor: Executor, made_by: str, entry: Entry) -> Members:
        """List a file's samples in a worker, since a damaged file may crash or hang a library."""
        with NamedTemporaryFile(prefix="simshard-") as file:
            watch = Watch(Path(file.name), self.config.read_timeout)
            arguments = type(self), self.config, entry, watch.file
            try:
                try:
                    members, is_lasting = executor.run(_list, *arguments, watch=watch)
                except WorkerLostError:  # perhaps of what another file left behind
                    members, is_lasting = executor.run(_list, *arguments, watch=watch, fresh=True)
            except WorkerLostError as error:
                return Members([], f"while listing its samples, {error}. Check its files.")
            except OutOfMemoryError as error:
                return Members([], error.reason)
        if is_lasting:
            _remember(entry, made_by, members)
        return members


def _list(
    kind: type[MemberSource], config: Config, entry: Entry, progress: Path
) -> tuple[Members, bool]:
    """Return a file's samples, and whether the same file would give the same again."""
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
        return Members(names, printable(after + reason)), is_lasting and not config.reader
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        return Members([], f"several of its samples have the id {listed(twice)}."), True
    return Members(names, None if names else "it holds no sample."), True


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


def _cache_file(entry: Entry) -> Path:
    return cache_folder() / "members" / f"{checksum_of_json(str(entry.path))}.json"


def _state(stamp: Stamp | None, made_by: str) -> str:
    return checksum_of_json([stamp and stamp.mark, made_by])


def _recall(entry: Entry, made_by: str) -> Members | None:
    with suppress(OSError, ValueError):
        state, names, problem = json.loads(_cache_file(entry).read_bytes())
        if state == _state(entry.stamp, made_by):
            return Members(names, problem)
    return None


def _remember(entry: Entry, made_by: str, members: Members) -> None:
    # Without a cache the listing is only slower.
    with suppress(OSError):
        _cache_file(entry).parent.mkdir(parents=True, exist_ok=True)
        _cache_file(entry).write_bytes(to_json([_state(entry.stamp, made_by), *members]))
