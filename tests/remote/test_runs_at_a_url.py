"""Runs at a URL give the dataset that the same files give on a disk, and cost little of one."""

import json
import multiprocessing
import os
import shutil
import signal
import time
from pathlib import Path
from urllib.parse import unquote

import campaigns
import fsspec
import h5py
import numpy as np
import pytest
import yaml
from ingests import reasons
from plain import Stages
from vtk_files import cube, listing, write

import simshard
from simshard.cli.init.survey import survey
from simshard.cli.init.template import config_text, survey_lines
from simshard.config.loader import load_config, validated
from simshard.config.settings import Config
from simshard.maintenance.deletable.find import find_deletable
from simshard.maintenance.status import status
from simshard.model.errors import SimshardError, TransientError, UsageError
from simshard.remote.store import READ_BACKOFF_SECONDS
from simshard.stages.stored_runs import RunRecords

CASE = Path(__file__).parents[1] / "data/reader_faults/foam_ifeq/case"
CARS = {
    "pattern": "run_*",
    "files": ["volume_*.vtu"],
    "parameters": {"run_file": "forces_?.csv"},
}


class HubSite:
    def __init__(self, hub):
        self.server, self.secret = hub, hub.token
        self.listing = "/tree/"

    def upload(self, folder):
        return self.server.upload("lab/cars", folder, "cfd/")

    def fetched(self):
        paths = (sent.path for sent in self.server.log if "/resolve/" in sent.path)
        return [unquote(path).partition("/cfd/")[2] for path in paths]

    def listings(self):
        return len([sent for sent in self.server.log if "/tree/" in sent.path])


class BucketSite:
    def __init__(self, s3):
        self.server, self.secret = s3, s3.variables["AWS_SECRET_ACCESS_KEY"]
        self.listing = "^/team$"

    def upload(self, folder):
        for name in self.server.objects():
            self.server.delete(name)
        for file in (path for path in folder.rglob("*") if path.is_file()):
            self.server.put(file.relative_to(folder).as_posix(), file.read_bytes())
        return "s3://team/cfd"

    def fetched(self):
        paths = (sent.path.partition("/cfd/")[2] for sent in self.server.requests("GET"))
        return list(filter(None, paths))

    def listings(self):
        return len(self.server.requests("GET", "/team"))


