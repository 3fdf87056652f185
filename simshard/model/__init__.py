"""Samples, manifests, configuration and errors."""
