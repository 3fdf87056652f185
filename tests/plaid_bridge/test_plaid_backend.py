"""PLAID's own functions, with simshard as their `webdataset` backend."""

import warnings

import numpy as np
import pytest
from huggingface_hub import HfApi
from samples import PRESSURE, arrays, sample, shared_data, write_run

import simshard
from simshard.model.tree import child, data_array, walk
from simshard.store.plaid_files import read_metadata

plaid = pytest.importorskip("plaid", reason="pyplaid is not installed")

from fidelity import CASES, SAMPLES, differences  # noqa: E402
from plaid import storage  # noqa: E402
from plaid.cli.plaidcheck import check_dataset  # noqa: E402
from plaid.infos import Infos  # noqa: E402
from plaid.storage.backend_api import BackendModule  # noqa: E402
from plaid.storage.registry import BACKENDS, available_backends, get_backend  # noqa: E402

simshard.register_backend()
pytestmark = pytest.mark.usefixtures("no_card_picture")

BACKEND = get_backend("webdataset")
ADVICE = r"simshard\.init_from_disk"
REFUSED_BY_PLAIDS_WRITER = ["non_ascii_text", "byte_mask", "dtype_differs_between_samples"]
NOT_CARRIED = {
    "none_valued_field": "VertexFields/q",
    "empty_array": "VertexFields/crack",
    "name_ending_in_times": "VertexFields/residence_times",
    "zone_appearing_later": "Base_2_2/Spray",
}
EXACT = [name for name in CASES if name not in [*REFUSED_BY_PLAIDS_WRITER, *NOT_CARRIED]]
DEFINITION = plaid.ProblemDefinition(
    input_features=["Global/mach"],
    output_features=[PRESSURE],
    train_split={"train": [0, 2]},
    test_split={"test": "all"},
)


def build(i):
    return sample(i, steps=2, mach=0.1 + i, viscosity=1.81e-5).to_plaid()


def through_plaid(folder, split="train"):
    splits, converters = storage.init_from_disk(folder)
    return [converters[split].to_plaid(splits[split], i) for i in splits[split].ids]


@pytest.fixture
def saved(out):
    ids, infos = {"train": [0, 1, 2], "test": [3]}, Infos(owner="lab", license="mit")
    storage.save_to_disk(out, build, ids, infos, "webdataset", {"fit": DEFINITION})
    return out


def test_it_is_a_whole_backend():
    assert "webdataset" in available_backends()
    assert isinstance(BACKEND, BackendModule)
    assert len(EXACT) == 17


@pytest.mark.parametrize("name", EXACT)
def test_case_is_exact_through_plaids_writer_and_converter(name, out):
    storage.save_to_disk(out, CASES[name], {"train": range(SAMPLES)}, backend="webdataset")
    read = through_plaid(out)
    assert [differences(CASES[name](i), read[i]) for i in range(SAMPLES)] == [[]] * SAMPLES


@pytest.mark.parametrize("name", REFUSED_BY_PLAIDS_WRITER)
def test_what_plaids_writer_refuses_its_converter_reads_from_ours(name, out):
    with pytest.raises((ValueError, AssertionError)):
        storage.save_to_disk(out, CASES[name], {"train": range(SAMPLES)}, backend="webdataset")
    simshard.save_to_disk(out, CASES[name], {"train": range(SAMPLES)})
    read = through_plaid(out)
    assert [differences(CASES[name](i), read[i]) for i in range(SAMPLES)] == [[]] * SAMPLES


@pytest.mark.parametrize(("name", "feature"), NOT_CARRIED.items())
def test_what_plaids_converter_cannot_carry_is_said_and_is_stored_whole(name, feature, out):
    storage.save_to_disk(out, CASES[name], {"train": range(SAMPLES)}, backend="webdataset")
    with pytest.raises((UserWarning, ValueError), match=f'{feature}".*{ADVICE}'):
        through_plaid(out)
    for i, stored in enumerate(simshard.open_dataset(out)["train"]):
        assert differences(CASES[name](i), stored) == []


def solution(of, time):
    return next(node for _, node in walk(of.data[time]) if node[0] == "VertexFields")


