"""Publishing, downloading and streaming, with the arguments of PLAID's Hub functions."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from simshard.config.hub import Hub
from simshard.config.loader import validated
from simshard.maintenance.partial_download import download_part
from simshard.model.errors import UsageError, retrying
from simshard.plaid.converter import Converter
from simshard.reading.streams import SplitIds, Stream, open_published, open_streams
from simshard.stages.publish import publish
from simshard.store.local import LocalStore
from simshard.store.state.small_files import Presentation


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
    """Publish a dataset's current version and its card on the Hugging Face Hub.

    It uploads only the files that the repository lacks, checks the remote files, and tags the
    commit with the version. The token is `HF_TOKEN`, or that of `hf auth login`. The card's texts
    and links stay through later publications from the same folder, until others are given.

    Parameters
    ----------
    repo_id : str
        The repository, as OWNER/NAME. It is created if it does not exist.
    local_dir : str or path
        The dataset's folder.
    num_workers : int, default 1
        The number of uploads at a time.
    viewer : bool, default False
        Switch on the Hub's dataset viewer.
    pretty_name : str, optional
        The card's title.
    dataset_long_description : str, optional
        The card's description, as plain text.
    illustration_urls : sequence of str, optional
        The URLs of pictures for the card.
    arxiv_paper_urls : sequence of str, optional
        The URLs of papers for the card.
    private : bool, default True
        Whether a new repository is private, and a public one is refused. An existing repository
        keeps its visibility.

    Raises
    ------
    UsageError
        If an argument is wrong, or the repository is public and `private` is true.
    SimshardError
        If the publication fails, or the repository has a version that this folder did not grow
        from.

    Examples
    --------
    >>> simshard.push_to_hub("me/triangles", "dataset", pretty_name="Triangles")
    >>> simshard.open_dataset("hf://datasets/me/triangles")
    <Dataset, version 1; train: 4, test: 2>
    """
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
    """Copy a published dataset, or some of its samples and features, into a folder.

    Everything is checked against its checksum, and the dataset appears all at once. With
    `split_ids` or `features` the result is a smaller dataset of its own: its samples are numbered
    from 0, and its problem definitions follow them.

    Parameters
    ----------
    repo_id : str
        OWNER/NAME, perhaps with @REVISION, or a URL that `open_dataset` takes.
    local_dir : str or path
        The folder to download into.
    split_ids : mapping, optional
        For each split to download, the positions of its samples. By default all are downloaded.
    features : iterable of str, optional
        Download only these. A feature of a zone brings the zone's mesh.
    overwrite : bool, default False
        Replace the dataset that the folder holds, and its history.

    Returns
    -------
    str
        The folder's path.

    Raises
    ------
    KeyError
        If a split or a feature is unknown.
    IndexError
        If a position is out of range.

    Examples
    --------
    >>> simshard.push_to_hub("me/triangles", "dataset")
    >>> folder = simshard.download_from_hub("me/triangles", "two", split_ids={"train": [1, 3]})
    >>> [sample.run for sample in simshard.open_dataset(folder)["train"]]
    ['run_1', 'run_3']
    """
    remote, manifest = open_published(repo_id)
    download_part(remote, manifest, LocalStore(local_dir), split_ids, features, overwrite)
    return str(LocalStore(local_dir).root)


def init_streaming_from_hub(
    repo_id: str, split_ids: SplitIds | None = None, features: Iterable[str] | None = None
) -> tuple[dict[str, Stream], dict[str, Converter]]:
    """Stream the samples of a published dataset, without storing them.

    No cache is used, so each pass fetches the samples again. Each is checked against its checksums.

    Parameters
    ----------
    repo_id : str
        OWNER/NAME, perhaps with @REVISION, or a URL that `open_dataset` takes.
    split_ids : mapping, optional
        For each split to stream, the positions of its samples. By default all are streamed.
    features : iterable of str, optional
        Read only these. A feature of a zone brings the zone's mesh.

    Returns
    -------
    streams : dict
        For each split, an iterable of `Sample` that has a length.
    converters : dict of Converter
        A converter for each of them.

    Raises
    ------
    KeyError
        If a split or a feature is unknown.
    IndexError
        If a position is out of range.

    Examples
    --------
    >>> simshard.push_to_hub("me/triangles", "dataset")
    >>> streams, converters = simshard.init_streaming_from_hub("me/triangles", features=["mach"])
    >>> [sample["mach"] for sample in streams["test"]]
    [array([0.4]), array([0.5])]
    """
    streams = open_streams(*open_published(repo_id), split_ids, features)
    return streams, {name: Converter(stream.split) for name, stream in streams.items()}
