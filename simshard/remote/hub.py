"""Reads files from one commit of a Hub repository."""

import re
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

import httpx2
from huggingface_hub import HfApi, get_session, get_token, hf_raise_for_status
from huggingface_hub.errors import EntryNotFoundError, RevisionNotFoundError

from simshard.config.hub import check_repo
from simshard.model.errors import TransientError, UsageError, retrying
from simshard.remote.errors import LOGIN, hub_errors
from simshard.remote.store import NO_TIME, READ_BACKOFF_SECONDS, ListedFile
from simshard.remote.web import HttpStore, hiding_credentials

_TIMEOUT_SECONDS = 60


def version_tag(version: int) -> str:
    """Return the name of the Hub tag that marks a dataset's version."""
    return f"v{version}"


def find_token(given: str | None) -> str | None:
    """Return the Hub token: `given`, or else that of the environment or the login."""
    token = (given or get_token() or "").strip()
    # The HTTP library would quote such a header in its error.
    if re.search(r"[^!-~]", token):
        raise UsageError(f"The Hub token has a space or a character that no token has. {LOGIN}")
    return token or None


def authorization(given: str | None) -> dict[str, str]:
    """Return the header with the token that `find_token` finds, if there is one."""
    token = find_token(given)
    return {"Authorization": f"Bearer {token}"} if token else {}


class HubStore(HttpStore):
    """Reads the files of a Hub repository at one revision."""

    advice = LOGIN
    signs_ranges = True
    is_pinned = True

    def __init__(self, repo: str, commit: str, token: str | None, time: float = NO_TIME) -> None:
        super().__init__(f"{HfApi().endpoint}/datasets/{repo}/resolve/{commit}")
        self.name = repo
        self._commit, self._token, self._time = commit, token, time

    def headers(self) -> dict[str, str]:
        return authorization(self._token)

    def _url_of(self, path: str) -> httpx2.URL:
        return super()._url_of(quote(path))

    def list_files(self, path: str) -> list[ListedFile]:
        # The client's own listing has no timeout, and after an outage it would start again.
        tree = f"{self._api_url('tree')}/{quote(path, safe='')}".rstrip("/")
        url = f"{tree}?recursive=true&expand=false"
        entries, url = retrying(partial(self._page, url, path), READ_BACKOFF_SECONDS)
        while url:
            more, url = retrying(partial(self._page, url), READ_BACKOFF_SECONDS)
            entries += more
        # A file's own time would cost twenty times as many requests, so each has the commit's.
        return [
            ListedFile(file["path"], file["size"], file["oid"], self._time, _digest_of(file))
            for file in entries
            if file["type"] == "file"
        ]

    def _page(self, url: str, path: str = "") -> tuple[list[dict[str, Any]], str]:
        """Return a page's entries and the next page's URL. The first one's `path` may be a file."""
        send = partial(get_session().request, headers=self.headers(), timeout=_TIMEOUT_SECONDS)
        with hub_errors(self.name), hiding_credentials():
            try:
                hf_raise_for_status(reply := send("GET", url))
            except EntryNotFoundError:
                if path:
                    reply = send("POST", self._api_url("paths-info"), data={"paths": [path]})
                    hf_raise_for_status(reply)
                if not path or any(entry["type"] != "file" for entry in reply.json()):
                    raise TransientError(f"The listing of {self.name} broke off.") from None
            return reply.json(), reply.links.get("next", {}).get("url", "")

    def _api_url(self, action: str) -> str:
        return f"{HfApi().endpoint}/api/datasets/{self.name}/{action}/{self._commit}"

    def files(self) -> list[str]:
        api = HfApi(token=find_token(self._token))
        with hub_errors(self.name), hiding_credentials():
            return api.list_repo_files(self.name, repo_type="dataset", revision=self._commit)


def _digest_of(file: dict[str, Any]) -> str:
    if file.get("lfs"):
        return f"sha256:{file['lfs']['oid']}"
    return "" if file.get("xetHash") else f"git:{file['oid']}"


def pinned_store(url: str, version: int | None, token: str | None) -> HubStore:
    """Return a store fixed at the commit that an `hf://` URL or a version's tag names now."""
    repo, _, revision = url.removeprefix("hf://datasets/").rstrip("/").partition("@")
    try:
        check_repo(repo)
    except ValueError:
        raise UsageError(f"{url} is not of the form hf://datasets/OWNER/NAME[@REVISION].") from None
    if version is not None:
        if revision:
            raise UsageError(f"{url} names a revision, so it takes no version.")
        revision = version_tag(version)

    def pinned() -> HubStore:
        api = HfApi(token=find_token(token))
        with hub_errors(repo), hiding_credentials():
            try:
                at = unquote(revision) or None
                info = api.dataset_info(
                    repo, revision=at, timeout=_TIMEOUT_SECONDS, expand=["sha", "lastModified"]
                )
            except RevisionNotFoundError:
                raise UsageError(f"{repo} has no branch, tag or commit {revision}.") from None
        time = info.last_modified.timestamp() if info.last_modified else NO_TIME
        return HubStore(repo, str(info.sha), token, time)

    return retrying(pinned)
