"""Chooses the transport for a URL, and has the one that uses webdataset."""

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
from simshard.remote.filesystems import FsspecTransport
from simshard.remote.transport import Pieces, Transport, clipped
from simshard.remote.web import HttpTransport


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
