"""Finished runs in; a verified, committed and published dataset out."""

from prefect import flow

from simshard import tasks
from simshard.model.config import Config
from simshard.model.handoffs import IngestReport, Tally
from simshard.stages.commit import report
from simshard.stages.workspace import workspace


@flow(name="simshard-ingest", flow_run_name="ingest {config.output.name}", persist_result=False)
def ingest(config: Config) -> IngestReport:
    """Add the runs that are new or changed, and publish if a Hub repository is configured."""
    tally = Tally()
    with workspace(config) as executor:
        discovery = tasks.discover(config)
        for wave in tasks.validate(config, discovery, executor.workers):
            parts = tasks.fan_out(tasks.generate, wave, executor, config)
            screening = tasks.screen(config, discovery, parts, tally)
            written = tasks.fan_out(tasks.write, screening.plans, executor)
            verified = tasks.fan_out(tasks.verify, written, executor)
            tally = tasks.commit(config, screening, verified)
        result = report(config, tally)
    publication = tasks.publish(config.output, config.hub) if config.hub else None
    return result.model_copy(update={"publication": publication})
