"""Tells, without opening a result, which other files a run needs, and whether it is as it was read.

A fingerprint names the list of its run's links by a checksum, and the list is saved under that name
before anything records the fingerprint. So a lost list can only make a run look changed.
"""

import json
import os
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import quote, unquote

from simshard.codec.checksums import to_json
from simshard.sources.entries import (
    Run,
    Stamp,
    file_names,
    links_key,
    own_checksum,
    paths_of,
    with_links,
)
from simshard.sources.links import joined_stamp, key_of, located, stamp_of_link
from simshard.stages.part_table import RunResult
from simshard.stages.stored_runs import RunRecords
from simshard.store.local import LocalStore
from simshard.store.state.small_files import IDENTITIES, LINKS

_WITHOUT_LINKS = (
    *(".npy", ".npz", ".stl", ".tar", ".vti", ".vtk", ".vtp", ".vtr", ".vts", ".vtu"),
    *(".csv", ".json", ".log", ".txt", ".yaml"),
)
# In `IDENTITIES`, it begins the entry of a run whose files were only looked at after their reading.
UNPROVEN = "+"
_NEVER_PROVEN = "nothing records which other files it links to, and whether those have changed."
_OTHER_LINKS = "a file that it links to may have changed since it was read."
_OTHER_FILES = "its files were copied, replaced or given other permissions since they were read."


def save_links(folder: LocalStore, lists: Iterable[list[str]]) -> None:
    """Save each list of links that the dataset does not have yet."""
    for names in lists:
        # Quoted, since a file's name need not be valid text.
        file, quoted = LINKS.named(key_of(names)), [quote(os.fsencode(name)) for name in names]
        if file.problem(folder) or file.read(folder) != quoted:
            file.write(folder, quoted)


def stage_identities(folder: LocalStore, read: Iterable[RunResult]) -> None:
    """Note which files gave a wave's samples, for its commit to save."""
    new = {r.run["id"]: (r.row["checksum"], r.run["identity"]) for r in read if r.run["identity"]}
    folder.write(folder.staged / IDENTITIES.name, to_json(new))


def save_identities(folder: LocalStore) -> None:
    """Save what `stage_identities` has noted. An entry counts only while its sample is stored."""
    if new := json.loads((folder.staged / IDENTITIES.name).read_bytes()):
        pairs = {run: (sample, identity) for run, (sample, identity) in new.items()}
        IDENTITIES.write(folder, IDENTITIES.read(folder) | pairs)


