"""The tasks that lead from finished runs to shard plans."""

from prefect import get_run_logger

from simshard.config.settings import Config
from simshard.execution import progress
from simshard.execution.executors import Executor
from simshard.model.handoffs import (
    Discovery,
    IngestCounts,
    IngestOptions,
    Part,
    RunBatch,
    Screening,
)
from simshard.model.wording import format_bytes
from simshard.stages.discover import discover as discover_runs
from simshard.stages.generate import generate as generate_part
from simshard.stages.screen import screen as screen_parts
from simshard.stages.validate import validate as validate_settings
from simshard.tasks.policy import is_last_try, stage


@stage("discover")
def discover(config: Config, options: IngestOptions) -> Discovery:
    """Find the runs that are finished, and new or changed, or with `reread` outdated."""
    discovery = discover_runs(config, options)
    counts = discovery.found, discovery.pending, discovery.waiting
    get_run_logger().info("%d runs: %d new or changed, and %d not finished", *counts)
    progress.expect("generate", discovery.pending, "runs")
    return discovery


@stage("validate")
def validate(config: Config, discovery: Discovery, executor: Executor) -> list[list[RunBatch]]:
    """Check the settings, and divide the pending runs into waves of batches."""
    waves = validate_settings(config, discovery, executor)
    get_run_logger().info("Batches in each wave: %s", [len(wave) for wave in waves])
    return waves


@stage("generate {batch.name}")
def generate(batch: RunBatch, executor: Executor, config: Config) -> Part:
    """Read and encode one batch of runs into a part."""
    part = generate_part(config, batch, executor, is_last_try())
    get_run_logger().info(
        "Read %d of %d runs, %s", part.num_samples, batch.num_runs, format_bytes(part.nbytes)
    )
    progress.advance("generate", batch.num_runs)
    return part


@stage("screen")
def screen(
    config: Config, discovery: Discovery, parts: list[Part], before: IngestCounts
) -> Screening:
    """Decide which runs of a wave pass, and plan their shards."""
    screening = screen_parts(config, discovery, parts, before)
    log, counts = get_run_logger(), screening.counts
    log.info("So far %d runs passed and %d failed", counts.passed, counts.failed)
    for warning in [*counts.warnings, *screening.change.drift]:
        log.warning("%s", warning)
    for name in ("write", "verify"):
        progress.expect(name, len(screening.plans), "shards")
    return screening
