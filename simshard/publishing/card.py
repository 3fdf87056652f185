"""Writes the dataset card, `README.md`."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import quote

from pydantic import HttpUrl

from simshard.model.manifest import Manifest
from simshard.model.steps import about_steps
from simshard.model.wording import counted, format_bytes, format_number, listed, markdown_text
from simshard.publishing.columns import declared_columns
from simshard.store.base import Store
from simshard.store.catalog.feature_rows import feature_groups, first_outline
from simshard.store.catalog.recipes import recorded_recipes
from simshard.store.names import single_tar
from simshard.store.schema.earlier import stored_schema
from simshard.store.schema.mapping import schema_of
from simshard.store.state.small_files import Presentation

CARD = "README.md"
PICTURE = "simshard-preview.png"

_MAX_FEATURES = 200
_SCHEMA_COLUMNS = ("feature", "shape", "components", "units", "origin", "dtype")
_SHAPES = (
    "The sizes are those of the first sample. Only what changes has a `{}` axis. A vector `U` is "
    "stored as `U_0`, `U_1` and so on. Units are blank where they are not known."
)
_KEYED = "Each sample has the key and the members that it was written with."
_TREES = (
    "Each feature is a `.npy` member, with its time steps one after another, and the `json` member "
    "describes the sample. A mesh that repeats may be only in the first sample of a shard that has "
    "it."
)
_DECODING = (
    "This needs only `webdataset` and `numpy`. It restores the time steps, the fields that never "
    "change and the shared meshes, as read-only arrays, and checks no checksum. Shuffle shards as "
    "you like, but shuffle or select samples only after `decode`."
)
# The Hub refuses a card whose licence is not one of its ids. Any other goes as "other".
_LICENCES = re.compile(
    r"mit|apache-2\.0|bsd-[23]-clause|cc0-1\.0|cc-by-(2\.0|3\.0|4\.0|sa-[34]\.0|nd-4\.0)"
    r"|cc-by-nc-((sa-|nd-)?[34]\.0)|gpl-[23]\.0|lgpl-(2\.1|3\.0)|agpl-3\.0|mpl-2\.0|odbl|odc-by"
    r"|pddl|etalab-2\.0|cdla-permissive-[12]\.0|cdla-sharing-1\.0|unlicense|unknown"
)


class Card(NamedTuple):
    """A dataset card: the keys of its YAML header, and its Markdown body."""

    header: dict[str, Any]
    body: str


def render_card(
    manifest: Manifest,
    repo: str | None,
    presentation: Presentation,
    has_picture: bool = False,
    store: Store | None = None,
    earlier: str = "",
) -> Card:
    """Return the card for a repository, or for the dataset's own folder if `repo` is None.

    With a `store`, the shapes have the sizes of the first sample. If that cannot be read, they are
    those of the `earlier` body, which is of the same version.
    """
    columns, left_out = declared_columns(manifest)
    title = presentation.title or (repo.partition("/")[2] if repo else "Simulation dataset")
    infos = dict(manifest.metadata.infos)
    description = infos.pop("data_description", None)
    production = infos.pop("data_production", None)
    facts = infos | (production if isinstance(production, dict) else {})
    samples = counted(sum(manifest.num_samples.values()), "sample")
    is_keyed = any(split.contents.has_keyed_samples for split in manifest.splits.values())
    sections = [
        f"# {markdown_text(title)}",
        *(f"![]({_link(url)})" for url in presentation.pictures),
        f"![The main fields of the first sample]({PICTURE})" if has_picture else "",
        markdown_text(description or ""),
        *map(markdown_text, re.split(r"\n\s*\n", presentation.description or "")),
        *(f"Paper: {_link(url)}" for url in presentation.papers),
        f"Version {manifest.version}: {samples} of simulations, as WebDataset shards that "
        "simshard wrote and read back.",
        "\n".join(
            f"- **{markdown_text(key)}:** {markdown_text(value)}"
            for key, value in facts.items()
            if value
        ),
        "## Splits",
        _table(
            ["split", "samples", "shards", "size"],
            (
                [name, s.num_samples, len(s.shards), format_bytes(s.nbytes)]
                for name, s in manifest.splits.items()
            ),
        ),
        *_schema(manifest, store, earlier),
        *_recipes(manifest),
        *_statistics(manifest),
        "## Reading",
        *_examples(manifest, repo),
        f"`webdataset` and `datasets` read the shards too. {_KEYED if is_keyed else _TREES}",
        f"`datasets` has no exact column for: {markdown_text(listed(left_out, 50))}."
        if left_out
        else "",
        *_without_simshard(manifest, repo),
    ]
    header = _header(manifest, presentation, columns, is_published=repo is not None)
    return Card(header, "\n\n".join(filter(None, sections)))


def _header(
    manifest: Manifest, presentation: Presentation, columns: list[Any], is_published: bool
) -> dict[str, Any]:
    licence = str(manifest.metadata.infos.get("license", "unknown")).lower()
    data_files = [
        {
            "split": _datasets_split_names(manifest)[name],
            "path": shard_pattern(name, manifest, is_published),
        }
        for name, split in manifest.splits.items()
        if split.shards
    ]
    return {
        "license": licence if _LICENCES.fullmatch(licence) else "other",
        "tags": ["simshard", "webdataset", "physics", "simulation"],
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dataset_info": {"features": columns},
        **({"pretty_name": " ".join(presentation.title.split())} if presentation.title else {}),
        **({} if presentation.viewer is None else {"viewer": presentation.viewer}),
    }


def _datasets_split_names(manifest: Manifest) -> dict[str, str]:
    """Map each split's name to a distinct name that `datasets` accepts.

    It allows only word characters, and keeps `all` for itself.
    """
    words = {name: name for name in manifest.splits if re.fullmatch(r"\w+", name) and name != "all"}
    for name in manifest.splits:
        word = re.sub(r"\W", "_", name)
        while name not in words and (word == "all" or word in words.values()):
            word += "_"
        words.setdefault(name, word)
    return words


def shard_pattern(split: str, manifest: Manifest, is_published: bool) -> str:
    """Return one pattern for all of a split's shards.

    From a list of paths, the Hub would build a WebDataset snippet that reads only the first.
    """
    if manifest.layout == "single":
        return single_tar(split)
    if not is_published:
        return f"data/{split}/**/*.tar"
    # Only simshard's own names, since a repository may have other tars.
    start, end = f"{split}-{'[0-9]' * 6}", f"-{'[0-9a-f]' * 16}.tar"
    if all(shard.tar.path.count("/") == 2 for shard in manifest.splits[split].shards):
        return f"data/{split}/{start}{end}"
    return f"data/{split}/**/{start}*{end}"


def _link(url: HttpUrl) -> str:
    return f"<{quote(str(url), safe=':/?#@!$&*+,;=%')}>"


def _recipes(manifest: Manifest) -> list[str]:
    recipes, parent = recorded_recipes(manifest), manifest.parent
    sections = [f"It is derived from {markdown_text(parent.summary)}."] if parent else []
    for recipe in recipes:
        lines = "\n".join(f"- {markdown_text(line)}" for line in recipe.lines())
        sections += [f"{markdown_text(recipe.heading())}:", lines]
    if recipes and (
        rest := sum(manifest.num_samples.values()) - sum(r.num_samples for r in recipes)
    ):
        sections.append(f"No recipe is recorded for {counted(rest, 'sample')}.")
    return ["## How it was made", *sections] if sections else []


def _schema(manifest: Manifest, store: Store | None, earlier: str) -> list[str]:
    """Return a table of each group of features, with their shapes and units."""
    example = first_outline(store, manifest) if store else None
    if not example and (section := re.search(r"^## Schema$.*?(?=\n\n## )", earlier, re.M | re.S)):
        return [section[0]]
    schema = stored_schema(store, manifest) if store else schema_of(manifest)
    sections = []
    for title, rows, _ in feature_groups(schema, manifest, example):
        cells = (row[: len(_SCHEMA_COLUMNS)] for row in rows[:_MAX_FEATURES])
        sections += [f"### {title}", _table(_SCHEMA_COLUMNS, cells)]
        if len(rows) > _MAX_FEATURES:
            sections.append(f"`simshard info --json` lists {len(rows) - _MAX_FEATURES:,} more.")
    shapes = _SHAPES.format(schema.steps)
    return (
        ["## Schema", f"{about_steps(schema.steps)} {shapes}".strip(), *sections]
        if sections
        else []
    )


def _statistics(manifest: Manifest) -> list[str]:
    sections = []
    for name, split in manifest.splits.items():
        rows = [
            [path, ", ".join(stats.dtypes), stats.num_samples]
            + [format_number(x) for x in (stats.min, stats.max, stats.mean)]
            + [format_number(stats.variance and stats.variance**0.5)]
            for path, stats in split.stats.items()
        ]
        if rows:
            columns = ["feature", "dtype", "samples", "min", "max", "mean", "std"]
            sections += [
                f"## Features of {markdown_text(name)}",
                _table(columns, rows[:_MAX_FEATURES]),
            ]
        if len(rows) > _MAX_FEATURES:
            sections.append(f"`manifest.json` lists {len(rows) - _MAX_FEATURES:,} more.")
    return sections


def _examples(manifest: Manifest, repo: str | None) -> list[str]:
    """Return the card's examples for simshard and for `datasets`."""
    where = f"hf://datasets/{repo}" if repo else "."
    examples = [["import simshard", f'dataset = simshard.open_dataset("{where}")']]
    if split := manifest.first_filled_split:
        examples[0] += [f'sample = dataset["{split}"][0]', "print(sample.times, sample.features)"]
        word = _datasets_split_names(manifest)[split]
        examples += [
            [
                f'loader = dataset["{split}"].loader(batch_size=2, collate=None)',
                "print(len(loader), next(iter(loader)).samples)",
            ],
            [
                "import datasets",
                f'rows = datasets.load_dataset("{repo or where}", split="{word}", streaming=True)',
                "print(list(next(iter(rows))))",
            ],
        ]
    return list(map(_code, examples))


