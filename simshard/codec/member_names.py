"""The names of a sample's members in the tar."""

import re
from collections import Counter
from functools import lru_cache

from simshard.codec.checksums import checksum_of_json

# A tar header holds 100 bytes of name.
MAX_MEMBER_NAME_LENGTH = 100 - len("sample_000000000.")
_ORDINARY = re.compile(r"(?!.*__)[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?")


@lru_cache(64)
def member_names(features: tuple[tuple[str, ...], ...], suffix: str) -> list[str]:
    """Name each of a sample's members, given the node names on the path to each.

    `docs/format.md` has the rules by which a name is escaped.
    """
    max_length = MAX_MEMBER_NAME_LENGTH - len(suffix)
    stems = ["__".join(names) for names in features]
    # webdataset lower-cases member names, so P and p must differ in more than case.
    uses = Counter(stem.lower() for stem in stems)
    repeats: Counter[tuple[str, ...]] = Counter()
    members = []
    for names, stem in zip(features, stems, strict=True):
        ordinary = 0 < len(stem) <= max_length and all(map(_ORDINARY.fullmatch, names))
        if not ordinary or uses[stem.lower()] > 1:
            # No ordinary name has a "~", so an escaped one cannot collide with it.
            mark = "~" + checksum_of_json([names, repeats[names]])[:16]
            readable = re.sub(r"[^A-Za-z0-9_-]", "_", stem)[len(mark) - max_length :]
            stem = readable.lstrip("_") + mark
            repeats[names] += 1
        members.append(stem + suffix)
    return members
