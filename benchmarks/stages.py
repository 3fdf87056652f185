"""An ingest's stages, with the same workers and no Prefect."""

from pathlib import Path

from simshard.config.settings import Config
from simshard.flows.order import Tasks, run_stages
from simshard.model.handoffs import IngestOptions
from simshard.writing.workspace import workspace


def ingest_without_prefect(runs: str | Path, output: str | Path, **settings: object) -> None:
    config = Config.model_validate({"runs": runs, "output": output, **settings})
    with workspace(config) as executor:
        run_stages(Tasks(), config, IngestOptions(), executor)
