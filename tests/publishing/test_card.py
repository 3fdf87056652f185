"""The dataset card."""

import io
import json
import re
from contextlib import suppress
from html import unescape
from itertools import groupby

import numpy as np
import PIL.Image
import pytest
import yaml
from fsspec.utils import glob_translate
from huggingface_hub import HfFileSystem, upload_file
from markdown_it import MarkdownIt
from networks import head, skip_waits
from samples import PRESSURE, assert_same, sample, write_run

import simshard
from simshard.config.hub import Hub
from simshard.publishing.card import Card, Presentation, render_card
from simshard.publishing.card_edits import with_edits
from simshard.publishing.hub import commits
from simshard.publishing.hub.client import RepoClient
from simshard.stages.publish import publish
from simshard.store.local import LocalStore
from simshard.store.names import shard_file
from simshard.writing import pack

URL = "hf://datasets/me/cfd"
# datasets leaves its files to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    library = pytest.importorskip("datasets", reason="datasets is not installed")
    monkeypatch.setattr(library.config, "USE_PARQUET_EXPORT", False)
    monkeypatch.setenv("SIMSHARD_CACHE", str(tmp_path / "cache"))
    return library


def test_the_card_describes_the_dataset_and_its_examples_run(
    hub, out, datasets, capsys, monkeypatch
):
    simshard.save_to_disk(out, sample, {"train": range(3), "test": [3]}, {"license": "CC-BY-4.0"})
    simshard.push_to_hub("me/cfd", out)
    _, header, body = head(hub)["README.md"].decode().split("---\n", 2)
    assert yaml.safe_load(header)["license"] == "cc-by-4.0"
    assert re.search(r"\| train \| 3 \| 1 \|.*\n\| test \| 1 \| 1 \|", body)
    stats = simshard.open_dataset(out)["train"].stats[PRESSURE]
    assert f"| {stats['mean']:.6g} | {stats['variance'] ** 0.5:.6g} |" in body
    (picture,) = re.findall(r'<img src="(.*?)"', MarkdownIt().render(body))
    with PIL.Image.open(io.BytesIO(hub.blobs[head(hub)[picture]])) as image:
        assert len(image.getcolors(1 << 24)) > 20

    names = {}
    *examples, decoder, reading = re.findall(r"```python\n(.*?)```", body, re.S)
    for example in examples:
        exec(example, names)
    assert_same(sample(0), names["sample"])
    monkeypatch.chdir(out)
    exec(decoder + reading, names)
    assert (len(names["loader"]), len(list(names["rows"]))) == (2, 3)
    assert "pressure" in capsys.readouterr().out


def seen_by_datasets(datasets, revision):
    try:
        rows = datasets.load_dataset("me/cfd", split="train", revision=revision, streaming=True)
        return "".join(row["json"]["run"] for row in rows)
    except FileNotFoundError:
        return ""


def header_at(hub, revision):
    return yaml.safe_load(hub.repos["me/cfd"].at(revision)[1]["README.md"].split(b"---\n")[1])


def shards_in_the_hubs_snippet(hub):
    """Return the files by split that the Hub's WebDataset snippet reads.

    The Hub globs a split's only pattern, or else the first that matches exactly one file.
    """
    filesystem, shards = HfFileSystem(skip_instance_cache=True), {}
    for files in header_at(hub, "main")["configs"][0]["data_files"]:
        pattern = files["path"] if isinstance(files["path"], str) else files["path"][0]
        found = filesystem.glob(f"{URL}/{pattern}")
        shards[files["split"]] = [path.removeprefix("datasets/me/cfd/") for path in found]
    return shards


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_the_hubs_snippet_reads_every_shard_of_the_version(hub, out, layout, no_card_picture):
    for train in (range(2), range(2, 5)):
        ids = {"train": train, "train_2": [7, 8], "test": [9]}
        simshard.save_to_disk(out, sample, ids, shard_size=1, overwrite=True, layout=layout)
        simshard.push_to_hub("me/cfd", out)
        head(hub)["data/train/mine.tar"] = b"not a shard"
        splits = LocalStore(out).manifest().splits.items()
        expected = {name: [shard.tar.path for shard in split.shards] for name, split in splits}
        assert shards_in_the_hubs_snippet(hub) == expected


