"""Chooses the store for a URL, and has the one that uses webdataset."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from simshard.codec.checksums import CHUNK
from simshard.model.errors import TransientError, UsageError
from simshard.model.wording import listed
from simshard.remote.errors import MissingError
from simshard.remote.filesystems import FsspecStore
from simshard.remote.store import RemoteStore, clipped
from simshard.remote.web import HttpStore
from simshard.store.cache import NO_CACHE, Cache, Pieces


def open_store(
    url: str,
    version: int | None = None,
    options: Mapping[str, Any] | None = None,
    gopen: bool = False,
    cache: Cache = NO_CACHE,
) -> RemoteStore:
    """Return the store for a URL.

    `options` are the user's `storage_options`. `gopen` allows webdataset's schemes, which can run
    commands. `version` matters only on the Hub, where it selects a tag.
    """
    store = _store_for(url, version, options or {}, gopen)
    store.cache = cache
    return store


def store_and_path(url: str, opened: dict[str, RemoteStore]) -> tuple[RemoteStore, str]:
    """Return a store that can list the file or folder at a URL, and its path in that store.

    `opened` has the stores so far, so that all URLs into a Hub repository get one commit.
    """
    if not url.lower().startswith("hf://"):
        public = " For a public bucket, set FSSPEC_S3_ANON=true." if "s3://" in url else ""
        return FsspecStore(url, {}, f"Check the credentials.{public}"), ""
    parts = url.split("/")
    repository = "/".join(parts[:5])
    if repository not in opened:
        opened[repository] = _store_for(repository, None, {}, gopen=False)
    return opened[repository], "/".join(parts[5:])


def _store_for(
    url: str, version: int | None, options: Mapping[str, Any], gopen: bool
) -> RemoteStore:
    scheme = url.partition(":")[0].lower()
    if scheme == "hf":
        from simshard.remote.hub import pinned_store

        return pinned_store(url, version, _only_option("token", options))
    if gopen:
        return GopenStore(url)
    if scheme == "pipe":
        raise UsageError("A pipe: URL runs a shell command. If you trust it, pass gopen=True.")
    if scheme in ("http", "https"):
        return HttpStore(url, _only_option("headers", options))
    return FsspecStore(url, options)


def _only_option(key: str, options: Mapping[str, Any]) -> Any:
    """Return the option `key`, and refuse any other option."""
    if others := options.keys() - {key}:
        raise UsageError(f"For this URL, storage_options takes only {key}, not {listed(others)}.")
    return options.get(key)


class GopenStore(RemoteStore):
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
        super().__init__(f"the {scheme}: URL")
        self._url = url
        self._template = url if "{}" in url else f"{url.rstrip('/')}/{{}}"

    def get(self, path: str, start: int, end: int) -> Pieces:
        _refuse_if_secure()
        from webdataset import gopen

        try:
            stream = gopen(self._template.replace("{}", path) if path else self._url)
            try:
                for piece in clipped(iter(partial(stream.read, CHUNK), b""), start, end - start):
                    start += len(piece)
                    yield piece
                if start < end:
                    # Only the command's status tells a failure from a file that ends here.
                    stream.close()
            finally:
                # A command that is cut off fails.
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
