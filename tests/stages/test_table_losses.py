"""What counts as a loss in a case's tables, also for samples that release a4c73ae stored.

`data/make_release_tables.py` describes that release's datasets.
"""

import re
import shutil
import tarfile

import pytest
from data.make_release_tables import BUILD_FOLDER, DATA, SETTINGS
from meshes import unpacked
from plain import Stages
from samples import contents

import simshard


@pytest.fixture
def released(tmp_path):
    """Return the stages for one of the release's datasets."""
    with tarfile.open(DATA / "release-a4c73ae-tables.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    for file in tmp_path.glob("*/dataset/.simshard/*.json"):
        file.write_bytes(file.read_bytes().replace(bytes(BUILD_FOLDER), bytes(tmp_path)))
    return lambda name: Stages(tmp_path / name / "runs", tmp_path / name / "dataset")


def first(stages):
    return simshard.open_dataset(stages.out)["train"][0]


def ingest_after_touch(stages, name):
    (stages.runs / "fast/log.pimpleFoam").touch()
    return stages.ingest(**SETTINGS[name], checks={"allow_other_folder": True})


@pytest.mark.parametrize("name", SETTINGS)
def test_a_reread_corrects_the_released_samples(released, name, tmp_path):
    stages, settings = released(name), SETTINGS[name] | {"checks": {"allow_other_folder": True}}
    assert stages.ingest(**settings).outdated_keys == ["post_processing"]
    report = stages.ingest(**settings, reread=True)
    assert (report.held, stages.ingest(**settings).outdated) == ([], 0)
    fresh = Stages(stages.runs, tmp_path / "fresh")
    fresh.ingest(**settings)
    assert (
        contents(stages.out, "data/train/*.tar").popitem()[1]
        in contents(fresh.out, "data/train/*.tar").values()
    )


def test_a_purge_of_early_rows_holds_a_released_sample(released):
    stages = released("steps")
    table = stages.runs / "fast/postProcessing/drag/0/coefficient.dat"
    table.write_text(re.sub(r"(?m)^0\.0\d+\s.*\n", "", table.read_text()))
    (held,) = ingest_after_touch(stages, "steps").held
    assert "a part of Global/drag_Time_history" in held.reason


@pytest.mark.parametrize("name", ["steps", "one"])
def test_a_touch_corrects_a_sample_that_has_rows_from_after_its_end(released, name):
    stages = released(name)
    history = first(stages)["Cd_history"]
    assert first(stages)["Cd"] == history[19]
    assert not ingest_after_touch(stages, name).held
    assert first(stages)["Cd"] == history[7]
    assert first(stages)["Cd_history"].tolist() == history[:8].tolist()


def test_a_touch_holds_a_sample_whose_single_value_would_go(released):
    stages = released("rare")
    (held,) = ingest_after_touch(stages, "rare").held
    assert "rare_force_total_x" in held.reason


@pytest.mark.parametrize("name", SETTINGS)
def test_a_released_sample_is_repaired(released, name):
    stages = released(name)
    before, pressure = contents(stages.out, "data/train/*"), first(stages)["p"]
    next(stages.out.glob("data/train/*.tar")).unlink()
    assert stages.repair(**SETTINGS[name]).lost == []
    assert first(stages)["p"].tolist() == pressure.tolist()
    # The release read the last step of a run as today's code does.
    assert (contents(stages.out, "data/train/*") == before) == (name == "end")


def test_new_runs_are_batched_with_released_ones(released, tmp_path):
    stages = released("steps")
    unpacked("functions", tmp_path / "cases").joinpath("slow").replace(stages.runs / "slow")
    stages.ingest(**SETTINGS["steps"])
    train = simshard.open_dataset(stages.out)["train"]
    options = {"times": slice(1, None), "batch_size": 2, "shuffle": False}
    (batch,) = train.loader(features=["p", "Cd", "instant_Cd"], **options)
    assert batch["Cd"].ravel().tolist() == list(train.catalog["Cd"])
    assert batch.masks["instant_Cd"].reshape(2, 2).tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize("times", [{}, {"last": 1}])
@pytest.mark.parametrize("start", ["0", "0.2"])
def test_a_purge_of_a_part_of_a_table_is_held(stages, runs, tmp_path, start, times):
    case = unpacked("functions", tmp_path).joinpath("restarted").replace(runs / "restarted")
    stages.ingest(post_processing=["drag"], times=times)
    shutil.rmtree(case / "postProcessing/drag" / start)
    assert len(stages.ingest(post_processing=["drag"], times=times).held) == 1


@pytest.mark.parametrize(
    ("before", "after"), [({}, {"last": 1}), ({}, {"end": 0.3}), ({"end": 0.3}, {"end": 0.2})]
)
def test_what_other_times_leave_out_of_a_table_is_no_loss(stages, runs, tmp_path, before, after):
    unpacked("functions", tmp_path).joinpath("fast").replace(runs / "fast")
    stages.ingest(post_processing=["drag", "rare"], times=before)
    steps = first(stages).times
    assert not stages.ingest(post_processing=["drag", "rare"], times=after, reread=True).held
    assert first(stages).times != steps
