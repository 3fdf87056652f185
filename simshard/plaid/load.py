"""`init_from_disk`, with PLAID's arguments."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from simshard.model.sample import Sample
from simshard.reading.dataset import open_dataset
from simshard.reading.split import Split


class Converter:
    """Gives a split's samples as PLAID's own, exactly as they were written."""

    def to_plaid(self, dataset: Split, idx: int, features: Iterable[str] | None = None) -> Any:
        return dataset.read(idx, features or None).to_plaid()

    def sample_to_plaid(self, sample: Sample) -> Any:
        return sample.to_plaid()


def init_from_disk(
    local_dir: str | PathLike[str], splits: Iterable[str] | None = None
) -> tuple[dict[str, Split], dict[str, Converter]]:
    """The splits of a dataset, or the named ones, and a converter for each."""
    dataset = open_dataset(local_dir)
    chosen = {name: dataset[name] for name in (dataset if splits is None else splits)}
    return chosen, {name: Converter() for name in chosen}
