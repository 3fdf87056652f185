"""Parses OpenFOAM's dictionaries. Macros and directives are obeyed, and code is never run."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from simshard.sources.formats.openfoam.directives import (
    FoamEntries,
    arguments,
    as_unknown,
    condition,
    lookup,
    skip_branch,
)
from simshard.sources.formats.openfoam.text import WIDTHS, Tokenizer

_MAX_DEPTH = 32
_MAX_INCLUDES = 100
_MAX_ENTRY_LENGTH = 100_000
_CLOSING = {"(": ")", "[": "]"}
# What becomes of a key that is there already, by the word after `#inputMode`.
_INPUT_MODES = {"overwrite": "overwrite", "protect": "keep", "warn": "keep", "error": "keep"}
# The same for one entry, by the directive before it.
_ENTRY_MODES = {"#merge": "merge", "#overwrite": "overwrite", "#default": "keep", "#warn": "keep"}
# The conditions that OpenFOAM's own file `setConstraintTypes` gives the patches of these types.
_CONSTRAINTS = "cyclic cyclicAMI cyclicACMI cyclicSlip empty symmetry symmetryPlane wedge overset"


class Skipped(NamedTuple):
    """A directive that could not be obeyed."""

    text: str
    # The entries before it in its dictionary, if it is the user's and so may have replaced them.
    earlier: FoamEntries


class Parser:
    """Parses the entries of one file.

    `include` opens a file that it names, if that is there. It is given the name, and the text that
    spells that name out, or None if macros made it.
    """

    def __init__(self, include: Callable[[str, Tokenizer | None], Tokenizer | None]) -> None:
        self.skipped: list[Skipped] = []
        self._include, self._includes = include, 0
        self._mode = "merge"
        # For each conditional that is open, whether it is known that this branch applies.
        self._branches: list[bool] = []

    def entries(
        self, text: Tokenizer, scopes: list[FoamEntries], end: str, depth: int
    ) -> FoamEntries:
        """Add the entries up to the token `end`, or "" for the file's end, to the last scope."""
        while (key := text.take(may_end=not end)) != end:
            if depth > _MAX_DEPTH:
                raise text.damaged(f"it is nested more than {_MAX_DEPTH} deep")
            if key == "}" and not end:
                # OpenFOAM reads no further either.
                if text.peek() not in "};":
                    self.skipped.append(Skipped('what follows a "}" that closes nothing', {}))
                break
            if key in _ENTRY_MODES:
                self._entry(text.take(), text, scopes, _ENTRY_MODES[key], depth)
            elif key.startswith("#"):
                self._directive(key, text, scopes, depth)
            elif key.startswith("$") and isinstance(found := lookup(key, scopes), dict):
                _merge(scopes[-1], self._if_known(found), self._mode)
            elif key.startswith("$") and text.peek() == ";":
                self.skipped.append(Skipped(key, {}))
            elif key != ";":
                self._entry(key, text, scopes, self._mode, depth)
        return scopes[-1]

    def _entry(
        self, key: str, text: Tokenizer, scopes: list[FoamEntries], mode: str, depth: int
    ) -> None:
        while text.data[text.position : text.position + 1] == b"(" and key[0].isalpha():
            text.take()
            key += f"({' '.join(map(str, self._items(text, scopes, ')', depth + 1)))})"
        known = scopes[-1].get(key)
        if text.peek() == "{":
            text.take()
            inner = dict(known) if isinstance(known, dict) and mode == "merge" else {}
            value = self.entries(text, [*scopes, inner], "}", depth + 1)
        else:
            items = self._items(text, scopes, ";", depth + 1)
            value = self._if_known(items[0] if items and isinstance(items[0], dict) else items)
        if known is None or mode != "keep":
            scopes[-1][key] = value

    def _if_known(self, entry: Any) -> Any:
        return entry if all(self._branches) else as_unknown(entry)

    def _directive(self, key: str, text: Tokenizer, scopes: list[FoamEntries], depth: int) -> None:
        if key in ("#if", "#ifeq", "#elif", "#else", "#endif"):
            self._conditional(key, text, scopes)
        elif key in ("#include", "#includeIfPresent", "#sinclude"):
            self._included(key, text, scopes, depth)
        elif key == "#inputMode" and all(self._branches):
            self._mode = _INPUT_MODES.get(text.take().rstrip(";"), "merge")
        elif key == "#remove":
            self._remove(arguments(text, at_most=1), scopes[-1])
        elif key == "#codeStream":
            text.expect("{")
            self._items(text, scopes, "}", depth + 1)
            self.skipped.append(Skipped(key, dict(scopes[-1])))
        elif text.is_at_line_end and not key.startswith("#include"):
            self.skipped.append(Skipped(key, {}))
        elif (rest := " ".join(arguments(text, 1 if key == "#includeEtc" else None))).endswith(
            '/setConstraintTypes"'
        ):
            types = {name: {"type": [name]} for name in _CONSTRAINTS.split()}
            _merge(scopes[-1], self._if_known(types), self._mode)
        elif key != "#message":
            self.skipped.append(Skipped(f"{key} {rest}".strip()[:100], {}))

    def _conditional(self, key: str, text: Tokenizer, scopes: list[FoamEntries]) -> None:
        """Go to the branch that applies. If that is unknown, all are read, and set `UNKNOWN`."""
        if key in ("#if", "#ifeq"):
            holds: bool | None = False
            while key != "#endif" and holds is False:
                holds = key == "#else" or condition(key, text, scopes)
                key = skip_branch(text) if holds is False else key
            self._branches += [] if key == "#endif" else [bool(holds)]
        elif not self._branches:
            raise text.damaged(f"{key} has no #if before it")
        elif key == "#endif" or self._branches[-1]:
            while key != "#endif":
                key = skip_branch(text)
            self._branches.pop()
        elif key == "#elif":
            arguments(text)

    def _included(self, key: str, text: Tokenizer, scopes: list[FoamEntries], depth: int) -> None:
        written = text.take().strip('"')
        self._includes += 1
        if self._includes > _MAX_INCLUDES:
            raise text.damaged("its includes go in a circle")

        def expanded(macro: re.Match[str]) -> str:
            found = lookup(macro[0], scopes)
            return str(found[0]).strip('"') if found and isinstance(found, list) else macro[0]

        name = re.sub(r"\$\w+|\$\{[^}]*\}", expanded, written)
        if included := self._include(name, text if name == written else None):
            self.entries(included, scopes, "", depth + 1)
        elif key == "#include" or "$" in re.sub(r"\$\{?FOAM_CASE", "", name):
            self.skipped.append(Skipped(f'{key} "{name}"', dict(scopes[-1])))

    def _remove(self, names: list[str], own: FoamEntries) -> None:
        for name in names:
            if "/" in name and not name.startswith('"'):
                self.skipped.append(Skipped(f"#remove {name}", dict(own)))
            pattern = name[1:-1] if name.startswith('"') else re.escape(name)
            for key in [key for key in own if key == name or re.fullmatch(pattern, key)]:
                removed = own.pop(key)
                own |= {} if all(self._branches) else {key: as_unknown(removed)}

    def _items(self, text: Tokenizer, scopes: list[FoamEntries], end: str, depth: int) -> list[Any]:
        items: list[Any] = []
        while (token := text.take()) != end:
            if depth > _MAX_DEPTH or (end == ";" and len(items) > _MAX_ENTRY_LENGTH):
                raise text.damaged("an entry is too long, or nested too deep")
            kind = token[5:-1] if token.startswith("List<") else None
            if kind in WIDTHS:
                items.append(text.numbers(kind, is_field=kind != "label"))
            elif kind == "bool" and text.binary:
                size = text.count()
                items.append(text.raw(size) if size else b"")
            elif token in _CLOSING:
                items.append(self._items(text, scopes, _CLOSING[token], depth + 1))
            elif token == "{" and items and str(items[-1]).startswith("#"):
                items.append(self._items(text, scopes, "}", depth + 1))
            elif token == "{":
                items.append(self._braces(text, scopes, items, depth + 1))
            elif token.startswith("$") and (found := lookup(token, scopes)) is not None:
                items += (
                    found[: _MAX_ENTRY_LENGTH + 1 - len(items)]
                    if isinstance(found, list)
                    else [found]
                )
            else:
                items.append(token)
        return items

    def _braces(
        self, text: Tokenizer, scopes: list[FoamEntries], before: list[Any], depth: int
    ) -> Any:
        """Parse what is in braces: the repeated item of a list like `3{0}`, or a dictionary."""
        if before and isinstance(before[-1], str) and before[-1].isdecimal():
            return self._items(text, scopes, "}", depth)
        return self.entries(text, [*scopes, {}], "}", depth)


def _merge(target: FoamEntries, entries: FoamEntries, mode: str) -> None:
    """Add entries to a dictionary, by the input mode for those that it has already."""
    for key, entry in entries.items():
        if mode == "keep" and key in target:
            continue
        if mode == "merge" and isinstance(entry, dict) and isinstance(target.get(key), dict):
            _merge(merged := dict(target[key]), entry, mode)
            entry = merged
        target[key] = entry
