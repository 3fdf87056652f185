"""Publishing, downloading and streaming, with the arguments of PLAID's Hub functions."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from simshard.config.hub import Hub
from simshard.config.loader import validated
from simshard.maintenance.partial_download import download_part
from simshard.model.errors import UsageError, retrying
from simshard.plaid.converter import Converter
from simshard.publishing.card import Presentation
from simshard.reading.streams import SplitIds, Stream, open_published, open_streams
from simshard.stages.publish import publish
from simshard.store.local import LocalStore


def push_to_hub(
    repo_id: str,
    local_dir: str | PathLike[str],
    num_workers: int = 1,
    viewer: bool = False,
    pretty_name: str | None = None,
    dataset_long_description: str | None = None,
    illustration_urls: Sequence[str] | None = None,
    arxiv_paper_urls: Sequence[str] | None = None,
    *,
    private: bool = True,
) -> None:
    """Publish the dataset and its card, and check the remote files."""
    if num_workers < 1:
        raise UsageError(f"push_to_hub: num_workers must be at least 1, not {num_workers}.")
    hub = validated(Hub, {"repo": repo_id, "private": private}, "push_to_hub")
    card_options = {
        "viewer": viewer,
        "title": pretty_name,
        "description": dataset_long_description,
        "pictures": illustration_urls,
        "papers": arxiv_paper_urls,
    }
    given = {key: value for key, value in card_options.items() if value is not None}
    presentation = validated(Presentation, given, "push_to_hub")
    retrying(lambda: publish(Path(local_dir), hub, presentation, num_workers))


def download_from_hub(
    repo_id: str,
    local_dir: str | PathLike[str],
    split_ids: SplitIds | None = None,
    features: Iterable[str] | None = None,
    overwrite: bool = False,
) -> str:
    """Copy a published dataset into a folder, and return the folder.

    `split_ids` or `features` make a smaller dataset, whose samples are numbered from 0 and whose
    problem definitions follow them.
    """
    remote, manifest = open_published(repo_id)
    download_part(remote, manifest, LocalStore(local_dir), split_ids, features, overwrite)
    return str(LocalStore(local_dir).root)


def init_streaming_from_hub(
    repo_id: str, split_ids: SplitIds | None = None, features: Iterable[str] | None = None
) -> tuple[dict[str, Stream], dict[str, Converter]]:
    """For each split, or each in `split_ids`, a stream of its samples and a converter."""
    streams = open_streams(*open_published(repo_id), split_ids, features)
    return streams, {name: Converter(stream.split) for name, stream in streams.items()}