@pytest.mark.parametrize(("ids", "seen"), [(None, ["01"]), ([2, 3, 4], ["01", "234"])])
def test_a_card_that_lists_its_shards_gets_patterns(
    hub, out, datasets, monkeypatch, no_card_picture, ids, seen
):
    simshard.save_to_disk(out, sample, {"train": [0, 1]}, shard_size=1)
    simshard.push_to_hub("me/cfd", out)
    paths = json.dumps(shards_in_the_hubs_snippet(hub)["train"]).encode()
    head(hub)["README.md"] = re.sub(rb"(?<=path: ).*", paths, head(hub)["README.md"])
    monkeypatch.setattr(commits, "MAX_FILES", 8)
    if ids:
        simshard.save_to_disk(out, sample, {"train": ids}, shard_size=1, overwrite=True)
    simshard.push_to_hub("me/cfd", out)
    history = [seen_by_datasets(datasets, sha) for sha in list(hub.repos["me/cfd"].commits)[1:]]
    assert [runs for runs, _ in groupby(history)] == seen
    assert len(shards_in_the_hubs_snippet(hub)["train"]) == len(seen[-1])


def test_every_split_gets_a_name_of_its_own_that_datasets_takes(out, datasets):
    names = ["train-a", "train_a", "train.a", "all"]
    simshard.save_to_disk(out, sample, {name: [n] for n, name in enumerate(names)})
    splits = datasets.load_dataset(str(out), streaming=True)
    found = {name: [row["json"]["run"] for row in rows] for name, rows in splits.items()}
    assert found == {"train_a_": ["0"], "train_a": ["1"], "train_a__": ["2"], "all_": ["3"]}


def test_what_a_person_adds_stays_and_causes_no_commit(hub, out, monkeypatch):
    simshard.save_to_disk(out, sample, {"train": [0]})
    simshard.push_to_hub("me/cfd", out)
    card = head(hub)["README.md"].decode()
    card = card.replace("license: unknown", "# ask us\nlicense: mit\nlanguage: [en]")
    card = card.replace("tags:\n", "tags:\n- cfd\n").replace("## Splits", "Inside.\n\n## Splits")
    card = card.replace("<!-- simshard", "Above.\n\n<!-- simshard") + "\n## Citing\n\n    below\n"
    head(hub)["README.md"] = card.replace("\n", "\r\n").encode()

    simshard.save_to_disk(out, sample, {"train": [1, 2]}, overwrite=True)
    skip_waits(monkeypatch)
    hub.fail("GET", "README.md", corrupt=True)
    for _ in range(2):
        simshard.push_to_hub("me/cfd", out)
    assert "\ufffd" not in head(hub)["README.md"].decode()
    assert len(hub.repos["me/cfd"].commits) == 3
    _, header, body = head(hub)["README.md"].decode().split("---\n", 2)
    keys = yaml.safe_load(header)
    assert (keys["license"], keys["language"], keys["tags"][-1]) == ("mit", ["en"], "cfd")
    assert "# ask us" in header
    pattern = r"Above\.|Inside\.|## Citing\n\n    below|Version \d|## Splits"
    found = ["Above.", "Version 2", "## Splits", "Inside.", "## Citing\n\n    below"]
    assert re.findall(pattern, body) == found


def test_an_ingests_publication_keeps_what_push_to_hub_was_given(hub, out):
    simshard.save_to_disk(out, sample, {"train": [0]})
    simshard.push_to_hub(
        "me/cfd", out, pretty_name="Wings", dataset_long_description="In a tunnel."
    )
    assert publish(out, Hub(repo="me/cfd")).uploaded_files == 0
    assert b"In a tunnel." in head(hub)["README.md"]
    simshard.push_to_hub("me/cfd", out, pretty_name="Fins")
    assert re.search(rb"# Fins.*In a tunnel", head(hub)["README.md"], re.S)
    simshard.push_to_hub("me/cfd", out, dataset_long_description="")
    assert re.findall(rb"# Fins|In a tunnel", head(hub)["README.md"]) == [b"# Fins"]


@pytest.mark.parametrize(
    "theirs",
    ["Ours.", "---\n---\nOurs.", "---\nnot: [yaml\n---\nOurs.", "\ufeff---\ntags: a\n---\nOurs."],
)
def test_a_card_that_was_there_first_is_kept(theirs):
    card = Card({"configs": [{"config_name": "default"}]}, "Generated.")
    merged = with_edits(card, theirs.encode())
    assert re.findall(rb"Ours|Generated", merged) == [b"Ours", b"Generated"]
    assert yaml.safe_load(merged.split(b"---\n")[1])["configs"] == card.header["configs"]
    assert with_edits(card, merged) == merged


