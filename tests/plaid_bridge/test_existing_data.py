"""Datasets that PLAID wrote: reading the single-tar ones, and converting all of them."""

import io
import json
import pickle
import tarfile

import numpy as np
import pytest
import yaml
from samples import PRESSURE, assert_same, contents, sample, shared_data

import simshard
from simshard.sources.kinds import dataset as plaid_dataset

TYPES = {
    "Base": "CGNSBase_t",
    "Base/Fields": "UserDefinedData_t",
    "Base/Fields/wall__shear": "DataArray_t",
    "Base/Fields/Note": "Descriptor_t",
}


def add_array(tar, name, array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    info = tarfile.TarInfo(name)
    info.size = buffer.tell()
    tar.addfile(info, io.BytesIO(buffer.getvalue()))


def write_flattened(
    folder, shear=lambda i: np.arange(8.0).reshape(2, 4) + i, windows=(0, 0, 1, 0.5, 1, 4)
):
    """Two samples at two times, laid out as PLAID's pull request 306 does it."""
    (folder / "constants/train").mkdir(parents=True)
    (folder / "data").mkdir()
    infos = {
        "legal": {"owner": "lab"},
        "num_samples": {"train": 2},
        "storage_backend": "webdataset",
    }
    (folder / "infos.yaml").write_text(yaml.safe_dump(infos))
    (folder / "cgns_types.yaml").write_text(yaml.safe_dump(TYPES))
    always = np.array([0, 0, -1, 0.5, 0, -1])
    constants = {"Base": np.array([2, 2], "<i4"), "Base_times": always}
    constants["Base/Fields/Note_times"] = always[3:]
    layout, data = {"Base/Fields": None}, b""
    for path, array in constants.items():
        layout[path] = {"offset": len(data), "shape": array.shape, "dtype": array.dtype.str}
        data += array.tobytes()
    (folder / "constants/train/layout.json").write_text(json.dumps(layout))
    (folder / "constants/train/data.mmap").write_bytes(data)
    with tarfile.open(folder / "data/train.tar", "w") as tar:
        for i in range(2):
            stem = f"sample_{i:09d}.Base__Fields__"
            add_array(tar, stem + "wall__shear.npy", shear(i))
            add_array(tar, stem + "wall__shear_times.npy", np.array(windows, float))
            add_array(tar, stem + "Note.npy", np.array([f"run {i}"]))
    return folder


def assert_is_the_documented_dataset(dataset):
    assert {name: len(split) for name, split in dataset.items()} == {"train": 4, "test": 2}
    assert dataset.infos == {"owner": "simshard", "license": "cc0-1.0"}
    for i, read in enumerate([*dataset["train"], *dataset["test"]]):
        assert read.times == [0, 0.5]
        assert ("extra" in read) == bool(i % 2)
        for t in read.times:
            assert read["Pressure", t].tolist() == (np.arange(4) + 10 * i + t).tolist()
            assert i % 2 == 0 or read["extra", t].tolist() == [i + t] * 4
        assert [read[f"global_{k}", 0][0] for k in range(4)] == [0, 1 + i / 4, 2, 3 + i / 4]


def test_the_pull_requests_dataset_reads_with_its_steps_apart():
    pytest.importorskip("plaid", reason="pyplaid is not installed")
    assert_is_the_documented_dataset(simshard.open_dataset(shared_data("single_tar")))
    splits, converters = simshard.init_from_disk(shared_data("single_tar"))
    read = converters["train"].to_plaid(splits["train"], 1, ["Base_2_2/Zone/VertexFields/extra"])
    assert read.get_field("extra", time=0.5).tolist() == [1.5] * 4
    assert (read.get_field_names(), read.get_nodes().shape) == (["extra"], (4, 2))


def test_the_pull_requests_dataset_is_converted(stages, out):
    assert stages.ingest(runs=shared_data("single_tar")).quarantined == []
    assert_is_the_documented_dataset(simshard.open_dataset(out))


def test_flattened_blocks_text_and_names_with_underscores_come_apart(stages, runs, out):
    train = simshard.open_dataset(write_flattened(runs))["train"]
    assert train[1]["wall__shear", 0.0].tolist() == [[1], [5]]
    assert train[1]["wall__shear", 0.5].tolist() == [[2, 3, 4], [6, 7, 8]]
    assert train[1]["Note", 0.5].tobytes() == b"run 1"
    window = train.read(0, ["Note"], times=-1)
    assert (window.times, "wall__shear" in window) == ([0.5], False)
    with pytest.raises(ValueError, match="simshard ingest"):
        _ = train.catalog
    stages.ingest()
    assert_same(train[1], simshard.open_dataset(out)["train"][1])


def test_a_flattened_field_of_the_first_step_holds_in_a_partial_read_of_a_later_one(runs):
    train = simshard.open_dataset(write_flattened(runs, windows=(0, 0, -1)))["train"]
    later = pickle.loads(pickle.dumps(train)).read(1, times=1)
    assert (later.run, later.times) == ("train/sample_000000001", [0.5])
    assert later["wall__shear"].tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]


