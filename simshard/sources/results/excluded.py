"""Names the results of a run as `exclude` sees them, without reading any."""

from functools import cache
from pathlib import Path

from simshard.config.sources import SourceConfig
from simshard.model.paths import is_excluded, matches
from simshard.sources.formats.detect import promised_format
from simshard.sources.results.gather import results_by_exclude, wanted_files
from simshard.sources.results.grouping import continued_file
from simshard.sources.results.split_files import whole_file


class ResultNamer:
    """Names the results of the runs in one folder of runs, by one recipe."""

    def __init__(self, config: SourceConfig, has_reader: bool) -> None:
        self._config, self._has_reader = config, has_reader
        self._excluded_in = cache(self._list_excluded)

    def names(self, paths: list[Path], run: str) -> tuple[list[str], list[str]]:
        """Return the names of the results that are read, and of those that `exclude` leaves out.

        The run's own files are named from the folder of runs, and those in its folder from there.
        `run` is its id without the folders above it.
        """
        config, folder = self._config, paths[0].parent
        own = [path.relative_to(config.runs) for path in paths if config.runs in path.parents]
        read, left_out = ([], []) if self._has_reader else results_by_exclude(paths[0], run, config)
        # A file that another names is read even if it is excluded.
        read += [name for name in own if not is_excluded(name, config.exclude)]
        if config.exclude and not paths[0].is_dir():
            gathering = [p for p in wanted_files(run, config) if p not in ("*", *config.files)]
            left_out += [
                name
                for name, stem in self._excluded_in(folder)
                if stem == run or (gathering and matches(Path(name.name), gathering))
            ]
        return list(map(str, read)), list(map(str, left_out))

    def _list_excluded(self, folder: Path) -> list[tuple[Path, str]]:
        """Return a folder's excluded results, each with the stem of the file that it is part of."""
        names = (path.relative_to(self._config.runs) for path in sorted(folder.iterdir()))
        excluded = (name for name in names if is_excluded(name, self._config.exclude))
        wholes = ((name, continued_file(whole_file(name))) for name in excluded)
        return [(name, whole.stem) for name, whole in wholes if promised_format(whole)]
