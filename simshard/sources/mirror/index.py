"""Turns a configuration with URLs into one whose paths lead into an index of their files."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from simshard.codec.checksums import checksum_of_json
from simshard.config.settings import Config
from simshard.model.errors import UsageError
from simshard.model.urls import as_typed, url_of
from simshard.sources.kinds.dataset import is_plaid_dataset
from simshard.sources.kinds.shards import holds_shards
from simshard.sources.mirror.dataset_cache import DatasetCache
from simshard.sources.mirror.folders import Mirror
from simshard.store.local import LocalStore


def with_listing(config: Config) -> Config:
    """Return the configuration with a listing of its URLs. One that it has already is kept."""
    if config.mirror or not config.url_paths:
        return config
    from simshard.sources.mirror.listing import Listing

    return config.in_mirror(Mirror(Path("/"), Listing(config.url_paths), _cache(config, False)))


@contextmanager
def mirrored(config: Config, is_writer: bool = False) -> Iterator[Config]:
    """Yield the configuration by which runs and tables at a URL can be found like local ones.

    The dataset's writer has the mirror in the dataset: workers on other machines see it there, its
    paths are the same for an ingest that resumes, and the next writer deletes what a crash leaves.
    """
    config = with_listing(config)
    if not config.mirror or config.mirror.root != Path("/"):
        yield config
        return
    with ExitStack() as stack:
        if is_writer:
            name = checksum_of_json(as_typed(config.runs))[:8]
            # A writer begins by deleting every `next*`.
            root = LocalStore(config.output).staging / f"next-fetched-{name}"
            stack.callback(shutil.rmtree, root, ignore_errors=True)
        else:
            root = Path(stack.enter_context(TemporaryDirectory(prefix="simshard-"))).resolve()
        mirror = stack.enter_context(Mirror(root, config.mirror.listing, _cache(config, is_writer)))
        mirror.add_placeholders(mirror.listing.files)
        config = config.in_mirror(mirror)
        if url_of(config.runs):
            _check_holds_runs(config)
        yield config


def _cache(config: Config, is_writer: bool) -> DatasetCache:
    return DatasetCache(LocalStore(config.output).private / "fetched", is_writer)


def _check_holds_runs(config: Config) -> None:
    if is_plaid_dataset(config.runs) or (config.runs / ".simshard").is_dir():
        raise UsageError(
            f"{config.runs} is a dataset, and only a solver's files are ingested from a URL. "
            "Download it, as with `simshard download`, and give its folder as runs."
        )
    if holds_shards(config):
        raise UsageError(
            f"{config.runs} has WebDataset shards, and only a solver's files are ingested from a "
            "URL. Download them first, or read them where they are with simshard.open_dataset."
        )