def test_a_persons_own_configuration_is_kept():
    theirs = {"config_name": "tables", "data_files": "*.csv"}
    keys = {"configs": [{"config_name": "default"}, theirs], "dataset_info": [theirs]}
    old = f"---\n{yaml.safe_dump(keys)}---\n".encode()
    ours = Card({"configs": [{"config_name": "default", "x": 1}], "dataset_info": {"y": 2}}, "Text")
    header = yaml.safe_load(with_edits(ours, old).split(b"---\n")[1])
    assert header["configs"] == [*ours.header["configs"], theirs]
    assert header["dataset_info"] == [{"config_name": "default", "y": 2}, theirs]


def test_a_users_text_stays_text_on_the_card(out):
    text = "# <img src=x> [link](y) **bold** `code` | _a_\n---\nlicense: mit"
    infos = {"owner": text, "license": "ours: see\nbelow", "data_description": text}
    simshard.save_to_disk(out, lambda i: sample(i, **{text: 1.0}), {"train": [0]}, infos)
    _, header, body = (out / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(header)["license"] == "other"
    html = MarkdownIt("commonmark").enable("table").render(body)
    assert html.count(" ".join(text.split()).replace("<", "&lt;").replace(">", "&gt;")) == 4


def test_the_card_gives_shapes_and_units_as_text_with_inputs_and_outputs_first(stages, runs, out):
    units = "<b>m</b> | *s* `x`"
    velocity = np.arange(96.0).reshape(3, 16, 2)
    write_run(runs, "run", 0, steps=3, U=velocity, wall=np.arange(16), mach=0.5)
    stages.ingest(
        schema={"U": {"units": units, "components": ["<u>", "v"]}},
        problem={"inputs": ["mach"], "outputs": ["U"]},
    )
    page = MarkdownIt("commonmark").enable("table").render((out / "README.md").read_text())
    section = page.split("<h2>Schema</h2>")[1].split("<h2>")[0]
    assert re.findall(r"<h3>(.*)</h3>", section) == ["Inputs", "Outputs", "Fields", "Mesh"]
    rows = [re.findall(r"<td>([^<]*)</td>", row) for row in section.split("<tr>")]
    rows = {row[0]: list(map(unescape, row[1:])) for row in rows if row}
    shape = "(time: 3, point: 16, component: 2)"
    assert rows["U"] == [shape, "<u> v", units, "result", "float64"]
    assert (rows["mach"][0], rows["wall"][0]) == ("scalar", "(point: 16)")


def test_the_card_of_20_000_shards_is_small_and_its_pattern_takes_just_them(out):
    simshard.save_to_disk(out, sample, {"train": [0]})
    manifest = LocalStore(out).manifest()
    train = manifest.splits["train"]
    paths = [shard_file("train", number, f"{number:032x}"[::-1], "tar") for number in range(20_000)]
    (one,) = train.shards
    shards = [one.model_copy(update={"tar": one.tar.model_copy(update={"path": p})}) for p in paths]
    large = manifest.model_copy(
        update={"splits": {"train": train.model_copy(update={"shards": shards})}}
    )
    made = render_card(large, "me/cfd", Presentation())
    assert len(with_edits(made, b"")) < 10_000
    pattern = re.compile(glob_translate(made.header["configs"][0]["data_files"][0]["path"]))
    others = ["data/train/mine.tar", "data/train/train-000001.tar", one.index.path]
    assert list(filter(pattern.match, sorted(paths + others))) == paths


@pytest.mark.parametrize("stop_at", [None, 1, 3])
def test_datasets_sees_one_version_at_every_commit_and_its_own_at_a_tag(
    hub, out, datasets, monkeypatch, no_card_picture, stop_at
):
    monkeypatch.setattr(commits, "MAX_FILES", 7)
    versions = ["012", "345", "67", "890"] if stop_at is None else ["012", "345"]
    for runs in versions:
        simshard.save_to_disk(
            out, sample, {"train": list(map(int, runs))}, shard_size=1, overwrite=True
        )
        if stop_at and runs == "345":
            hub.fail("POST", "/commit/", skip=stop_at, status=400)
            with pytest.raises(simshard.SimshardError, match="400"):
                simshard.push_to_hub("me/cfd", out)
        simshard.push_to_hub("me/cfd", out)
    repo = hub.repos["me/cfd"]
    seen = [seen_by_datasets(datasets, commit) for commit in list(repo.commits)[1:]]
    assert [runs for runs, _ in groupby(seen)] == ["", *versions]
    assert [seen_by_datasets(datasets, tag) for tag in repo.tags] == versions
    assert not any(b"cfd@" in repo.at(tag)[1]["README.md"] for tag in repo.tags)


def test_a_version_whose_card_was_never_written_gets_no_tag(hub, out, monkeypatch, no_card_picture):
    monkeypatch.setattr(commits, "MAX_FILES", 7)
    for first in (0, 3, 6):
        ids = {"train": range(first, first + 3)}
        simshard.save_to_disk(out, sample, ids, shard_size=1, overwrite=True)
        hub.fail("POST", "/commit/", skip=3, status=400, times=first == 3)
        with suppress(simshard.SimshardError):
            simshard.push_to_hub("me/cfd", out)
    assert list(hub.repos["me/cfd"].tags) == ["v1", "v3"]


def upload_copies(out, *forms):
    """Put copies of the first shard into the repository, at paths made from its name."""
    tar = min(out.glob("data/train/*.tar"))
    paths = [form.format(tar.name, tar.name.removeprefix("train")) for form in forms]
    for path in paths:
        upload_file(path_or_fileobj=tar, path_in_repo=path, repo_id="me/cfd", repo_type="dataset")
    return paths


def test_a_persons_copies_of_shards_are_neither_read_nor_deleted(
    hub, out, datasets, no_card_picture
):
    simshard.save_to_disk(out, sample, {"train": [0]})
    simshard.push_to_hub("me/cfd", out)
    own = upload_copies(
        out, "data/train/backup/{0}", "data/train/train-000000-old{1}", "data/extra/extra{1}"
    )
    simshard.save_to_disk(out, sample, {"train": [1]}, overwrite=True)
    simshard.push_to_hub("me/cfd", out)
    assert (set(own) <= head(hub).keys(), seen_by_datasets(datasets, "v2")) == (True, "1")


def test_a_tar_that_the_pattern_for_many_shards_would_take_is_a_conflict(hub, out, monkeypatch):
    simshard.save_to_disk(out, sample, {"train": [0]})
    simshard.push_to_hub("me/cfd", out)
    (own,) = upload_copies(out, "data/train/backup/{0}")
    monkeypatch.setattr(pack, "shard_file", lambda split, _, *rest: shard_file(split, 9000, *rest))
    simshard.save_to_disk(out, sample, {"train": [1]}, overwrite=True)
    with pytest.raises(simshard.SimshardError, match=f"{own}, which `datasets` would read"):
        simshard.push_to_hub("me/cfd", out)


def test_a_dropped_splits_shards_go_also_after_an_interruption(
    hub, out, monkeypatch, no_card_picture
):
    simshard.save_to_disk(out, sample, {"train": [0], "test": range(1, 5)}, shard_size=1)
    simshard.push_to_hub("me/cfd", out)
    monkeypatch.setattr(commits, "MAX_FILES", 7)
    simshard.save_to_disk(out, sample, {"train": [0]}, overwrite=True)
    hub.fail("POST", "/commit/", skip=1, status=400)
    with pytest.raises(simshard.SimshardError, match="400"):
        simshard.push_to_hub("me/cfd", out)
    assert b'"version":2' in head(hub)["manifest.json"]
    assert any(path.startswith("data/test/") for path in head(hub))
    simshard.push_to_hub("me/cfd", out)
    assert not any(path.startswith(("data/test/", "index/test/")) for path in head(hub))


def test_a_repository_that_is_made_public_midway_gets_no_more(hub, out, monkeypatch):
    def commit_and_open(client, *args):
        made = real(client, *args)
        hub.repos["me/cfd"].private = False
        return made

    real = RepoClient.commit
    monkeypatch.setattr(RepoClient, "commit", commit_and_open)
    monkeypatch.setattr(commits, "MAX_FILES", 7)
    simshard.save_to_disk(out, sample, {"train": range(6)}, shard_size=1)
    with pytest.raises(simshard.UsageError, match="is a public repository"):
        simshard.push_to_hub("me/cfd", out)
    assert len(hub.repos["me/cfd"].commits) == 2
