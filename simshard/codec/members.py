"""Checks a member's bytes against the sample's description."""

from io import BufferedIOBase

from simshard.codec.checksums import checksum_of_next
from simshard.codec.description import MemberInfo, header_of
from simshard.model.errors import DamageError


def check_member(member: MemberInfo, content: BufferedIOBase) -> None:
    """Raise a `DamageError` unless the next bytes of `content` are the member's header and blocks.

    `content` gives the member after any decompression. It is read in small chunks, so a member of
    any size needs little memory.
    """
    start, header = content.tell(), header_of(member)
    is_intact = content.read(len(header)) == header and all(
        content.tell() == start + offset and checksum_of_next(content, size) == xxh3
        for offset, size, xxh3 in member["blocks"]
    )
    if not is_intact:
        raise DamageError(f'"{member["name"]}" does not match its checksum')
