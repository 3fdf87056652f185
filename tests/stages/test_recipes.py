"""A dataset knows how each sample was made, and follows a change of mind."""

import json
import os
import shutil

import pytest
from in_process import invoke
from ingests import reads, reasons
from samples import contents, flip, write_run, write_runs

import simshard
from simshard.config.user_functions import UserFunction
from simshard.maintenance.diff import diff
from simshard.sources.code_files import code_checksum
from simshard.stages import commit
from simshard.store.local import LocalStore

STRIDE = {"times": {"stride": 2}}
SCALE = """
    def f(sample):
        open(__file__ + ".ran", "w").close()
        sample["pressure"] *= {factor}
        return sample
"""


def steps(out):
    table = simshard.open_dataset(out)["train"].catalog
    return list(zip(table["run"], table["steps"], strict=True))


def info(path):
    return json.loads(invoke("info", path, "--json", cwd=path.parent).stdout)


def damage(out):
    for shard in out.glob("data/train/*.tar"):
        shard.write_bytes(bytes(shard.stat().st_size))


def test_changed_settings_are_told_until_the_runs_are_read_again(stages, runs, out, tmp_path):
    write_runs(runs, [1, 2, 3], steps=4)
    assert stages.ingest().outdated == 0
    (tmp_path / "s.yaml").write_text("runs: runs\noutput: out\ntimes: {stride: 2}\nfloat32: true")
    assert (info(out)["outdated"], info(tmp_path / "s.yaml")["outdated"]) == (0, 3)

    write_runs(runs, [0], steps=4)
    for report in (stages.ingest(**STRIDE), stages.ingest(**STRIDE)):
        assert (report.outdated, report.outdated_keys) == (3, ["times.stride"])
        assert "3 samples, made with other settings for times.stride" in report.outdated_lines()[0]
        assert report.outdated_lines()[0] in report.lines()
    assert (info(out)["outdated"], info(out)["outdated_keys"]) == (3, ["times.stride"])
    assert [(r["settings"], r["num_samples"]) for r in info(out)["recipes"]] == [
        ({}, 3),
        (STRIDE, 1),
    ]
    assert simshard.open_dataset(out)["train"].catalog["recipe"].nunique() == 2
    assert stages.preview(**STRIDE).outdated == 3

    report = stages.ingest(**STRIDE, reread=True)
    assert (report.replaced, report.outdated, len(info(out)["recipes"])) == (3, 0, 1)
    assert steps(out) == [("run_1", 2), ("run_2", 2), ("run_3", 2), ("run_0", 2)]
    assert stages.ingest(**STRIDE, reread=True).version == report.version
    assert stages.ingest().outdated == 4


def test_what_does_not_decide_a_sample_outdates_none(stages, runs):
    write_runs(runs, [1, 2])
    stages.ingest()
    others = {"samples": "one", "shard_samples": 1, "compression": "gzip", "times": {"stride": 1}}
    assert stages.ingest(**others, checks={"end_time": 0}).outdated == 0


def test_the_advice_for_outdated_samples_names_their_configuration(stages, runs, out, tmp_path):
    write_runs(runs, [1], steps=4)
    stages.ingest()
    (tmp_path / "my wing.yaml").write_text("runs: runs\noutput: out\ntimes: {stride: 2}")

    def advice(*arguments):
        text = invoke(*arguments, cwd=tmp_path).stdout
        return text.partition("To read their runs again: ")[2].splitlines()[0]

    for arguments in (["info"], ["ingest", "--dry-run"], ["ingest"]):
        assert advice(*arguments, "my wing.yaml") == "simshard ingest 'my wing.yaml' --reread"
    for arguments in (["info"], ["ingest", "my wing.yaml"]):
        assert advice(*arguments, "out").startswith("repeat the ingest with --reread")


def test_a_reread_that_gives_the_same_sample_still_updates_its_recipe(stages, runs):
    write_runs(runs, [1, 2])
    stages.ingest()
    report = stages.ingest(**STRIDE, reread=True)
    assert (report.unchanged, report.replaced, report.outdated) == (2, 0, 0)
    assert stages.audit().ok


def test_a_reread_names_the_runs_that_are_gone_or_fail(stages, runs, out):
    write_runs(runs, [1, 2, 3, 4], steps=4)
    write_runs(runs, [5], steps=2)
    stages.ingest()
    (runs / "run_2.npz").unlink()
    late = {"times": {"start": 0.5}}
    for report in (stages.ingest(**late, reread=True), stages.ingest(**late)):
        assert (report.outdated, report.gone, list(reasons(report))) == (2, ["run_2"], ["run_5"])
        assert "among the runs: run_2. Bring" in report.lines()[3 + len(report.named_runs())]
    assert [count for _, count in steps(out)] == [2, 4, 2, 2, 2]


def test_a_touched_run_is_not_taken_for_a_purged_one_under_a_leaner_recipe(stages, runs, out):
    write_run(runs / "a", "flow", 0, steps=4)
    stages.ingest()
    (runs / "a" / "notes.log").write_text("looked at it")
    assert stages.ingest(**STRIDE, reread=True).replaced == 1


