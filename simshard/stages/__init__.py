"""The pipeline's steps as plain, idempotent functions."""
