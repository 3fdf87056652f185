"""An ingest's stages, with the same workers and no Prefect."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.handoffs import IngestCounts
from simshard.stages.commit import commit_wave
from simshard.stages.discover import discover
from simshard.stages.generate import generate
from simshard.stages.screen import screen
from simshard.stages.validate import validate
from simshard.writing.read_back import write_and_verify
from simshard.writing.workspace import workspace


def ingest_without_prefect(runs: str | Path, output: str | Path) -> None:
    config, counts = Config.model_validate({"runs": runs, "output": output}), IngestCounts()
    with workspace(config) as executor, ThreadPoolExecutor(executor.workers) as threads:
        discovery = discover(config)
        waves = validate(config, discovery, executor)
        for number, wave in enumerate(waves, 1):
            parts = threads.map(partial(generate, config, executor=executor, last_try=True), wave)
            screening = screen(config, discovery, list(parts), counts)
            verified = threads.map(partial(executor.run, write_and_verify), screening.plans)
            counts = commit_wave(config, discovery, screening, list(verified), waves[number:])
