"""Publishes a dataset to the Hugging Face Hub or to a bucket, and writes its card."""