def _without_simshard(manifest: Manifest, repo: str | None) -> list[str]:
    """Return the section that reads the samples with `webdataset` alone."""
    filled = {name: split for name, split in manifest.splits.items() if split.num_samples}
    trees = [name for name, split in filled.items() if not split.contents.has_keyed_samples]
    if not filled:
        return []
    where = "In this folder"
    if repo:
        where = f"In the folder that `hf download {repo} --repo-type dataset` prints"
    shown = 'sample["run"], sample["times"], list(sample["steps"][0])' if trees else "list(sample)"
    example = [
        "import json",
        "import webdataset",
        'with open("manifest.json", "rb") as file:',
        f'    split = json.load(file)["splits"]["{next(iter(trees or filled))}"]',
        'shards, count = [shard["tar"]["path"] for shard in split["shards"]], 0',
        "for sample in webdataset.WebDataset(shards, shardshuffle=False)"
        + (".compose(decode):" if trees else ":"),
        f"    print({shown})",
        "    count += 1",
        'assert count == split["num_samples"]  # webdataset may end silently at a cut shard',
    ]
    decoder = [_DECODING, _code(_decoder_lines())] if trees else []
    return ["## Reading without simshard", *decoder, f"{where}:", _code(example)]


@cache
def _decoder_lines() -> list[str]:
    source = files("simshard.publishing").joinpath("decoder.py").read_text("utf-8")
    return source[source.index("\nimport ") :].splitlines()


def _code(lines: Iterable[str]) -> str:
    """Return a block of Python. It has no empty line, so that it is one paragraph of the card."""
    return "\n".join(["```python", *filter(None, lines), "```"])


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        columns,
        ["---"] * len(columns),
        *([markdown_text(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
