"""Prefect flows: the order of the tasks."""

from simshard.flows.ingestion import ingest
from simshard.flows.publication import publish

__all__ = ["ingest", "publish"]
