"""Awkward PLAID samples come back exact, through the real pyplaid."""

import pytest
from samples import assert_same

import simshard

plaid = pytest.importorskip("plaid", reason="pyplaid is not installed")

from fidelity import CASES, SAMPLES, differences  # noqa: E402


def test_there_are_24_cases():
    assert len(CASES) == 24


@pytest.mark.parametrize("name", CASES)
def test_case_is_exact(name, out):
    simshard.save_to_disk(out, CASES[name], {"train": range(SAMPLES)})
    splits, converters = simshard.init_from_disk(out)
    assert len(splits["train"]) == SAMPLES
    for i in range(SAMPLES):
        read = converters["train"].to_plaid(splits["train"], i)
        assert isinstance(read, plaid.Sample)
        assert differences(CASES[name](i), read) == []
        assert_same(CASES[name](i), read)


def test_every_case_is_exact_when_written_in_parallel(out):
    ids = {name: [(name, i) for i in range(SAMPLES)] for name in CASES}
    simshard.save_to_disk(out, lambda key: CASES[key[0]](key[1]), ids, num_proc=2)
    splits, converters = simshard.init_from_disk(out)
    for name, case in CASES.items():
        read = [converters[name].sample_to_plaid(each) for each in splits[name]]
        assert [differences(case(i), read[i]) for i in range(SAMPLES)] == [[]] * SAMPLES


def test_plaids_infos_and_problem_definitions_are_kept(out):
    from plaid.infos import Infos

    infos = Infos(owner="lab", license="mit", data_production={"physics": "CFD"})
    definition = plaid.ProblemDefinition(
        input_features=["a"],
        output_features=["b"],
        train_split={"train": range(2)},
        test_split={"train": "all"},
    )
    simshard.save_to_disk(
        out, CASES["plain"], {"train": [0, 1]}, infos, pb_defs={"fit": definition}
    )

    kept = Infos.from_path(out / "infos.yaml")
    assert (kept.owner, kept.data_production.physics) == ("lab", "CFD")
    assert (kept.num_samples, kept.storage_backend) == ({"train": 2}, "webdataset")
    fit = plaid.ProblemDefinition.from_path(out / "problem_definitions" / "fit.yaml")
    assert (fit.train_split, fit.test_split) == ({"train": [0, 1]}, {"train": "all"})


def test_plaid_finds_its_way_in_a_sample_with_only_some_features(out):
    simshard.save_to_disk(out, CASES["float64_field"], {"train": [0], "test": [1]})
    splits, converters = simshard.init_from_disk(out, splits=["test"])
    assert list(splits) == ["test"]
    read = converters["test"].to_plaid(splits["test"], 0, ["Base_2_2/Zone/VertexFields/q"])
    assert read.get_field_names() == ["q"]
    assert read.get_field("q").tobytes() == CASES["float64_field"](1).get_field("q").tobytes()
