"""`simshard serve` and `simshard notify`."""
