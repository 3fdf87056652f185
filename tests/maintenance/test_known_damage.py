"""Damage that an audit found is shown until it is gone, with advice that runs as printed."""

import errno
import json
import shlex
import shutil

import pytest
from commands import run
from in_process import invoke
from samples import arrays, contents, flip, write_run, write_runs

import simshard
from simshard.cli.commands.inspection import describe_dataset
from simshard.model.errors import DamageError
from simshard.model.reports import Audit, Damage

READER = "import numpy\ndef read(path):\n    return dict(numpy.load(path))\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "Bob's  $data"


@pytest.fixture
def shard(stages, runs, out):
    """The tar of run_0, which is the only sample in it."""
    write_runs(runs, range(2))
    stages.ingest(shard_samples=1)
    return min(out.glob("data/train/*.tar"))


def spoil(tar):
    flip(tar, tar.read_bytes().index(arrays(0)["pressure"].tobytes()))


def advice(text):
    """Return the arguments of each command that the text advises."""
    lines = [line for line in text.splitlines() if line.startswith("  simshard ")]
    return [shlex.split(line)[1:] for line in lines]


def test_damage_stays_in_every_report_until_the_printed_command_repairs_it(
    stages, shard, runs, out
):
    spoil(shard)
    assert describe_dataset(out).damage == []
    (repair,) = advice(invoke("verify", out.name, cwd=out.parent, status=1).stdout)

    write_runs(runs, [2])
    reports = [stages.ingest(shard_samples=1), stages.ingest(), stages.compact(shard_samples=1)]
    shown = ["\n".join(each.lines()) for each in reports]
    for text in [*shown, invoke("info", out, cwd=runs).stdout]:
        assert (shard.name in text, "(run run_0)" in text, advice(text)) == (True, True, [repair])
    assert reports[1].headline() == "nothing new, still damaged"
    (damage,) = json.loads(invoke("info", out, "--json", cwd=runs).stdout)["damage"]
    assert damage["file"] == f"data/train/{shard.name}"

    assert "Repaired:" in invoke(*repair, cwd=runs).stdout
    assert describe_dataset(out).damage == stages.ingest().damage == []


@pytest.mark.parametrize("how", ["remove", "replace", "replace and go back", "restore"])
def test_damage_is_forgotten_once_it_is_gone(stages, shard, runs, out, how):
    whole = shard.read_bytes()
    spoil(shard)
    assert stages.audit().damage == describe_dataset(out).damage != []
    if how == "remove":
        stages.remove("run_0")
    elif how == "restore":
        shard.write_bytes(whole)
        assert describe_dataset(out).damage != []
        stages.audit()
    else:
        for seed in [9] if how == "replace" else [9, 0]:
            write_run(runs, "run_0", seed)
            assert stages.ingest(shard_samples=1).replaced == 1
    assert describe_dataset(out).damage == []
    # The version before still has the damaged shard.
    older = [[1]] if how in ("remove", "replace") else []
    assert [damage.versions for damage in stages.audit().damage] == older


def test_a_repair_that_lacks_a_run_keeps_the_damage_and_says_how_to_remove_it(stages, runs, out):
    write_run(runs, "-a b", 0)
    write_runs(runs, [1])
    stages.ingest()
    spoil(min(out.glob("data/train/*.tar")))
    (runs / "-a b.npz").unlink()
    _, remove = advice("\n".join(stages.repair().lines()))
    assert describe_dataset(out).damage != []
    assert "Removed 1 run (-a b)" in invoke(*remove, cwd=runs).stdout
    assert describe_dataset(out).damage == []


