"""Reads ordinary WebDataset shards, which have no manifest, index or checksums."""
