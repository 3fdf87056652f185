"""Implements `simshard download`."""

import re
from pathlib import Path

from simshard.maintenance.partial_download import download_part
from simshard.model.errors import UsageError
from simshard.model.manifest import Record
from simshard.model.wording import counted, format_bytes, listed
from simshard.reading.streams import open_published
from simshard.store.local import LocalStore


class Download(Record):
    """The result of `simshard download`."""

    source: str
    source_version: int
    path: Path
    num_samples: dict[str, int]
    nbytes: int


def run_download(
    repo: str,
    path: Path,
    splits: list[str],
    features: list[str],
    overwrite: bool,
    version: int | None = None,
) -> Download:
    """Copy a published dataset, or the given splits and features of it, into a folder."""
    remote, manifest = open_published(repo, version)
    folder = LocalStore(path)
    split_ids = _split_ids(splits, manifest.num_samples) if splits else None
    try:
        download_part(remote, manifest, folder, split_ids, features, overwrite)
    except KeyError as error:
        raise UsageError(f"--feature: {error.args[0]}") from None
    except UsageError as error:
        raise UsageError(str(error).replace("overwrite=True", "--overwrite")) from None
    copy = folder.manifest()
    return Download(
        source=remote.name,
        source_version=manifest.version,
        path=folder.root,
        num_samples=copy.num_samples,
        nbytes=sum(file.size for file in copy.files),
    )


def _split_ids(options: list[str], sizes: dict[str, int]) -> dict[str, list[int]]:
    """Parse `--split` options, such as `train:0-9,12`, into the positions for each split."""
    chosen: dict[str, dict[int, None]] = {}
    for option in options:
        name, colon, ranges = option.partition(":")
        if name not in sizes:
            raise UsageError(f'--split: there is no split "{name}"; there are {listed(sizes, 30)}.')
        positions = chosen.setdefault(name, {})
        if not colon:
            positions |= dict.fromkeys(range(sizes[name]))
        for part in ranges.split(",") if colon else ():
            found = re.fullmatch(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", part)
            first, last = (int(found[1]), int(found[2] or found[1])) if found else (1, 0)
            if not first <= last < sizes[name]:
                raise UsageError(
                    f"--split {option}: give positions from 0, as in {name}:0-9,12. "
                    f"{name} has {counted(sizes[name], 'sample')}."
                )
            positions |= dict.fromkeys(range(first, last + 1))
    return {name: list(positions) for name, positions in chosen.items()}


def download_lines(result: Download) -> list[str]:
    """Return a download's result as text."""
    splits = listed(f"{name}: {count:,}" for name, count in result.num_samples.items())
    return [
        f"{result.path} holds {counted(sum(result.num_samples.values()), 'sample')} ({splits}; "
        f"{format_bytes(result.nbytes)}) of {result.source}, version {result.source_version}. "
        "All match their checksums."
    ]
