"""The dataset card, `README.md`."""

import re
from collections.abc import Iterable, Sequence

import yaml

from simshard.model.manifest import Manifest
from simshard.model.wording import counted, size_of

_MOST_FEATURES = 200
# The Hub refuses a card whose licence is not one of its ids. Any other goes as "other".
_LICENCES = re.compile(
    r"mit|apache-2\.0|bsd-[23]-clause|cc0-1\.0|cc-by-(2\.0|3\.0|4\.0|sa-[34]\.0|nd-4\.0)"
    r"|cc-by-nc-((sa-|nd-)?[34]\.0)|gpl-[23]\.0|lgpl-(2\.1|3\.0)|agpl-3\.0|mpl-2\.0|odbl|odc-by"
    r"|pddl|etalab-2\.0|cdla-permissive-[12]\.0|cdla-sharing-1\.0|unlicense|unknown"
)


def render_card(manifest: Manifest, repo: str | None = None) -> bytes:
    infos = dict(manifest.metadata.infos)
    description = infos.pop("data_description", None)
    production = infos.pop("data_production", None)
    facts = infos | (production if isinstance(production, dict) else {})
    samples = counted(sum(manifest.num_samples.values()), "sample")
    sections = [
        f"---\n{_front_matter(manifest)}---",
        f"# {_text(repo.partition('/')[2]) if repo else 'Simulation dataset'}",
        _text(description or ""),
        f"Version {manifest.version}: {samples} of simulations, as WebDataset shards that "
        "simshard wrote and read back.",
        "\n".join(f"- **{_text(key)}:** {_text(value)}" for key, value in facts.items() if value),
        "## Splits",
        _table(
            ["split", "samples", "shards", "size"],
            (
                [name, s.num_samples, len(s.shards), size_of(sum(x.tar.size for x in s.shards))]
                for name, s in manifest.splits.items()
            ),
        ),
        *_features(manifest),
        "## Reading",
        _example(manifest, repo),
    ]
    return "\n\n".join(filter(None, sections)).encode() + b"\n"


def _front_matter(manifest: Manifest) -> str:
    licence = str(manifest.metadata.infos.get("license", "unknown")).lower()
    # `datasets` allows only word characters in a split's name.
    files = [
        {"split": re.sub(r"\W", "_", name), "path": f"data/{name}/*.tar"}
        for name, split in manifest.splits.items()
        if split.shards
    ]
    header = {
        "license": licence if _LICENCES.fullmatch(licence) else "other",
        "tags": ["simshard", "webdataset", "physics", "simulation"],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    return yaml.safe_dump(header, sort_keys=False)


def _features(manifest: Manifest) -> list[str]:
    sections = []
    for name, split in manifest.splits.items():
        rows = [
            [path, ", ".join(stats.dtypes), stats.num_samples]
            + ["" if x is None else f"{x:.6g}" for x in (stats.min, stats.max, stats.mean)]
            for path, stats in split.stats.items()
        ]
        if rows:
            columns = ["feature", "dtype", "samples", "min", "max", "mean"]
            sections += [f"## Features of {_text(name)}", _table(columns, rows[:_MOST_FEATURES])]
        if len(rows) > _MOST_FEATURES:
            sections.append(f"`manifest.json` lists {len(rows) - _MOST_FEATURES:,} more.")
    return sections


def _example(manifest: Manifest, repo: str | None) -> str:
    lines = ["import simshard", "", 'folder = "."']
    if repo:
        download = f'folder = snapshot_download("{repo}", repo_type="dataset")'
        lines = ["import simshard", "from huggingface_hub import snapshot_download", "", download]
    lines.append("dataset = simshard.open_dataset(folder)")
    if split := next((name for name, count in manifest.num_samples.items() if count), None):
        lines += [f'sample = dataset["{split}"][0]', "print(sample.times, sample.features)"]
    return "\n".join(["```python", *lines, "```"])


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(value: object) -> str:
    """A user's text on one line, with nothing that Markdown or HTML would act on."""
    line = " ".join(str(value).split())
    line = re.sub(r"[\\`*\[\]<>|&#~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    # At the start of a line these would open a list, a rule or a heading.
    return re.sub(r"^(?:[-+=](?![\d.])|\d+[.)](?= ))", lambda m: _escape_last(m[0]), line)


def _escape_last(text: str) -> str:
    return f"{text[:-1]}\\{text[-1]}"
