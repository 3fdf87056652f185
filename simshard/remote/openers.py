"""Chooses the transport for a URL, and has the transports that use fsspec and webdataset."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

from simshard.codec.checksums import CHUNK
from simshard.model.errors import TransientError, UsageError
from simshard.model.wording import listed
from simshard.remote.errors import MissingError
from simshard.remote.transport import FileState, Pieces, Transport, clipped, without_credentials
from simshard.remote.web import HttpTransport

# An object store answers each read with a request of its own.
_FSSPEC_READ_BYTES = 16 * CHUNK
# The keys under which file systems say what changes with a file's content.
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "mtime", "CRC")
_OPT_IN = "If it is one of webdataset's gopen schemes, and you trust it, pass gopen=True."


def open_transport(
    url: str, version: int | None, options: Mapping[str, Any], gopen: bool
) -> Transport:
    """Return the transport for a dataset's URL.

    `options` are the user's `storage_options`. `gopen` allows webdataset's schemes, which can run
    commands. `version` matters only on the Hub, where it selects a tag.
    """
    scheme = url.partition(":")[0].lower()
    if scheme == "hf":
        from simshard.remote.hub import pinned_transport

        return pinned_transport(url, version, _only_option("token", options))
    if gopen:
        return GopenTransport(url)
    if scheme == "pipe":
        raise UsageError("A pipe: URL runs a shell command. If you trust it, pass gopen=True.")
    if scheme in ("http", "https"):
        return HttpTransport(url, _only_option("headers", options))
    return FsspecTransport(url, options)


def _only_option(key: str, options: Mapping[str, Any]) -> Any:
    """Return the option `key`, and refuse any other option."""
    if others := options.keys() - {key}:
        raise UsageError(f"For this URL, storage_options takes only {key}, not {listed(others)}.")
    return options.get(key)


class _Opened(NamedTuple):
    """An fsspec file system, the dataset's path in it, and the lock to hold while reading."""

    filesystem: Any
    root: str
    lock: AbstractContextManager[Any]


class FsspecTransport(Transport):
    """Reads files from any file system that fsspec knows, such as `s3://` or `zip://`."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.name = without_credentials(url)
        self._url, self._options = url, dict(options)
        self._opened: dict[int, _Opened] = {}
        try:
            self._filesystem()
        except ImportError as error:
            raise UsageError(f"{self.name} needs another package: {error}") from None
        except ValueError as error:
            raise UsageError(f"fsspec cannot open {self.name}: {error}. {_OPT_IN}") from None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_opened": {}}

    def _filesystem(self) -> _Opened:
        """Return this process's own file system, since few survive a fork."""
        import fsspec
        from fsspec.implementations.local import LocalFileSystem

        if os.getpid() not in self._opened:
            filesystem, root = fsspec.url_to_fs(self._url, **self._options)
            # Others may have one file or connection for all threads, as an archive does.
            is_safe = filesystem.async_impl or isinstance(filesystem, LocalFileSystem)
            lock = nullcontext() if is_safe else threading.Lock()
            self._opened.setdefault(os.getpid(), _Opened(filesystem, root, lock))
        return self._opened[os.getpid()]

    def get(self, path: str, start: int, end: int) -> Pieces:
        filesystem, _, lock = self._filesystem()
        with self._finding(path) as full:
            if end - start > _FSSPEC_READ_BYTES:
                with lock:
                    end = min(end, filesystem.size(full))
            while start < end:
                stop = min(end, start + _FSSPEC_READ_BYTES)
                with lock:
                    piece = filesystem.cat_file(full, start=start, end=stop)[: stop - start]
                if not piece:
                    return
                start += len(piece)
                yield piece

    def state(self, path: str) -> FileState:
        filesystem, _, lock = self._filesystem()
        with self._finding(path) as full, lock:
            filesystem.invalidate_cache(full)
            info = filesystem.info(full)
        marks = [str(info[key]) for key in _VERSION_KEYS if info.get(key)]
        return FileState(info["size"], " ".join(marks) or None)

    def files(self) -> list[str]:
        filesystem, root, lock = self._filesystem()
        with lock:
            found = filesystem.find(root)
        return [name.removeprefix(root).lstrip("/") for name in found]

    @contextmanager
    def _finding(self, path: str) -> Iterator[str]:
        """Yield a file's path in the file system. An empty `path` is the URL's own file."""
        root = self._filesystem().root
        try:
            yield f"{root.rstrip('/')}/{path}" if root and path else root or path
        # An archive says KeyError.
        except (FileNotFoundError, KeyError):
            raise MissingError(f"{path} is missing from {self.name}") from None


class GopenTransport(Transport):
    """Reads files through webdataset's `gopen` schemes, such as `pipe:`.

    A file's path takes the place of `{}` in the URL, or else follows it. A manifest's paths have no
    character that a shell acts on. An empty path is the URL's own file.
    """

    has_ranges = False

    def __init__(self, url: str) -> None:
        _refuse_if_secure()
        from webdataset import gopen_schemes

        scheme = url.partition(":")[0]
        if scheme not in gopen_schemes:
            raise UsageError(f"webdataset.gopen_schemes has no {scheme}.")
        # The rest may be a command with a password in it.
        self.name = f"the {scheme}: URL"
        self._url = url
        self._template = url if "{}" in url else f"{url.rstrip('/')}/{{}}"

    def get(self, path: str, start: int, end: int) -> Pieces:
        _refuse_if_secure()
        from webdataset import gopen

        try:
            stream = gopen(self._template.replace("{}", path) if path else self._url)
            try:
                yield from clipped(iter(partial(stream.read, CHUNK), b""), start, end - start)
                if not path:
                    # With no size to go by, only the command's status tells a failure from a cut.
                    stream.close()
            finally:
                # A command that is cut off fails, and one that failed leaves the data short.
                with suppress(OSError):
                    stream.close()
        except FileNotFoundError:
            raise MissingError(f"{path} is missing from {self.name}") from None
        except OSError as error:
            status = re.search(r": (exit -?\d+) ", str(error))
            reason = status[1] if status else error.strerror or type(error).__name__
            raise TransientError(
                f"Reading {path or 'a shard'} from {self.name} failed: {reason}."
            ) from None


def _refuse_if_secure() -> None:
    from webdataset import utils

    if utils.enforce_security or os.environ.get("WDS_SECURE", "0") != "0":
        raise UsageError("WDS_SECURE is set, which forbids gopen=True.")
