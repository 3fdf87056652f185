"""The names of a sample's members in the tar."""

import re
from collections import Counter
from functools import lru_cache

from simshard.codec.checksums import checksum_of_json

# A tar header holds 100 bytes of name.
MAX_MEMBER_NAME_LENGTH = 100 - len("sample_000000000.")
_ORDINARY = re.compile(r"(?!.*__)[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?")


@lru_cache(64)
def member_names(features: tuple[tuple[str, ...], ...], ending: str) -> list[str]:
    """A name for each of one sample's members, given the node names on the path to each."""
    longest = MAX_MEMBER_NAME_LENGTH - len(ending)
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
