"""Reads files from a web server, with ranged HTTP requests."""

import atexit
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache
from urllib.parse import urlsplit

import httpx2

from simshard.model.errors import SimshardError, TransientError, UsageError
from simshard.remote.errors import MissingError, error_for_status
from simshard.remote.store import RemoteStore, clipped, without_credentials
from simshard.store.base import FileState
from simshard.store.cache import Pieces

_TIMEOUT_SECONDS = 60
# What a storage host answers once a signature has expired, or is for another range.
_EXPIRED = (400, 401, 403, 404, 410)
# The Hub's reasons for a 404 that says nothing about the file.
_GONE = {"RepoNotFound": "repository", "RevisionNotFound": "revision"}


@contextmanager
def hiding_credentials() -> Iterator[None]:
    """Keep passwords and signatures out of the HTTP library's log, which has each URL whole."""
    logger = logging.getLogger("httpx2")

    # Each call has a filter of its own, so a thread that finishes leaves the others covered.
    def redact(record: logging.LogRecord) -> bool:
        if isinstance(record.args, tuple):
            record.args = tuple(
                arg.copy_with(userinfo=b"", query=None) if isinstance(arg, httpx2.URL) else arg
                for arg in record.args
            )
        return True

    logger.addFilter(redact)
    try:
        yield
    finally:
        logger.removeFilter(redact)


@cache
def _client_of(process: int) -> httpx2.Client:
    """Return the HTTP client of the process with this id.

    A forked worker must not talk on its parent's connections. The Hub client's session is no
    substitute: a child closes it at the fork, with a lock that a reading thread may have held.
    """
    client = httpx2.Client()
    atexit.register(client.close)
    return client


