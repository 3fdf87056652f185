"""Publishes a dataset to the Hugging Face Hub, with its card."""
