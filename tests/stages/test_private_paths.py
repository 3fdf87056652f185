"""Nothing that simshard writes into a published file names a local folder."""

import io
import shutil
from pathlib import Path

import campaigns
import h5py
import numpy as np
import pyarrow.parquet
import pytest
from huggingface_hub import snapshot_download
from meshes import unpacked
from networks import head
from samples import contents, flip, write_run, write_runs
from shards import keyed, write_shards

import simshard
from simshard.model.paths import without_local_paths
from simshard.model.tree import text_node, walk

HOME = "/home/bob"
# No such pattern can match, and each went into the recipe.
PATTERNS = {
    "exclude": [f"{HOME}/runs/junk", "~/runs/junk", f"*{HOME}/j2", f"*{HOME[1:]}/*", f"{{{HOME}}}"],
    "series": {f"{HOME}/*.vtu": "time"},
}


def readable(name, data):
    """A file's bytes, with a catalog's uncompressed."""
    if not name.endswith(".parquet"):
        return data
    table = pyarrow.parquet.read_table(io.BytesIO(data))
    return data + repr([table.to_pylist(), table.schema.metadata]).encode()


def naming_a_folder(files, tmp_path):
    assert {"manifest.json", "README.md", "infos.yaml"} <= files.keys()
    # The card escapes some characters. The last name alone would be found in any spelling.
    folders = [HOME, "runs/junk", f"{Path.home()}/", tmp_path.name, tmp_path.parent.name]
    texts = {name: readable(name, data).replace(b"\\", b"") for name, data in files.items()}
    return [name for name, text in texts.items() if any(f.encode() in text for f in folders)]


def published(out):
    local = (".simshard/", "versions/", ".cache/")
    files = {name: data for name, data in contents(out).items() if not name.startswith(local)}
    # A shard has small arrays, such as the notes, in an encoding of their own.
    samples = [sample for split in simshard.open_dataset(out).values() for sample in split]
    nodes = (node for sample in samples for tree in sample.data.values() for _, node in walk(tree))
    return files | {"samples": b" ".join(n[1].tobytes() for n in nodes if n[1] is not None)}


def with_a_job_log(runs, tmp_path):
    (runs / "r1").mkdir()
    write_run(runs / "r1", "a", 0)
    (runs / "r1/job.e").write_text(f"{HOME}/job.sh: line 3: a warning")


def with_a_lost_include(runs, tmp_path):
    shutil.copytree(unpacked("openfoam", tmp_path / "cases") / "ascii", runs / "r1")
    with (runs / "r1/0.02/p").open("a") as file:
        file.write(f'#include "{tmp_path}/my setup/gone"\n')


def with_a_table(runs, tmp_path):
    write_run(runs, "r1", 0)
    (tmp_path / "table.csv").write_text("run,speed\nr1,0.5\n")
    (tmp_path / "r1.json").write_text('{"load": 2}')
    (tmp_path / "splits.json").write_text('{"train": ["r1"]}')
    return {
        "parameters": {"file": tmp_path / "table.csv", "run_file": f"{tmp_path}/{{run}}.json"},
        "splits": {"file": tmp_path / "splits.json"},
        "shared_folders": [tmp_path],
    }


def with_own_code(runs, tmp_path):
    write_run(runs, "r1", 0)
    (tmp_path / "mine.py").write_text(
        "import simshard\n"
        "def read(path): return simshard.read_run(path)\n"
        "def change(sample): return sample\n"
        "def check(sample): raise simshard.Reject(f'It differs from {__file__}, and is odd.')\n"
    )
    read, change, check = (
        {"function": f"mine:{name}", "folder": tmp_path} for name in ("read", "change", "check")
    )
    checks = {"functions": [check], "accept": ["r1"]}
    return {"reader": read, "transforms": [change], "checks": checks}


def stacked(runs, tmp_path):
    campaigns.pdebench(runs)
    return {"samples": {"axis": 0}}


def nested(runs, tmp_path):
    campaigns.nested(runs)
    return {"pattern": "*/load_*", "transforms": ["surface", "geometry"]}


def in_parts(runs, tmp_path):
    campaigns.cars(runs)
    return {"series": PATTERNS["series"] | {"*": "parts"}}


def netcdf(runs, tmp_path):
    campaigns.weather(runs)
    return {"formats": ["netcdf"]}