def add(*per_step, name="q"):
    def change(of):
        for time, value in zip(of.times, per_step, strict=False):
            solution(of, time)[2].append(data_array(name, value))

    return change


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (add(np.ones(2, "f4"), np.ones(2)), "ERROR its dtype or its shape changes"),
        (add(np.ones((2, 3)), np.ones((3, 3))), "ERROR its dtype or its shape changes"),
        (add(np.array(["a", "b"])), "ERROR only the first of an array of strings"),
        (add(np.ones(2), name="a/b"), "ERROR its path is ambiguous"),
        (add(np.ones(2), name="pressure"), "ERROR its path is ambiguous"),
        (add(np.array(1.5)), "its shape () becomes (1,)"),
        (add(np.ones(0)), "an empty array is left out"),
        (add(np.ones(2), None), "it is left out where its value is None"),
        (
            lambda s: solution(s, 0.0)[2].append(["N", None, [], "Family_t"]),
            "also appears at times",
        ),
        (
            lambda s: solution(s, 0.0).__setitem__(3, "DiscreteData_t"),
            "type FlowSolution_t becomes",
        ),
        (lambda s: s["IterationValues"].fill(40), "its value becomes [1]"),
        (lambda s: s.data[0.0][2].append(data_array("top", np.ones(1))), "taken for a base"),
        (lambda s: s.data.update({9.0: ["CGNSTree", None, [], "CGNSTree_t"]}), "without any value"),
    ],
)
def test_every_other_limit_of_plaids_converter_is_a_warning_or_an_error(out, change, said):
    written = sample(0, steps=2)
    change(written)
    simshard.save_to_disk(out, lambda _: written, {"train": [0]})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            (read,) = through_plaid(out)
            message = str(caught[0].message)
            pressure = simshard.Sample(read.data)["pressure", 0.25]
            assert np.array_equal(pressure, written["pressure", 0.25])
        except simshard.SimshardError as error:
            message = f"ERROR {error}"
    assert message.startswith("ERROR") == said.startswith("ERROR")
    assert said.removeprefix("ERROR ") in message
    assert "simshard.init_from_disk" in message


def test_float64_constants_stay_float64_and_the_metadata_is_kept(saved):
    read = through_plaid(saved, "test")[0]
    assert (read.get_global("viscosity"), read.get_nodes().dtype) == (1.81e-5, np.float64)
    assert storage.load_infos_from_disk(saved).num_samples == {"train": 3, "test": 1}
    assert storage.load_problem_definitions_from_disk(saved) == {"fit": DEFINITION}
    assert simshard.open_dataset(saved).infos == {"owner": "lab", "license": "mit"}
    assert check_dataset(saved, show_progress=False).messages == []


@pytest.mark.filterwarnings("ignore:This process.*is multi-threaded")
def test_plaids_writer_works_in_parallel_and_overwrites(saved):
    ids = {"train": range(10, 15)}
    storage.save_to_disk(saved, build, ids, backend="webdataset", num_proc=2, overwrite=True)
    assert [differences(build(10 + i), s) for i, s in enumerate(through_plaid(saved))] == [[]] * 5


def test_plaids_converter_selects_indexes_and_iterates(saved):
    splits, converters = storage.init_from_disk(saved)
    split, converter = splits["train"], converters["train"]
    picked = converter.to_dict(split, 1, features=[PRESSURE], indexers={PRESSURE: [2, 3]})
    assert picked[0.25][PRESSURE].tolist() == arrays(1, steps=2)["pressure"][1, 2:4].tolist()
    assert "Global/mach" not in picked[0.0]
    assert converter.to_plaid(split, 1, ["Global/mach"]).get_global("mach") == 1.1
    with pytest.raises(KeyError):
        converter.to_plaid(split, 0, ["Global/nothing"])
    assert len(split) == 3
    assert differences(build(2), converter.sample_to_plaid(split[2])) == []
    assert [differences(build(i), converter.sample_to_plaid(s)) for i, s in enumerate(split)] == [
        []
    ] * 3


def test_plaids_hub_functions_round_trip(hub, saved, tmp_path):
    storage.push_to_hub("me/cfd", saved, pretty_name="Wing")
    assert "# Wing" in hub.repos["me/cfd"].at("main")[1]["README.md"].decode()

    storage.download_from_hub("me/cfd", tmp_path / "copy")
    assert differences(build(3), through_plaid(tmp_path / "copy", "test")[0]) == []
    assert check_dataset(tmp_path / "copy", show_progress=False).messages == []
    storage.download_from_hub("me/cfd", tmp_path / "part", {"train": [2]}, [PRESSURE])
    (part,) = through_plaid(tmp_path / "part")
    assert (part.get_field_names(), part.get_global_names()) == (["pressure"], [])

    streams, converters = storage.init_streaming_from_hub("me/cfd", {"train": [2, 0]})
    read = map(converters["train"].sample_to_plaid, streams["train"])
    assert [differences(build(i), next(read)) for i in (2, 0)] == [[], []]
    with pytest.raises(ValueError, match="needs local_dir"):
        BACKEND.configure_dataset_card("me/cfd", None)


