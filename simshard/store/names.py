"""What samples, members and shard files are called."""

import re
from collections import Counter
from functools import lru_cache

from simshard.store.files import checksum_of_json

# A tar header holds 100 bytes of name.
LONGEST_MEMBER_NAME = 100 - len("sample_000000000.")
_ORDINARY = re.compile(r"(?!.*__)[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?")
_SHARD_FILE = re.compile(
    r"(data|index)/([^/]+)/(\2-\d{3,}/)?\2-\d{6,}-[0-9a-f]{16}\.(tar|json|parquet)"
)


def sample_key(serial: int) -> str:
    return f"sample_{serial:09d}"


def serial_of(key: str) -> int:
    return int(key.removeprefix("sample_"))


@lru_cache(64)
def member_names(features: tuple[tuple[str, ...], ...], ending: str) -> list[str]:
    """A name for each of one sample's members, given the node names on the path to each."""
    longest = LONGEST_MEMBER_NAME - len(ending)
    stems = ["__".join(names) for names in features]
    # webdataset lower-cases member names, so P and p must differ in more than case.
    uses = Counter(stem.lower() for stem in stems)
    repeats: Counter[tuple[str, ...]] = Counter()
    members = []
    for names, stem in zip(features, stems, strict=True):
        ordinary = 0 < len(stem) <= longest and all(map(_ORDINARY.fullmatch, names))
        if not ordinary or uses[stem.lower()] > 1:
            # No ordinary name has a "~", so an escaped one cannot collide with it.
            mark = "~" + checksum_of_json([names, repeats[names]])[:16]
            readable = re.sub(r"[^A-Za-z0-9_-]", "_", stem)[len(mark) - longest :]
            stem = readable.lstrip("_") + mark
            repeats[names] += 1
        members.append(stem + ending)
    return members


def shard_file(split: str, number: int, xxh3: str, suffix: str) -> str:
    """The Hub allows 10,000 entries in a folder, so later shards go into one for each thousand.
    Sorted paths are still in order."""
    folder, flat = (f"data/{split}", 9000) if suffix == "tar" else (f"index/{split}", 4000)
    if number >= flat:
        folder += f"/{split}-{number // 1000:03d}"
    return f"{folder}/{split}-{number:06d}-{xxh3[:16]}.{suffix}"


def single_tar(split: str) -> str:
    return f"data/{split}.tar"


def is_single_tar(path: str) -> bool:
    """Unlike every other stored file, it keeps its name when its content changes."""
    return path.count("/") == 1


def is_shard_file(path: str) -> bool:
    """Whether simshard gave this file its name. No other file is ever moved or deleted."""
    return _SHARD_FILE.fullmatch(path) is not None
