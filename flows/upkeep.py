"""The flows that audit and compact a dataset."""

from pathlib import Path

from simshard import tasks
from simshard.flows.arguments import DatasetPath, dataset_config_from
from simshard.flows.calling import dataset_flow
from simshard.flows.publication import publish_if_asked
from simshard.model.reports import Audit, Compaction, DatasetStatus
from simshard.stages.commit import dataset_status
from simshard.store.local import LocalStore
from simshard.writing.workspace import workspace


@dataset_flow(
    "audit", "Checks every byte of the dataset against its checksum, and fails on damage."
)
def audit(dataset: DatasetPath) -> Audit | DatasetStatus:
    """Check every byte against its checksum, and fail if there is damage.

    Parameters
    ----------
    dataset : Path
        The dataset's folder, or its configuration file.

    Returns
    -------
    Audit or DatasetStatus
        What was checked, or only the status if a configuration's dataset has no version yet.

    Examples
    --------
    Check a dataset, and print the version that was found whole:

        from simshard import flows

        print(flows.audit("simshard.yaml").version)
    """
    config = dataset_config_from(dataset)
    with tasks.monitored(config.output, ["verify"]) as monitor:
        if empty := _status_if_empty(config.output):
            return monitor.conclude(empty, idle=True, headline="no version yet")
        result = tasks.audit(config, dataset if dataset.is_file() else None)
        result.check()
        return monitor.conclude(result)


@dataset_flow(
    "compact", "Merges small shards, prunes old versions, and publishes if that is configured."
)
def compact(dataset: DatasetPath) -> Compaction | DatasetStatus:
    """Merge small shards, prune old versions, and publish the result if that is configured.

    Parameters
    ----------
    dataset : Path
        The dataset's configuration file, or its folder to use the settings of the last ingest.

    Returns
    -------
    Compaction or DatasetStatus
        What was merged and pruned, or the status if a configuration's dataset has no version yet.

    Examples
    --------
    Compact by the keys `shard_size` and `retention`:

        from simshard import flows

        print(flows.compact("simshard.yaml").freed_bytes)
    """
    config = dataset_config_from(dataset)
    with tasks.monitored(config.output, ["write", "verify"]) as monitor:
        if empty := _status_if_empty(config.output):
            return monitor.conclude(empty, idle=True, headline="no version yet")
        with workspace(config) as executor:
            merging = tasks.plan_merge(config)
            written = tasks.fan_out(tasks.write, merging.plans, executor)
            verified = tasks.fan_out(tasks.verify, written, executor)
            result = tasks.commit_merge(config, merging, verified)
        # Publishing is also what prunes a bucket.
        publication = publish_if_asked(config) if verified or config.bucket else None
        return monitor.conclude(result, publication)


def _status_if_empty(output: Path) -> DatasetStatus | None:
    """Return the status of a dataset that has no version yet, and None if it has one.

    A folder that neither `serve` nor an ingest has begun is an error: it is most likely mistyped.
    """
    folder = LocalStore(output)
    if not folder.private.is_dir():
        folder.committed()
    status = DatasetStatus(**dataset_status(output))
    return None if status.version else status
