"""Evaluates what OpenFOAM's macros and conditionals refer to, without running any code."""

import re
from typing import Any

from simshard.sources.formats.openfoam.text import Tokenizer

# A dictionary, or else the words, bracketed lists and arrays up to a semicolon.
Entries = dict[str, Any]

# The value of an entry that is set under a condition which only OpenFOAM can work out.
UNKNOWN = "#if"
_SWITCHES = dict.fromkeys(["true", "on", "yes", "y", "t", "any"], True) | dict.fromkeys(
    ["false", "off", "no", "n", "f", "none"], False
)


def lookup(macro: str, scopes: list[Entries]) -> Any:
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


def condition(directive: str, text: Tokenizer, scopes: list[Entries]) -> bool | None:
    """Read the condition of `#if`, `#elif` or `#ifeq`. It is None if only OpenFOAM can tell."""
    tokens = arguments(text, at_most=2 if directive == "#ifeq" else None)
    values = [_first_word(token, scopes) for token in tokens]
    if not values or None in values:
        return None
    if directive == "#ifeq":
        return values[0] == values[1] if len(values) == 2 else None
    return bool(values[0]) if isinstance(values[0], float) else _SWITCHES.get(str(values[0]))


def _first_word(token: str, scopes: list[Entries]) -> str | float | None:
    """Return a token, or the start of the entry that it names, as a number or a bare word."""
    found = lookup(token, scopes) if token.startswith("$") else [token]
    first = found[0] if found and isinstance(found, list) else None
    if not isinstance(first, str) or first[0] in "$#({[":
        return None
    try:
        return float(first)
    except ValueError:
        return first.strip('"')


def arguments(text: Tokenizer, at_most: int | None = None) -> list[str]:
    """Read the tokens up to the end of the line, and beyond it while a bracket is open."""
    tokens: list[str] = []
    depth = 0
    while depth or not (text.is_at_line_end or text.peek() in ")}" or len(tokens) == at_most):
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
        return {key: as_unknown(each) for key, each in entry.items()}
    return [UNKNOWN]