@pytest.mark.parametrize("is_own", [False, True])
def test_a_purged_run_keeps_its_sample_under_another_recipe_too(stages, runs, out, reader, is_own):
    source = "import simshard\nread = lambda path: simshard.read_run(path, series='time')"
    settings = {"reader": reader(source)} if is_own else {}
    for step in range(4):
        write_run(runs / "a", f"flow_{step}", step)
    stages.ingest(**settings)
    (runs / "a" / "flow_3.npz").unlink()
    (runs / "a" / "plot.png").write_bytes(bytes(100_000))
    for _ in range(2):
        report = stages.ingest(**settings, float32=True, reread=True)
        assert "1 of its 4 steps" in report.held[0].reason
        assert (steps(out), report.outdated) == ([("a", 4)], 1)


def test_runs_that_were_restored_elsewhere_can_be_read_again(stages, runs, out, tmp_path):
    write_runs(runs, [1, 2], steps=4)
    stages.ingest()
    shutil.copytree(runs, tmp_path / "restored", copy_function=shutil.copy)
    (tmp_path / "s.yaml").write_text("runs: restored\noutput: out\ntimes: {stride: 2}")
    assert info(tmp_path / "s.yaml")["outdated"] == 2
    settings = {"runs": tmp_path / "restored", "reread": True, **STRIDE}
    report = stages.ingest(**settings, checks={"max_failed_share": 1})
    assert "checks.allow_other_folder" in reasons(report)["run_1"]
    assert stages.ingest(**settings, checks={"allow_other_folder": True}).replaced == 2