def shards(runs, tmp_path):
    write_shards(runs, map(keyed, range(3)))
    return {"runs": runs / "*.tar"}


def parent(runs, tmp_path):
    """Its notes have a path, as those of an earlier release may."""
    with_a_job_log(runs, tmp_path)
    with pytest.warns(UserWarning, match=HOME):
        sample = simshard.read_run(runs / "r1")
    (base,) = (node for node in sample.data[0][2] if node[0] == "Global")
    base[2][-1] = text_node("ReaderNotes", f"It lacks {HOME}/x.")
    simshard.save_to_disk(tmp_path / "parent", lambda _: sample, {"train": [0]})
    return {"runs": tmp_path / "parent"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "source",
    [
        *(with_a_job_log, with_a_lost_include, with_a_table, with_own_code),
        *(stacked, nested, in_parts, netcdf, shards, parent),
    ],
)
def test_no_published_byte_names_a_folder(stages, runs, out, tmp_path, source):
    report = stages.ingest(**PATTERNS | (source(runs, tmp_path) or {}))
    assert report.added
    assert not report.quarantined
    assert naming_a_folder(published(out), tmp_path) == []


def test_nothing_on_the_hub_names_a_folder(stages, runs, out, tmp_path, hub):
    with_a_lost_include(runs, tmp_path)
    stages.ingest(**PATTERNS)
    simshard.push_to_hub("me/cfd", out)
    assert "simshard-preview.png" in head(hub)
    snapshot_download("me/cfd", repo_type="dataset", local_dir=tmp_path / "copy")
    assert naming_a_folder(published(tmp_path / "copy"), tmp_path) == []


def test_read_run_warns_with_the_path_and_stores_the_note_without(runs, tmp_path):
    with_a_lost_include(runs, tmp_path)
    with pytest.warns(UserWarning, match="my setup/gone"):
        sample = simshard.read_run(runs / "r1")
    assert b'it needs #include "<path>", which is' in sample["ReaderNotes"].tobytes()


def test_a_path_in_the_recipe_outdates_samples_only_when_it_changes(stages, runs, out):
    write_runs(runs, range(2))
    assert f"exclude: {HOME}/a matches nothing" in " ".join(
        stages.ingest(exclude=f"{HOME}/a").warnings
    )
    assert stages.ingest(exclude=f"{HOME}/a").outdated == 0
    # Only while the runs' results are known can another pattern be shown to match none of them.
    assert stages.ingest(exclude=f"{HOME}/b").outdated == 0
    shutil.rmtree(out / ".simshard/results")
    for path in runs.iterdir():
        path.unlink()
    assert stages.ingest(exclude=f"{HOME}/a").outdated == 0
    assert stages.ingest(exclude=f"{HOME}/b").outdated == 2


def test_names_inside_a_file_are_published_as_they_are(stages, runs, out):
    with h5py.File(runs / "a.h5", "w") as file:
        file["sims/1/u"] = np.arange(3.0)
    fields = {"exclude": ["/fields/u"]}
    stages.ingest(samples={"groups": "sims/*"}, fields=fields, exclude=["*/junk", "old/a/*"])
    files = published(out)
    assert b'it has no field "/fields/u"' in files["samples"]
    for name in (b'"/fields/u"', b'"*/junk"', b'"old/a/*"'):
        assert name in files["manifest.json"]
    assert b"path " not in files["manifest.json"]


def test_a_note_keeps_the_name_of_what_is_not_carried(runs):
    (runs / "a.xmf").write_text(
        '<Xdmf><Domain><Grid><Topology TopologyType="Triangle"><DataItem DataType="Int" '
        'Dimensions="1 3">0 1 2</DataItem></Topology><Geometry GeometryType="XY"><DataItem '
        'Dimensions="3 2">0 0 1 0 0 1</DataItem></Geometry><Attribute Name="/fields/flux" '
        'Center="Face"><DataItem Dimensions="1">1</DataItem></Attribute></Grid></Domain></Xdmf>'
    )
    with pytest.warns(UserWarning, match="not carried"):
        sample = simshard.read_run(runs / "a.xmf")
    assert sample["ReaderNotes"].tobytes().startswith(b'"/fields/flux" is not carried')


