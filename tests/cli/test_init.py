"""`simshard init`, whose file must work as it is, and the examples of the pages on sources."""

import json
import re

import numpy as np
import pytest
from in_process import invoke
from manual import blocks
from samples import sample, write_run, write_runs

import simshard
from simshard.config.loader import load_config


def catalog(tmp_path):
    return simshard.open_dataset(tmp_path / "dataset")["train"].catalog


def test_the_command_shows_what_it_found_and_never_overwrites(runs, tmp_path):
    write_runs(runs, range(4), steps=3)
    (tmp_path / "plan.csv").write_text("id;mach\n0;0,5\n1;0,6\n2;0,7\n3;0,8\n")
    shown = invoke("init", "runs", cwd=tmp_path).stdout
    for words in ("4 in runs", "NumPy .npz", "3 steps, from 0 to 0.5", "16 points, 18 cells"):
        assert words in shown
    assert "pressure (float64)" in shown
    assert "mach (float), from plan.csv" in shown
    written = (tmp_path / "simshard.yaml").read_text()
    assert load_config(tmp_path / "simshard.yaml").parameters.file == tmp_path / "plan.csv"
    assert "already here" in invoke("init", "runs", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "simshard.yaml").read_text() == written


def test_what_is_not_a_run_is_left_out_and_the_table_among_them_found(init, runs, tmp_path):
    write_runs(runs, range(3))
    for name in ("README.md", "run_1.log", "costs.csv"):
        (runs / name).write_text("item,euros\ncluster,5\n")
    (runs / "doe.csv").write_text("Run,Re\n0,1\n1,2\n2,3\n9,4\n")
    shown, report = init()
    assert (report.added, report.quarantined, catalog(tmp_path)["Re"].tolist()) == (
        3,
        [],
        [1, 2, 3],
    )
    assert "named *.npz" in shown
    assert "1 row without a run: 9" in shown


def test_a_file_in_each_run_is_found_and_its_names_stay_text(init, runs, tmp_path):
    odd = 'a: "b" #c\noutput: elsewhere'
    for number in range(2):
        write_run(runs / f"case{number}", "result", number, **{odd: np.ones(16), "NO": np.ones(16)})
        (runs / f"case{number}/input.json").write_text(json.dumps({"no": number, f"{odd}!": "x"}))
    (runs / "logs").mkdir()
    _, report = init()
    assert (report.added, report.quarantined, catalog(tmp_path)["no"].tolist()) == (2, [], [0, 1])


def test_parameters_in_the_names_are_found(init, runs, tmp_path):
    for seed, name in enumerate(["mach0.5_aoa-2", "mach0.75_aoa4"]):
        write_run(runs, name, seed)
    init()
    assert catalog(tmp_path)[["mach", "aoa"]].to_numpy().tolist() == [[0.5, -2], [0.75, 4]]


def test_nan_in_every_run_is_allowed_and_in_one_is_not(init, runs):
    write_runs(runs, range(3), mask=np.full(16, np.nan))
    write_run(runs, "run_2", 2, mask=np.full(16, np.nan), pressure=np.full(16, np.nan))
    shown, report = init()
    assert (report.added, [each.run for each in report.quarantined]) == (2, ["run_2"])
    assert "fails a check on mask" in shown


def test_each_commented_setting_works_once_the_mark_is_removed(init, runs, tmp_path):
    write_runs(runs, range(2), steps=3)
    (tmp_path / "t.csv").write_text("run,k\nrun_0,1\nrun_1,2\n")
    _, report = init(lambda text: re.sub(r"(?m)^( *)# (?!hub|  rename)", r"\1", text))
    assert (report.added, report.quarantined) == (2, [])
    assert load_config(tmp_path / "simshard.yaml").times.stride == 2


def test_a_dataset_as_the_runs(init, runs):
    runs.rmdir()
    simshard.save_to_disk(runs, sample, {"train": [0, 1], "test": [2]})
    shown, report = init()
    assert "PLAID dataset" in shown
    assert report.num_samples == {"train": 2, "test": 1}


def test_where_nothing_can_be_read_the_cause_is_given(init, runs):
    (runs / "notes.txt").write_text("-")
    for name in ("job_1/a.odb", "job_2/a.odb", "job_2/log"):
        (runs / name).parent.mkdir(exist_ok=True)
        (runs / name).write_text("-")
    seen = r"Nothing in .* is in a format .* suffixes: \.odb \(2\), \.txt \(1\), no suffix \(1\)"
    with pytest.raises(simshard.SimshardError, match=seen):
        init()
    (runs / "a.vtu").touch()
    with pytest.raises(simshard.SimshardError, match=r"a\.vtu is empty"):
        init()


@pytest.mark.parametrize("page", ["sources", "parameters"])
def test_the_pages_settings_load(tmp_path, page):
    for example in blocks(f"docs/{page}.md", "yaml"):
        (tmp_path / "simshard.yaml").write_text(f"runs: runs\noutput: dataset\n{example}")
        assert len(load_config(tmp_path / "simshard.yaml").model_fields_set) > 2


def test_a_hyphen_before_what_is_never_negative_is_no_minus_sign(init, runs):
    for number, name in enumerate(["Re-100_z-1", "Re-200_z2"]):
        write_run(runs, name, number)
    shown, _ = init()
    assert "Re-100_z-1 has Re=100, z=-1" in shown
    assert '## "Re-" has a hyphen' in (runs.parent / "simshard.yaml").read_text()


def test_a_table_that_only_counts_like_the_runs_is_not_taken_for_theirs(init, runs, tmp_path):
    for number in (1, 2):
        write_run(runs / f"run_{number}", "result", number)
        (runs / f"run_{number}/input.json").write_text(json.dumps({"aoa": number}))
    (tmp_path / "residuals.csv").write_text("iteration,p\n1,0.1\n2,0.01\n")
    (tmp_path / "costs.csv").write_text("id,hours\n1,0.5\n2,0.7\n")
    shown, _ = init()
    assert "aoa (integer), from input.json" in shown
    assert "are not used: costs.csv, residuals.csv" in shown


def test_the_column_of_ids_is_shown_and_written(init, runs, tmp_path):
    write_runs(runs, [1, 2])
    (tmp_path / "plan.csv").write_text(",blades\nrun_1,2\nrun_2,1\n")
    shown, _ = init()
    assert "from plan.csv by its column index" in shown
    assert load_config(tmp_path / "simshard.yaml").parameters.id_column == "index"
    assert catalog(tmp_path)["blades"].tolist() == [2, 1]