@pytest.fixture
def on_hub(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    return HubSite(hub)


@pytest.fixture
def in_bucket(s3):
    return BucketSite(s3)


@pytest.fixture(params=["on_hub", "in_bucket"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "campaign").mkdir()
    return folder


@pytest.fixture
def cars(folder):
    campaigns.cars(folder)
    for run in folder.iterdir():
        (run / "images").mkdir()
        (run / "images" / "wake.png").write_bytes(b"\x89PNG")
    return folder


@pytest.fixture
def arrays(folder):
    for number in range(1, 5):
        save(folder / f"run_{number}.npz", number)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "from url"


def save(path, value):
    np.savez(path, points=np.eye(3), p=np.full(3, float(value)))


def checksums(stages):
    return {run: row["checksum"] for run, row in RunRecords(stages.config()).rows.items()}


def assert_same_as_local(url, folder, out, **settings):
    local, remote = Stages(folder, out.with_name("from disk")), Stages(url, out)
    expected, report = local.ingest(**settings), remote.ingest(**settings)
    assert checksums(remote) == checksums(local) != {}
    assert (reasons(report), report.warnings) == (reasons(expected), expected.warnings)
    return remote


def scratch_files(out):
    return [path for path in out.glob(".simshard/staging/*/runs/**/*") if path.is_file()]


def with_reader(tmp_path, body):
    (tmp_path / "own.py").write_text(f"import time, numpy\ndef read(path):\n{body}")
    return {"reader": {"function": "own:read", "folder": tmp_path}}


def test_only_the_files_that_are_read_are_fetched_and_only_once(site, cars, out):
    assert_same_as_local(site.upload(cars), cars, out, **CARS)
    own = ("forces_{}.csv", "volume_{}.vtu.00.part", "volume_{}.vtu.01.part")
    assert sorted(site.fetched()) == [f"run_{n}/{name.format(n)}" for n in "123" for name in own]
    assert site.listings() == 1
    assert not (out / ".simshard" / "staging").exists()


def test_pictures_and_formats_that_were_not_asked_for_are_not_fetched(on_hub, cars, out):
    assert_same_as_local(on_hub.upload(cars), cars, out, series="parts")
    assert {Path(name).suffix for name in on_hub.fetched()} == {".part", ".vtu"}


def test_an_idle_ingest_fetches_nothing_and_a_changed_run_alone_is_fetched(site, arrays, out):
    (arrays / "runs.csv").write_text("run,mach\n" + "".join(f"run_{n},0.{n}\n" for n in "1234"))
    (arrays / "splits.json").write_text('{"train": ["run_1", "run_2", "run_3"], "test": ["run_4"]}')
    url = site.upload(arrays)
    settings = {"parameters": f"{url}/runs.csv", "splits": {"file": f"{url}/splits.json"}}
    stages = Stages(url, out)
    assert stages.ingest(**settings).added == 4
    assert simshard.open_dataset(out)["test"][0]["mach"] == 0.4

    site.upload(arrays)  # the same bytes at a later time
    site.server.log.clear()
    assert stages.ingest(**settings).version == 1
    assert {run.state for run in status(out).runs} == {"stored"}
    assert site.fetched() == []

    save(arrays / "run_2.npz", 20)  # of the same size
    (arrays / "run_3.npz").unlink()
    site.upload(arrays)
    assert [run.state for run in status(out).runs] == ["stored", "changed", "gone", "stored"]
    assert stages.ingest(**settings).replaced == 1
    assert site.fetched() == ["run_2.npz"]


def test_another_machine_fetches_nothing_to_know_the_runs(on_hub, folder, out, monkeypatch):
    for number in (1, 2):
        np.savez(folder / f"part_{number}.npz", u=campaigns.counting(2, 2, start=10 * number))
        (folder / f"part_{number}.json").write_text(f'{{"mach": {number}}}')
    settings = {"samples": {"axis": 0}, "parameters": {"run_file": "{run}.json"}}
    stages = Stages(on_hub.upload(folder), out)
    assert stages.ingest(**settings).added == 4
    monkeypatch.setenv("SIMSHARD_CACHE", str(out.with_name("empty cache")))
    on_hub.server.log.clear()
    assert status(out).counts["stored"] == 4
    assert stages.ingest(**settings).version == 1
    assert on_hub.fetched() == []


def test_files_keep_the_dates_of_a_disk_but_not_of_an_upload(in_bucket, arrays, out, tmp_path):
    for number, file in enumerate(sorted(arrays.iterdir())):
        os.utime(file, (0, 1_500_000_000 + number))
    body = "    return {'date': numpy.full(3, path.stat().st_mtime), **numpy.load(path)}"
    reader = with_reader(tmp_path, body)
    assert_same_as_local(f"file://{arrays}", arrays, out, **reader)
    Stages(in_bucket.upload(arrays), uploaded := tmp_path / "uploaded").ingest(**reader)
    assert len({sample["date"][0] for sample in simshard.open_dataset(uploaded)["train"]}) == 1


def test_a_table_may_lie_beside_the_runs_and_serve_local_ones(site, folder, out):
    (folder / "runs").mkdir()
    save(folder / "runs" / "a #1%.npz", 1)
    (folder / "table.csv").write_text("run,mach\na #1%,0.5\n")
    url = site.upload(folder)
    assert_same_as_local(f"{url}/runs", folder / "runs", out, parameters=f"{url}/table.csv")
    with pytest.raises(UsageError, match=f"^Cannot read {url}/other.csv: No such file"):
        Stages(f"{url}/runs", out).ingest(parameters=f"{url}/other.csv")


def test_a_long_listing_is_paged_and_all_files_are_of_its_commit(on_hub, arrays, out, monkeypatch):
    hub, url = on_hub.server, on_hub.upload(arrays)
    monkeypatch.setattr(hub, "page_size", 2)
    save(arrays / "run_4.npz", 40)
    hub.fail("GET", "/resolve/", then=lambda: on_hub.upload(arrays))
    spent = {"RateLimit": '"resolvers";r=0;t=200'}
    hub.fail("GET", "/resolve/", status=429, headers=spent, times=8)
    assert Stages(url, out).ingest().added == 4
    assert on_hub.listings() == 2
    assert simshard.open_dataset(out)["train"][3]["p"][0] == 4


@pytest.mark.parametrize("campaign", [campaigns.openfoam, campaigns.weather, campaigns.well])
def test_init_writes_what_it_writes_for_a_folder(campaign, folder, tmp_path):
    campaign(folder)
    found = []
    for runs in (str(folder), f"file://{folder}"):
        (home := tmp_path / str(len(found))).mkdir()
        file = home / "simshard.yaml"
        file.write_text(config_text(survey(runs, file)))
        settings = yaml.safe_load(file.read_text())
        stages = Stages(load_config(file).runs, home / settings.pop("output"))
        written = settings.pop("runs")
        stages.ingest(**settings)
        found.append((settings, checksums(stages)))
    assert found[0] == found[1]
    assert written == runs


def test_init_does_not_fetch_a_large_result(cars, tmp_path):
    for part in cars.glob("*/*.01.part"):
        with part.open("ab") as file:
            file.truncate(25 * 10**9)
    found = survey(f"file://{cars}", tmp_path / "simshard.yaml")
    printed = "\n".join(survey_lines(found))
    assert "volume_*.vtu is above 1 GB, so it was not fetched" in printed
    assert "cp (float64)" in printed
    assert "forces_Cd" in found.types
    assert "problem" not in found.written

    for file in [*cars.glob("*/slices/*"), *cars.glob("*/*.stl")]:
        file.unlink()
    found = survey(f"file://{cars}", tmp_path / "simshard.yaml")
    assert "Times       not known" in survey_lines(found)
    assert yaml.safe_load(config_text(found))["runs"] == f"file://{cars}"


def test_files_that_others_name_are_fetched_and_a_shared_one_once(on_hub, folder, out):
    write(cube(9.0, shift=5), folder / "shared" / "ground.vtu")
    for run in "abc":
        write(cube(float(ord(run))), folder / "runs" / run / "body.vtu")
        files = ("body.vtu", "../../shared/ground.vtu")
        items = "".join(f'<DataSet part="{n}" file="{file}"/>' for n, file in enumerate(files))
        listing(folder / "runs" / run / "all.pvd", "Collection", items)
    url = on_hub.upload(folder)
    stages = assert_same_as_local(url, folder, out, pattern="runs/*")
    assert on_hub.fetched().count("shared/ground.vtu") == 1
    assert stages.ingest(pattern="runs/*").version == 1

    write(cube(8.0, shift=5), folder / "shared" / "ground.vtu")
    on_hub.upload(folder)
    assert stages.ingest(pattern="runs/*").replaced == 3

    beside = Stages(f"{url}/runs", out.with_name("beside"))
    with pytest.raises(SimshardError, match=r"ground\.vtu, which is not there"):
        beside.ingest()
    assert beside.ingest(shared_folders=f"{url}/shared").added == 3


def test_an_openfoam_case_gets_what_it_includes_but_not_its_exports(on_hub, folder, out):
    shutil.copytree(CASE, folder / "cases" / "a")
    write(cube(), folder / "cases" / "a" / "VTK" / "a_0.vtu")
    field = folder / "cases" / "a" / "0" / "p"
    (folder / "common").write_text("unused 1;")
    field.write_text(field.read_text() + '\n#include "../../../common"\n')
    assert_same_as_local(on_hub.upload(folder), folder, out, pattern="cases/*")
    assert "common" in on_hub.fetched()
    assert not any("VTK" in name for name in on_hub.fetched())


def test_a_file_of_many_samples_is_fetched_once_for_all_its_batches(on_hub, folder, out):
    np.savez(folder / "darcy.npz", u=campaigns.counting(40, 2, 2))
    stages = assert_same_as_local(on_hub.upload(folder), folder, out, samples={"axis": 0})
    assert stages.ingest(samples={"axis": 0}).version == 1
    assert on_hub.fetched() == ["darcy.npz"]


def test_a_reader_finds_a_file_whole_or_not_at_all(on_hub, folder, out, tmp_path):
    for name in ("a/p.txt", "a/large.bin", "b/p.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"1 {ord(name[0])}")
    body = (
        "    assert [file.name for file in path.parent.rglob('*.*')] == ['p.txt']\n"
        "    return {'p': numpy.loadtxt(path / 'p.txt')}"
    )
    report = Stages(on_hub.upload(folder), out).ingest(files="*.txt", **with_reader(tmp_path, body))
    assert (report.added, sorted(on_hub.fetched())) == (2, ["a/p.txt", "b/p.txt"])


def test_the_next_run_and_no_other_is_on_the_disk_while_one_is_read(arrays, out, tmp_path):
    body = (
        "    number, runs = int(path.stem[-1]), next(p for p in path.parents if p.name == 'runs')\n"
        "    wanted = [f'run_{n}.npz' for n in (number, number + 1) if n < 5]\n"
        "    for _ in range(500):\n"
        "        whole = (file for file in runs.rglob('*.npz') if file.stat().st_size)\n"
        "        if sorted(file.name for file in whole) == wanted:\n"
        "            return dict(numpy.load(path))\n"
        "        time.sleep(0.01)"
    )
    assert Stages(f"file://{arrays}", out).ingest(**with_reader(tmp_path, body)).added == 4


def test_the_next_ingest_deletes_the_scratch_of_one_that_was_killed(arrays, out, tmp_path):
    stages = Stages(f"file://{arrays}", out)
    reader = with_reader(tmp_path, "    import os\n    os.kill(os.getpid(), 9)")
    killed = multiprocessing.get_context("fork").Process(target=stages.ingest, kwargs=reader)
    killed.start()
    killed.join()
    assert killed.exitcode == -signal.SIGKILL
    assert scratch_files(out)
    assert stages.ingest().added == 4
    assert not (out / ".simshard" / "staging").exists()


def test_waiting_for_the_store_is_no_hang(on_hub, arrays, out):
    on_hub.server.fail("GET", "run_1", then=lambda: time.sleep(3))
    assert Stages(on_hub.upload(arrays), out).ingest(workers=1, read_timeout=2).added == 4
    assert on_hub.fetched().count("run_1.npz") == 1


@pytest.mark.parametrize("fault", [{"cut": 100}, {"corrupt": True}, {"status": 503, "times": 5}])
def test_a_spoilt_download_is_made_again(on_hub, arrays, out, fault):
    on_hub.server.fail("GET", "/blob/", **fault)
    assert_same_as_local(on_hub.upload(arrays), arrays, out)
    assert not on_hub.server.faults[0]["times"]


@pytest.mark.parametrize("fault", [{"status": 503}, {"status": 404}, {"corrupt": True}])
@pytest.mark.parametrize("file", ["run_2.h5", "shared/mesh.h5"])
def test_an_outage_quarantines_no_run(on_hub, folder, out, fault, file):
    (folder / "shared").mkdir()
    for number in range(4):
        with h5py.File(folder / (f"run_{number}.h5" if number else "shared/mesh.h5"), "w") as own:
            own["p"] = np.full(3, float(number))
            if number == 2:
                own["q"] = h5py.ExternalLink("shared/mesh.h5", "p")
    stages, hub = Stages(on_hub.upload(folder), out), on_hub.server
    hub.fail("GET", hub.repos["lab/cars"].at("main")[1][f"cfd/{file}"], times=99, **fault)
    with pytest.raises(TransientError, match="lab/cars"):
        stages.ingest(pattern="*.h5")
    assert not scratch_files(out)
    hub.faults.clear()
    report = stages.ingest(pattern="*.h5")
    assert (report.added, report.quarantined) == (3, [])


def test_an_outage_does_not_pass_a_lone_geometry_for_a_result(on_hub, folder, out):
    for size, run in enumerate("abcde", 1):
        (folder / run).mkdir()
        campaigns.write_stl(folder / run / "car.stl", size)
    for run in "cde":
        write(cube(float(ord(run))), folder / run / "flow.vtu").rename(folder / run / "flow.out")
    stages = Stages(on_hub.upload(folder), out)
    for run in "cde":  # for as long as one download is tried
        on_hub.server.fail("GET", f"{run}/flow", status=503, times=len(READ_BACKOFF_SECONDS) + 1)
    with pytest.raises(TransientError, match="503"):
        stages.ingest()
    on_hub.server.faults.clear()
    assert list(reasons(stages.ingest())) == ["a", "b"]


def test_a_listing_that_breaks_off_makes_no_run_look_gone(on_hub, arrays, out, monkeypatch):
    stages, hub = Stages(on_hub.upload(arrays), out), on_hub.server
    stages.ingest()
    monkeypatch.setattr(hub, "page_size", 2)
    hub.fail("GET", "/tree/", skip=1, status=403, times=99)
    for command in (lambda: status(out), stages.ingest):
        with pytest.raises(SimshardError, match="403"):
            command()
    hub.faults.clear()
    hub.log.clear()
    hub.fail("GET", "/tree/", skip=1, status=404, headers={"X-Error-Code": "EntryNotFound"})
    assert {run.state for run in status(out).runs} == {"stored"}
    assert on_hub.listings() == 3  # only the page that failed is asked for again


@pytest.mark.parametrize("new", [b"", b"cut", None])
def test_a_run_that_changes_after_the_listing_waits(in_bucket, arrays, out, new):
    s3, stages = in_bucket.server, Stages(in_bucket.upload(arrays), out)
    save(arrays / "run_2.npz", 20)
    content = (arrays / "run_2.npz").read_bytes() if new is None else new
    s3.fail(
        "GET",
        "run_2",
        then=lambda: s3.put("run_2.npz", content) if content else s3.delete("run_2.npz"),
    )
    report = stages.ingest()
    assert (report.added, report.waiting, report.quarantined) == (3, 1, [])


def test_markers_and_quiet_times_are_the_stores(in_bucket, arrays, out):
    (arrays / "run_1.done").touch()
    stages = Stages(in_bucket.upload(arrays), out)
    assert stages.ingest(finished={"quiet": "1h"}).added == 1
    assert in_bucket.fetched() == ["run_1.npz"]
    in_bucket.server.let_days_pass(1)
    assert stages.ingest(finished={"quiet": "1h"}).added == 3


def linked(run, private):
    with h5py.File(run / "a.h5", "w") as file:
        file["p"] = h5py.ExternalLink(str(private / "secret.h5"), "p")


def stored_outside(run, private):
    with h5py.File(run / "a.h5", "w") as file:
        file.create_dataset("p", (8,), "u1", external=[(str(private / "secret.h5"), 0, 8)])


def listed_absolutely(run, private):
    listing(run / "a.pvd", "Collection", f'<DataSet file="{private}/secret.vtu"/>')


def listed_from_above(run, private):
    listing(run / "a.pvd", "Collection", f'<DataSet file="{"../" * 40}{private}/secret.vtu"/>')


def included(run, private):
    shutil.copytree(CASE, run, dirs_exist_ok=True)
    (private / "header").write_text("FoamFile { class dictionary; }\nsecret 1;")
    with (run / "system/controlDict").open("a") as file:
        file.write(f'\n#include "{private}/header"\n')
    with (run / "0/p").open("a") as file:
        file.write(f'\n#include "{private}/header"\n')


@pytest.mark.parametrize(
    "name", [linked, stored_outside, listed_absolutely, listed_from_above, included]
)
def test_a_run_at_a_url_can_name_no_local_file(on_hub, arrays, out, tmp_path, name):
    write(cube(), (private := tmp_path / "private") / "secret.vtu")
    with h5py.File(private / "secret.h5", "w") as file:
        file["p"] = np.arange(3.0)
    (arrays / "odd").mkdir()
    name(arrays / "odd", private)
    stages = Stages(on_hub.upload(arrays), out)
    assert "a file on this machine" in reasons(stages.ingest())["odd"]
    if name in (linked, stored_outside):
        reader = with_reader(tmp_path, "    return {'p': numpy.full(2, hash(path.name))}")
        assert "a file on this machine" in reasons(stages.ingest(**reader))["odd"]


def test_a_key_cannot_lead_out_of_the_scratch(in_bucket, arrays, out, tmp_path, caplog):
    url = in_bucket.upload(arrays)
    for key in (f"{'../' * 7}escaped.npz", "run_1.npz/", "empty/", "a//b.npz"):
        in_bucket.server.put(key, b"" if key.endswith("/") else b"data")
    report = Stages(url, out).ingest()
    assert (report.added, report.quarantined) == (4, [])
    assert not list(tmp_path.parent.rglob("escaped.npz"))
    assert "escaped.npz', 'a//b.npz'" in caplog.text


def test_no_credential_and_no_scratch_path_is_kept_or_shown(site, arrays, out, tmp_path, caplog):
    caplog.set_level("INFO")
    url = site.upload(arrays)
    body = "    return dict(numpy.load(path if path.stem < 'run_4' else f'{path}.bak'))"
    report = Stages(url, out).ingest(**with_reader(tmp_path, body))
    assert f"'{url}/run_4.npz.bak'" in reasons(report)["run_4"]
    site.server.fail("GET", site.listing, status=403, times=99)
    with pytest.raises(SimshardError, match="403") as refusal:
        status(out)
    kept = [file.read_bytes().decode("latin-1") for file in out.rglob("*") if file.is_file()]
    text = " ".join([*kept, report.model_dump_json(), str(refusal.value), caplog.text])
    assert site.secret not in text
    assert "next-fetched" not in text
    assert (
        json.loads((out / ".simshard/settings.json").read_text())["sources"].popitem()[1]["runs"]
        == url
    )


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"runs": "sftp://me:hunter2@host/runs"}, "has a password or a query"),
        ({"runs": "https://host/runs?signature=hunter2"}, "has a password or a query"),
        ({"runs": "runs", "parameters": "https://hunter2@host/a.csv"}, "has a password"),
        ({"runs": "s3://team/a/../b"}, "an empty part"),
        ({"runs": "s3://team/a", "shared_folders": "/etc"}, "must be URLs"),
    ],
)
def test_a_url_that_cannot_be_used_is_refused_unquoted(settings, problem):
    with pytest.raises(UsageError, match=problem) as refusal:
        validated(Config, settings | {"output": "out"}, "simshard.yaml")
    assert "hunter2" not in str(refusal.value)


