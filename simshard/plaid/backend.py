"""simshard as the `webdataset` backend of PLAID's own functions."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import NEEDS_PLAID, UsageError
from simshard.model.sample import Sample
from simshard.model.wording import listed
from simshard.plaid import hub
from simshard.plaid.flat import FlatDict, to_flat
from simshard.plaid.selection import Indexers, read_indexed
from simshard.reading.dataset import open_dataset
from simshard.reading.split import Split
from simshard.reading.streams import SplitIds, Stream
from simshard.store.local import LocalStore
from simshard.store.plaid_files import read_metadata
from simshard.store.state.small_files import PLAID_IDS
from simshard.writing.save_to_disk import save_to_disk

_WRITTEN_BY_PLAID = ("infos.yaml", "variable_schema.yaml", "cgns_types.yaml")
_FOLDERS_BY_PLAID = ("constants", "problem_definitions")


def register_backend(*, private: bool = True) -> None:
    """Let the functions of `plaid.storage` write and read `backend="webdataset"`.

    It adds simshard to PLAID's table of backends. PLAID has no plugin hook, so call it in each
    program.

    Parameters
    ----------
    private : bool, default True
        As in `push_to_hub`, for PLAID's function of that name, which has no such argument.

    Raises
    ------
    UsageError
        If PLAID is not installed.

    Examples
    --------
    >>> from plaid import storage
    >>> simshard.register_backend()
    >>> splits, converters = storage.init_from_disk("dataset")
    >>> float(converters["train"].to_plaid(splits["train"], 3).get_global("mach"))
    0.3
    """
    try:
        from plaid.storage.registry import BACKENDS
    except ImportError as error:
        raise UsageError(NEEDS_PLAID) from error
    BACKENDS[WebDatasetBackend.name] = WebDatasetBackend if private else _PublicBackend


class FlatSplit:
    """A split whose items are the flat dicts that PLAID's converter takes.

    As in PLAID's other backends, a partial download is indexed by the `ids` that its samples had on
    the Hub.
    """

    def __init__(self, split: Split, ids: list[int] | None) -> None:
        self.split = split
        self.ids = split.ids if ids is None else np.array(ids, np.int64)
        self._positions = None if ids is None else {idx: at for at, idx in enumerate(ids)}

    def position(self, idx: int) -> int:
        """Return the position in the split of the sample that has the id `idx`."""
        if self._positions is None:
            return idx
        if idx not in self._positions:
            raise IndexError(f"sample {idx} was not downloaded; the ids are {listed(self.ids)}")
        return self._positions[idx]

    def __len__(self) -> int:
        return len(self.split)

    def __iter__(self) -> Iterator[FlatDict]:
        return (_as_flat(sample, self.split) for sample in self.split)

    def __getitem__(self, idx: int) -> FlatDict:
        return _as_flat(self.split.read(self.position(idx)), self.split)


class WebDatasetBackend:
    """The implementation of PLAID's `BackendModule`. Only `plaid.storage` calls it."""

    name = "webdataset"
    private = True

    @staticmethod
    def download_from_hub(
        repo_id: str,
        local_dir: str | Path,
        split_ids: SplitIds | None = None,
        features: Iterable[str] | None = None,
        overwrite: bool = False,
    ) -> str:
        """Download a dataset or a selection, record the selection's ids, and return the folder.

        PLAID then adds the Hub's own problem definitions, whose indices are not renumbered.
        """
        ids = {name: list(map(int, own)) for name, own in (split_ids or {}).items()}
        root = hub.download_from_hub(repo_id, local_dir, ids or split_ids, features, overwrite)
        if ids:
            PLAID_IDS.named(open_dataset(root).version).write(LocalStore(root), ids)
        return root

    @staticmethod
    def init_from_disk(path: str | Path) -> dict[str, FlatSplit]:
        """Return the splits of the dataset in a folder, by name."""
        dataset = open_dataset(path)
        # A guess would hand out the wrong samples.
        ids = PLAID_IDS.named(dataset.version).require(LocalStore(path))
        return {name: FlatSplit(split, ids.get(name)) for name, split in dataset.items()}

    @staticmethod
    def init_datasetdict_streaming_from_hub(
        repo_id: str, split_ids: SplitIds | None = None, features: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """Return a `datasets.IterableDataset` of flat dicts for each split."""
        from datasets import IterableDataset

        streams, _ = hub.init_streaming_from_hub(repo_id, split_ids, features)
        return {
            name: IterableDataset.from_generator(_flat_samples, gen_kwargs={"stream": stream})
            for name, stream in streams.items()
        }

    @staticmethod
    def generate_to_disk(
        output_folder: str | Path,
        generators: Mapping[str, Callable[..., Iterable[Any]]],
        variable_schema: Mapping[str, Any] | None = None,
        gen_kwargs: Mapping[str, Mapping[str, Any]] | None = None,
        num_proc: int = 1,
        verbose: bool = False,
        worker_initializer: Callable[[], object] | None = None,
    ) -> None:
        """Write the generators' samples as a dataset.

        PLAID has just written its metadata, with constants cut to float32. Its infos and problem
        definitions go into the manifest, and the commit writes all of it anew; the schema comes
        from the samples themselves.
        """
        folder = LocalStore(output_folder)
        metadata = read_metadata(folder.root)
        if folder.current() is None:
            for name in _WRITTEN_BY_PLAID:
                (folder.root / name).unlink(missing_ok=True)
            for name in _FOLDERS_BY_PLAID:
                shutil.rmtree(folder.root / name, ignore_errors=True)
        save_to_disk(
            folder.root,
            infos=metadata.infos,
            pb_defs=metadata.problem_definitions,
            num_proc=num_proc,
            verbose=verbose,
            generators=generators,
            gen_kwargs=gen_kwargs,
            worker_initializer=worker_initializer,
        )

    @classmethod
    def push_local_to_hub(cls, repo_id: str, local_dir: str | Path, num_workers: int = 1) -> None:
        """Publish the dataset in a folder."""
        hub.push_to_hub(repo_id, local_dir, num_workers, private=cls.private)

    @classmethod
    def configure_dataset_card(
        cls,
        repo_id: str,
        infos: Any,
        local_dir: str | Path | None = None,
        viewer: bool = False,
        pretty_name: str | None = None,
        dataset_long_description: str | None = None,
        illustration_urls: Sequence[str] | None = None,
        arxiv_paper_urls: Sequence[str] | None = None,
    ) -> None:
        """Publish the dataset's card.

        `infos` is ignored, since the card is made from the manifest, which has them. Only the card
        is sent, since the repository has the rest.
        """
        if local_dir is None:
            raise UsageError("The webdataset backend needs local_dir to write the card.")
        card_options = (pretty_name, dataset_long_description, illustration_urls, arxiv_paper_urls)
        hub.push_to_hub(repo_id, local_dir, 1, viewer, *card_options, private=cls.private)

    @staticmethod
    def to_var_sample_dict(
        dataset: FlatSplit,
        idx: int,
        features: Iterable[str] | None = None,
        indexers: Indexers | None = None,
    ) -> FlatDict:
        """Read one sample, or only some features of it, as a flat dict."""
        sample = read_indexed(
            dataset.split,
            dataset.position(idx),
            None if features is None else set(features),
            indexers,
        )
        return _as_flat(sample, dataset.split)

    @staticmethod
    def sample_to_var_sample_dict(sample: FlatDict) -> FlatDict:
        """Return a streamed sample unchanged, since it is a flat dict already."""
        return sample


class _PublicBackend(WebDatasetBackend):
    """The backend of a program that publishes to public repositories."""

    private = False


def _flat_samples(stream: Stream) -> Iterator[FlatDict]:
    return (_as_flat(sample, stream.split) for sample in stream)


def _as_flat(sample: Sample, split: Split) -> FlatDict:
    if sample.keyed:
        raise UsageError(
            "PLAID's converter cannot read keyed samples, whose arrays are in no CGNS base. "
            "Use simshard.open_dataset, and each sample's to_plaid()."
        )
    return to_flat(sample.data, split.node_types)
