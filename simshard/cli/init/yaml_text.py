"""Writes values as YAML on one line, so that a user's text stays text."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

import yaml

from simshard.model.paths import is_url
from simshard.model.urls import url_of
from simshard.model.wording import escape_control_chars, printable


def inline(value: Any, key: str, home: Path) -> str:
    """Return the value of a setting as YAML on one line."""
    if key == "series" and isinstance(value, dict) and list(value) == ["*"]:
        return str(value["*"])
    if key == "samples" and value == {}:
        return "one"
    if isinstance(value, dict):
        # Below these keys come the user's own names, which may be `file` or `series`.
        is_named = key in ("types", "openfoam", "schema", "lists")
        items = (
            f"{quoted(name)}: {inline(own, '' if is_named else name, home)}"
            for name, own in value.items()
        )
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(inline(own, key, home) for own in value)}]"
    if not isinstance(value, str):
        return json.dumps(value)
    return quoted(shown_path(value, home) if key in ("file", "runs") else value)


def quoted(text: str) -> str:
    """Return `text` as a one-line YAML value that can only be read as that text."""
    if re.fullmatch(r"[A-Za-z_.][\w./-]*", text, re.A) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def one_line(text: str) -> str:
    """Return text that stays within a comment of YAML."""
    line = " ".join(escape_control_chars(printable(text)).split())
    return "".join(char if char.isprintable() else "?" for char in line)


def shown_path(path: Path | str, home: Path) -> str:
    """Return a path relative to the configuration if it is near, or else as it is."""
    if is_url(path) or url_of(path):
        return url_of(path) or str(path)
    relative = os.path.relpath(path, home)
    if relative.startswith("../.."):
        return str(path)
    return f"./{relative}" if relative.startswith("~") else relative
