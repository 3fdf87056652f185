"""Notices what is odd among the samples of `save_to_disk`, without reading their values."""

from collections import defaultdict
from collections.abc import Collection

from simshard.checks.outliers import Magnitudes
from simshard.model.errors import SampleError
from simshard.model.feature_names import names_of
from simshard.model.wording import counted, listed, shortened
from simshard.store.catalog.rows import Row, is_keyed, own_key_of

_STORED = "All samples are stored, but"
_MAX_SHOWN = 3


def label_of(row: Row) -> str:
    """Name a sample in a message. Its run id alone may be that of another split's too."""
    run, split = row["run"], row["split"]
    return run if run.startswith(f"{split}/") else f"{run} in {split}"


class Findings:
    """Repeated keys and run ids, values that are not finite, outliers, and equal samples."""

    def __init__(self) -> None:
        self._keys: dict[str, set[str]] = defaultdict(set)  # by split
        self._split_of: dict[str, str] = {}  # by run
        self._repeated: dict[str, None] = {}
        self._originals: dict[str, tuple[str, str]] = {}  # the split and sample, by content
        self._shared: list[str] = []
        self._not_finite: dict[str, list[str]] = defaultdict(list)  # the samples, by problem
        self._magnitudes = Magnitudes()

    def add(self, row: Row, with_nan: Collection[str]) -> None:
        """Note a sample, or raise `SampleError` if its split has its key already.

        `with_nan` are the paths whose NaN values are faults.
        """
        label = label_of(row)
        self._add_names(row)
        self._magnitudes.add(row, label)
        split, original = self._originals.setdefault(row["content"], (row["split"], label))
        if split != row["split"]:
            self._shared.append(f"{label} equals {original}")
        bad = [(path, "NaN") for path in with_nan]
        bad += [(feature["path"], "infinite") for feature in row["features"] if feature["inf"]]
        for path, words in bad:
            name = names_of(feature["path"] for feature in row["features"]).shortest(path)
            self._not_finite[f'"{name}" has {words} values'].append(label)

    def _add_names(self, row: Row) -> None:
        run, split = row["run"], row["split"]
        if keyed := is_keyed(row):
            if (key := own_key_of(row)) in self._keys[split]:
                raise SampleError(f'{split}: two samples have the key "{key}". Give each its own.')
            self._keys[split].add(key)
        # Keys and plain numbers often start again in each split.
        may_recur = keyed or run.isdecimal()
        if run in self._split_of and (self._split_of[run] == split or not may_recur):
            self._repeated[run] = None
        self._split_of[run] = split

    def warnings(self) -> list[str]:
        """Return one warning for each kind of finding."""
        found = []
        if self._repeated:
            found.append(
                f"Several samples have the same run id, for {counted(len(self._repeated), 'id')}: "
                f"{listed(self._repeated, _MAX_SHOWN)}. All are stored, but `join` and "
                "`simshard remove` cannot tell them apart. Set each sample's `run`."
            )
        if self._not_finite:
            problems = [
                f"{problem} in {counted(len(samples), 'sample')} ({listed(samples, _MAX_SHOWN)})"
                for problem, samples in self._not_finite.items()
            ]
            found.append(f"{_STORED} {_joined(problems)}. The statistics leave those values out.")
        if outliers := self._magnitudes.outliers():
            lines = [f"{sample}: {text}" for sample, text in outliers.items()]
            found.append(
                f"{_STORED} some stand out. {_joined(lines)}. A sample that has diverged or is in "
                "other units distorts the statistics."
            )
        if self._shared:
            found.append(
                f"{_STORED} the splits share {counted(len(self._shared), 'sample')}: "
                f"{listed(self._shared, _MAX_SHOWN)}. A model would be tested on what it has seen."
            )
        return found


def _joined(problems: list[str]) -> str:
    return "; ".join(shortened(problems, _MAX_SHOWN))
