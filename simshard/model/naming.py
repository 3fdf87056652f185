"""Makes names fit CGNS: up to 32 ASCII characters, no slash, and none twice in a node."""

import hashlib
import re
import unicodedata
from functools import lru_cache

from simshard.model.tree import Node, as_characters, as_text, child, text_node
from simshard.model.wording import printable

COMPONENT = re.compile(r"(.+?)((?:_[0-9]){0,2})", re.S)
MAX_NAME_LENGTH = 32
# A column `Cd` of `post_processing` gives `Cd_history`, and `instant_Cd` at each step.
HISTORY, INSTANT = "_history", "instant_"
CLOCK = f"_Time{HISTORY}"  # the end of the name of a table's times
_NAMED_BY_USERS = ("DataArray_t", "Zone_t", "ZoneSubRegion_t")
_FORBIDDEN = re.compile(r"[/\x00-\x1f\x7f]|^ | $|^\.+$")


@lru_cache(maxsize=4096)
def cgns_name(name: str) -> str:
    """Return a name that CGNS can hold.

    A long name keeps its start and its component's number, around a hash of the whole.
    """
    safe = _FORBIDDEN.sub("_", "".join(map(_in_ascii, unicodedata.normalize("NFKD", name)))) or "_"
    if len(safe) <= MAX_NAME_LENGTH or not (parts := COMPONENT.fullmatch(safe)):
        return safe
    stem, component = parts.groups()
    mark = "~" + hashlib.sha256(stem.encode()).hexdigest()[:4]
    return stem[: MAX_NAME_LENGTH - len(mark) - len(component)] + mark + component


def _in_ascii(character: str) -> str:
    """Spell a character in ASCII: a Greek letter by its name, most others by their number."""
    if character.isascii():
        return character
    if unicodedata.combining(character):
        return ""
    words = unicodedata.name(character, "").replace("LAMDA", "LAMBDA").split()
    if words[:1] == ["GREEK"]:
        return words[-1].title() if "CAPITAL" in words else words[-1].lower()
    return "deg" if character == "\N{DEGREE SIGN}" else f"u{ord(character):04x}"


def with_cgns_names(node: Node) -> Node:
    """Return a copy of the tree with names that fit. `OriginalName` keeps any that changed."""
    own_name, value, nodes, label = node
    copies = [with_cgns_names(below) for below in nodes]
    # Names that need no change are served first, and CGNS's own nodes before any array.
    taken = set()
    for below in sorted(copies, key=lambda n: (cgns_name(n[0]) != n[0], n[3] in _NAMED_BY_USERS)):
        name, repeat = cgns_name(below[0]), 1
        while name in taken:
            repeat += 1
            name = cgns_name(f"{below[0]}~{repeat}")
        taken.add(name)
        if name != below[0]:
            if not child(below, "OriginalName"):
                below[2].append(text_node("OriginalName", printable(below[0])))
            below[0] = name
    if own_name == "BCRegionName":
        value = as_characters(cgns_name(as_text(value)))
    return [own_name, value, copies, label]


def parameter_name(name: str) -> str:
    """Return the name under which a parameter is stored in `Global`.

    It stays as typed wherever a path can hold it, since it also names a column of the catalog.
    """
    if name in ("Time", "ReaderNotes"):  # `Global` has these itself
        return f"{name}~2"
    return cgns_name(name) if "/" in name or len(name) > MAX_NAME_LENGTH else name


def as_label(name: str) -> str:
    """Return the letters and digits of a file's name, with `_` between its words."""
    return "_".join(re.findall(r"[^\W_]+", name))
