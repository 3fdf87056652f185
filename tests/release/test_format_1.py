"""A dataset of format version 1 opens, whole, and can still be added to."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from format_1 import HISTORY, IDS, INFOS, INGESTED, PROBLEM, WAYS, pressure, saved, write_run
from samples import assert_same

import simshard
from simshard.cli.commands.inspection import audit_dataset


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "data" / "format-1.tar.gz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


def pressures(dataset):
    return [(each.run, each["pressure"].tobytes()) for each in dataset["train"]]


def expected(runs):
    return [(run, pressure(number).tobytes()) for run, number in runs.items()]


@pytest.mark.parametrize("way", WAYS)
def test_every_sample_is_exact_with_its_extras_catalog_and_metadata(released, way):
    dataset = simshard.open_dataset(released / way)
    assert list(dataset) == list(IDS)
    for name, ids in IDS.items():
        for written, read in zip(map(saved, ids), dataset[name], strict=True):
            assert_same(written, read)
            assert (read.run, dict(read.extras)) == (written.run, written.extras)
    train = dataset["train"]
    assert train.read(1, ["p"], times=1)["p"].tobytes() == saved(1)["p", 0.1 + 0.2].tobytes()
    assert train.catalog[["mach", "wing"]].to_numpy().tolist() == [[0.0, "naca"], [0.1, "naca"]]
    assert train.stats["Base/Zone/Fields/p"]["max"] == 2 / 3 + 2
    assert (dataset.infos, dataset.problem_definitions) == (INFOS, {"p": PROBLEM})
    assert audit_dataset(released / way).ok


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_reading_gives_the_same(released, way):
    train = simshard.open_dataset(released / way)["train"]
    unchecked = simshard.open_dataset(released / way, verify=False)["train"]
    remote = simshard.open_dataset((released / way).as_uri(), cache=False)["train"]
    for samples in (train, unchecked, remote, simshard.decode_samples(train.webdataset())):
        for written, read in zip(map(saved, IDS["train"]), samples, strict=True):
            assert_same(written, read)
            assert all(read[name].flags.fnc for name in ("still", "turning", "Range"))
    (batch,) = train.loader(batch_size=2, shuffle=False, features=["p"])
    assert batch["p"].tolist() == [[saved(i)["p", t].tolist() for t in read.times] for i in (0, 1)]


@pytest.mark.parametrize("name", INGESTED)
def test_every_version_of_an_ingested_dataset_opens(released, name):
    for version, runs in HISTORY.items():
        assert pressures(simshard.open_dataset(released / name, version)) == expected(runs)


def test_its_upkeep_goes_on_and_it_remembers_duplicates_and_removals(released, stages):
    stages.out = released / "ingested"
    for name, number in {"a": 1, "copy_of_c": 3, "d": 6, "e": 7}.items():
        write_run(stages.runs, name, pressure(number))
    write_run(stages.runs, "diverged", pressure(np.nan))
    report = stages.ingest(checks={"allow_other_folder": True})
    assert [each.run for each in report.quarantined] == ["copy_of_c", "diverged"]
    stages.compact()
    assert stages.repair().ok
    assert pressures(simshard.open_dataset(stages.out)) == expected(HISTORY[3] | {"d": 6, "e": 7})
