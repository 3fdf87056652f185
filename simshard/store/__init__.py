"""A dataset's files: shards, indexes, the manifest, the commit and the history."""
