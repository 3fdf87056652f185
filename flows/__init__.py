"""The Prefect flows, which set the order of the tasks."""

from simshard.flows.ingestion import ingest
from simshard.flows.publication import publish
from simshard.flows.upkeep import audit, compact

__all__ = ["audit", "compact", "ingest", "publish"]
