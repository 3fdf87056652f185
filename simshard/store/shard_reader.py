"""Old names, until their callers have moved."""

from typing import Any

from simshard.store import stored_sample
from simshard.store.shard_bytes import ShardBytes
from simshard.store.stored_sample import naming_damage, sample_label  # noqa: F401


class StoredSample(stored_sample.StoredSample):
    def __init__(self, data: Any, entry: Any, verify: bool = True) -> None:
        super().__init__(data if isinstance(data, ShardBytes) else ShardBytes(data), entry, verify)

    def fetch(self) -> Any:
        return self.extras()