class RunFiles:
    """The links of a dataset's runs as they are now. Each file is looked at once."""

    def __init__(self, folder: LocalStore) -> None:
        self._folder = folder
        self._names, self._stamp = cache(self._read_names), cache(self._take_stamp)
        self._stamp_of_link = cache(stamp_of_link)
        # All of these are stored runs that look unchanged.
        self.suspects: set[str] = set()  # they count as changed
        self.unrecorded: list[Run] = []  # nothing is known of their files but the fingerprint
        self._unproven: list[Run] = []  # the identity of their files is not known
        self._reasons: dict[str, str] = {}  # their files or links are not the recorded ones

    @cached_property
    def doubts(self) -> dict[str, str]:
        """By stored run that looks unchanged, why that is not proven. Call `compare` first."""
        unknown = (run["id"] for run in self._unproven if any(files_that_may_link(run)))
        return dict.fromkeys(unknown, _NEVER_PROVEN) | self._reasons

    def with_links(self, run: Run, fingerprints: Iterable[str]) -> Run:
        """Return a run whose fingerprint covers the links of one of its earlier `fingerprints`.

        A reading of the same own files is preferred, and then one whose links have not changed.
        """
        known, own = list(fingerprints), own_checksum(run["fingerprint"])
        alike = [earlier for earlier in known if own_checksum(earlier) == own] or known
        keys = [key for key in map(links_key, alike) if key]
        if not keys or not run["path"]:
            return run
        stamps = [self._stamp(key, Path(run["path"]).parent) for key in keys]
        same = (s for s in stamps if s.checksum and any(s.checksum in earlier for earlier in alike))
        return with_links(run, next(same, stamps[0]))

    def compare(self, runs: list[Run], records: RunRecords) -> list[Run]:
        """Return the runs with their links, and note which are in doubt."""
        linked, compared, others = [], 0, set()
        identities = IDENTITIES.read(self._folder)
        for found in runs:
            name, record = found["id"], records[found["id"]]
            known = [entry.fingerprint for entry in (record.quarantine, record.hold) if entry]
            known += [record.source["fingerprint"]] if record.source else []
            linked.append(run := self.with_links(found, known))
            if record.row and run["identity"] and record.has_same_files(run["fingerprint"]):
                sample, identity = identities.get(name, ("", ""))
                if sample != record.row["checksum"]:
                    self.unrecorded.append(run)
                    self._unproven.append(run)
                elif identity.startswith(UNPROVEN):
                    self._compare_links(run, identity.removeprefix(UNPROVEN))
                else:
                    compared += 1
                    others.update([name] if identity != run["identity"] else [])
        self._reasons |= dict.fromkeys(others, _OTHER_FILES)
        # Most runs differ after the whole campaign was copied, which is no reason to read it all.
        if 2 * len(others) <= compared:
            self.suspects |= others
        return linked

    def needed_by(self, run: Run) -> set[Path]:
        """Return the files and folders outside a run's own path that reading it needs.

        They are its other files, its links if it was ever read, and whatever a symbolic link among
        all these leads to or through. Only the last part of each path can be a symbolic link.
        """
        own, *others = paths_of(run)
        names = self._names(links_key(run["fingerprint"]))
        links = [Path(located(name, own.parent)) for name in names]
        folders = [link for link, name in zip(links, names, strict=True) if name.endswith("/")]
        inside = _symlinks_below([own, *others, *folders])
        needed = {step for path in (own, *others, *links, *inside) for step in _steps(path)}
        real = Path(os.path.realpath(own.parent), own.name)
        return {path for path in needed if not path.is_relative_to(real)}

    def _compare_links(self, run: Run, recorded: str) -> None:
        """Compare the links that a run's fingerprint does not cover with their recorded stamp."""
        self._unproven.append(run)
        key = recorded.partition(".")[0]
        if key and self._stamp(key, Path(run["path"]).parent).checksum != recorded:
            self._reasons[run["id"]] = _OTHER_LINKS
            self.suspects.add(run["id"])

    def _read_names(self, key: str) -> list[str]:
        quoted = LINKS.named(key).read(self._folder) if key.isalnum() else []
        return [unquote(name, errors="surrogateescape") for name in quoted]

    def _take_stamp(self, key: str, home: Path) -> Stamp:
        """Return the stamp of a list of links. If the list is lost, it equals no other."""
        if key_of(names := self._names(key)) != key:
            return Stamp("", 0, 0)
        return joined_stamp({n: self._stamp_of_link(located(n, home)) for n in names}, home)


def files_that_may_link(run: Run) -> Iterator[Path]:
    """Yield a run's files of a kind that can name others."""
    files = (path / name for path in paths_of(run) for name in file_names(path) or [""])
    return (file for file in files if not file.name.lower().endswith(_WITHOUT_LINKS))


def _symlinks_below(folders: list[Path]) -> Iterator[Path]:
    """Yield each symbolic link in these folders, and in the folders that those lead to."""
    seen = set()
    for top in folders:
        for folder, subfolders, files in os.walk(top, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            paths = (Path(folder, name) for name in (*subfolders, *files))
            yield from filter(os.path.islink, paths)


def _steps(path: Path) -> set[Path]:
    """Return where a path leads, and each symbolic link on the way there."""
    steps, waiting = {Path(os.path.realpath(path))}, [path]
    while waiting:
        whole = waiting.pop()
        for link in filter(os.path.islink, (whole, *whole.parents)):
            if (step := Path(os.path.realpath(link.parent), link.name)) not in steps:
                steps.add(step)
                waiting.append(step.parent / step.readlink())
    return steps
