"""Reading a dataset from a Hub repository."""

from io import RawIOBase
from pathlib import Path
from typing import Any

from huggingface_hub import (
    HfApi,
    get_session,
    get_token,
    hf_hub_download,
    hf_hub_url,
    hf_raise_for_status,
)
from huggingface_hub.errors import RemoteEntryNotFoundError

from simshard.model.errors import DamageError, TransientError, UsageError, retrying
from simshard.model.manifest import StoredFile
from simshard.remote.errors import hub_errors
from simshard.store.files import checksum_of_file
from simshard.store.location import MANIFEST, Location, parse_manifest

_TIMEOUT_SECONDS = 60


class HubRepo(Location):
    """Pinned to the commit that was the head when it was opened."""

    def __init__(self, repo: str) -> None:
        self.repo = repo
        self._commit = retrying(self._head)
        try:
            document = self.get(MANIFEST, {})
        except DamageError:
            raise UsageError(f"{repo} is not a simshard dataset: it has no {MANIFEST}.") from None
        self.manifest = parse_manifest(document, f"{repo}/{MANIFEST}", expected=False)

    def _head(self) -> str:
        with hub_errors(self.repo):
            return str(HfApi().repo_info(self.repo, repo_type="dataset").sha)

    def get(self, path: str, headers: dict[str, str]) -> bytes:
        url = hf_hub_url(self.repo, path, repo_type="dataset", revision=self._commit)

        token = get_token()

        def request() -> bytes:
            with hub_errors(self.repo):
                response = get_session().get(
                    url,
                    headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
                    follow_redirects=True,
                    timeout=_TIMEOUT_SECONDS,
                )
                if response.status_code in (404, 416):
                    raise DamageError(f"{path} is missing from {self.repo}, or is cut short")
                hf_raise_for_status(response)
                return response.content

        return retrying(request)

    def open(self, file: StoredFile) -> RawIOBase:
        return _RemoteFile(self, file)

    def download(self, file: StoredFile, folder: Path) -> Path:
        """Put the whole file at its path in `folder`. The client itself checks only its size."""

        def fetch() -> Path:
            with hub_errors(self.repo):
                try:
                    saved = hf_hub_download(
                        self.repo,
                        file.path,
                        repo_type="dataset",
                        revision=self._commit,
                        local_dir=folder,
                    )
                except RemoteEntryNotFoundError:
                    raise DamageError(f"{file.path} is missing from {self.repo}") from None
            if checksum_of_file(path := Path(saved)) != file.xxh3:
                path.unlink()
                raise TransientError(f"{file.path} from {self.repo} does not match its checksum.")
            return path

        return retrying(fetch)


class _RemoteFile(RawIOBase):
    """Each read is one ranged request."""

    def __init__(self, repo: HubRepo, file: StoredFile) -> None:
        self._repo = repo
        self._file = file
        self._position = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self._next(self._file.size)

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, size: int) -> bytes:
        end = min(self._position + size, self._file.size)
        if end <= self._position:
            return b""
        data = self._repo.get(self._file.path, {"Range": f"bytes={self._position}-{end - 1}"})
        data = data[: end - self._position]
        self._position += len(data)
        return data
