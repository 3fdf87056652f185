"""The Prefect server that commands use, `simshard serve` and `simshard notify`."""
