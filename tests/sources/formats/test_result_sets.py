"""A structural solver's sets of results become steps, which need not be times."""

import shutil

import numpy as np
import pytest
from ccx import MODES, STATIC, solve
from structures import loaded, result_set, run_of, structure

import simshard
from simshard.maintenance.check import check
from simshard.model.errors import SampleError
from simshard.model.reports import IngestRefusedError
from simshard.publishing.card import render_card
from simshard.sources.formats.structural.result_sets import sample_of_sets
from simshard.store.local import LocalStore
from simshard.store.state.small_files import Presentation


def lazy_of(*sets):
    return sample_of_sets([result_set(structure(), *own) for own in sets])


def saved(out, *samples):
    simshard.save_to_disk(out, samples.__getitem__, {"train": range(len(samples))})
    return simshard.open_dataset(out)


@pytest.mark.parametrize(
    ("sets", "kind", "positions"),
    [
        ([("static", 1, 1)], "time", [1]),
        ([("static", 0.5, 1), ("static", 1, 1), ("transient", 1.5, 2)], "time", [0.5, 1, 1.5]),
        ([("static", 1, 1), ("static", 3, 2)], "load_case", [1, 3]),
        ([("static", 5, 1), ("static", 5, 2)], "load_case", [1, 2]),
        ([("transient", 2, 1), ("transient", 0.5, 2)], "step", [1, 2]),
        ([("modal", 50, 1), ("modal", 50, 1)], "mode", [1, 2]),
        ([("buckling", -3, 1), ("buckling", 7, 1)], "mode", [1, 2]),
        ([("harmonic", 10, 1), ("harmonic", 30, 1)], "frequency", [10, 30]),
        ([("static", 1, 1), ("modal", 50, 2)], "step", [1, 2]),
    ],
)
def test_the_analyses_say_what_the_steps_are(sets, kind, positions):
    lazy = lazy_of(*sets)
    assert (lazy.step_kind, list(lazy.steps)) == (kind, positions)


def test_steps_that_share_a_time_are_all_stored(out):
    sets = [result_set(structure(scale), value=0.1) for scale in (1, 2, 3)]
    (sample,) = saved(out, loaded(sample_of_sets(sets)))["train"]
    assert sample.times == pytest.approx([0.1] * 3, rel=1e-15)
    assert [sample["DISP", time].max() for time in sample.times] == [6, 12, 18]


def test_a_time_that_is_not_finite_is_refused():
    with pytest.raises(SampleError, match="not all finite"):
        lazy_of(("modal", np.nan, 1))


def test_modes_keep_their_frequencies_and_the_schema_and_the_card_name_them(out):
    dataset = saved(out, run_of(structure(1), structure(2), analysis="modal"))
    schema, (sample,) = dataset.schema, dataset["train"]
    assert (schema.steps, schema["DISP"].axes) == ("mode", ["mode", "point", "component"])
    assert [sample["frequency", mode].item() for mode in sample.times] == [10, 20]
    origins = {name: schema[name].origin for name in ("frequency", "load_step", "node_num_map")}
    assert origins == {"frequency": "result", "load_step": "mesh", "node_num_map": "mesh"}
    card = render_card(LocalStore(out).manifest(), None, Presentation()).body
    assert "modes in the place of times" in card


def test_modes_beside_times_are_steps_of_several_kinds(out):
    runs = (run_of(structure(1), structure(2), analysis=own) for own in ("modal", "transient"))
    assert saved(out, *runs).schema.steps == "step"


def test_a_field_that_later_sets_lack_is_undefined_there(out):
    later = structure(2)
    del later.point_fields["DISP"]
    (sample,) = saved(out, run_of(structure(), later))["train"]
    assert [np.isnan(sample["DISP", time]).all() for time in sample.times] == [False, True]


def test_elements_lack_a_field_that_they_never_have_and_keep_one_when_all_are_deleted(out):
    (sample,) = saved(out, run_of(structure(), structure(deleted=[1, 3])))["train"]
    having = [path.split("/")[2] for path in sample.features if path.endswith("thickness")]
    assert having == ["FaceCenterFields"]
    np.testing.assert_array_equal(
        [sample["thickness", t] for t in (10, 20)], [[1, 3], [np.nan] * 2]
    )


