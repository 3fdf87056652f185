"""Reads a PLAID dataset, in any backend, as a source of runs."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from simshard.codec.blocks import Spool
from simshard.config.loader import read_yaml
from simshard.config.settings import Config
from simshard.model.errors import NEEDS_PLAID, UsageError
from simshard.model.manifest import Metadata, check_split_name, split_order
from simshard.model.sample import Sample
from simshard.sources.entries import Entry, Run, Stamp, run_id, stamp_of
from simshard.sources.kinds.folder import FolderSource, chosen_from
from simshard.sources.read import Reading
from simshard.store.catalog.table import read_catalog
from simshard.store.flattened import flattened_splits, is_flattened
from simshard.store.local import LocalStore
from simshard.store.lookup import Lookup
from simshard.store.names import sample_key
from simshard.store.plaid_files import read_metadata
from simshard.store.streaming import load_in_steps


def is_plaid_dataset(folder: Path) -> bool:
    """Return whether the folder has PLAID's `infos.yaml` and `data/`."""
    return (folder / "infos.yaml").is_file() and (folder / "data").is_dir()


def _backend(folder: Path) -> str:
    backend = read_yaml(folder / "infos.yaml").get("storage_backend", "cgns")
    if backend not in ("cgns", "zarr", "hf_datasets", "webdataset"):
        raise UsageError(f"{folder} is a PLAID dataset in the unknown backend {backend!r}.")
    if backend in ("zarr", "hf_datasets") and find_spec("plaid") is None:
        raise UsageError(f"{folder} is in PLAID's {backend} backend. {NEEDS_PLAID}")
    return "simshard" if backend == "webdataset" and not is_flattened(folder) else str(backend)


def dataset_entries(folder: Path) -> list[Entry]:
    """Return an entry for every sample, in order, with the training splits first."""
    backend = _backend(folder)
    if backend == "simshard":
        return _own_entries(LocalStore(folder))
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
        mark=data.mark + constants.mark, nbytes=data.nbytes // max(len(entries), 1)
    )
    return [entry._replace(path=folder, stamp=stamp) for entry in entries]


def _index(path: Path) -> str | None:
    digits = path.name.removeprefix("sample_")
    return digits if digits.isdecimal() else None


def _own_entries(folder: LocalStore) -> list[Entry]:
    columns = ["run", "split", "position", "checksum", "nbytes"]
    rows = read_catalog(folder, folder.manifest().shards, columns).to_pylist()
    unique = len({row["run"] for row in rows}) == len(rows)
    return [
        Entry(
            row["run"] if unique else f"{row['split']}/{sample_key(row['position'])}",
            folder.root,
            row["split"],
            str(row["position"]),
            stamp=Stamp(row["checksum"], row["nbytes"], 0, 0),
        )
        for row in sorted(rows, key=lambda row: split_order(row["split"]))
    ]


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
        entries = dataset_entries(self._folder)
        return [entry for entry in entries if fnmatchcase(entry.name, self.config.pattern)]

    def read(self, run: Run, notes: list[str], spool: Spool) -> Reading:
        if self._backend == "cgns":
            return super().read(run, notes, spool)
        sample = self._sample(str(run["split"]), int(str(run["member"])), spool)
        return chosen_from(sample, self.config, notes, spool)

    def changed(self, runs: list[Run]) -> set[str]:
        return super().changed(runs) if self._backend == "cgns" else set()

    def _open(self, split: str) -> Any:
        if self._backend == "simshard":
            location = LocalStore(self._folder)
            return Lookup(location, location.manifest().splits[split])
        if self._backend == "webdataset":
            return flattened_splits(self._folder)[split]
        from plaid.storage import init_from_disk

        datasets, converters = init_from_disk(self._folder, [split])
        return datasets[split], converters[split]

    def _sample(self, split: str, number: int, spool: Spool) -> Any:
        opened = self._split(split)
        if self._backend == "simshard":
            (sample,) = opened.each([number], partial(load_in_steps, spool=spool))
            return sample
        if self._backend == "webdataset":
            return Sample(opened.trees(number))
        dataset, converter = opened
        return converter.to_plaid(dataset, number)


def missing_samples(folder: Path, entries: list[Entry]) -> list[str]:
    """Return a warning for each split whose size is not the one in `infos.yaml`."""
    promised = read_yaml(folder / "infos.yaml").get("num_samples") or {}
    return [
        f"{folder / 'infos.yaml'} counts {count} samples in {split}, but {found} are there."
        for split, count in promised.items()
        if (found := sum(entry.split == str(split) for entry in entries)) != count
    ]


def plaid_metadata(folder: Path, positions: Mapping[str, int]) -> Metadata:
    """Return the infos and problem definitions, with sample indices moved to `positions`.

    One quarantined run moves every later one up.
    """
    moves = {
        (entry.split, int(entry.member) if entry.member else None): positions[entry.id]
        for entry in dataset_entries(folder)
        if entry.id in positions
    }
    return read_metadata(folder).renumbered(moves)