def test_an_archive_is_a_store_too(arrays, out, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "campaign")
    assert_same_as_local(f"zip://campaign::file://{archive}", arrays, out)
    assert {run.state for run in status(out).runs} == {"stored"}


def test_a_store_with_times_and_no_hashes_tells_a_change(arrays, out):
    store = fsspec.filesystem("memory")
    store.put(str(arrays), str(arrays), recursive=True)
    stages = assert_same_as_local(f"memory://{arrays}", arrays, out)
    store.pipe(f"{arrays}/run_1.npz", (arrays / "run_1.npz").read_bytes())
    assert status(out).counts["changed"] == 1
    store.rm(str(arrays), recursive=True)
    assert stages.ids() == [run.run for run in status(out, ["gone"]).runs]


def test_files_that_stay_at_the_url_fill_no_wave(cars, out):
    for run in cars.iterdir():
        with (run / "unchosen.vtu").open("wb") as file:
            file.truncate(60 * 10**9)
    report = Stages(f"file://{cars}", out).ingest(**CARS)
    assert (report.added, report.version) == (3, 1)


def test_a_repair_fetches_its_runs_and_nothing_is_deletable(on_hub, arrays, out):
    stages = Stages(on_hub.upload(arrays), out)
    stages.ingest(shard_samples=1)
    min(out.glob("data/train/*.tar")).unlink()
    on_hub.server.log.clear()
    stages.repair()
    assert (on_hub.fetched(), len(stages.ids())) == (["run_1.npz"], 4)
    with pytest.raises(UsageError, match="only local files, and the runs are at hf://datasets/"):
        find_deletable(out)


def test_what_is_no_folder_of_runs_is_refused_by_its_url(arrays, out, tmp_path):
    Stages(arrays, tmp_path / "made").ingest()
    for name, problem in (("made", "is a dataset"), ("made/data", "has WebD"), ("no", "does not")):
        with pytest.raises(UsageError, match=f"^file://{tmp_path}/{name} {problem}"):
            Stages(f"file://{tmp_path}/{name}", out).ingest()
