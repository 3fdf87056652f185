"""An ingest that would silently drop saved settings is refused, and any other goes ahead."""

import json
import shlex
import shutil

import numpy as np
import pytest
import yaml
from in_process import invoke
from release.a4c73ae import unpack

import simshard
from simshard.config.loader import load_config
from simshard.config.settings import Config
from simshard.flows.arguments import check_ingest_arguments
from simshard.flows.order import Tasks, run_stages
from simshard.model.handoffs import IngestOptions
from simshard.stages.dropped_settings import check_no_settings_dropped
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_source_configs
from simshard.writing.workspace import workspace

SPLITS = {"splits": {"file": "lists.json"}}
CHECKS = {"checks": {"required": ["p"], "fields": {"p": {"min": -1}, "q": {"min": -1}}}}


def add_run(folder, number):
    folder.mkdir(exist_ok=True)
    np.savez(folder / f"r{number}.npz", points=np.eye(3), p=np.full(3, number), q=np.ones(3))


def write(project, name="simshard.yaml", **settings):
    usual = {"runs": "runs", "output": "out", "workers": 0}
    (project / name).write_text(yaml.safe_dump(usual | settings))
    return project / name


def ingest(config):
    """Ingest as the command does, but without Prefect."""
    config = config if isinstance(config, Config) else load_config(config)
    check_no_settings_dropped(config)
    with workspace(config) as executor:
        return run_stages(Tasks(), config, IngestOptions(), executor)


def in_python(project, **settings):
    return Config(**{"runs": project / "runs", "output": project / "out", "workers": 0} | settings)


def refusal(project, *arguments):
    """Return what a refused command prints, once it is seen to have written nothing."""

    def state():
        return {path: path.stat().st_mtime_ns for path in project.rglob("*")}

    before = state()
    text = invoke(*arguments, cwd=project, status=2).stderr
    assert state() == before
    return text


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    add_run(folder / "runs", 1)
    add_run(folder / "runs", 2)
    (folder / "lists.json").write_text(json.dumps({"train": ["r1"], "test": ["r2", "r3"]}))
    (folder / "table.csv").write_text("run,mach\nr1,1\nr2,2\nr3,3\n")
    (folder / "mine.py").write_text(
        "import simshard\ndef read(path):\n    return simshard.read_run(path)\n"
        "def same(sample):\n    return sample\ndef check(sample):\n    pass\n"
    )
    return folder


