"""The order of an ingest's tasks. It imports no Prefect, so tests and benchmarks run it too."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from simshard.config.settings import Config
from simshard.execution.executors import Executor
from simshard.model.errors import OutOfMemoryError, retrying
from simshard.model.handoffs import (
    Discovery,
    IngestCounts,
    IngestOptions,
    Part,
    RunBatch,
    Screening,
    VerifiedShard,
    WrittenShard,
)
from simshard.model.reports import IngestReport
from simshard.sources.mirror.index import mirrored
from simshard.stages.commit import commit_wave, finish
from simshard.stages.discover import discover
from simshard.stages.generate import generate, set_aside
from simshard.stages.screen import screen
from simshard.stages.validate import validate
from simshard.stages.verify import verify
from simshard.stages.write import write


def run_stages(
    tasks: "Tasks", config: Config, options: IngestOptions, executor: Executor
) -> IngestReport:
    """Take the runs through every stage up to the commit. The caller holds the workspace."""
    with mirrored(config, is_writer=True) as indexed:
        return _run_stages(tasks, indexed, options, executor)


def _run_stages(
    tasks: "Tasks", config: Config, options: IngestOptions, executor: Executor
) -> IngestReport:
    discovery = tasks.discover(config, options)
    counts = _run_waves(tasks, config, discovery, executor, IngestCounts())
    if counts.newly_held and config.parameters:
        # Only now is it known which runs were purged. Their samples may have corrected rows to get.
        again = tasks.discover(config, IngestOptions(unattended=options.unattended))
        if again.pending:
            counts = _run_waves(tasks, config, again, executor, counts)
    return finish(config, discovery, counts)


def _run_waves(
    tasks: "Tasks", config: Config, discovery: Discovery, executor: Executor, counts: IngestCounts
) -> IngestCounts:
    """Read, screen, write and commit the discovered runs, and add their outcomes to `counts`."""
    waves = tasks.validate(config, discovery, executor)
    for number, wave in enumerate(waves, 1):
        parts = tasks.fan_out(tasks.generate, wave, executor, config)
        while True:
            screening = tasks.screen(config, discovery, parts, counts)
            try:
                written = tasks.fan_out(tasks.write, screening.plans, executor)
                verified = tasks.fan_out(tasks.verify, written, executor)
                break
            except OutOfMemoryError as error:
                # The wave is planned again, without the run that does not fit.
                set_aside(parts, error)
        counts = tasks.commit(config, discovery, screening, verified, waves[number:])
    return counts


def _generate_once(batch: RunBatch, executor: Executor, config: Config) -> Part:
    return generate(config, batch, executor, last_try=True)


def _verify_with_retries(written: WrittenShard, executor: Executor) -> VerifiedShard:
    return retrying(lambda: verify(written, executor), delays=(0, 0))


def _in_threads(
    stage: Callable[..., Any], inputs: Sequence[Any], executor: Executor, *rest: Any
) -> list[Any]:
    if not executor.has_worker_processes:
        return [stage(item, executor, *rest) for item in inputs]
    with ThreadPoolExecutor(executor.workers) as threads:
        return list(threads.map(lambda item: stage(item, executor, *rest), inputs))


@dataclass(frozen=True)
class Tasks:
    """What runs each stage: a Prefect task in the flow, and by default the plain function."""

    discover: Callable[..., Discovery] = discover
    validate: Callable[..., list[list[RunBatch]]] = validate
    generate: Callable[..., Part] = _generate_once
    screen: Callable[..., Screening] = screen
    write: Callable[..., WrittenShard] = write
    verify: Callable[..., VerifiedShard] = _verify_with_retries
    commit: Callable[..., IngestCounts] = commit_wave
    fan_out: Callable[..., list[Any]] = _in_threads