def test_plaids_push_needs_a_backend_that_allows_a_public_repository(hub, saved, monkeypatch):
    HfApi().create_repo("me/cfd", repo_type="dataset", private=False)
    with pytest.raises(simshard.UsageError, match=r"private=False to .* register_backend"):
        storage.push_to_hub("me/cfd", saved)
    assert (len(hub.repos["me/cfd"].commits), hub.blobs) == (1, {})
    monkeypatch.setitem(BACKENDS, "webdataset", BACKEND)
    simshard.register_backend(private=False)
    storage.push_to_hub("me/cfd", saved)
    assert list(hub.repos["me/cfd"].tags) == ["v1"]


def test_plaid_reads_and_checks_an_ingested_dataset_as_it_grows(stages, hub, runs, out):
    write_run(runs, "a", 0, steps=2, wing="naca")
    stages.ingest()
    write_run(runs, "b", 1, side=5, heat=np.ones(25))
    stages.ingest()
    simshard.push_to_hub("me/cfd", out)
    assert check_dataset(out, show_progress=False).messages == []
    streams, converters = storage.init_streaming_from_hub("me/cfd")
    streamed = map(converters["train"].sample_to_plaid, streams["train"])
    for name, *read in zip("ab", through_plaid(out), streamed, strict=True):
        assert [differences(simshard.read_run(runs / f"{name}.npz"), r) for r in read] == [[], []]


def test_plaids_check_passes_on_real_simulations(stages, out):
    source = shared_data("plaid_cfd")
    stages.ingest(runs=source)
    assert check_dataset(out, show_progress=False).messages == []
    original = plaid.Sample.load_from_dir(source / "data/test/sample_000000009")
    assert differences(original, through_plaid(out, "test")[9]) == []


def test_the_backend_takes_plain_generators_and_never_clears_a_dataset(out):
    clockless = build(0)
    child(clockless.data[0.0], "Global")[2].pop(0)
    BACKEND.generate_to_disk(out, {"train": lambda: [clockless]})
    with pytest.raises(ValueError, match="holds a dataset"):
        BACKEND.generate_to_disk(out, {"train": list})
    assert through_plaid(out)[0].get_global("mach") == 0.1


def test_the_backend_calls_generators_by_list_in_workers_that_it_sets_up(out):
    state = {}

    def generator(shards_ids):
        (ids,) = shards_ids
        return [build(state["first"] + each + len(ids)) for each in ids]

    BACKEND.generate_to_disk(
        out,
        {"train": generator},
        None,
        gen_kwargs={"train": {"shards_ids": [[3, 2], [0]]}},
        num_proc=2,
        worker_initializer=lambda: state.update(first=10),
    )
    assert [each.get_global("mach") for each in through_plaid(out)] == [15.1, 14.1, 11.1]
    assert not state


def test_keyed_samples_become_globals_or_are_refused_by_name(out):
    simshard.save_to_disk(out, lambda _: {"__key__": "a", "u.npy": [1.0, 2.0]}, {"train": [0]})
    splits, converters = simshard.init_from_disk(out)
    assert converters["train"].to_plaid(splits["train"], 0).get_global("u").tolist() == [1, 2]
    with pytest.raises(simshard.UsageError, match="cannot read keyed samples"):
        through_plaid(out)


def test_a_partial_download_keeps_the_ids_that_plaids_definitions_use(hub, saved, tmp_path):
    storage.push_to_hub("me/cfd", saved)
    storage.download_from_hub("me/cfd", tmp_path / "part", split_ids={"train": [1, 2]})
    splits, converters = storage.init_from_disk(tmp_path / "part")
    assert splits["train"].ids.tolist() == [1, 2]
    assert converters["train"].to_plaid(splits["train"], 2).get_global("mach") == 2.1
    with pytest.raises(IndexError, match="sample 0 was not downloaded"):
        splits["train"][0]
    assert read_metadata(tmp_path / "part").problem_definitions["fit"]["train_split"] == {
        "train": [1]
    }
