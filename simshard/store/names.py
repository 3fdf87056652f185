"""The names of samples and of shard files."""

import re

_SHARD_FILE = re.compile(
    r"(data|index)/([^/]+)/(\2-\d{3,}/)?\2-\d{6,}-[0-9a-f]{16}\.(tar|json|parquet)"
)


def sample_key(serial: int) -> str:
    """Return the WebDataset key of a split's sample with this serial number."""
    return f"sample_{serial:09d}"


def description_name(key: str, is_keyed: bool) -> str:
    """Return the name of a sample's description in the tar, given its `sample_key`.

    A keyed sample's is no member: WebDataset's readers pass over a name like `__name__`.
    """
    return f"__{key}__" if is_keyed else f"{key}.json"


def serial_of(key: str) -> int:
    """Return the serial number in a sample's key."""
    return int(key.removeprefix("sample_"))


def shard_file(split: str, number: int, xxh3: str, suffix: str) -> str:
    """Return the path in the dataset of a shard's tar, index or catalog.

    The Hub allows 10,000 entries in a folder, so later shards go into a folder for each thousand.
    Sorted paths are still in order.
    """
    folder, flat = (f"data/{split}", 9000) if suffix == "tar" else (f"index/{split}", 4000)
    if number >= flat:
        folder += f"/{split}-{number // 1000:03d}"
    return f"{folder}/{split}-{number:06d}-{xxh3[:16]}.{suffix}"


def single_tar(split: str) -> str:
    """Return the path of a split's only tar, in the single layout."""
    return f"data/{split}.tar"


def is_single_tar(path: str) -> bool:
    """Return whether this is a split's only tar, whose name does not follow its content."""
    return path.count("/") == 1


def is_shard_file(path: str) -> bool:
    """Return whether simshard gave this file its name. No other is ever moved or deleted."""
    return _SHARD_FILE.fullmatch(path) is not None
