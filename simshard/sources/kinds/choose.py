"""Chooses the kind of source that a configuration describes."""

from simshard.config.settings import Config
from simshard.model.errors import UsageError
from simshard.sources.custom import is_generator
from simshard.sources.kinds.dataset import DatasetSource, is_plaid_dataset
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.kinds.parent import ParentSource, is_simshard_dataset
from simshard.sources.kinds.shards import ShardSource, holds_shards
from simshard.sources.kinds.source import Source
from simshard.sources.kinds.stacked import StackedSource
from simshard.sources.kinds.yielded import YieldedSource


def open_source(config: Config) -> Source:
    """Return the source of the configuration's runs. No code of the user's is run for that."""
    if is_simshard_dataset(config.runs):
        return ParentSource(config)
    if config.where:
        raise UsageError(
            f"where: it filters the catalog of a simshard dataset, and {config.runs} is none. "
            "Ingest it first, or leave runs out with exclude."
        )
    if is_plaid_dataset(config.runs):
        return DatasetSource(config)
    if holds_shards(config):
        return ShardSource(config)
    if config.reader and is_generator(config.reader):
        return YieldedSource(config)
    if config.samples and config.samples.are_many:
        return StackedSource(config)
    return FolderSource(config)
