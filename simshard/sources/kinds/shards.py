"""Ordinary WebDataset shards as a source: each sample is a run, and keeps its key and members."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from simshard.codec.keyed import sample_of_dict
from simshard.config.settings import Config
from simshard.model.errors import DamageError, SampleError, SimshardError, UsageError
from simshard.model.manifest import KEY, split_order
from simshard.model.paths import is_excluded, matches
from simshard.model.wording import listed, printable
from simshard.sources.entries import Entry, Run, files_checksum, stamp_of
from simshard.sources.formats.detect import NPY, NPZ, STL, format_of, promised_format
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.kinds.members import MemberSource
from simshard.sources.kinds.shard_ids import RunIds, has_key_as_id, shard_prefix
from simshard.sources.runs import visible
from simshard.store.local import LocalStore
from simshard.store.tar_paths import (
    OWN_SHARDS,
    TAR_SUFFIX,
    is_own_shard,
    is_tar_name,
    local_shards,
    names_shards,
    splits_of_shards,
)
from simshard.store.tars import TarSample, skipped_note, unpacked, walk_tar

# It ends a walk through links that lead in a circle.
_MAX_DEPTH = 8
_RENAMED = (
    "Another sample of its split has its key, so it is stored under this longer one. If it was "
    "meant to replace a sample of a shard that is gone, ingest into a new dataset."
)


def holds_shards(config: Config) -> bool:
    """Return whether the configuration's runs are WebDataset shards.

    A folder's are if `pattern` names tars, or if it has tars and nothing that could be a run.
    """
    if not config.runs.is_dir():
        return names_shards(config.runs)
    if config.reader:
        return False
    if is_tar_name(config.pattern):
        return True
    # A campaign that was packed into an archive, and deleted, does not become one of shards.
    return _has_only_shards(config.runs, config, _MAX_DEPTH) and not _has_other_samples(config)


def _has_only_shards(folder: Path, config: Config, depth: int) -> bool:
    has_shards = False
    try:
        for path in visible(folder):
            if path == config.output or is_excluded(path.relative_to(config.runs), config.exclude):
                continue
            if path.is_dir() and not any(visible(path)):
                continue
            if path.is_dir():
                if not (depth and _has_only_shards(path, config, depth - 1)):
                    return False
            elif not is_tar_name(path.name):
                if promised_format(path) or format_of(path):
                    return False
                continue
            has_shards = True
    except (SimshardError, OSError):
        return False
    return has_shards


def _has_other_samples(config: Config) -> bool:
    manifest = LocalStore(config.output).current()
    splits = [split for split in manifest.splits.values() if split.shards] if manifest else []
    return bool(splits) and not any(split.contents.has_keyed_samples for split in splits)


class ShardSource(MemberSource):
    """Reads the samples of shards. The last shard stays open, since a gzipped one cannot seek."""

    has_jobs = False

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._walk: Generator[TarSample, None, None] | None = None
        self._last = ("", 0)  # the path and the start of the sample that the walk has reached
        self._skipped: list[str] = []

    def entries(self) -> list[Entry]:
        if self.config.reader:
            raise UsageError("reader: shards are read by simshard. Give your reader a folder.")
        if self.config.compression != "none":
            raise UsageError("compression: the members of shards are stored as they are.")
        listed_shards = self.list_members(self._shards())
        samples = {
            shard.id: [name.split(" ", 2) for name in members.names] if members else []
            for shard, members in listed_shards
        }
        names = {shard.id: TAR_SUFFIX.sub("", shard.id) for shard, _ in listed_shards}
        keys: dict[str, set[str]] = defaultdict(set)
        for shard, members in listed_shards:
            # What a damaged shard holds is not known.
            if members and not members.problem:
                keys[names[shard.id]].update(printable(key) for *_, key in samples[shard.id])
        ids, entries = RunIds(self.config.output, keys), []
        for shard, members in listed_shards:
            assert shard.stamp
            name = names[shard.id]
            checksum = shard_prefix(name) + shard.stamp.checksum
            for start, nbytes, key in samples[shard.id]:
                run = ids.take(printable(key), name, shard.split)
                stamp = shard.stamp._replace(checksum=checksum, nbytes=int(nbytes))
                entries.append(shard._replace(id=run, member=start, parent=name, stamp=stamp))
            if problem := shard.problem or (members and members.problem):
                entries.append(shard._replace(problem=problem))
        return entries

    def _shards(self) -> list[Entry]:
        """Return an entry for each shard, whose id is its path."""
        config = self.config
        root, files = local_shards(config.runs)
        names = {
            file.relative_to(root): file for file in files if config.output not in file.parents
        }
        chosen = {
            name: file
            for name, file in names.items()
            if matches(name, [config.pattern]) and not is_excluded(name, config.exclude)
        }
        if chosen and not any(file.exists() for file in chosen.values()):
            raise UsageError(f"No shard was found: {listed(chosen.values(), 3)}.")
        splits: list[str | None] = [None] * len(chosen)
        if not config.splits:
            paths = [f"{root.name}/{name}" for name in chosen]
            splits = splits_of_shards(paths, "list them in exclude, or set splits")
        shards = [
            Entry(
                printable(str(name)),
                file,
                split,
                problem=None if file.exists() else "the pattern names it, but it does not exist.",
            )
            for (name, file), split in zip(chosen.items(), splits, strict=True)
        ]
        # Where keys start again in each split, the training samples get the plain ids.
        return sorted(shards, key=lambda shard: split_order(shard.split or ""))

    def members(self, entry: Entry) -> Iterator[str]:
        """Yield each sample's start, size and key. A damaged shard gives none."""
        with entry.path.open("rb") as file:
            try:
                yield from [
                    f"{start} {sum(member.size for member in members)} {key}"
                    for key, start, members in walk_tar(unpacked(file), [], headers_only=True)
                ]
            except DamageError as error:
                raise SampleError(str(error)) from None

    def read(self, run: Run, notes: list[str]) -> LazySample:
        try:
            sample = self._sample_at(run["path"], int(str(run["member"])))
            members = {n: c for n, c in sample.contents.items() if self._is_wanted(sample.key, n)}
            is_kept = has_key_as_id(run["id"], sample.key, run["split"])
            given = sample_of_dict({KEY: sample.key if is_kept else run["id"], **members})
        except DamageError as error:
            raise SampleError(f"{Path(run['path']).name}: {error}") from None
        if not is_kept:
            notes.append(_RENAMED)
        if self._skipped:
            notes.append(skipped_note(self._skipped))
        if is_own_shard(run["path"]) and "json" in members:
            notes.append(OWN_SHARDS)
        notes += _results_note(members)
        return LazySample.of_sample(given)

    def _is_wanted(self, key: str, member: str) -> bool:
        names = (member.lower(), f"{key}.{member}".rpartition("/")[2].lower())

        def is_named(patterns: list[str]) -> bool:
            return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in patterns)

        files, exclude = self.config.files, self.config.exclude
        return (not files or is_named(files)) and not is_named(exclude)

    def _sample_at(self, path: str, start: int) -> TarSample:
        last_path, last_start = self._last
        if self._walk is None or path != last_path or start <= last_start:
            self.close()
            self._walk = self._walk_from(path, start)
        self._last = path, start
        self._skipped.clear()
        if not (sample := next((met for met in self._walk if met.start == start), None)):
            self.close()
            raise DamageError("it has changed since its samples were listed")
        return sample

    def _walk_from(self, path: str, start: int) -> Generator[TarSample, None, None]:
        with Path(path).open("rb") as file:
            plain = unpacked(file)
            plain.seek(start)
            yield from walk_tar(plain, self._skipped)

    def changed(self, runs: list[Run]) -> set[str]:
        checksums = {path: stamp_of(Path(path)).checksum for path in {run["path"] for run in runs}}
        return {
            r["id"]
            for r in runs
            if not files_checksum(r["fingerprint"]).endswith(checksums[r["path"]])
        }

    def close(self) -> None:
        if self._walk:
            self._walk.close()
        self._walk = None


def _results_note(members: dict[str, bytes]) -> list[str]:
    """Return a note if members are a solver's results, as in an archive of runs."""
    formats = {promised_format(Path(f"key.{name}")) for name in members} - {NPY, NPZ, STL}
    names = sorted(kind.name for kind in formats if kind)
    text = (
        f"Its {listed(names)} members are stored as files, and not read. If the tars are archives "
        "of runs, unpack them and ingest the folder."
    )
    return [text] if names else []
