"""Copying a published dataset into a folder."""

from simshard.remote.repo import HubRepo
from simshard.stages.views import views
from simshard.store.commit import commit, replacing
from simshard.store.files import sync
from simshard.store.folder import Folder


def download(repo: HubRepo, folder: Folder, overwrite: bool) -> None:
    """The dataset appears all at once, after every file has been checked."""
    with replacing(folder, views, overwrite) as base:
        for file in repo.manifest.files:
            sync(repo.download(file, folder.staged))
        version = max(repo.manifest.version, base.version + 1 if base else 1)
        numbers = {"version": version, "oldest_version": version}
        commit(folder, repo.manifest.model_copy(update=numbers), views)
