"""Reads a PLAID dataset, in one of PLAID's own backends, as a source of runs."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from simshard.config.loader import read_yaml
from simshard.config.settings import Config
from simshard.model.errors import NEEDS_PLAID, UsageError
from simshard.model.manifest import Metadata, check_split_name, split_order
from simshard.model.sample import Sample
from simshard.model.schema import DEFAULT_PROBLEM
from simshard.model.wording import listed
from simshard.sources.entries import Entry, Run, run_id, stamp_of
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.references import check_if_linked, check_links_below, within_runs
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.kinds.parent import ParentSource, is_simshard_dataset
from simshard.store.flattened import flattened_splits
from simshard.store.local import LocalStore
from simshard.store.names import sample_key
from simshard.store.plaid_files import read_metadata


def is_plaid_dataset(folder: Path) -> bool:
    """Return whether the folder has PLAID's `infos.yaml` and `data/`."""
    return (folder / "infos.yaml").is_file() and (folder / "data").is_dir()


def is_dataset(folder: Path) -> bool:
    """Return whether the folder is a dataset of simshard's or of PLAID's, and so holds no runs."""
    return is_simshard_dataset(folder) or is_plaid_dataset(folder)


def _backend(folder: Path) -> str:
    backend = read_yaml(folder / "infos.yaml").get("storage_backend", "cgns")
    if backend not in ("cgns", "zarr", "hf_datasets", "webdataset"):
        raise UsageError(f"{folder} is a PLAID dataset in the unknown backend {backend!r}.")
    if backend in ("zarr", "hf_datasets") and find_spec("plaid") is None:
        raise UsageError(f"{folder} is in PLAID's {backend} backend. {NEEDS_PLAID}")
    return str(backend)


def dataset_entries(folder: Path) -> list[Entry]:
    """Return an entry for every sample, in order, with the training splits first."""
    backend = _backend(folder)
    if backend in ("cgns", "zarr"):
        splits = [path for path in (folder / "data").glob("[!.]*") if path.is_dir()]
        found = {split.name: sorted(split.glob("sample_*")) for split in splits}
    else:
        counts = read_yaml(folder / "infos.yaml").get("num_samples") or {}
        found = {str(k): [folder / sample_key(i) for i in range(n)] for k, n in counts.items()}
    try:
        names = sorted(map(check_split_name, found), key=split_order)
    except ValueError as error:
        raise UsageError(f"{folder}: {error}.") from None
    entries = [
        Entry(f"{split}/{run_id(path)}", path, split, _index(path))
        for split in names
        for path in found[split]
    ]
    if backend == "cgns":
        return entries
    # Samples share files here, so a change to any has them all read again.
    data, constants = (stamp_of(folder / part) for part in ("data", "constants"))
    stamp = data._replace(
        checksum=data.checksum + constants.checksum, nbytes=data.nbytes // max(len(entries), 1)
    )
    return [entry._replace(path=folder, stamp=stamp) for entry in entries]


def _index(path: Path) -> str | None:
    digits = path.name.removeprefix("sample_")
    return digits if digits.isdecimal() else None


class DatasetSource(FolderSource):
    """The samples of a PLAID dataset. Only in the cgns backend do they have files of their own."""

    has_jobs = False

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._folder = config.runs
        self._backend = _backend(config.runs)
        self._split = lru_cache(self._open)

    def entries(self) -> list[Entry]:
        if self._folder == self.config.output:
            raise UsageError(f"{self._folder} cannot be both the runs and the output.")
        if self.config.reader and self._backend != "cgns":
            raise UsageError(
                f"reader: the samples of {self._folder} have no files of their own to read."
            )
        self._check_links()
        entries = dataset_entries(self._folder)
        if self.config.splits:
            entries = [entry._replace(split=None) for entry in entries]
        return [entry for entry in entries if fnmatchcase(entry.name, self.config.pattern)]

    def _check_links(self) -> None:
        """Check the files that are raw bytes. CGNS, Arrow and tar files show what they are."""
        stores = ["problem_definitions", "constants"]
        if self._backend == "zarr":
            stores.append("data")
        with within_runs(self.config):
            check_if_linked(self._folder / "infos.yaml", self._folder)
            for store in filter(Path.is_dir, map(self._folder.joinpath, stores)):
                check_if_linked(store, self._folder)
                check_links_below(store)

    def read(self, run: Run, notes: list[str]) -> LazySample:
        if self._backend == "cgns":
            return super().read(run, notes)
        sample = self._sample(run["id"].partition("/")[0], int(str(run["member"])))
        return LazySample.of_sample(sample)

    def changed(self, runs: list[Run]) -> set[str]:
        return super().changed(runs) if self._backend == "cgns" else set()

    def _open(self, split: str) -> Any:
        if self._backend == "webdataset":
            return flattened_splits(self._folder)[split]
        from plaid.storage import init_from_disk

        datasets, converters = init_from_disk(self._folder, [split])
        return datasets[split], converters[split]

    def _sample(self, split: str, number: int) -> Any:
        opened = self._split(split)
        if self._backend == "webdataset":
            return Sample(opened.trees(number))
        dataset, converter = opened
        return converter.to_plaid(dataset, number)


def dataset_warnings(config: Config) -> list[str]:
    """Return the warnings about a dataset in `runs`: of samples it lacks, and what is not kept."""
    if not is_plaid_dataset(config.runs):
        return []
    warnings = []
    if config.pattern == "*" and not is_simshard_dataset(config.runs):
        warnings += _missing_samples(config.runs, dataset_entries(config.runs))
    if config.splits and (names := _definitions_by_index(config.runs)):
        warnings.append(f"With new splits, the problem definitions are not kept: {listed(names)}.")
    return warnings


def _definitions_by_index(folder: Path) -> list[str]:
    """List the problem definitions, except the one that follows from the setting `problem`."""
    manifest = LocalStore(folder).current()
    follows = manifest and manifest.stored_schema and manifest.stored_schema.problem
    names = read_metadata(folder).problem_definitions
    return [name for name in names if not (follows and name == DEFAULT_PROBLEM)]


def _missing_samples(folder: Path, entries: list[Entry]) -> list[str]:
    """Return a warning for each split whose size is not the one in `infos.yaml`."""
    promised = read_yaml(folder / "infos.yaml").get("num_samples") or {}
    return [
        f"{folder / 'infos.yaml'} counts {count} samples in {split}, but {found} are there."
        for split, count in promised.items()
        if (found := sum(entry.split == str(split) for entry in entries)) != count
    ]


def inherited_metadata(config: Config, positions: Mapping[str, int]) -> Metadata:
    """Return the source's infos and problem definitions, with indices moved to `positions`.

    One quarantined run moves every later one up. With new splits, no definition holds any more.
    """
    metadata = read_metadata(config.runs)
    if config.splits or not metadata.problem_definitions:
        return Metadata(infos=metadata.infos)
    places: dict[str, tuple[str | None, int | None]]
    if is_simshard_dataset(config.runs):
        places = {run: (r["split"], r["position"]) for run, r in ParentSource(config).rows.items()}
    else:
        entries = dataset_entries(config.runs)
        places = {e.id: (e.split, int(e.member) if e.member else None) for e in entries}
    return metadata.renumbered({places[run]: positions[run] for run in places if run in positions})