def test_only_a_nan_that_the_solver_wrote_is_a_finding(out):
    diverged = structure(deleted=[2])
    diverged.cell_fields["stress"][4, 0] = np.nan
    runs = [run_of(structure(), own) for own in (structure(deleted=[2]), diverged)]
    with pytest.warns(UserWarning, match=r'"stress_0" has NaN values in 1 sample \(1 in'):
        saved(out, *runs)


def test_high_numbers_of_nodes_make_no_outlier(out, recwarn):
    saved(out, *(run_of(structure(first_number=number)) for number in (1, 2, 3, 9_000_000)))
    assert not recwarn.list


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A static step with stresses, and then four modes with strains."""
    modes = MODES.replace("*EL FILE\nS", "*EL FILE\nE")
    return solve(tmp_path_factory.mktemp("ccx") / "job", STATIC + modes)


def copy_runs(job, runs, *names):
    for name in names:
        (runs / name).mkdir(parents=True)
        shutil.copy(job, runs / name)


def test_a_static_step_and_modes_pass_the_checks_also_when_derived(job, runs, stages, tmp_path):
    copy_runs(job, runs, "a")
    report = stages.ingest()
    assert (report.quarantined, report.warnings) == ([], [])
    assert "pass the checks" in check(stages.config()).lines()[0]
    derived = type(stages)(stages.out, tmp_path / "derived")
    assert not derived.ingest(transforms=["surface"], fields={"exclude": ["load_step"]}).quarantined
    dataset = simshard.open_dataset(derived.out)
    (sample,) = dataset["train"]
    assert dataset.schema.steps == "step"
    assert [np.isnan(sample["frequency", t]).all() for t in sample.times] == [True] + [False] * 4
    assert [np.isnan(sample["STRESS", t]).all() for t in sample.times] == [False] + [True] * 4


def test_chosen_steps_and_fields_keep_their_kind_and_can_be_normalised(job, runs, stages):
    copy_runs(job, runs, "a")
    stages.ingest(times={"last": 2}, fields={"include": ["DISP"]})
    train = simshard.open_dataset(stages.out)["train"]
    (batch,) = train.loader(normalize=True)
    assert (train.schema.steps, batch.times.tolist()) == ("step", [[4, 5]])
    assert (batch["load_step"].item(), batch["frequency"].ravel().round(3).tolist()) == (2, [-1, 1])


def test_each_mode_is_a_sample_with_its_runs_parameters_and_split(job, runs, stages, tmp_path):
    copy_runs(job, runs, *"abc")
    (table := tmp_path / "designs.csv").write_text("run,radius\na,1\nb,2\nc,3\n")
    stages.ingest(
        samples={"axis": "mode"},
        parameters=table,
        splits={"fractions": {"train": 0.5, "test": 0.5}},
        checks={"allow_duplicates": True},
    )
    dataset = simshard.open_dataset(stages.out)
    steps = ["load_case#1", "mode#1", "mode#2", "mode#3", "mode#4"]
    for split in dataset.values():
        ids = sorted(sample.run for sample in split)
        assert ids == [f"{run}/{own}" for run in sorted({id[0] for id in ids}) for own in steps]
        assert ids
    by_id = {sample.run: sample for split in dataset.values() for sample in split}
    third = by_id["b/mode#3"]
    assert (third["radius"].item(), third["mode"].item(), len(third.times)) == (2, 3, 1)
    assert third["frequency"] == simshard.read_run(job)["frequency", 4]
    assert [dataset.schema[name].origin for name in ("mode", "frequency")] == [
        "parameter",
        "result",
    ]


def test_only_the_steps_of_a_structural_result_can_be_samples(job, runs, stages):
    copy_runs(job, runs, "a")
    with pytest.raises(IngestRefusedError, match=r"set samples: \{axis: step\}"):
        stages.ingest(samples={"axis": "node"})
