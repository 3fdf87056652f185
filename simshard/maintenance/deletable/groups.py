"""Groups runs by the files that they share, and looks at what deleting those would remove."""

import glob
import os
import re
import stat
import sys
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from simshard.config.settings import Config
from simshard.sources.entries import Entry, Run
from simshard.sources.runs import walk_runs
from simshard.stages.discover import RunSurvey


@dataclass(eq=False)
class RunGroup:
    """The runs that have the same files, and so can only be deleted together. Most have one."""

    survey: RunSurvey
    entries: list[Entry]
    runs: list[Run]  # without the entries that an ingest leaves out
    own_paths: list[Path]  # what is deleted with the runs
    # What matches the pattern, and is no run only because these runs have files in it or name it.
    covered: set[Path]

    @property
    def config(self) -> Config:
        """The settings that the runs were found with."""
        return self.survey.source.config

    @property
    def key(self) -> tuple[object, ...]:
        """What is equal in two looks, unless a run or one of its files has changed."""
        states = ((run["id"], run["fingerprint"], run["identity"]) for run in self.runs)
        return self.config.runs, *self.entries[0].paths, *self.own_paths, *states

    @property
    def path(self) -> Path:
        """The file or folder that the runs were found as."""
        return self.entries[0].path

    @cached_property
    def files(self) -> dict[Path, os.stat_result]:
        """All but the folders that deleting would remove. It raises if some cannot be listed."""
        found = {path: path.lstat() for path in self.own_paths}
        for folder in [path for path in found if stat.S_ISDIR(found[path].st_mode)]:
            del found[folder]
            found |= {Path(file): file.stat(follow_symlinks=False) for file in files_below(folder)}
        return found


def groups_of(survey: RunSurvey) -> list[RunGroup]:
    """Return a survey's runs by their files."""
    by_path, runs = defaultdict(list), {run["id"]: run for run in survey.runs}
    for entry in survey.entries:
        by_path[entry.path].append(entry)
    firsts = [entries[0] for entries in by_path.values()]
    users = Counter(path for entry in firsts for path in {*entry.others, *_neighbours(entry)})
    shared = {path for path, count in users.items() if count > 1}
    covered = _matching_paths(survey) - by_path.keys()
    aliases = defaultdict(list)
    for link in sorted(path for path in covered if path.is_symlink() and path not in users):
        aliases[os.path.realpath(link)].append(link)

    groups = []
    for entries in by_path.values():
        first, found = entries[0], [runs[entry.id] for entry in entries if entry.id in runs]
        neighbours = covered & _neighbours(first)
        own = [first.path, *_own_parts(first, neighbours, shared, survey.source.config.runs)]
        own += aliases.pop(os.path.realpath(first.path), ()) if aliases else ()
        groups.append(RunGroup(survey, entries, found, own, neighbours))
    return groups


def _matching_paths(survey: RunSurvey) -> set[Path]:
    """Return all that the pattern matches, also where that is a run's part or a link to a run."""
    config = survey.source.config
    folders = walk_runs(config, config.output) if survey.source.has_jobs else ()
    return {path for folder in folders for path in folder.chosen}


def _neighbours(entry: Entry) -> set[Path]:
    """Return what lies beside a run, and is or holds one of its other files."""
    folder = entry.path.parent
    below = (other.relative_to(folder) for other in entry.others if folder in other.parents)
    return {folder / name.parts[0] for name in below}


def _own_parts(entry: Entry, neighbours: set[Path], shared: set[Path], runs: Path) -> list[Path]:
    """Return the files and folders that are one run's alone. Any other may serve runs to come."""
    if not entry.others:
        return []
    folders = {path for path in neighbours if path.is_dir() and path not in shared}
    folders = {path for path in folders if _is_named_after(entry, path, False)}
    inside = {runs, location(entry.path).parent}
    files = (
        other
        for other in entry.others
        if other.is_file()
        and folders.isdisjoint(other.parents)
        and inside.intersection(location(other).parents)
        and _is_named_after(entry, other, other in shared)
    )
    return [*sorted(folders), *files]


def _is_named_after(entry: Entry, path: Path, is_shared: bool) -> bool:
    """Return whether a path has a run's id in its name, or else its numbers if it is not shared."""
    run, name = entry.name, os.path.relpath(path, entry.path.parent)
    name = name if path.is_dir() else name.removesuffix(path.suffix)
    goes_on = r"\d" if run[-1].isdigit() else r"[^\W\d_]"
    if re.search(rf"(?<![^\W_]){re.escape(run)}(?!{goes_on})", name):
        return True
    wanted, found = ({int(n) for n in re.findall("[0-9]+", text)} for text in (run, name))
    return bool(found) and wanted <= found and not is_shared


def location(path: Path) -> Path:
    """Return where a path's last name really lies. Like `rm`, it does not follow that name."""
    return Path(os.path.realpath(path.parent), path.name)


def files_below(
    folder: Path, skipped: Container[str] = (), strict: bool = True
) -> Iterator[os.DirEntry[str]]:
    """Yield all but the folders at any depth, and follow no link.

    Unless it is `strict`, it passes over a folder that cannot be listed.
    """
    waiting = [str(folder)]
    while waiting:
        try:
            with os.scandir(waiting.pop()) as entries:
                found = [entry for entry in entries if entry.path not in skipped]
        except OSError:
            if strict:
                raise
            continue
        waiting += [entry.path for entry in found if entry.is_dir(follow_symlinks=False)]
        yield from (entry for entry in found if not entry.is_dir(follow_symlinks=False))


def freed_bytes(groups: Iterable[RunGroup]) -> int:
    """Return the size of the groups' files, but for those that keep a hard link elsewhere."""
    files = {path: status for group in groups for path, status in group.files.items()}
    links = defaultdict(list)
    for status in (status for status in files.values() if stat.S_ISREG(status.st_mode)):
        links[status.st_dev, status.st_ino].append(status)
    return sum(own[0].st_size for own in links.values() if len(own) >= own[0].st_nlink)


def is_safe_in_a_shell(path: Path) -> bool:
    """Return whether a path is one printable line, which no shell can take for another file.

    `$(...)` and a plain `xargs` split it at spaces, and expand wildcards or drop quotes.
    """
    text = str(path)
    printed = text.encode(sys.stdout.encoding or "ascii", "replace")
    if not text.isprintable() or printed != os.fsencode(text) or re.search(r"[$`{]", text):
        return False
    unquoted = re.sub(r"""['"\\]""", "", text)
    words = {unquoted, *re.split("[ ;&|<>]", text), *re.split("[ ;&|<>]", unquoted)}
    matches = (match for word in words for match in glob.iglob(word))  # noqa: PTH207 (as a shell)
    return all(match == text for match in matches)
