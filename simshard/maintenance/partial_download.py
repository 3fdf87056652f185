"""Copies some samples or features of a remote dataset into a new, smaller one."""

import sys
from collections.abc import Iterable
from copy import copy

from simshard.config.settings import Sharding
from simshard.execution import progress
from simshard.execution.executors import Executor
from simshard.maintenance.download import download, unfinished
from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest
from simshard.reading.problem import for_features, for_splits
from simshard.reading.streams import SplitIds, open_streams
from simshard.remote.store import RemoteStore
from simshard.store.cache import Cache
from simshard.store.catalog.contents import dataset_contents
from simshard.store.local import LocalStore
from simshard.writing.save import save


def download_part(
    remote: RemoteStore,
    manifest: Manifest,
    folder: LocalStore,
    split_ids: SplitIds | None,
    features: Iterable[str] | None,
    overwrite: bool,
) -> None:
    """Copy the chosen samples and features into a folder, or everything if none is chosen.

    The problem definitions follow the samples and features that are kept.
    """
    if split_ids is None and not features:
        download(remote, manifest, folder, overwrite)
        return
    # What an interrupted call had fetched is not fetched again.
    resumable = copy(remote)
    resumable.cache = Cache(unfinished(folder), sys.maxsize)
    streams = open_streams(resumable, manifest, split_ids, features)
    if not streams:
        raise UsageError("No split is chosen. Leave split_ids out to download them all.")
    moves = {(name, old): new for name, s in streams.items() for new, old in enumerate(s.ids)}
    progress.expect("generate", sum(map(len, streams.values())), "samples")
    members = dataset_contents(manifest).members
    # An extra of such a name has no dtype in the contents.
    is_gzip = any(name.endswith(".npy.gz") and forms for name, forms in members.items())
    limits = Sharding(layout=manifest.layout, compression="gzip" if is_gzip else "none")
    metadata = manifest.metadata.renumbered(moves)
    definitions = for_splits(metadata.problem_definitions, streams)
    # All streams have the same paths.
    one = next(iter(streams.values()))
    present = {path for name in streams for path in manifest.splits[name].contents.nodes}
    known, kept = one.split.node_types, present & (one.paths or present)
    if kept != known.keys():
        definitions = for_features(definitions, known, kept)
    metadata = metadata.model_copy(update={"problem_definitions": definitions})
    save(folder, streams, metadata, limits, Executor(), overwrite, inherited=manifest.stored_schema)
