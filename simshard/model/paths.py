"""Paths that users give for local files and folders, and the folder of the cache."""

import re
from os import PathLike, environ, fspath
from pathlib import Path

from platformdirs import user_cache_path

from simshard.model.errors import UsageError

# `Path` turns the "//" of a URL into one slash. fsspec chains URLs with "::".
_URL = re.compile(r"(?:[\w+.-]+::)*([A-Za-z][\w+.-]+):(?:/|$)")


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
