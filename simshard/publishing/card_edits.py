"""Merges a new card into the one that a repository or a folder has, keeping what people added.

simshard's text lies between two comments. The second lists a hash of each paragraph, which shows
any paragraph that somebody put between them. Such a paragraph moves to just after them.
"""

import re
from typing import Any

import yaml

from simshard.codec.checksums import checksum
from simshard.publishing.card import Card

_BEGIN = "<!-- simshard rewrites what follows at each publication. Add your text outside it. -->"
_END = "<!-- end of simshard's part: {} -->"
_OURS = re.compile(rf"{re.escape(_BEGIN)}(.*?){_END.format('([0-9a-f ]*)')}", re.S)
_HEADER = re.compile(r"\s*---\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.S)
_ENTRY_START = re.compile(r"^(?=[^\s#-])", re.M)


class _HeaderLoader(yaml.SafeLoader):
    """Leaves a date as text, so that a mistyped one does not spoil the header."""


_HeaderLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


class _Dumper(yaml.SafeDumper):
    """Writes no anchors, since those of two entries would have the same names."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def with_edits(card: Card, existing: bytes) -> bytes:
    """Return the text of `card`, with the keys and paragraphs that people added to `existing`."""
    return _merged(card, *_split(_text(existing))).encode()


def with_local_edits(card: Card, replaced: Card, existing: bytes) -> bytes:
    """Return the text of `card` for a dataset's folder, where it follows the card `replaced`.

    Bytes that are not UTF-8 are kept as they are.
    """
    keys, header, body = _split(_text(existing, "surrogateescape"))
    # The earlier version's licence is no person's choice.
    if keys.get("license") == replaced.header["license"] != card.header["license"]:
        keys["license"] = card.header["license"]
        header = _rewritten(header, keys)
    if not _OURS.search(body):
        # Without the comments, only its text tells which paragraphs are simshard's.
        ours = {*_paragraphs(card.body), *_paragraphs(replaced.body)}
        theirs = [paragraph for paragraph in _paragraphs(body) if paragraph not in ours]
        body = "\n\n".join([_BEGIN, _END.format(""), *theirs])
    return _merged(card, keys, header, body).encode(errors="surrogateescape")


def _merged(card: Card, old: dict[str, Any], header: str, body: str) -> str:
    """Put `card` into an existing one, which has the keys `old`, their text and a body."""
    if (merged := _merged_header(card.header, old)) != old:
        header = _rewritten(header, merged)
    before, added, after = body, [], ""
    if found := _OURS.search(body):
        before, after = body[: found.start()], body[found.end() :]
        added = [
            paragraph
            for paragraph in _paragraphs(found[1])
            if _hash(paragraph) not in found[2].split()
        ]
    end = _END.format(" ".join(map(_hash, _paragraphs(card.body))))
    parts = (part.strip("\n") for part in (header, before, _BEGIN, card.body, end, *added, after))
    return "\n\n".join(filter(None, parts)) + "\n"


def own_body(existing: bytes) -> str:
    """Return the paragraphs of a card that are still as simshard wrote them."""
    found = _OURS.search(_text(existing))
    hashes = found[2].split() if found else []
    return "\n\n".join(p for p in _paragraphs(found[1] if found else "") if _hash(p) in hashes)


def with_files_at(existing: bytes, url: str) -> bytes:
    """Return a card with `url` in front of the default configuration's paths that have none."""

    def moved(files: Any) -> Any:
        if isinstance(files, list):
            return list(map(moved, files))
        if isinstance(files, dict):
            return files | {"path": moved(files.get("path"))}
        return f"{url}/{files}" if isinstance(files, str) and "://" not in files else files

    keys, header, body = _split(_text(existing))
    for config in _default_configs(keys):
        config["data_files"] = moved(config.get("data_files"))
    return (_rewritten(header, keys) + body).encode()


def has_own_default(existing: bytes) -> bool:
    """Return whether a card that simshard never wrote names files for the default configuration."""
    keys, _, body = _split(_text(existing))
    return not _OURS.search(body) and any(
        config.keys() & {"data_files", "data_dir"} for config in _default_configs(keys)
    )


def splits_in_default(existing: bytes) -> set[str]:
    """Return the folders in `data/` that a card's default configuration takes files from."""
    keys, _, _ = _split(_text(existing))
    return set(re.findall(r"\bdata/([^/]+)/", str(_default_configs(keys))))


def _default_configs(keys: dict[str, Any]) -> list[dict[str, Any]]:
    configs = keys.get("configs")
    listed = configs if isinstance(configs, list) else [configs]
    return [config for config in listed if isinstance(config, dict) and _is_default(config)]


def _rewritten(header: str, keys: dict[str, Any]) -> str:
    """Return the text of a header with these keys. Those that stay keep their text and comments."""
    found = _HEADER.match(header)
    comments, *entries = _ENTRY_START.split((found and found[1]) or "")
    texts = {}
    for entry in entries:
        if (old := _keys_in(entry)) and old.items() <= keys.items():
            texts[next(iter(old))] = entry
        else:
            comments += "".join(re.findall(r"^#.*\n", entry, re.M))
    written = (
        texts.get(key) or yaml.dump({key: value}, Dumper=_Dumper, sort_keys=False)
        for key, value in keys.items()
    )
    return f"---\n{comments}{''.join(written)}---\n"


def _keys_in(text: str) -> dict[str, Any] | None:
    """Parse YAML, or return None if it is not a mapping."""
    try:
        keys = yaml.load(text, _HeaderLoader) or {}
    except (yaml.YAMLError, ValueError):
        return None
    return keys if isinstance(keys, dict) else None


def _is_default(config: dict[str, Any]) -> bool:
    return bool(config.get("config_name", "default") == "default")


def _text(card: bytes, errors: str = "replace") -> str:
    return card.decode("utf-8-sig", errors).replace("\r\n", "\n")


def _split(text: str) -> tuple[dict[str, Any], str, str]:
    """Split a card into its YAML header's keys, that header's text, and the body."""
    if (found := _HEADER.match(text)) and (keys := _keys_in(found[1] or "")) is not None:
        return keys, found[0].lstrip(), text[found.end() :]
    return {}, "", text


def _merged_header(ours: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    def entries(key: str) -> list[Any]:
        return list(old[key]) if isinstance(old.get(key), list) else [old.get(key)]

    def other_configs(key: str) -> list[Any]:
        named = (config for config in entries(key) if isinstance(config, dict))
        return [config for config in named if not _is_default(config)]

    merged = old | ours
    tags = [*ours.get("tags", ()), *filter(None, entries("tags"))]
    merged["tags"] = list(dict.fromkeys(map(str, tags)))
    merged["configs"] = ours["configs"] + other_configs("configs")
    if "dataset_info" in ours and (others := other_configs("dataset_info")):
        merged["dataset_info"] = [{"config_name": "default", **ours["dataset_info"]}, *others]
    # Where the dataset knows no id of the Hub's, a person's choice stands.
    if ours.get("license") in ("unknown", "other") and old.get("license", "unknown") != "unknown":
        merged["license"] = old["license"]
    if merged.get("viewer") is True:
        del merged["viewer"]
    return merged


def _paragraphs(text: str) -> list[str]:
    return [
        paragraph.strip("\n") for paragraph in re.split(r"\n[ \t]*\n", text) if paragraph.strip()
    ]


def _hash(paragraph: str) -> str:
    return checksum(paragraph.strip().encode(errors="surrogateescape"))[:8]
