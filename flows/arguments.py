"""Turns a flow's arguments into its configuration and its run name.

A deployed flow is given the path of `simshard.yaml`, and reads it anew at each run.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prefect.runtime import flow_run

from simshard import tasks
from simshard.config.loader import load_config
from simshard.config.operation import Finished
from simshard.config.settings import Config, DatasetConfig
from simshard.model.errors import SimshardError
from simshard.store.state.saved_settings import load_dataset_config


def load_unattended_config(file: Path) -> Config:
    """Load a configuration for a flow that nobody watches, with `finished: notify` as the default.

    Nobody is there to say that the runs have finished, so they must say it themselves.
    """
    with tasks.announcing_failure(file):
        config = load_config(file)
    return config.model_copy(update={"finished": config.finished or Finished()})


def dataset_config_from(dataset: Path) -> DatasetConfig:
    """Load the settings of a dataset's folder or configuration file, announcing any failure."""
    with tasks.announcing_failure(dataset):
        return load_dataset_config(dataset)


def run_namer(action: str) -> Callable[[], str]:
    """Return a function that names a flow run after the dataset's folder, as in `ingest wing`."""

    def name() -> str:
        given = flow_run.parameters.get("config") or flow_run.parameters["dataset"]
        with suppress(SimshardError):
            given = given if isinstance(given, DatasetConfig) else load_dataset_config(Path(given))
        return (
            f"{action} {(given.output if isinstance(given, DatasetConfig) else Path(given)).name}"
        )

    return name
