"""Results as lines of text."""

from collections.abc import Sequence
from pathlib import Path

from simshard.cli.hub_summaries import publication_lines
from simshard.cli.inspection import Audit, DatasetFacts
from simshard.model.handoffs import IngestReport, Rejection
from simshard.model.manifest import FeatureStats
from simshard.model.wording import counted, listed, size_of

_MOST_QUARANTINED = 10
_MOST_FEATURES = 40


def ingest_lines(report: IngestReport) -> list[str]:
    outcomes = {
        "added": report.added,
        "replaced": report.replaced,
        "unchanged": report.unchanged,
        "quarantined": report.failed,
    }
    done = ", ".join(f"{count:,} {what}" for what, count in outcomes.items() if count)
    sizes = listed(f"{name} {count:,}" for name, count in report.num_samples.items())
    total = counted(sum(report.num_samples.values()), "sample")
    return [
        f"Runs: {done}." if done else "Nothing new.",
        f"{_short(report.output)} is at version {report.version}, with {total} ({sizes}).",
        *(publication_lines(report.publication) if report.publication else ()),
        *quarantine_lines(report.quarantined, "In quarantine:", "`simshard info --json`"),
        *(f"warning: {warning}" for warning in report.warnings),
    ]


def quarantine_lines(quarantined: Sequence[Rejection], heading: str, full_list: str) -> list[str]:
    lines = [f"  {each.run}: {each.reason}" for each in quarantined[:_MOST_QUARANTINED]]
    if len(quarantined) > _MOST_QUARANTINED:
        lines.append(
            f"  and {len(quarantined) - _MOST_QUARANTINED:,} more, which {full_list} lists"
        )
    return [heading, *lines] if lines else []


def info_lines(facts: DatasetFacts) -> list[str]:
    splits = [
        [name, f"{count:,}", f"{facts.num_shards[name]:,}", size_of(facts.nbytes[name])]
        for name, count in facts.num_samples.items()
    ]
    by_path: dict[str, list[FeatureStats]] = {}
    for features in facts.features.values():
        for path, stats in features.items():
            by_path.setdefault(path, []).append(stats)
    rows = [_feature_row(path, stats) for path, stats in by_path.items()]
    if len(rows) > _MOST_FEATURES:
        rows[_MOST_FEATURES:] = [[f"and {len(rows) - _MOST_FEATURES:,} more, which --json lists"]]
    about = {key: facts.infos.get(key) for key in ("owner", "license")}
    about["problem definitions"] = ", ".join(facts.problem_definitions)
    return [
        f"{_short(facts.path)}: version {facts.version}, committed {facts.created}",
        *(f"{key}: {value}" for key, value in about.items() if value),
        "",
        *_table([["split", "samples", "shards", "size"], *splits]),
        "",
        *_table([["feature", "dtype", "samples", "min", "max"], *rows]),
        "",
        *(
            quarantine_lines(facts.quarantined, "In quarantine:", "--json")
            or ["Nothing is in quarantine."]
        ),
    ]


def audit_lines(audit: Audit) -> list[str]:
    what = f"{_short(audit.path)}, version {audit.version}"
    if audit.ok:
        return [
            f"{what}: all {counted(audit.num_samples, 'sample')} in "
            f"{counted(audit.num_shards, 'shard')} ({size_of(audit.nbytes)}) match their checksums."
        ]
    lines = [f"{what}, is damaged:"]
    for damage in audit.damage:
        lines.append(f"  {damage.problem}")
        if damage.samples:
            lines.append(f"    affected: {listed(damage.samples, 20)}")
    return lines


def _feature_row(path: str, splits: list[FeatureStats]) -> list[str]:
    low = min((stats.min for stats in splits if stats.min is not None), default=None)
    high = max((stats.max for stats in splits if stats.max is not None), default=None)
    return [
        path,
        ", ".join(sorted({dtype for stats in splits for dtype in stats.dtypes})),
        f"{sum(stats.num_samples for stats in splits):,}",
        *("" if value is None else f"{value:.6g}" for value in (low, high)),
    ]


def _table(rows: list[list[str]]) -> list[str]:
    """Names to the left, and the other columns to the right."""
    full = [row for row in rows if len(row) == len(rows[0])]
    widths = [max(map(len, column)) for column in zip(*full, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def _short(path: Path) -> Path:
    here = Path.cwd()
    return path.relative_to(here) if here in path.parents else path
