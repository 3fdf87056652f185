"""Reads files from one commit of a Hub repository."""

import re
from urllib.parse import unquote

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import RevisionNotFoundError

from simshard.config.hub import check_repo
from simshard.model.errors import UsageError, retrying
from simshard.remote.errors import LOGIN, hub_errors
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

    def __init__(self, repo: str, commit: str, token: str | None) -> None:
        super().__init__(f"{HfApi().endpoint}/datasets/{repo}/resolve/{commit}")
        self.name = repo
        self._commit, self._token = commit, token

    def headers(self) -> dict[str, str]:
        return authorization(self._token)

    def files(self) -> list[str]:
        api = HfApi(token=find_token(self._token))
        with hub_errors(self.name), hiding_credentials():
            return api.list_repo_files(self.name, repo_type="dataset", revision=self._commit)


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

    def commit() -> str:
        api = HfApi(token=find_token(token))
        with hub_errors(repo), hiding_credentials():
            try:
                at = unquote(revision) or None
                info = api.dataset_info(repo, revision=at, timeout=_TIMEOUT_SECONDS, expand=["sha"])
            except RevisionNotFoundError:
                raise UsageError(f"{repo} has no branch, tag or commit {revision}.") from None
        return str(info.sha)

    return HubStore(repo, retrying(commit), token)
