"""Turns a flow's arguments into its configuration and its run name.

A deployed flow is given the path of `simshard.yaml`, and reads it anew at each run.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from prefect.runtime import flow_run
from pydantic import Field

from simshard import tasks
from simshard.config.loader import load_config, output_named_in
from simshard.config.settings import Config, DatasetConfig
from simshard.model.errors import DamageError, SimshardError
from simshard.stages.dropped_settings import check_no_settings_dropped
from simshard.store.state.saved_settings import load_dataset_config

# In this variable `simshard serve` tells its flow runs each configuration's dataset, as JSON.
SERVED_VARIABLE = "_SIMSHARD_SERVED"

# The description is for the form in Prefect's UI.
DatasetPath = Annotated[
    Path,
    Field(description="The absolute path of the simshard.yaml, or of the dataset's folder."),
]


def load_unattended_config(file: Path) -> Config:
    """Load a configuration for a flow that nobody watches, with `finished: notify` as the default.

    Nobody is there to say that the runs have finished, so they must say it themselves.
    """
    with _announcing_failure(file):
        config = load_config(file)
    return config.unattended()


def check_ingest_arguments(config: object = None, *_: object, **__: object) -> None:
    """Raise if an ingest would silently drop saved settings. Other faults are left to the flow."""
    if isinstance(config, str | Path):
        with suppress(SimshardError, OSError):
            config = load_config(Path(config)).unattended()
    if isinstance(config, Config):
        with suppress(DamageError):
            check_no_settings_dropped(config)


def dataset_config_from(dataset: Path) -> DatasetConfig:
    """Load the settings of a dataset's folder or configuration file, announcing any failure."""
    with _announcing_failure(dataset):
        return load_dataset_config(dataset)


def run_namer(action: str) -> Callable[[], str]:
    """Return a function that names a flow run after the dataset's folder, as in `ingest wing`."""

    def name() -> str:
        given = flow_run.parameters.get("config") or flow_run.parameters["dataset"]
        output = given.output if isinstance(given, DatasetConfig) else _dataset_of(Path(given))
        return f"{action} {output.name}"

    return name


@contextmanager
def _announcing_failure(given: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        tasks.announce_failure(_dataset_of(given), error)
        raise


def _dataset_of(given: Path) -> Path:
    """Return the dataset's folder that a flow's argument stands for, even if it does not load.

    Otherwise the alerts on that dataset would miss the failure.
    """
    with suppress(SimshardError, OSError):
        return load_dataset_config(given).output
    served = json.loads(os.environ.get(SERVED_VARIABLE, "{}"))
    return Path(served.get(str(given)) or output_named_in(given) or given.resolve())
