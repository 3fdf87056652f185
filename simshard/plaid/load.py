"""`init_from_disk`, with PLAID's arguments."""

from collections.abc import Iterable
from os import PathLike

from simshard.plaid.converter import Converter
from simshard.reading.dataset import open_dataset
from simshard.reading.split import Split


def init_from_disk(
    local_dir: str | PathLike[str], splits: Iterable[str] | None = None
) -> tuple[dict[str, Split], dict[str, Converter]]:
    """The splits of a dataset, or the named ones, and a converter for each."""
    dataset = open_dataset(local_dir)
    names = [splits] if isinstance(splits, str) else splits
    chosen = {name: dataset[name] for name in (dataset if names is None else names)}
    return chosen, {name: Converter(split) for name, split in chosen.items()}
