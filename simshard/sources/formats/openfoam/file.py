"""Parses OpenFOAM's dictionaries. Macros and includes are followed, and code is never run."""

import gzip
import re
from pathlib import Path
from typing import Any

from simshard.codec.compression import GZIP_ERRORS
from simshard.model.errors import SampleError
from simshard.sources.formats.openfoam.text import WIDTHS, Tokenizer

# A dictionary, or else the words, bracketed lists and arrays up to a semicolon.
Entries = dict[str, Any]

_MAX_DEPTH = 32
_MAX_INCLUDES = 100
_MAX_ENTRY_LENGTH = 100_000
_CLOSING = {"(": ")", "[": "]"}


def file_at(path: Path) -> Path | None:
    """Return `path` or its `.gz` form, whichever exists, or else None."""
    return next((each for each in (path, Path(f"{path}.gz")) if each.is_file()), None)


def word(entries: Entries, key: str) -> str:
    """Return the first word of an entry without its quotes, or "" if there is none."""
    value = entries.get(key)
    return str(value[0]).strip('"') if value and isinstance(value, list) else ""


class FoamFile:
    """An OpenFOAM file that has been read up to the end of its header."""

    def __init__(self, text: Tokenizer, path: Path, header: Entries | None = None) -> None:
        self.text, self._path, self._includes = text, path, 0
        self.header = header or {}
        self.has_conditionals = False  # which are skipped, so that their last branch wins
        if text.peek() == "FoamFile":
            text.take()
            text.expect("{")
            self.header = self._entries(text, [{}], "}", 0)
        self.kind = word(self.header, "class")
        text.set_format(word(self.header, "format"), word(self.header, "arch"))

    @classmethod
    def open(cls, path: Path, name: str) -> "FoamFile":
        """Read a file, which may be compressed. Errors call it `name`."""
        data = path.read_bytes()
        try:
            data = gzip.decompress(data) if path.suffix == ".gz" else data
        except GZIP_ERRORS as error:
            raise SampleError(f"{name} is cut short or damaged: {error}") from error
        if not data.strip():
            raise SampleError(f"{name} is empty")
        return cls(Tokenizer(data, name), path)

    def blocks(self) -> list["FoamFile"]:
        """Return the processors' files inside a collated one. Often only the first has a header."""
        header = {key[5:]: value for key, value in self.header.items() if key.startswith("data.")}
        header.setdefault("arch", self.header.get("arch"))
        blocks: list[FoamFile] = []
        while token := self.text.peek():
            if not token.isdecimal():
                self.text.take()
                continue
            size = self.text.count()
            data = self.text.raw(size) if size or self.text.peek() == "(" else b""
            text = Tokenizer(data, f"{self.text.name} (processor {len(blocks)})")
            blocks.append(FoamFile(text, self._path, blocks[0].header if blocks else header))
        return blocks

    def dictionary(self) -> Entries:
        """Parse the rest of the file as a dictionary."""
        return self._entries(self.text, [{}], "", 0)

    def named_list(self) -> Entries:
        """Parse a list like `2 (inlet {...} outlet {...})`, as patches and zones are written."""
        if self.text.peek() != "(" and not self.text.count():
            return {}
        self.text.expect("(")
        return self._entries(self.text, [{}], ")", 0)

    def _entries(self, text: Tokenizer, scopes: list[Entries], end: str, depth: int) -> Entries:
        own = scopes[-1]
        while (key := text.take(may_end=not end)) != end:
            if depth > _MAX_DEPTH:
                raise text.damaged(f"it is nested more than {_MAX_DEPTH} deep")
            if key.startswith("#"):
                self._directive(key, text, scopes, depth)
            elif key.startswith("$") and isinstance(found := _lookup(key, scopes), dict):
                own |= found
            elif key != ";":
                while text.data[text.position : text.position + 1] == b"(" and key[0].isalpha():
                    text.take()
                    key += f"({' '.join(map(str, self._items(text, scopes, ')', depth + 1)))})"
                if text.peek() == "{":
                    text.take()
                    known = own.get(key)
                    inner = dict(known) if isinstance(known, dict) else {}
                    own[key] = self._entries(text, [*scopes, inner], "}", depth + 1)
                else:
                    items = self._items(text, scopes, ";", depth + 1)
                    own[key] = items[0] if items and isinstance(items[0], dict) else items
        return own

    def _directive(self, key: str, text: Tokenizer, scopes: list[Entries], depth: int) -> None:
        if key in ("#include", "#includeIfPresent", "#sinclude"):
            name = text.take().strip('"')
            case = next((p for p in self._path.parents if (p / "system").is_dir()), Path())
            name = re.sub(r"^(<case>|\$\{?FOAM_CASE\}?)", lambda _: str(case), name)
            name = re.sub(r"^<(system|constant)>", lambda found: f"{case}/{found[1]}", name)
            self._includes += 1
            if self._includes > _MAX_INCLUDES:
                raise text.damaged("its includes go in a circle")
            # What a missing file would define stays unknown, and is reported where it is used.
            if path := file_at(self._path.parent / name):
                self._entries(FoamFile.open(path, name).text, scopes, "", depth + 1)
        else:
            self.has_conditionals |= key in ("#if", "#ifeq")
            line = text.data.find(b"\n", text.position)
            text.position = line if line >= 0 else len(text.data)

    def _items(self, text: Tokenizer, scopes: list[Entries], end: str, depth: int) -> list[Any]:
        items: list[Any] = []
        while (token := text.take()) != end:
            if depth > _MAX_DEPTH or (end == ";" and len(items) > _MAX_ENTRY_LENGTH):
                raise text.damaged("an entry is too long, or nested too deep")
            kind = token[5:-1] if token.startswith("List<") else None
            if kind in WIDTHS:
                items.append(text.numbers(kind))
            elif kind == "bool" and text.binary:
                size = text.count()
                items.append(text.raw(size) if size else b"")
            elif token in _CLOSING:
                items.append(self._items(text, scopes, _CLOSING[token], depth + 1))
            elif token == "{" and items and str(items[-1]).startswith("#"):
                items.append(self._items(text, scopes, "}", depth + 1))
            elif token == "{":
                items.append(self._braces(text, scopes, items, depth + 1))
            elif token.startswith("$") and (found := _lookup(token, scopes)) is not None:
                items += (
                    found[: _MAX_ENTRY_LENGTH + 1 - len(items)]
                    if isinstance(found, list)
                    else [found]
                )
            else:
                items.append(token)
        return items

    def _braces(self, text: Tokenizer, scopes: list[Entries], before: list[Any], depth: int) -> Any:
        """Parse what is in braces: the repeated item of a list like `3{0}`, or a dictionary."""
        if before and isinstance(before[-1], str) and before[-1].isdecimal():
            return self._items(text, scopes, "}", depth)
        return self._entries(text, [*scopes, {}], "}", depth)


def _lookup(macro: str, scopes: list[Entries]) -> Any:
    name = macro[1:].strip("{}")
    paths = [[name], [part for part in re.split(r"[./:!]+", name) if part]]
    for scope in scopes[:1] if name[:1] in (":", "/", "!") else reversed(scopes):
        for path in paths:
            found: Any = scope
            for part in path:
                found = found.get(part) if isinstance(found, dict) else None
            if path and found is not None:
                return found
    return None