class HttpStore(RemoteStore):
    """Reads the files under an `http://` or `https://` URL, and remembers their redirects."""

    advice = 'Give credentials with storage_options={"headers": ...}.'
    # Whether a redirect is known to be valid only for the range that was asked for.
    signs_ranges = False

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(without_credentials(url))
        self._base = urlsplit(url)
        self._given_headers = dict(headers or {})
        # Where a file was redirected to. The Hub counts each redirect against a rate limit.
        self._redirects: dict[str, httpx2.Request] = {}
        self._served_directly: set[str] = set()
        # By process and path, since a fork may copy a lock that is held.
        self._resolving: dict[tuple[int, str], threading.Lock] = {}

    def headers(self) -> dict[str, str]:
        """Return the headers for the dataset's own host."""
        return self._given_headers

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_redirects": {}, "_resolving": {}}

    def get(self, path: str, start: int, end: int) -> Pieces:
        with self._requesting(path, start, end) as response:
            if response.status_code != 416:
                skip = start - self._first_byte(response, path, start)
                pieces = response.iter_bytes()
                yield from clipped(pieces, skip, end - start)
                # Only a reply that was read to its end leaves the connection fit for another.
                next(pieces, None)

    def head(self, path: str) -> FileState:
        # Not with HEAD, for which a signed URL is not valid.
        with self._requesting(path, 0, 1) as response:
            if response.status_code == 416:
                return FileState(0)
            self._first_byte(response, path, 0)
            headers = response.headers
            if response.status_code == 206:
                response.read()
                size = headers["Content-Range"].rpartition("/")[2]
            else:
                self.has_ranges &= "Range" not in response.request.headers
                size = "" if "Content-Encoding" in headers else headers.get("Content-Length", "")
        modified = headers.get("Last-Modified")
        # A time counts whole seconds, and a file may change again within this one.
        version = headers.get("ETag") or (modified if modified != headers.get("Date") else None)
        return FileState(int(size) if size.isdecimal() else None, version)

    @contextmanager
    def _requesting(self, path: str, start: int, end: int) -> Iterator[httpx2.Response]:
        try:
            with closing(self._respond(path, start, end)) as response:
                yield response
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError) as error:
            # Its message may quote a header.
            kind = type(error).__name__
            raise UsageError(f"{self.name}: the URL or a header is not valid ({kind}).") from None
        except httpx2.RequestError as error:
            reason = str(error).rstrip(".") or type(error).__name__
            raise TransientError(f"{self.name} cannot be reached: {reason}.") from None

    def _respond(self, path: str, start: int, end: int) -> httpx2.Response:
        """Request a file from where it was last redirected to, or else from its own URL."""
        byte_range = {"Range": f"bytes={start}-{end - 1}"}
        if known := self._redirects.get(path):
            with suppress(httpx2.ConnectError):
                response = _follow(known, byte_range)
                if response.status_code not in _EXPIRED:
                    return response
                response.close()
        found: httpx2.Request | httpx2.Response | None = None
        if (known or self.signs_ranges) and path not in self._served_directly:
            found = self._resolve_for_all(path, known)
        # A whole file is no answer to a range in its middle.
        if isinstance(found, httpx2.Response) and found.is_success and start:
            found.close()
            found = None
        found = found or self._resolve(path, byte_range)
        if isinstance(found, httpx2.Response):
            return found
        response = _follow(found, byte_range)
        if response.status_code == 403:
            response.close()
            raise TransientError(f"The storage behind {self.name} answered 403 for {path}.")
        return response

    def _resolve_for_all(
        self, path: str, expired: httpx2.Request | None
    ) -> httpx2.Request | httpx2.Response:
        """Resolve a file without a range, so that its redirect serves all ranges and threads."""
        with self._resolving.setdefault((os.getpid(), path), threading.Lock()):
            if (newest := self._redirects.get(path)) and newest is not expired:
                return newest
            found = self._resolve(path, {})
            if isinstance(found, httpx2.Response) and found.is_success:
                self._served_directly.add(path)
                self._redirects.pop(path, None)
            return found

    def _url_of(self, path: str) -> httpx2.URL:
        whole = f"{self._base.path.rstrip('/')}/{path}"
        return httpx2.URL(self._base._replace(path=whole).geturl())

    def _resolve(self, path: str, byte_range: dict[str, str]) -> httpx2.Request | httpx2.Response:
        """Request a file's own URL. Return the reply, or remember and return its redirect."""
        url = self._url_of(path)
        headers = self.headers() | byte_range | {"Accept-Encoding": "identity"}
        client = _client_of(os.getpid())
        request = client.build_request("GET", url, headers=headers, timeout=_TIMEOUT_SECONDS)
        for _ in range(client.max_redirects):
            with hiding_credentials():
                response = client.send(request, stream=True)
            if response.next_request is None:
                return response
            # Read to its end, it leaves the connection fit for another request.
            response.read()
            if (request := response.next_request).url.netloc != url.netloc:
                self._redirects[path] = request
                self._served_directly.discard(path)
                return request
        raise SimshardError(f"{self.name} redirects {path} in a circle.")

    def _first_byte(self, response: httpx2.Response, path: str, start: int) -> int:
        """Return the offset in the file at which the reply begins, or raise if it is an error."""
        status = response.status_code
        if status in (404, 410):
            if gone := _GONE.get(response.headers.get("X-Error-Code", "")):
                raise SimshardError(
                    f"{self.name}: the {gone} has been deleted, or is no longer open to you."
                )
            raise MissingError(f"{path} is missing from {self.name}")
        if not response.is_success:
            raise error_for_status(
                status, response.headers, f"{self.name} answered {status} for {path}.", self.advice
            )
        if status != 206:
            # Some servers that have ranges answer so when the range is the whole file.
            self.has_ranges &= not start
            return 0
        if not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            raise SimshardError(f"{self.name} sent another range of {path} than was asked for.")
        return start


def _follow(redirect: httpx2.Request, byte_range: dict[str, str]) -> httpx2.Response:
    """Request a range from the address of a redirect."""
    request = httpx2.Request(
        "GET", redirect.url, headers=redirect.headers, extensions=redirect.extensions
    )
    request.headers.update(byte_range)
    with hiding_credentials():
        return _client_of(os.getpid()).send(request, stream=True, follow_redirects=True)
