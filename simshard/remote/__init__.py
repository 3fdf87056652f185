"""Datasets elsewhere: reading them over a network, and publication to the Hugging Face Hub."""
