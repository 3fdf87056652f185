"""Gives each URL a path, so that code which works on paths also serves runs at a URL.

The path is `ROOT/simshard-url/SCHEME/BUCKET/KEY`. In a configuration `ROOT` is `/`, and nothing is
there. While a command runs, `ROOT` is the folder of a mirror. The URL follows from either.
"""

import re
from os import PathLike, fspath
from pathlib import Path
from urllib.parse import quote, unquote

TOP = "simshard-url"
# The roots that exist now. They are known by name, since one may have a space in it.
scratch_roots: list[str] = []

_SEPARATOR = f"/{TOP}/"
# fsspec's chains may come before the path, or after it: `zip://runs::s3://lab/runs.zip`.
_URL = re.compile(r"((?:[\w+.-]+::)*[\w+.-]+:///?)((?:\[[0-9a-fA-F:.]*\])?.*?)(::.*)?", re.S)
_CREDENTIALS = re.compile(r"://[^/]*:[^/]*@|https?://[^/]*@|\?", re.I)


def path_for(url: str) -> Path:
    """Return the path that stands for a URL, or raise `ValueError`."""
    # No message quotes the URL, which may hold a password.
    if not (found := _URL.fullmatch(url)):
        raise ValueError("give a local path, or a URL such as s3://BUCKET/PREFIX")
    if _CREDENTIALS.search(url):
        raise ValueError(
            "the URL has a password or a query, and would be saved with the dataset. Give "
            "credentials in the environment, or in the store's own configuration"
        )
    before, inner, after = found[1], found[2].rstrip("/"), found[3] or ""
    if inner and not is_plain(inner):
        raise ValueError('the path in the URL has an empty part, a "." or a ".."')
    return Path("/", TOP, quote(f"{before}|{after}", safe=""), inner)


def is_plain(name: str) -> bool:
    """Return whether a relative name can be that of a file, and stays below its folder."""
    parts = name.encode(errors="surrogatepass").split(b"/")
    return "\0" not in name and all(p not in (b"", b".", b"..") and len(p) < 256 for p in parts)


def url_of(path: str | PathLike[str]) -> str | None:
    """Return the URL that a path stands for, or None if it is an ordinary one."""
    head, _, inner = fspath(path).partition(_SEPARATOR)[2].partition("/")
    before, bar, after = unquote(head).partition("|")
    return f"{before}{inner}{after}" if bar else None


def as_typed(path: Path) -> str:
    """Return a path as a configuration has it: its URL, if it stands for one."""
    return url_of(path) or str(path)


def under(root: Path, path: Path) -> Path:
    """Return the path below `root` for the same URL. An ordinary path stays as it is."""
    return root / TOP / str(path).partition(_SEPARATOR)[2] if url_of(path) else path


def with_urls(text: str) -> str:
    """Return a text with its URL in place of each path that stands for one."""
    if _SEPARATOR not in text:
        return text
    roots = "|".join([*map(re.escape, scratch_roots), r"[^\s'\"(]*"])
    path = rf"(?:{roots})({_SEPARATOR}[^\s'\"]*)"
    return re.sub(path, lambda found: url_of(found[1]) or found[0], text)


def put_urls_in(error: BaseException) -> None:
    """Apply `with_urls` to an error's message."""
    error.args = tuple(with_urls(arg) if isinstance(arg, str) else arg for arg in error.args)
    for key in ("filename", "question"):
        if isinstance(text := getattr(error, key, None), str | Path) and url_of(text):
            setattr(error, key, with_urls(str(text)))
