"""Notices the keys and run ids that repeat among the samples of `save_to_disk`."""

from collections import defaultdict

from simshard.model.errors import SampleError
from simshard.model.wording import counted, listed
from simshard.store.catalog.rows import Row, is_keyed, own_key_of


class Repeats:
    """The keys and run ids of the samples so far."""

    def __init__(self) -> None:
        self._keys: dict[str, set[str]] = defaultdict(set)  # by split
        self._split_of: dict[str, str] = {}  # by run
        self._repeated: dict[str, None] = {}

    def add(self, row: Row) -> None:
        """Note a sample, or raise `SampleError` if its split has its key already."""
        run, split = row["run"], row["split"]
        if keyed := is_keyed(row):
            if (key := own_key_of(row)) in self._keys[split]:
                raise SampleError(f'{split}: two samples have the key "{key}". Give each its own.')
            self._keys[split].add(key)
        # Keys and plain numbers often start again in each split.
        may_recur = keyed or run.isdecimal()
        if run in self._split_of and (self._split_of[run] == split or not may_recur):
            self._repeated[run] = None
        self._split_of[run] = split

    @property
    def warning(self) -> str | None:
        """The warning for the run ids that repeat, if any do."""
        if not self._repeated:
            return None
        return (
            f"Several samples have the same run id, for {counted(len(self._repeated), 'id')}: "
            f"{listed(self._repeated, 3)}. All are stored, but `join` and `simshard remove` cannot "
            "tell them apart. Set each sample's `run`."
        )
