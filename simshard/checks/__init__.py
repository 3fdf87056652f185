"""Checks samples, parameter tables and the configuration."""
