"""The names of a sample's members in the tar."""

import re
from collections import Counter
from functools import lru_cache

from simshard.codec.checksums import checksum_of_json
from simshard.model.errors import SampleError

# A tar header holds 100 bytes of name.
_MAX_NAME_LENGTH = 100 - len("sample_000000000.")
_ORDINARY = re.compile(r"(?!.*__)[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?")


@lru_cache(64)
def member_names(features: tuple[tuple[str, ...], ...], suffix: str) -> list[str]:
    """Name each of a sample's members, given the node names on the path to each.

    `docs/format.md` has the rules by which a name is escaped.
    """
    max_length = _MAX_NAME_LENGTH - len(suffix)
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


def check_extra_name(name: object) -> None:
    """Raise `SampleError` unless a sample of trees can have an extra of this name."""
    pattern = rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,{_MAX_NAME_LENGTH - 1}}}"
    if not isinstance(name, str) or not re.fullmatch(pattern, name):
        raise SampleError(
            f"the extra {name!r} needs a name of up to {_MAX_NAME_LENGTH} ASCII letters, "
            "digits, '_', '.' or '-'"
        )


def check_member_name(name: object) -> None:
    """Raise `SampleError` unless a keyed sample can have a member of this name."""
    if not (isinstance(name, str) and name.isprintable() and re.fullmatch(r"(?!__)[^/]+", name)):
        raise SampleError(
            f"{name!r} cannot name a member. Use printable text such as u.npy, without a slash"
        )


def check_key(key: str) -> None:
    """Raise `SampleError` unless WebDataset would read this key back from its members' names."""
    *folders, last = key.split("/")
    if "." in last:
        raise SampleError(
            f'the key "{key}" has a dot, where WebDataset would end it. Use another character'
        )
    is_inside = not key.startswith("/") and ".." not in folders
    # Readers pass over names that begin with two underscores.
    is_read = last and not any(name.startswith("__") for name in (*folders[:1], last))
    if not (key.isprintable() and is_inside and is_read):
        raise SampleError(
            f"{key!r} cannot be a key. Use printable text that is a relative path, without .. "
            "and without __ at the start of a name"
        )


def split_name(path: str) -> tuple[str, str] | None:
    """Return the key and the member's name in a tar's file name, or None if it is no member.

    WebDataset's rule is that the key ends at the first dot after the last slash.
    """
    folder, slash, name = path.rpartition("/")
    stem, _, member = name.partition(".")
    return (folder + slash + stem, member) if stem and member else None
