"""Drift: how the fields of new samples differ from those of their split."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from simshard.model.manifest import SplitManifest
from simshard.model.wording import listed, shortened
from simshard.store.catalog.rows import Row

_MAX_SHOWN = 20


def find_drift(splits: Mapping[str, SplitManifest], rows: Iterable[Row]) -> list[str]:
    """Describe the fields of new samples that are new, missing or of another dtype.

    It goes by split, since a test split may withhold fields. An empty split goes by the fields
    of its first sample, whose mesh need not have the same kinds of cells as the others.
    """
    known: dict[str, dict[str, list[str]]] = {}
    always: dict[str, set[str]] = {}
    for name, split in splits.items():
        if split.num_samples:
            fields = {p: s for p, s in split.stats.items() if s.dtypes}
            known[name] = {path: stats.dtypes for path, stats in fields.items()}
            always[name] = {p for p, s in fields.items() if s.num_samples == split.num_samples}

    with_samples = set(known)
    found = defaultdict(list)
    for row in rows:
        name = row["split"]
        own = {
            feature["path"]: feature["dtype"]
            for feature in row["features"]
            if feature["dtype"] and (name in with_samples or feature["kind"] == "field")
        }
        before = known.setdefault(name, {path: [dtype] for path, dtype in own.items()})
        for path, dtype in own.items():
            if path not in before:
                found[f'"{path}" is new in {name}'].append(row["run"])
            elif dtype not in before[path]:
                was = " or ".join(before[path])
                found[f'"{path}" is {dtype}, and was {was} in {name}'].append(row["run"])
        for path in sorted(always.setdefault(name, set(own)) - own.keys()):
            found[f'"{path}" has vanished from {name}'].append(row["run"])
    lines = [f"{what} ({listed(runs, 3)})." for what, runs in found.items()]
    return shortened(lines, _MAX_SHOWN, "more changes.")