def test_an_interrupted_reread_goes_on_where_it_stopped(stages, runs, out, counting, monkeypatch):
    write_runs(runs, range(4), steps=4)
    settings = {"reader": counting(), "wave_size": 2 * (runs / "run_0.npz").stat().st_size}
    stages.ingest(**settings)
    real, calls = commit.commit, []

    def dying(*arguments):
        if calls:
            raise KeyboardInterrupt
        calls.append(real(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(commit, "commit", dying)
        stages.ingest(**settings, **STRIDE, reread=True)
    assert info(out)["outdated"] == 2
    assert stages.ingest(**settings, **STRIDE, reread=True).outdated == 0
    assert reads(runs) == sorted(2 * [f"run_{number}" for number in range(4)])


def test_an_edit_of_the_code_outdates_its_samples(stages, runs, out, own_code):
    write_runs(runs, [1])
    stages.ingest(transforms=[own_code(SCALE.format(factor=2))])
    before = simshard.open_dataset(out)["train"][0]["pressure"]
    edited = [own_code(SCALE.format(factor=20))]
    assert stages.ingest(transforms=edited).outdated_keys == ["code of mine:f"]
    stages.ingest(transforms=edited, reread=True)
    assert simshard.open_dataset(out)["train"][0]["pressure"] == pytest.approx(10 * before)


MODULE = """
from helpers import scale
import sys
sys.path.insert(0, str(Path(__file__).parent / "lib" / "deep"))
import below
RHO = 1.2
LIMIT = 100
def used(x): return x * RHO
def f(sample): return scale(used(sample))
def check(sample): return 1 < LIMIT
if __name__ == "__main__": check(0)
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("mine.py", "1.2", "1.3", True),
        ("mine.py", "x * RHO", "x / RHO", True),
        ("helpers/__init__.py", "inner", "inner, other", True),
        ("helpers/inner.py", "2", "3", True),
        ("lib/deep/below.py", "2", "3", True),
        ("mine.py", "100", "50", False),
        ("mine.py", "1.2", "1.2  # kg/m3", False),
        ("mine.py", "return 1", "return 2", False),
        ("train.py", "2", "3", False),
    ],
)
def test_only_code_that_the_function_can_run_counts(tmp_path, file, old, new, counts):
    files = {"mine.py": MODULE, "helpers/__init__.py": "from . import inner", "train.py": "n = 2"}
    for name, text in (files | {"helpers/inner.py": "n = 2", "lib/deep/below.py": "n = 2"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    function = UserFunction(function="mine:f", folder=tmp_path)
    before = code_checksum(function)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert (code_checksum(function) != before) == counts


def test_a_moved_folder_keeps_its_samples_and_another_is_said_to_differ(
    stages, runs, out, tmp_path
):
    write_runs(runs, [1, 2], steps=4)
    stages.ingest()
    moved = runs.rename(tmp_path / "moved")
    assert stages.ingest(runs=moved, **STRIDE).outdated == info(out)["outdated"] == 2
    stages.ingest(runs=moved)
    write_runs(tmp_path / "other", [3], steps=4)
    report = stages.ingest(runs=tmp_path / "other", **STRIDE)
    assert (report.outdated, len(report.warnings)) == (0, 1)
    assert "come from these runs, made with other settings for times.stride" in report.warnings[0]


@pytest.mark.parametrize("lost", ["*.tar", "*.tar and *.parquet"])
def test_a_repair_uses_each_samples_own_recipe_and_encoding(stages, runs, out, lost):
    write_runs(runs, [1], side=50, steps=4)
    stages.ingest(transforms=["geometry"], share_meshes=False)
    write_runs(runs, [2], side=50, steps=4)
    stages.ingest(**STRIDE, compression="gzip")
    stages.compact()
    stages.ingest(float32=True)
    before = contents(out, "data/**/*")
    damage(out)
    for catalog in out.glob("index/train/*.parquet") if "parquet" in lost else ():
        flip(catalog, 100)
    assert stages.repair().ok
    assert contents(out, "data/**/*") == before
    assert (info(out)["outdated"], len(info(out)["recipes"])) == (2, 2)


def test_a_repair_runs_only_code_that_the_given_configuration_names(
    stages, runs, out, tmp_path, own_code
):
    write_runs(runs, [1], steps=4)
    function = own_code(SCALE.format(factor=2))
    stages.ingest(transforms=[function], checks={"functions": [function]})
    (tmp_path / "mine.py.ran").unlink()
    damage(out)
    assert "it needs your transform mine:f. Give simshard.yaml" in stages.repair().lost[0].reason
    assert "Repair with a configuration that names that" in stages.repair(**STRIDE).lost[0].reason
    for command in ("info", "report", "compact"):
        invoke(command, out, cwd=tmp_path)
    assert not (tmp_path / "mine.py.ran").exists()

    (lost,) = stages.repair(transforms=[own_code(SCALE.format(factor=30))]).lost
    assert lost.reason == "the code of mine:f has changed since it was made. Restore that code."
    assert stages.repair(transforms=["surface", own_code(SCALE.format(factor=2))], **STRIDE).ok


def test_a_corrected_row_is_refused_where_a_transform_may_have_used_the_old_one(
    stages, runs, out, tmp_path, own_code
):
    write_runs(runs, [1, 2])
    table = tmp_path / "table.csv"
    table.write_text("run,mach\nrun_1,1\nrun_2,2\n")
    settings = {"parameters": table, "checks": {"max_failed_share": 1}}
    stages.ingest(**settings, pattern="run_1*", transforms=["geometry"])
    stages.ingest(**settings, transforms=[own_code(SCALE.format(factor=2))])
    shutil.rmtree(runs)
    runs.mkdir()
    table.write_text("run,mach\nrun_1,10\nrun_2,20\n")
    report = stages.ingest(**settings)
    assert "mine:f may have used the old values" in reasons(report)["run_2"]
    assert list(simshard.open_dataset(out)["train"].catalog["mach"]) == [10, 2]
    assert (report.replaced, report.outdated) == (1, 2)


def test_info_the_report_and_the_card_show_the_recipe_as_text(stages, runs, out, tmp_path):
    write_runs(runs, [1], steps=4)
    stages.ingest(**STRIDE, transforms=["geometry"], fields={"rename": {"pressure": "<b>*p*"}})
    shown = invoke("info", out, cwd=tmp_path).stdout
    assert '  times.stride: 2\n  transforms: ["geometry"]\n' in shown
    invoke("report", out, cwd=tmp_path)
    page, card = (tmp_path / "out-report.html").read_text(), (out / "README.md").read_text()
    for text in (page, card.partition("## How it was made")[2]):
        assert ("times.stride: 2" in text, "<b>" in text) == (True, False)
    assert os.fspath(tmp_path) not in card + (out / "manifest.json").read_text()


def test_diff_names_runs_fields_and_settings(stages, runs, out, tmp_path):
    write_runs(runs, [1, 2, 3], steps=4, k=[1.0] * 16)
    stages.ingest()
    stages.remove("run_1")
    write_run(runs, "run_2", 9, steps=4, k=[1.0] * 16)
    write_runs(runs, [4], steps=4, k=[1.0] * 16)
    stages.ingest(infos={"owner": "us"})
    found = diff(LocalStore(out), 1, 3)
    assert dict(found.runs) == {"added": ["run_4"], "removed": ["run_1"], "changed": ["run_2"]}
    assert found.fields.changed == ["Base_2_2/Zone/VertexFields/pressure"]
    assert list(found.settings) == ["infos.owner"]

    stages.ingest(reread=True, **STRIDE, fields={"rename": {"k": "tke"}})
    assert invoke("diff", "out", 3, 4, cwd=tmp_path).stdout.splitlines() == [
        "out, from version 3 to 4:",
        "  3 runs changed: run_2, run_3, run_4",
        "    run_2, run_3, run_4: steps 4 -> 2; last time 0.75 -> 0.5; lost k; gained tke; "
        "changed pressure",
        "  1 field added: Base_2_2/Zone/VertexFields/tke",
        "  1 field removed: Base_2_2/Zone/VertexFields/k",
        "  1 field changed: Base_2_2/Zone/VertexFields/pressure",
        '  fields.rename: (not set) -> {"k": "tke"}',
        "  times.stride: (not set) -> 2",
    ]
    assert "No run, field or setting differs" in invoke("diff", out, 4, 4, cwd=out).stdout
    assert "has no version 9" in invoke("diff", out, 4, 9, cwd=out, status=2).stderr
