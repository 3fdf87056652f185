"""Downloads a listed file, and checks that it is whole and still the one that was listed."""

import hashlib
from contextlib import closing
from typing import Any

from simshard.model.errors import DamageError, FileChangedError, TransientError
from simshard.remote.errors import MissingError
from simshard.remote.store import ListedFile, RemoteStore
from simshard.store.base import UnlistedFile
from simshard.store.cache import Pieces


class SpoiltError(TransientError):
    """A transfer gave other bytes than the listing promised."""


def download(store: RemoteStore, file: ListedFile, limit: int | None = None) -> Pieces:
    """Yield a file's bytes, or its first `limit`. They may be used only if it ends without error.

    A transfer that is cut goes on where it stopped. One that was spoilt raises `SpoiltError`.
    """
    name = f"{store.name}/{file.path}".rstrip("/")
    size = file.size if limit is None else min(limit, file.size)
    hasher = _hasher_for(file) if size == file.size else None
    try:
        with closing(store.chunks(UnlistedFile(path=file.path, size=size), 0, size)) as pieces:
            for piece in pieces:
                if hasher:
                    hasher.update(piece)
                yield piece
    except DamageError:
        if store.is_pinned or _is_as_listed(store, file):
            raise SpoiltError(f"{name} is listed, but did not arrive whole.") from None
    else:
        if hasher and hasher.hexdigest() != file.digest.partition(":")[2]:
            raise SpoiltError(f"{name} arrived with another hash than the listed one.")
        if store.is_pinned or not size or _is_as_listed(store, file):
            return
    raise FileChangedError(f"{name} has changed since it was listed. Run the command again.")


def _hasher_for(file: ListedFile) -> Any:
    kind, _, digest = file.digest.partition(":")
    if kind == "git":
        algorithm = "sha1" if len(digest) == 40 else "sha256"
        return hashlib.new(algorithm, b"blob %d\0" % file.size, usedforsecurity=False)
    return hashlib.new(kind) if kind else None


def _is_as_listed(store: RemoteStore, file: ListedFile) -> bool:
    try:
        now = store.look_up(file.path)
    except MissingError:
        return False
    return (now.size, now.version) == (file.size, file.version)
