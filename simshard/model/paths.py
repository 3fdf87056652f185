"""Local paths: those that users give, the cache's, and keeping them out of published texts."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from os import PathLike, environ, fspath
from pathlib import Path

from platformdirs import user_cache_path

from simshard.model.errors import UsageError

# `Path` turns the "//" of a URL into one slash. fsspec chains URLs with "::".
_URL = re.compile(r"(?:[\w+.-]+::)*([A-Za-z][\w+.-]+):(?:/|$)")
# How a path starts that is not relative to a run: from the root, a home, far above, or a drive.
# A slash before a short word alone, as in "m /s", is part of a unit.
_START = (
    r"(?:/(?=[^\s/])(?!\w{1,3}\b(?!\S*(?: \S+)?/))|(?<!:)//+\w|file:/|~(?:[a-z]\w*)?/"
    r"|\$\{?HOME\}?/|\.\./\.\./|[A-Z]:[\\/]|\\\\\w)"
)
# What it comes after: anything but the first part of a relative path, or else "\n" or "-I".
_BEFORE = r"""(?:(?<![\w/\\.*?)\]}~%"'-])(?<![a-z]>)|(?<=\\n)|(?<=(?<!\w)-[A-Za-z]))"""
# In quotes, a path may have spaces. Otherwise it goes on while the next word has a slash.
_LOCAL_PATH = re.compile(
    rf"""(?<="){_START}[^"\n]*|(?<='){_START}[^'\n]*"""
    rf"""|{_BEFORE}{_START}\S*(?:(?<![,;]) \S+[/\\]\S*)*(?<![.,;:)}}'"])"""
)
_WILDCARD_BEFORE_FOLDER = re.compile(r"[*?\[].*\w.*[/\\]")


def has_local_path(text: str) -> bool:
    """Return whether a text says where something is on this machine."""
    return _LOCAL_PATH.search(text) is not None


def may_name_a_folder(pattern: str) -> bool:
    """Return whether a pattern for files could say where something is on this machine.

    A wildcard at its start may stand for the root, as in `*/home/bob/junk`.
    """
    return has_local_path(pattern) or _WILDCARD_BEFORE_FOLDER.match(pattern) is not None


def without_local_paths(text: str) -> str:
    """Return a text as it may be published, with `<path>` for each local path."""
    return _LOCAL_PATH.sub("<path>", text)


def matches(path: Path, patterns: Iterable[str]) -> bool:
    """Return whether a pattern matches a relative path, or its last name."""
    return any(fnmatchcase(name, wanted) for wanted in patterns for name in (path.name, str(path)))


def is_excluded(path: Path, patterns: Sequence[str]) -> bool:
    """Return whether a pattern matches a relative path, or a folder on the way to it."""
    if not (patterns := [pattern.removesuffix("/") for pattern in patterns]):
        return False
    return any(matches(part, patterns) for part in (path, *path.parents[:-1]))


def local_path(path: str | PathLike[str], base: Path | None = None) -> Path:
    """Return the path as an absolute one, from `base` or the current folder, with `~` expanded.

    A URL is refused, since it would otherwise become a local folder with a name like `s3:`.
    """
    if url := _URL.match(fspath(path)):
        raise UsageError(
            f"{url[1]}:// is a URL, but this must be a local path. To put a dataset in a bucket, "
            "write it to a folder and use `simshard publish`. For a folder with that very name, "
            "give its absolute path."
        )
    return ((base or Path()) / Path(path).expanduser()).absolute()


def cache_folder() -> Path:
    """Return the folder for what simshard keeps only to save time."""
    return Path(environ.get("SIMSHARD_CACHE") or user_cache_path("simshard")).expanduser()


def is_url(path: object) -> bool:
    """Return whether `path` is a URL or a `pipe:` command, and so not a local folder."""
    return isinstance(path, str) and re.match(r"pipe:|([\w+.-]+::)*[\w+.-]+://", path) is not None


def chained_urls(url: str) -> list[str]:
    """Split a chain of fsspec's at each "::", except in the brackets of an IPv6 address."""
    return re.split(r"::(?![0-9a-fA-F:.]*\])", url)
