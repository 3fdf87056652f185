"""Evaluates what OpenFOAM's macros and conditionals refer to, without running any code."""

import re
from typing import Any

from simshard.sources.formats.openfoam.text import Tokenizer
from simshard.sources.formats.text_numbers import float_or_none

# A dictionary, or else the words, bracketed lists and arrays up to a semicolon.
FoamEntries = dict[str, Any]

# The value of an entry that is set under a condition which only OpenFOAM can work out.
UNKNOWN = "#if"
_SWITCHES = dict.fromkeys(["true", "on", "yes", "y", "t", "any"], True) | dict.fromkeys(
    ["false", "off", "no", "n", "f", "none"], False
)


def lookup(macro: str, scopes: list[FoamEntries]) -> Any:
    """Return the entry that a macro such as `$U` or `${../inlet/value}` names, or None."""
    name = macro[1:].strip("{}")
    paths = [[name], [part for part in re.split(r"[./:!]+", name) if part]]
    if name[:1] in (":", "/", "!"):
        scopes = scopes[:1]
    elif dots := re.match(r"(\.\./)+|\.+", name):
        levels = dots[0].count("/") if "/" in dots[0] else len(dots[0]) - 1
        scopes = scopes[: max(len(scopes) - levels, 0)][-1:]
    for scope in reversed(scopes):
        for path in paths:
            found: Any = scope
            for part in path:
                found = found.get(part) if isinstance(found, dict) else None
            if path and found is not None:
                return found
    return None


def condition(directive: str, text: Tokenizer, scopes: list[FoamEntries]) -> bool | None:
    """Read the condition of `#if`, `#elif` or `#ifeq`. It is None if only OpenFOAM can tell."""
    tokens = arguments(text, at_most=2 if directive == "#ifeq" else None)
    words = [word for token in tokens if (word := _first_word(token, scopes)) is not None]
    if len(words) < len(tokens) or len(words) < 1 + (directive == "#ifeq"):
        return None
    first, last = float_or_none(words[0]), float_or_none(words[-1])
    if directive != "#ifeq":
        return _SWITCHES.get(words[0]) if first is None else abs(first) > 0.5
    # OpenFOAM's versions differ on whether 1 equals 1.0.
    return (
        None
        if words[0] != words[1] and first is not None and first == last
        else words[0] == words[1]
    )


def _first_word(token: str, scopes: list[FoamEntries]) -> str | None:
    """Return a token, or the start of the entry that it names, without quotes."""
    found = lookup(token, scopes) if token.startswith("$") else [token]
    first = found[0] if found and isinstance(found, list) else None
    return first.strip('"') if isinstance(first, str) and first[0] not in "$#({[" else None


def arguments(text: Tokenizer, at_most: int | None = None) -> list[str]:
    """Read the tokens from the next to the end of its line, and on while a bracket is open."""
    tokens: list[str] = []
    depth = 0
    while (
        depth
        or not tokens
        or not (text.is_at_line_end or text.peek() in ")}" or len(tokens) == at_most)
    ):
        tokens.append(token := text.take())
        depth += (token in "({") - (token in ")}")
    return tokens


def skip_branch(text: Tokenizer) -> str:
    """Skip to the `#elif`, `#else` or `#endif` that ends a branch, and return that."""
    depth = 0
    while (token := text.take()) not in ("#elif", "#else", "#endif") or depth:
        depth += (token in ("#if", "#ifeq")) - (token == "#endif")
    return token


def as_unknown(entry: Any) -> Any:
    """Return an entry with every value in it replaced by `UNKNOWN`."""
    if isinstance(entry, dict):
        return {key: as_unknown(inner) for key, inner in entry.items()}
    return [UNKNOWN]
