"""Wraps the Hub client's calls on one repository, with timeouts and simshard's errors."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from typing import NamedTuple, TypeVar

import httpx2
from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    DatasetInfo,
    HfApi,
    RepoFile,
    get_session,
    hf_raise_for_status,
)

from simshard.model.errors import (
    BACKOFF_SECONDS,
    RetryAfterError,
    SimshardError,
    TransientError,
    UsageError,
    retrying,
)
from simshard.publishing.card import CARD
from simshard.publishing.hub.local_files import has_content
from simshard.remote.errors import LOGIN, hub_error_for_status, hub_errors
from simshard.remote.hub import HubStore, authorization, find_token
from simshard.remote.store import RemoteStore
from simshard.remote.web import hiding_credentials

T = TypeVar("T")

# Between two bytes. The client's own default is to wait for ever.
_TIMEOUT_SECONDS = 300
# hf_xet does not pass on how long its storage asks us to wait.
_XET_WAIT_SECONDS = 60


class Head(NamedTuple):
    """The latest commit of a repository, with its files by path and the repository's tags."""

    commit: str
    private: bool
    files: dict[str, RepoFile]
    tags: dict[str, str]


class RepoClient:
    """Talks to one dataset repository on the Hub, which may be public only if not `private`."""

    def __init__(self, repo: str, token: str | None, private: bool = True) -> None:
        self.repo, self._private = repo, private
        if find_token(token) is None:
            raise SimshardError(f"There is no Hub token to publish {repo} with. {LOGIN}")
        # A login's token is looked up for each request, since it may be renewed.
        self._token = token and find_token(token)
        self._api = HfApi(token=self._token)

    def _call(self, request: Callable[[], T], delays: Sequence[float] = ()) -> T:
        """Make a request, and retry it after each of `delays` and whenever the Hub names a time."""

        def attempt() -> T:
            with hub_errors(self.repo), hiding_credentials(), _default_timeout():
                return request()

        return retrying(attempt, delays)

    def create(self) -> str:
        """Create the repository unless it exists, and return its URL."""
        create = partial(self._api.create_repo, self.repo, repo_type="dataset", exist_ok=True)
        return str(self._call(lambda: create(private=self._private)))

    def checked_info(self) -> DatasetInfo:
        """Return the latest commit and the visibility, or refuse a public repository."""
        info = self._call(lambda: self._api.dataset_info(self.repo, expand=["sha", "private"]))
        if self._private and not info.private:
            raise UsageError(
                f"{self.repo} is a public repository, so nothing is sent to it. To let anyone read "
                "the dataset, pass --public, set hub.private: false in simshard.yaml, or give "
                "private=False to push_to_hub or register_backend. Otherwise make the repository "
                "private, or name another."
            )
        return info

    def head(self) -> Head:
        """Return the repository's present state, with which each attempt to publish begins."""
        info = self.checked_info()
        refs = self._call(lambda: self._api.list_repo_refs(self.repo, repo_type="dataset"))
        tags = {tag.name: tag.target_commit for tag in refs.tags}
        return Head(str(info.sha), bool(info.private), self.files_at(str(info.sha)), tags)

    def files_at(self, commit: str) -> dict[str, RepoFile]:
        """Return a commit's files by path."""
        listing = partial(self._api.list_repo_tree, self.repo, recursive=True, repo_type="dataset")
        tree = self._call(lambda: list(listing(revision=commit)))
        return {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

    def at(self, revision: str) -> RemoteStore:
        """Return a store that reads the repository at a revision, without a cache."""
        return HubStore(self.repo, revision, self._token)

    def card(self, head: Head) -> bytes:
        """Return the repository's card, or no bytes if it has none.

        It is checked against its hash, since what people wrote in it is sent back.
        """
        if CARD not in head.files:
            return b""
        if not has_content(head.files[CARD], text := self.at(head.commit).read_small(CARD)):
            raise TransientError(f"{CARD} of {self.repo} arrived altered.")
        return text

    def upload(self, addition: CommitOperationAdd) -> None:
        """Store a large file's content, which no reader sees until a commit names it."""

        def send() -> None:
            _rewind([addition])
            with self._xet_errors():
                self._api.preupload_lfs_files(
                    self.repo, [addition], repo_type="dataset", free_memory=False
                )

        self._call(send, BACKOFF_SECONDS)

    def commit(self, operations: Sequence[CommitOperation], parent: str, message: str) -> str:
        """Make a commit, and return its id.

        It lands only on `parent`, and so at most once, however often it is tried.
        """

        def send() -> str:
            _rewind(operations)
            with self._xet_errors(), self._card_errors(operations):
                return self._api.create_commit(
                    self.repo,
                    operations,
                    commit_message=message,
                    repo_type="dataset",
                    parent_commit=parent,
                ).oid

        return self._call(send)

    def tag(self, name: str, commit: str) -> None:
        """Tag a commit. A tag of that name that exists is left as it is."""
        tag = partial(self._api.create_tag, self.repo, repo_type="dataset", exist_ok=True)
        self._call(lambda: tag(tag=name, revision=commit))

    @contextmanager
    def _xet_errors(self) -> Iterator[None]:
        """Translate the errors of hf_xet, which have a reply's status only in their text."""
        try:
            yield
        except OSError as error:
            if error.errno or isinstance(error, httpx2.HTTPError):
                raise
            found = re.search(r"HTTP status [\w ]+ \((\d{3}) ([\w ]*)", str(error))
            if not found and isinstance(error, ConnectionError | TimeoutError):
                raise TransientError("The Hub's Xet storage cannot be reached.") from None
            if not found:
                raise
            status = int(found[1])
            message = f"The Hub answered {status} for an upload to {self.repo}: {found[2]}."
            if status < 500:
                # The Hub's own reply says why, or for how long.
                self._repeat("GET", f"datasets/{self.repo}/xet-write-token/main")
            if status == 429:
                raise RetryAfterError(message, _XET_WAIT_SECONDS) from None
            raise hub_error_for_status(status, httpx2.Headers(), message, LOGIN) from None

    @contextmanager
    def _card_errors(self, operations: Sequence[CommitOperation]) -> Iterator[None]:
        """Find out why the Hub refused a card. The client parses that reply before its status."""
        try:
            yield
        except json.JSONDecodeError:
            for operation in operations:
                card = getattr(operation, "path_or_fileobj", None)
                if operation.path_in_repo == CARD and isinstance(card, bytes):
                    asked = {"content": card.decode(), "repoType": "dataset"}
                    self._repeat("POST", "validate-yaml", asked)
            raise

    def _repeat(self, method: str, route: str, body: dict[str, str] | None = None) -> None:
        """Repeat a request whose reply the client did not pass on, and raise if it fails again."""
        url, headers = f"{self._api.endpoint}/api/{route}", authorization(self._token)
        hf_raise_for_status(get_session().request(method, url, json=body, headers=headers))


@contextmanager
def _default_timeout() -> Iterator[None]:
    """Give a timeout to the Hub client's requests that have none. Most of its calls take none."""

    def set_timeout(request: httpx2.Request) -> None:
        if request.extensions["timeout"]["read"] is None:
            request.extensions["timeout"] = httpx2.Timeout(_TIMEOUT_SECONDS).as_dict()

    # Each call has a hook of its own, so a thread that finishes leaves the others covered.
    hooks = get_session().event_hooks["request"]
    hooks.append(set_timeout)
    try:
        yield
    finally:
        hooks.remove(set_timeout)


def _rewind(operations: Sequence[CommitOperation]) -> None:
    """Seek the operations' files back to their start.

    The client leaves a file where an attempt failed, and the next would send only the rest.
    """
    for operation in operations:
        if isinstance(file := getattr(operation, "path_or_fileobj", None), BufferedReader):
            file.seek(0)
