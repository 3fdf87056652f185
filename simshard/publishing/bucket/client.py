"""Wraps obstore's calls on one prefix of a bucket, with simshard's errors."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple
from uuid import uuid4

from simshard.codec.checksums import CHUNK
from simshard.model.errors import SimshardError, TransientError
from simshard.publishing.bucket.credentials import open_store
from simshard.publishing.bucket.layout import PROBE
from simshard.remote.errors import MissingError
from simshard.remote.store import RemoteStore
from simshard.store.cache import Pieces

_PART_BYTES = 8 << 20
_PARTS_AT_ONCE = 4
# S3 takes 10,000.
_MAX_PARTS = 9000
_MAX_WRITES = 3


class StoredObject(NamedTuple):
    """What a listing says of an object."""

    size: int
    etag: str
    modified: datetime


class Document(NamedTuple):
    """A small object's bytes, and the condition under which a write replaces just these."""

    data: bytes
    condition: dict[str, str]
    modified: datetime


class ConditionError(TransientError):
    """A conditional write found another object than it expected."""


class _UnsupportedError(SimshardError):
    """The store does not implement a request."""


class BucketClient(RemoteStore):
    """Reads and writes the objects under one prefix."""

    def __init__(self, url: str, variables: Mapping[str, str]) -> None:
        super().__init__(url)
        self._store = open_store(url, variables)

    def listing(self, folders: Iterable[str]) -> dict[str, StoredObject]:
        """Return the objects in these folders by path."""
        with self._errors("list"):
            found = [item for folder in folders for item in self._store.list(folder).collect()]
        return {
            item["path"]: StoredObject(item["size"], _bare(item["e_tag"]), item["last_modified"])
            for item in found
        }

    def get(self, path: str, start: int, end: int) -> Pieces:
        with self._errors(f"read {path} from"):
            reply = self._store.get(path, options={"range": (start, end)})
            yield from map(bytes, reply.stream(min_chunk_size=CHUNK))

    def document(self, path: str) -> Document | None:
        """Return a small object, or None if there is none."""
        with suppress(MissingError), self._errors(f"read {path} from"):
            reply = self._store.get(path)
            marks = {"e_tag": reply.meta["e_tag"], "version": reply.meta["version"]}
            condition = {key: value for key, value in marks.items() if value}
            modified = reply.meta["last_modified"]
            return Document(bytes(reply.bytes()), condition, modified)
        return None

    def upload(self, path: str, file: BinaryIO, size: int) -> str:
        """Store a file, a few parts at a time, and return its ETag."""
        part = max(_PART_BYTES, -(-size // _MAX_PARTS))
        with self._errors(f"write {path} to"):
            result = self._store.put(path, file, chunk_size=part, max_concurrency=_PARTS_AT_ONCE)
        return _bare(result["e_tag"])

    def put(self, path: str, data: bytes) -> Document:
        """Store a small object, whatever is there, and return what is there afterwards."""
        return self._put(path, data, "overwrite")

    def replace(self, path: str, data: bytes, old: Document | None) -> None:
        """Store a small object if `old` is still what is there, or raise `ConditionError`."""
        self._put(path, data, old.condition if old else "create")

    def _put(self, path: str, data: bytes, mode: Any) -> Document:
        """Store a small object and read it back, and again if it arrived altered."""
        for _ in range(_MAX_WRITES):
            with self._errors(f"write {path} to"):
                etag = self._store.put(path, data, mode=mode, use_multipart=False)["e_tag"]
            if found := self.document(path):
                # With another ETag it is a later writer's.
                if found.data == data or found.condition.get("e_tag") != etag:
                    return found
                mode = mode if mode == "overwrite" else found.condition
        raise TransientError(f"{path} arrived altered at {self.name}.")

    def delete(self, paths: list[str]) -> None:
        """Delete objects. It may stop at one that somebody else has deleted."""
        with suppress(MissingError), self._errors("delete from"):
            self._store.delete(paths)

    def has_conditional_writes(self) -> bool:
        """Try both kinds of condition on an object of its own. Some stores ignore them silently."""
        path = f"{PROBE}{uuid4().hex}"
        try:
            first, second = self.put(path, b"first"), self.put(path, b"second")
            if not first.condition:
                return False
            for wrong in (None, first):
                with suppress(ConditionError):
                    self.replace(path, b"wrong", wrong)
                    return False
            # After a lost reply, the second try of this write fails against the first.
            with suppress(ConditionError):
                self.replace(path, b"third", second)
            return (last := self.document(path)) is not None and last.data == b"third"
        except _UnsupportedError:
            return False
        finally:
            # A publisher may have no right to delete.
            with suppress(SimshardError):
                self.delete([path])

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        """Translate obstore's exceptions, whose text may quote a key, a token or a signature."""
        from obstore import exceptions

        try:
            yield
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
            raise ConditionError(f"Another writer has changed {self.name} meanwhile.") from None
        except (exceptions.NotSupportedError, NotImplementedError):
            raise _UnsupportedError(f"Cannot {action} {self.name}: not supported.") from None
        except (exceptions.BaseError, FileNotFoundError) as error:
            raise _error_for(str(error), f"Cannot {action} {self.name}") from None


def _bare(etag: str | None) -> str:
    """Return an ETag without its quotes, which Azure leaves out of listings."""
    return (etag or "").strip('"')


def _error_for(text: str, failure: str) -> SimshardError:
    """Return the error for the text of one of obstore's, of which it repeats only fixed words."""
    text = text.partition("Debug source:")[0]
    if "token request" in text.lower():
        return TransientError(f"{failure}: no access token was given. Check the credentials.")
    if "Received redirect" in text:
        return SimshardError(f"{failure}: the bucket is in another region. Set AWS_REGION.")
    if odd := re.search(r'invalid path: .*?"(.*)"', text):
        return SimshardError(f"{failure}: obstore cannot handle the name {odd[1]!r}. Rename it.")
    if denied := re.search(r"DeleteObjects request failed.*\(code: (\w+)\)", text):
        return SimshardError(f"{failure}: the store answered {denied[1]}.")
    if not (found := re.search(r"status code: (\d{3})", text)):
        reason = "the store timed out" if "timed out" in text else "the store cannot be reached"
        if not re.search("HTTP error|timed out|body", text):
            reason = "the request got no valid answer. Check the endpoint and the credentials"
        return TransientError(f"{failure}: {reason}.")
    status = int(found[1])
    code = named[1] if (named := re.search(r"<Code>([\w.]+)</Code>", text)) else ""
    message = f"{failure}: the store answered {status}{f' ({code})' if code else ''}."
    if code in ("NoSuchBucket", "ContainerNotFound"):
        return SimshardError(f"{message} Check the bucket's name, or create it.")
    if status == 501:
        return _UnsupportedError(message)
    if status in (408, 409, 429) or status >= 500 or code in ("RequestTimeout", "NoSuchUpload"):
        return TransientError(message)
    if status in (404, 416):
        return MissingError(message)
    if code == "AuthorizationHeaderMalformed":
        return SimshardError(f"{message} Check AWS_REGION.")
    if status in (401, 403) or "Token" in code:
        return SimshardError(
            f"{message} Check the credentials, and that they may list, read and write there."
        )
    return SimshardError(message)