@pytest.mark.parametrize("config", ["my wing.yaml", "elsewhere/wing.yaml"])
def test_the_advice_names_the_configuration_that_has_the_reader(
    stages, reader, runs, out, tmp_path, config
):
    write_runs(runs, [0])
    stages.ingest(reader=reader(READER))
    own = {"function": "my_reader:read", "folder": str(tmp_path)}
    settings = {"runs": str(runs), "output": str(out), "reader": own, "workers": 0}
    (tmp_path / config).parent.mkdir(exist_ok=True)
    (tmp_path / config).write_text(json.dumps(settings))
    (tmp_path / "another.yaml").write_text(json.dumps(settings | {"output": "another"}))
    spoil(min(out.glob("data/train/*.tar")))
    if "/" in config:  # it is not beside the reader, so only an audit that is given it can know
        invoke("verify", config, cwd=tmp_path, status=1)
    (repair,) = advice(invoke("verify", out, cwd=runs, status=1).stdout)
    assert repair == ["verify", "--repair", str(tmp_path / config)]
    assert "Repaired:" in run(*repair, cwd=runs).stdout


def test_a_dataset_that_cannot_be_written_is_still_audited(stages, shard, out, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    # Permissions would not stop root.
    monkeypatch.setattr("simshard.store.local.LocalStore.write", refuse)
    spoil(shard)
    assert advice("\n".join(stages.audit().lines())) == [["verify", "--repair", str(out)]]


def test_a_clean_audit_writes_nothing(stages, shard, out):
    shutil.rmtree(out / ".simshard")
    assert (stages.audit().ok, (out / ".simshard").exists()) == (True, False)


def test_a_record_that_cannot_be_read_is_not_taken_for_none(stages, shard, out):
    (out / ".simshard" / "damage.json").write_text("{")
    assert "damage.json is damaged" in invoke("info", out, cwd=out).stdout
    assert (stages.audit().ok, describe_dataset(out).damage) == (True, [])


def test_the_error_of_an_audit_is_short_and_ends_with_the_command(out):
    damage = [Damage(file=str(n), problem=f"{n} is missing") for n in range(5000)]
    sizes = {"version": 1, "num_samples": 0, "num_shards": 0, "nbytes": 0}
    with pytest.raises(DamageError, match="and 4,990 more files") as caught:
        Audit(ok=False, path=out, damage=damage, repair_with=out, **sizes).check()
    assert advice(str(caught.value).splitlines()[-1]) == [["verify", "--repair", str(out)]]


@pytest.mark.parametrize("writer", ["ingest", "repair"])
def test_a_damaged_copy_of_the_manifest_is_mended_and_stops_no_writer(
    stages, shard, runs, out, writer
):
    copy = out / "versions" / "000001.json"
    whole = copy.read_bytes()
    flip(copy, 200)
    assert stages.audit().damage == describe_dataset(out).damage != []
    write_runs(runs, [2])
    assert getattr(stages, writer)().damage == describe_dataset(out).damage == []
    assert copy.read_bytes() == whole
    write_runs(runs, [3])
    assert stages.ingest().num_samples == {"train": 4}


@pytest.mark.parametrize("writer", ["ingest", "repair", "compact"])
def test_the_manifest_of_another_dataset_makes_no_writer_delete_shards(
    stages, shard, runs, out, writer
):
    other = (out / "manifest.json").read_bytes()
    shutil.rmtree(out)
    write_runs(runs, [2])
    stages.ingest()
    (out / "manifest.json").write_bytes(other)
    assert "manifest.json" in [each.file for each in stages.audit().damage]
    before = contents(out)
    with pytest.raises(DamageError, match=r"differs from its copy, .*000001\.json\. Nothing was"):
        getattr(stages, writer)()
    assert contents(out) == before
    shutil.copy(out / "versions" / "000001.json", out / "manifest.json")
    assert (stages.audit().ok, stages.ingest().num_samples) == (True, {"train": 3})


def test_a_repair_leaves_a_readers_version_safe_from_pruning(stages, shard, runs, out):
    opened = simshard.open_dataset(out)
    stages.repair()
    write_runs(runs, [2])
    stages.ingest()
    assert stages.compact(retention={"versions": 1, "days": 0}).version_in_use == opened.version