def damage(out):
    (shard,) = out.glob("data/train/*.tar")
    whole = shard.read_bytes()
    flip(shard, whole.rindex(b"\x93NUMPY") + 130)
    return shard, whole


def test_a_repair_uses_a_name_that_only_looks_like_a_path(stages, runs, out):
    campaigns.write(campaigns.cube(), runs / "a.vtu")
    (runs / "a.vtu").write_bytes((runs / "a.vtu").read_bytes().replace(b'"p"', b'"/fluid/p"'))
    stages.ingest(fields={"rename": {"/fluid/p": "pressure"}})
    assert "pressure" in simshard.open_dataset(out)["train"][0]
    shard, whole = damage(out)
    stages.repair()
    assert shard.read_bytes() == whole


@pytest.fixture
def stored_with_paths(stages, runs, out, tmp_path, monkeypatch):
    """Ingest as release a4c73ae did, with paths in the recipe and in the notes."""
    with_a_job_log(runs, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("simshard.store.commit.published_recipe", lambda recipe: recipe)
        patch.setattr("simshard.sources.notes.without_local_paths", str)
        stages.ingest(**PATTERNS)
    assert len(naming_a_folder(published(out), tmp_path)) == 2  # the manifest and the shard


@pytest.mark.usefixtures("stored_with_paths")
def test_samples_with_paths_are_not_outdated_and_are_repaired(stages, runs, out, tmp_path):
    report = stages.ingest(**PATTERNS)
    assert (report.outdated, report.version) == (0, 1)
    damage(out)
    write_run(runs, "r2", 1)
    assert stages.repair().replaced == ["r1"]
    assert naming_a_folder(published(out), tmp_path) == []
    shard, whole = damage(out)
    assert stages.ingest(**PATTERNS).outdated == 0
    assert stages.repair().ok
    assert shard.read_bytes() == whole


@pytest.mark.usefixtures("stored_with_paths")
def test_any_commit_takes_the_paths_out_of_a_recipe(stages, runs, out, tmp_path, monkeypatch):
    write_run(runs, "r2", 1)
    with monkeypatch.context() as patch:
        patch.setattr("simshard.store.commit.published_recipe", lambda recipe: recipe)
        stages.ingest(**PATTERNS)
    stages.remove("r1")
    assert naming_a_folder(published(out), tmp_path) == []


def test_save_to_disk_takes_no_path_for_a_runs_id(runs, out, tmp_path):
    simshard.save_to_disk(out, lambda _: {"u": np.ones(3)}, {"train": [f"{runs}/r1.npz"]})
    assert naming_a_folder(published(out), tmp_path) == []


def test_paths_among_the_parameters_are_the_users_data_and_are_pointed_out(stages, runs, tmp_path):
    write_run(runs, "r1", 0)
    (tmp_path / "table.csv").write_text(f"run,mesh,unit\nr1,{HOME}/fine.msh,m/s\n")
    report = stages.ingest(parameters=tmp_path / "table.csv")
    assert "would be published: mesh." in " ".join(report.warnings)


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("see /home/bob/a.txt, and ~/b.", "see <path>, and <path>."),
        ("in /home/bob/My Runs/r1 twice", "in <path> twice"),
        ('#include "/home/bob/my old setup" is gone', '#include "<path>" is gone'),
        (r"it starts with 'error\n/home/bob/ru'", r"it starts with 'error\n<path>'"),
        (r"(C:\Users\bob\a), \\host\bob\a", "(<path>), <path>"),
        ("file:///home/bob/a, node:/scratch/bob, x=$HOME/a", "<path>, node:<path>, x=<path>"),
        ("../../../home/bob/a; //home/bob", "<path>; <path>"),
        ("{/home/bob/x}", "{<path>}"),
        ("a|/home/bob/x", "a|<path>"),
        ("x;/home/bob/y", "x;<path>"),
        ("-I/home/bob/inc", "-I<path>"),
        ("run 2>/p/bob", "run 2><path>"),
        ('"/my setup/gone"', '"<path>"'),
        ("in m /s", None),
        ("in N-m/rad/s", None),
        ("0/U in m/s, 1 / 2, (a)/b, */junk, {run}/a, <case>/a, https://example.org/a", None),
        ('#include "../system/a" $FOAM_CASE/a', None),
    ],
)
def test_what_counts_as_a_local_path(text, cleaned):
    assert without_local_paths(text) == (cleaned or text)
