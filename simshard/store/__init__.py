"""The on-disk format: codec, shards, indexes, catalog and versions."""
