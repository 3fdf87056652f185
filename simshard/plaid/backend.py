"""simshard as the `webdataset` backend of PLAID's own functions."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from simshard.model.errors import NEEDS_PLAID, UsageError
from simshard.plaid import hub
from simshard.plaid.flat import Flat, to_flat
from simshard.plaid.save import save_to_disk
from simshard.plaid.selection import Indexers, read_indexed
from simshard.reading.dataset import open_dataset
from simshard.reading.split import Split
from simshard.store.folder import Folder
from simshard.store.views import read_views

_WRITTEN_BY_PLAID = ("infos.yaml", "variable_schema.yaml", "cgns_types.yaml")
_FOLDERS_BY_PLAID = ("constants", "problem_definitions")


def register_backend() -> None:
    """Let the functions of `plaid.storage` take and read `backend="webdataset"`."""
    try:
        from plaid.storage.registry import BACKENDS
    except ImportError as error:
        raise UsageError(NEEDS_PLAID) from error
    BACKENDS[WebDatasetBackend.name] = WebDatasetBackend


class FlatSplit(Sequence[Flat]):
    """A split whose items are what PLAID's converter takes."""

    def __init__(self, split: Split) -> None:
        self.split = split
        self.ids = split.ids

    def __len__(self) -> int:
        return len(self.split)

    def __iter__(self) -> Iterator[Flat]:
        return (to_flat(sample.data, self.split.node_types) for sample in self.split)

    def __getitem__(self, position: Any) -> Any:
        return to_flat(self.split.read(position).data, self.split.node_types)


class WebDatasetBackend:
    """PLAID's `BackendModule`."""

    name = "webdataset"

    download_from_hub = staticmethod(hub.download_from_hub)

    @staticmethod
    def init_from_disk(path: str | Path) -> dict[str, FlatSplit]:
        return {name: FlatSplit(split) for name, split in open_dataset(path).items()}

    @staticmethod
    def init_datasetdict_streaming_from_hub(
        repo_id: str, split_ids: hub.SplitIds | None = None, features: Iterable[str] | None = None
    ) -> dict[str, Any]:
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
    ) -> None:
        """PLAID has just written its metadata, with constants cut to float32. Its infos and
        problem definitions go into the manifest, and the commit writes all of it anew; the schema
        comes from the samples themselves."""
        folder = Folder(output_folder)
        metadata = read_views(folder.root)
        if folder.current() is None:
            for name in _WRITTEN_BY_PLAID:
                (folder.root / name).unlink(missing_ok=True)
            for name in _FOLDERS_BY_PLAID:
                shutil.rmtree(folder.root / name, ignore_errors=True)
        write = partial(
            save_to_disk,
            folder.root,
            infos=metadata.infos,
            pb_defs=metadata.problem_definitions,
            num_proc=num_proc,
            verbose=verbose,
        )
        if gen_kwargs is None:
            write(generators=generators)
            return
        ids = {
            split: [(split, key) for shard in gen_kwargs[split]["shards_ids"] for key in shard]
            for split in generators
        }
        write(partial(_construct, generators), ids)

    @staticmethod
    def push_local_to_hub(repo_id: str, local_dir: str | Path, num_workers: int = 1) -> None:
        hub.push_to_hub(repo_id, local_dir, num_workers)

    @staticmethod
    def configure_dataset_card(
        repo_id: str,
        infos: Any,
        local_dir: str | Path | None = None,
        viewer: bool = False,
        pretty_name: str | None = None,
        dataset_long_description: str | None = None,
        illustration_urls: Sequence[str] | None = None,
        arxiv_paper_urls: Sequence[str] | None = None,
    ) -> None:
        """The card is made from the manifest, which has the infos. Only the card is sent, since
        the repository has the rest."""
        if local_dir is None:
            raise UsageError("The webdataset backend needs local_dir to write the card.")
        shown = (pretty_name, dataset_long_description, illustration_urls, arxiv_paper_urls)
        hub.push_to_hub(repo_id, local_dir, 1, viewer, *shown)

    @staticmethod
    def to_var_sample_dict(
        dataset: FlatSplit,
        idx: int,
        features: Iterable[str] | None = None,
        indexers: Indexers | None = None,
    ) -> Flat:
        sample = read_indexed(
            dataset.split, idx, None if features is None else set(features), indexers
        )
        return to_flat(sample.data, dataset.split.node_types)

    @staticmethod
    def sample_to_var_sample_dict(sample: Flat) -> Flat:
        return sample


def _flat_samples(stream: hub.Stream) -> Iterator[Flat]:
    return (to_flat(sample.data, stream.split.node_types) for sample in stream)


def _construct(
    generators: Mapping[str, Callable[..., Iterable[Any]]],
    key: tuple[str, Any],
) -> Any:
    (sample,) = generators[key[0]](shards_ids=[[key[1]]])
    return sample