@pytest.mark.parametrize(
    "use",
    [
        lambda train: train.stats,
        lambda train: train.where("steps > 1"),
        lambda train: train.join(train),
        lambda train: train.loader(),
        lambda train: train.read(0, points=2),
        lambda train: list(train.webdataset()),
    ],
)
def test_what_needs_a_catalog_points_from_a_flattened_dataset_to_ingest(runs, use):
    with pytest.raises(simshard.UsageError, match="simshard ingest"):
        use(simshard.open_dataset(write_flattened(runs))["train"])


def test_a_pickle_in_a_flattened_dataset_is_never_loaded(runs):
    write_flattened(runs, lambda _: np.array([{}], dtype=object))
    with pytest.raises(simshard.DamageError, match=r"sample_000000000.*allow_pickle=False"):
        simshard.open_dataset(runs)["train"][0]


@pytest.mark.parametrize("member", [2, 3])
def test_a_cut_flattened_tar_is_an_error_not_a_sample_without_fields(runs, member):
    path = write_flattened(runs) / "data/train.tar"
    with tarfile.open(path) as tar:
        end = tar.getmembers()[member].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(simshard.DamageError, match="cut short"):
        simshard.open_dataset(runs)["train"][0]


def build(i):
    return sample(i, steps=2, side=4 + i % 2, mach=i / 8).to_plaid()


@pytest.mark.parametrize("backend", ["cgns", "zarr", "hf_datasets"])
@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
def test_a_plaid_dataset_converts_with_its_splits_order_and_metadata(stages, runs, out, backend):
    plaid = pytest.importorskip("plaid", reason="pyplaid is not installed")
    from plaid import storage

    definition = plaid.ProblemDefinition(
        input_features=["Global/mach"],
        output_features=[PRESSURE],
        train_split={"train": [2, 0]},
        test_split={"test": "all"},
    )
    infos = plaid.infos.Infos(owner="lab", license="mit", data_production={"physics": "CFD"})
    ids = {"train": [5, 2, 7], "test": [1]}
    storage.save_to_disk(runs, build, ids, infos, backend, {"fit": definition})
    before = contents(runs)

    assert stages.ingest().num_samples == {"train": 3, "test": 1}
    splits, converters = storage.init_from_disk(runs)
    for name, split in simshard.open_dataset(out).items():
        for i, read in enumerate(split):
            assert_same(converters[name].to_plaid(splits[name], i), read)
    assert storage.load_problem_definitions_from_disk(out) == {"fit": definition}
    assert storage.load_infos_from_disk(out).data_production.physics == "CFD"
    assert (stages.ingest().version, contents(runs)) == (1, before)


def test_a_simshard_dataset_converts_to_the_other_layout_with_its_ids_and_extras(stages, runs, out):
    def logged(i):
        return simshard.Sample(sample(i).data, extras={"log.txt": f"run {i}"})

    simshard.save_to_disk(runs, logged, {"train": [3, 1], "test": [2]}, layout="single")
    stages.ingest()
    train = simshard.open_dataset(out)["train"]
    assert [(each.run, each.extras["log.txt"]) for each in train] == [
        ("3", "run 3"),
        ("1", "run 1"),
    ]
    assert len(list(out.glob("data/*/*.tar"))) == 2
    with pytest.raises(ValueError, match="both the runs and the output"):
        stages.ingest(runs=out)


def test_a_backend_that_needs_pyplaid_says_so_and_blames_no_run(stages, runs, monkeypatch):
    (runs / "data").mkdir()
    (runs / "infos.yaml").write_text("storage_backend: zarr")
    monkeypatch.setattr(plaid_dataset, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"zarr backend.*pip install pyplaid"):
        stages.ingest()
