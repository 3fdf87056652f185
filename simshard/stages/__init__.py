"""The stages of an ingest, as plain functions that can safely be run again."""