@pytest.mark.parametrize(
    "setting",
    [
        SPLITS,
        CHECKS,
        {"checks": {"functions": "mine:check"}},
        {"transforms": "mine:same"},
        {"reader": "mine:read"},
        {"fields": ["p"]},
        {"times": {"last": 1}},
        {"float32": True},
        {"parameters": "table.csv"},
        {"finished": "notify"},
        {"samples": "one"},
        {"pattern": "r*"},
        {"exclude": ["junk"]},
        {"retention": {"versions": 100}},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_two_folders_are_refused_with_the_key_and_the_command(project, setting):
    ingest(write(project, **setting))
    add_run(project / "runs", 3)
    for options in ([], ["--dry-run"]):
        text = refusal(project, "ingest", "runs", "out", *options)
        assert f"made with: {next(iter(setting))}. " in text
        assert "\n  simshard ingest simshard.yaml\n" in text
    # The same settings pass wherever they come from, and the file itself may drop them.
    ingest(write(project, "copy.yaml", **setting))
    ingest(write(project, "copy.yaml"))
    invoke("ingest", "runs", "out", "--dry-run", cwd=project)


def test_settings_that_shape_no_sample_may_be_left_out(project):
    harmless = {"shard_samples": 1, "infos": {"owner": "me"}, "checks": {"max_failed_share": 1}}
    ingest(write(project, **harmless))
    assert ingest(in_python(project)).was_idle


@pytest.mark.parametrize(
    ("other", "dropped"),
    [
        ({}, "checks, exclude"),
        ({"exclude": ["a", "b"], "checks": {"required": ["p"]}}, "checks.fields"),
        ({"exclude": [], "checks": {"accept": ["r1"]}}, "checks.fields, checks.required"),
        ({"exclude": ["b"], **CHECKS}, r"exclude \(a\)"),
        (
            {"exclude": [], "checks": {"required": ["p"], "fields": {"p": {"min": 0}}}},
            "checks.fields.q",
        ),
    ],
)
def test_another_file_must_have_every_item(project, other, dropped):
    ingest(write(project, exclude=["a", "b"], **CHECKS))
    with pytest.raises(simshard.UsageError, match=f"made with: {dropped}\\. "):
        ingest(write(project, "other.yaml", **other))


def test_a_setting_that_is_stated_to_be_off_is_not_dropped_in_silence(project):
    ingest(write(project, float32=True, **SPLITS, **CHECKS))
    add_run(project / "runs", 3)
    with pytest.raises(simshard.UsageError, match="made with: checks, float32, splits"):
        ingest(in_python(project))
    assert ingest(in_python(project, float32=False, splits=None, checks={})).added == 1


def test_the_file_cannot_drop_what_it_never_had(project):
    file = write(project)
    ingest(file)
    ingest(in_python(project, checks={"required": ["p"]}))
    with pytest.raises(simshard.UsageError, match="made with: checks"):
        ingest(file)


def test_the_file_stays_the_datasets_own_after_the_same_settings_from_python(project):
    ingest(write(project, float32=True))
    ingest(in_python(project, float32=True))
    assert ingest(write(project)).outdated_keys == ["float32"]


def test_options_cannot_stand_for_a_whole_section(project):
    ingest(write(project, parameters={"file": "table.csv", "ranges": {"mach": {"max": 9}}}))
    (project / "simshard.yaml").unlink()
    text = refusal(project, "ingest", "runs", "out", "--parameters", "table.csv")
    assert "made with: parameters.ranges. " in text


def test_a_forgotten_option_is_named(project):
    ingest(in_python(project, parameters=project / "table.csv"))
    command = refusal(project, "ingest", "runs", "out").splitlines()[-1]
    assert command == "  simshard ingest runs out --parameters table.csv"
    invoke(*shlex.split(command)[1:], "--dry-run", cwd=project)


def test_a_second_folder_needs_the_datasets_settings_and_not_the_first_folders(project):
    ingest(write(project, pattern="r[12]*", **SPLITS))
    add_run(project / "more", 3)
    text = refusal(project, "ingest", "more", "out")
    assert "They are in simshard.yaml. Copy it" in text
    with pytest.raises(simshard.UsageError, match=r"made with: splits\. "):
        ingest(write(project, "more.yaml", runs="more"))
    assert ingest(write(project, "more.yaml", runs="more", **SPLITS)).num_samples["test"] == 2
    assert "simshard ingest more.yaml" in refusal(project, "ingest", "more", "out")
    assert ingest(project / "simshard.yaml").was_idle


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_project_that_was_moved_or_copied_keeps_its_file(project, tmp_path, relocate):
    ingest(write(project, pattern="r*", **CHECKS))
    relocate(project, moved := tmp_path / "moved")
    text = refusal(moved, "ingest", "runs", "out")
    assert "made with: checks, pattern. " in text
    assert "\n  simshard ingest simshard.yaml\n" in text
    assert ingest(write(moved)).version == 1
    invoke("ingest", "runs", "out", "--dry-run", cwd=moved)


def test_a_project_may_move_without_its_dataset(project, tmp_path):
    ingest(write(project, output=str(tmp_path / "data"), **CHECKS))
    moved = project.rename(tmp_path / "moved")
    assert ingest(write(moved, output=str(tmp_path / "data"))).version == 1


def test_a_deleted_file_can_be_written_again_from_the_refusal(project):
    ingest(write(project, transforms="mine:same", finished={"quiet": "0.001s"}, **SPLITS, **CHECKS))
    (project / "simshard.yaml").unlink()
    write(project, "new.yaml")
    lines = refusal(project, "ingest", "new.yaml").splitlines()
    assert "simshard.yaml, which is gone" in lines[1]
    text = "\n".join(["  workers: 0", *lines[2 : lines.index("Then run:")]])
    (project / "new.yaml").write_text(text)
    add_run(project / "runs", 3)
    report = ingest(project / "new.yaml")
    assert (report.num_samples, report.outdated) == ({"train": 1, "test": 2}, 0)
    assert not any("checks have changed" in warning for warning in report.warnings)


def test_an_output_on_the_command_line_is_part_of_the_advice(project):
    ingest(load_config(write(project, **SPLITS), {"output": project / "other"}))
    assert "simshard ingest simshard.yaml other\n" in refusal(project, "ingest", "runs", "other")


def test_the_default_of_an_unattended_ingest_is_no_setting_to_keep(project):
    ingest(write(project))
    ingest(load_config(project / "simshard.yaml").unattended())
    ingest(in_python(project))


def test_an_unattended_ingest_keeps_notify_by_default(project):
    ingest(in_python(project, finished="notify"))
    check_ingest_arguments(write(project))
    assert "\n  finished: notify\n" in refusal(project, "ingest")


def test_only_its_file_makes_a_dataset_forget_its_destination(project):
    def destinations():
        return [own.hub and own.hub.repo for own in saved_source_configs(LocalStore(out))]

    out = ingest(write(project, hub="me/wing")).output
    ingest(in_python(project))
    assert destinations() == ["me/wing"]
    ingest(write(project))
    assert destinations() == [None]


def test_a_released_dataset_is_guarded_and_its_file_is_found(tmp_path, runs):
    unpack(tmp_path)
    file = tmp_path / "archive.yaml"
    settings = yaml.safe_load(file.read_text())
    without_checks = {key: value for key, value in settings.items() if key != "checks"}
    text = refusal(tmp_path, "ingest", "runs", "archive")
    assert all(key in text for key in ("splits", "checks", "simshard ingest archive.yaml"))
    write(tmp_path, "other.yaml", **without_checks)
    assert "made with: checks. " in refusal(tmp_path, "ingest", "other.yaml")
    (tmp_path / "other.yaml").unlink()
    write(tmp_path, "archive.yaml", **without_checks)
    invoke("ingest", "archive.yaml", "--dry-run", cwd=tmp_path)

    file.unlink()
    write(tmp_path, "other.yaml", output="archive")
    assert "write these to a file" in refusal(tmp_path, "ingest", "other.yaml")


def test_a_new_file_is_not_taken_for_an_edit_that_drops_a_released_datasets_splits(tmp_path, runs):
    unpack(tmp_path)
    (tmp_path / "archive.yaml").unlink()
    write(tmp_path, output="archive")
    assert "splits" in refusal(tmp_path, "ingest").splitlines()[0]


def test_the_saved_settings_have_the_keys_that_the_last_release_requires(project):
    ingest(write(project))
    saved = json.loads((project / "out/.simshard/settings.json").read_text())
    assert [own["assumed"] for own in saved["recipes"].values()] == [{"settings": {}, "code": {}}]


def test_a_second_folder_must_keep_the_group_of_the_fractions(project):
    usual, fractions = {"parameters": "table.csv"}, {"fractions": {"train": 0.5, "test": 0.5}}
    ingest(write(project, splits=fractions | {"group": "mach"}, **usual))
    add_run(project / "more", 3)
    write(project, "more.yaml", runs="more", splits=fractions, **usual)
    assert "made with: splits.group. " in refusal(project, "ingest", "more.yaml")
    assert ingest(write(project, "more.yaml", runs="more", **SPLITS, **usual)).added == 1


def test_a_dataset_without_saved_settings_is_guarded_by_its_samples(project):
    file = write(project, float32=True, **SPLITS)
    ingest(file)
    shutil.rmtree(project / "out/.simshard")
    add_run(project / "runs", 3)
    assert "made with: float32, splits. " in refusal(project, "ingest", "runs", "out")
    assert ingest(file).num_samples == {"train": 1, "test": 2}


def test_splits_by_folder_need_no_saved_settings(project):
    add_run(project / "runs/test", 3)
    ingest(in_python(project, pattern="**/*.npz"))
    shutil.rmtree(project / "out/.simshard")
    assert ingest(in_python(project, pattern="**/*.npz")).num_samples == {"train": 2, "test": 1}


def test_init_writes_the_settings_of_a_dataset_whose_file_was_moved_away(project):
    ingest(write(project, output="dataset", **SPLITS, **CHECKS))
    (project / "simshard.yaml").rename(project / "old.txt")
    invoke("init", "runs", cwd=project)
    add_run(project / "runs", 3)
    config = load_config(project / "simshard.yaml", {"workers": 0})
    assert config.checks.required
    assert ingest(config).num_samples == {"train": 1, "test": 2}
