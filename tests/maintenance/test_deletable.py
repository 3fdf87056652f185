"""`simshard status --deletable` lists only what the dataset provably holds, and nothing needs."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import run
from configs import Project, ingest_file
from huggingface_hub import HfApi
from in_process import invoke
from ingests import NAN
from manual import ROOT
from networks import skip_waits
from samples import arrays, contents, flip, write_run, write_runs
from shards import keyed, write_shards

import simshard
from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.maintenance.deletable.find import find_deletable
from simshard.maintenance.restore import restore
from simshard.maintenance.status import status
from simshard.stages.publish import publish, publish_to_bucket
from simshard.store.local import LocalStore

XDMF = """<Xdmf Version="3.0"><Domain><Grid>
<Topology TopologyType="Triangle"><DataItem Dimensions="18 3" NumberType="Int" Format="HDF">
{mesh}:/triangles</DataItem></Topology>
<Geometry GeometryType="XY"><DataItem Dimensions="16 2" Format="HDF">{mesh}:/points</DataItem>
</Geometry><Attribute Name="pressure" Center="Node">
<DataItem Dimensions="16" Format="HDF">{fields}:/pressure</DataItem></Attribute>
</Grid></Domain></Xdmf>"""


@pytest.fixture
def project(runs, tmp_path):
    return Project(tmp_path)


@pytest.fixture
def three(project, runs):
    """Three stored runs that are folders, each in a shard of its own."""
    for number in range(3):
        write_run(runs / f"run_{number}", "result", number)
    project.take(shard_samples=1)
    return project


def listed(project, target=None):
    found = find_deletable(target or project.file)
    return [os.path.relpath(path, project.runs) for path in found.paths]


def withheld(project):
    return {entry.run: entry.reason for entry in find_deletable(project.file).withheld}


def shard_files(project, number):
    shard = LocalStore(project.out).manifest().shards[number]
    return [project.out / file.path for file in shard.files]


def write_hdf5(path, **named):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(named)


def unpack_cases(folder):
    with tarfile.open(ROOT / "tests/data/ramp.tar.gz") as archive:
        archive.extractall(folder, filter="data")


def test_deleting_what_is_printed_frees_those_bytes_and_loses_no_sample(three, runs, tmp_path):
    write_run(runs / "new", "result", 3)
    before, size = contents(tmp_path), sum(map(len, contents(runs, "run_*/*").values()))
    result = invoke("status", "--deletable", cwd=tmp_path)
    assert result.stdout == "".join(f"{runs}/run_{number}\n" for number in range(3))
    assert "3 of 4 runs can be deleted" in result.stderr
    assert contents(tmp_path) == before
    found = json.loads(invoke("status", "--deletable", "--json", cwd=tmp_path).stdout)
    assert (found["paths"], found["nbytes"]) == (result.stdout.splitlines(), size)
    assert found["runs"][0] == {"run": "run_0", "state": "stored", "reason": ""}
    assert found["withheld"] == [{"run": "new", "reason": "new"}]

    for path in found["paths"]:
        shutil.rmtree(path)
    assert invoke("status", "--deletable", cwd=tmp_path).stdout == ""
    assert (three.take().added, three.audit().ok, len(three.ids())) == (1, True, 4)


def test_only_a_run_that_is_stored_by_todays_recipe_is_listed(project, runs):
    assert listed(project) == []
    others = ["changed", "held", "outdated", "quarantined", "removed"]
    for seed, name in enumerate(others):
        write_run(runs, name, seed, steps=3)
    project.take()
    project.remove("removed")
    write_run(runs, "stored", 5, steps=3)
    write_run(runs, "held", 1, steps=2)
    write_run(runs, "quarantined", 3, steps=3, pressure=np.stack([NAN] * 3))
    project.take(float32=True)
    os.utime(runs / "changed.npz")
    assert withheld(project) == {name: name for name in others}
    assert listed(project) == listed(project, project.out) == ["stored.npz"]

    project.configure()
    with pytest.raises(simshard.UsageError, match="has other settings than the last ingest"):
        listed(project, project.out)


def test_a_restored_run_stays_since_its_files_have_other_results(three, runs):
    write_run(runs / "run_1", "result", 7)
    three.take()
    restore(three.saved_config(), 1)
    assert withheld(three) == {"run_1": "held"}


def test_a_run_stays_if_other_bytes_took_its_size_and_time(three, runs):
    file = runs / "run_1/result.npz"
    before = file.stat()
    write_run(file.parent, "result", 7)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert listed(three) == ["run_0", "run_2"]


def test_a_run_of_unknown_recipe_stays_until_it_is_read_again(project, runs):
    write_runs(runs, [0])
    project.take()
    write_runs(runs, [1])
    project.take(float32=True)
    flip(shard_files(project, 0)[2], 10)
    (runs / "run_0.npz").rename(runs.parent / "away")
    project.repair()
    (runs.parent / "away").rename(runs / "run_0.npz")
    assert listed(project) == ["run_1.npz"]
    ingest_file(project.file, reread=True)
    assert listed(project) == ["run_0.npz", "run_1.npz"]


@pytest.mark.parametrize("file", [0, 1, 2], ids=["tar", "index", "catalog"])
@pytest.mark.parametrize("harm", [lambda path: flip(path, 100), os.unlink], ids=["flip", "delete"])
def test_damage_withholds_only_its_runs_and_is_remembered(file, harm, three, runs, tmp_path):
    path = shard_files(three, 1)[file]
    whole = path.read_bytes()
    harm(path)
    for _ in ("damaged", "known to be damaged"):
        result = invoke("status", "--deletable", cwd=tmp_path, status=1)
        assert result.stdout == f"{runs}/run_0\n{runs}/run_2\n"
        assert "1 in a damaged shard: run_1" in result.stderr
        assert "simshard verify --repair simshard.yaml" in result.stderr
        path.write_bytes(whole)
    assert three.audit().ok
    assert len(listed(three)) == 3


def test_another_datasets_manifest_lists_nothing(three, tmp_path):
    three.take(output="other")
    three.configure()
    shutil.copy(tmp_path / "other/manifest.json", three.out)
    assert invoke("status", "--deletable", cwd=tmp_path, status=1).stdout == ""


def test_a_shard_that_no_listed_run_needs_is_not_read(three, runs):
    shutil.rmtree(runs / "run_0")
    flip(shard_files(three, 0)[0], 100)
    found = find_deletable(three.file)
    assert (found.ok, found.verified_shards, len(found.paths)) == (True, 2, 2)


def rerun(project):
    write_run(project.runs / "run_1", "result", 7)


@pytest.mark.parametrize(
    "events",
    [
        [rerun],
        [rerun, Project.take],
        [lambda project: (project.runs / "run_1/notes.txt").touch(), Project.take],
        [lambda project: project.remove("run_1")],
        [lambda project: restore(project.saved_config(), 1, ["run_1"])],
        [lambda project: (project.runs / "job").mkdir(), lambda p: link(p, "job/mesh", "../run_1")],
    ],
    ids=["rerun", "commit", "new file", "removal", "restore", "new link"],
)
def test_what_happens_during_the_verification_counts(events, three, runs, monkeypatch):
    write_run(runs / "run_1", "result", 6)
    three.take()
    checksum_of, waiting = LocalStore.checksum_of, list(reversed(events))

    def and_meanwhile(store, file):
        while waiting:
            waiting.pop()(three)
        return checksum_of(store, file)

    monkeypatch.setattr(LocalStore, "checksum_of", and_meanwhile)
    assert listed(three) == ["run_0", "run_2"]


def test_a_file_of_many_runs_goes_only_with_all_of_them(project, runs, tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 3, 4, 4))
    values[1, 2] = np.nan
    for name, own in zip(["whole", "failing", "partly"], values, strict=True):
        write_hdf5(runs / f"{name}.h5", u=own)
    ids = [f"{name}/{n}" for name in ("whole", "failing", "partly") for n in range(3)]
    (tmp_path / "splits.json").write_text(json.dumps({"train": ids[:-1]}))
    project.take(samples={"axis": 0}, splits={"file": "splits.json"})
    found = find_deletable(project.file)
    assert (found.paths, len(found.runs)) == ([f"{runs}/whole.h5"], 3)
    assert found.nbytes == (runs / "whole.h5").stat().st_size
    reasons = withheld(project)
    assert (reasons["failing/2"], reasons["failing/0"]) == (
        "quarantined",
        "in one file with failing/2",
    )
    assert reasons["partly/2"] == "in no list of splits.file"


def test_a_runs_own_files_go_together_and_shared_or_outside_ones_stay(project, runs, tmp_path):
    write_hdf5(runs / "mesh_1.h5", **arrays(0))
    places = {1: ("mesh_1.h5", "data_001.h5"), 2: ("run_2.h5",) * 2, 3: ("run_2.h5", "../run_3.h5")}
    places[4] = "mesh_1.h5", "fields.h5"
    for number, (mesh, fields) in places.items():
        write_hdf5(runs / fields, **arrays(number))
        (runs / f"run_{number}.xdmf").write_text(XDMF.format(mesh=mesh, fields=fields))
    assert project.take(pattern="*.xdmf").added == 4
    own = ["run_1.xdmf", "data_001.h5", "run_2.xdmf", "run_2.h5", "run_3.xdmf", "run_4.xdmf"]
    assert listed(project) == own
    others = [f"{tmp_path}/run_3.h5", f"{runs}/fields.h5", f"{runs}/mesh_1.h5"]
    assert find_deletable(project.file).not_listed == others
    os.utime(runs / "run_3.xdmf")
    assert withheld(project) == {"run_2": "needed by run_3", "run_3": "changed"}


def delete_and_ingest(project):
    """Delete what is listed, and return the states after an ingest that must change nothing."""
    for path in map(Path, find_deletable(project.file).paths):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    assert project.take().outcomes().keys() <= {"unchanged"}
    return {run.run: run.state for run in status(project.file).runs}


@pytest.mark.parametrize(("mesh", "left"), [("mesh.h5", "mesh.h5"), ("data/{n}.h5", "data")])
def test_one_run_stays_if_what_the_runs_share_would_become_a_run(mesh, left, project, runs):
    for n in range(3):
        write_hdf5(runs / mesh.format(n=n), **arrays(9))
        write_hdf5(runs / f"run_{n}.h5", **arrays(n))
        text = XDMF.format(mesh=mesh.format(n=n), fields=f"run_{n}.h5")
        (runs / f"run_{n}.xdmf").write_text(text)
    project.take()
    reason = f"without which pattern would take {runs / left} for a run"
    assert withheld(project) == {"run_0": reason}
    assert delete_and_ingest(project) == {"run_0": "stored", "run_1": "gone", "run_2": "gone"}
    project.configure(pattern="*.xdmf")
    assert "run_0.xdmf" in listed(project)


def test_a_runs_own_folder_of_parts_and_its_other_names_go_with_it(project, runs):
    for n, name in enumerate(["mach_0.8", "mach_0.9"]):
        write_hdf5(runs / name / "heavy.h5", **arrays(n))
        (runs / name / "log").write_text("done")
        heavy = f"{name}/heavy.h5"
        (runs / f"{name}.xdmf").write_text(XDMF.format(mesh=heavy, fields=heavy))
    link(project, "latest", "mach_0.9.xdmf")
    project.take()
    assert listed(project) == ["mach_0.8.xdmf", "mach_0.8", "mach_0.9.xdmf", "mach_0.9", "latest"]
    assert [unread.count for unread in find_deletable(project.file).left_out.files] == [2]
    assert set(delete_and_ingest(project).values()) == {"gone"}


def link(project, name, target):
    (project.runs / name).parent.mkdir(parents=True, exist_ok=True)
    (project.runs / name).symlink_to(target)


@pytest.mark.parametrize(
    "links",
    [
        {"job/mesh.npz": "../run_1/result.npz"},
        {"job/deep/.hidden": "../../run_1"},
        {"job/not_yet": "../run_1/restart"},
        {"job/mesh": "../run_1/../../elsewhere"},
        {"job/mesh": "../../between", "../between": "runs/run_1/result.npz"},
        {"job/inputs": "../../inputs", "../inputs/mesh": "../runs/run_1/result.npz"},
        {"job/loop": "loop", "job/up": ".", "job/mesh": "../run_1"},
        {"template/mesh": "../run_1/result.npz"},
        {"mesh.npz": "run_1/result.npz"},
        {"../out/notes": "../runs/run_1/result.npz"},
    ],
)
def test_a_run_stays_if_a_link_that_stays_leads_into_it_or_through_it(links, project, runs):
    for number in range(2):
        write_run(runs / f"run_{number}", "result", number)
    link(project, "latest", "run_0")
    project.take(exclude=["template"])
    for name, target in links.items():
        link(project, name, target)
    assert listed(project) == ["run_0", "latest"]


def test_a_run_that_must_stay_keeps_what_it_links_to_in_turn(project, runs):
    for number in range(4):
        mesh = h5py.ExternalLink(f"../run_{number - 1}/result.h5", "/points")
        named = arrays(number, points=mesh) if number else arrays(0)
        write_hdf5(runs / f"run_{number}/result.h5", **named)
    assert (project.take().added, len(listed(project))) == (4, 4)
    project.remove("run_2")
    assert listed(project) == ["run_3"]
    write_hdf5(runs / "unread.h5", u=h5py.ExternalLink("run_3/result.h5", "/pressure"))
    assert withheld(project)["run_3"] == "needed by unread"


def test_a_case_stays_for_a_queued_job_that_includes_its_settings(project, runs, tmp_path):
    unpack_cases(tmp_path)
    project.take()
    (runs / "queued/system").mkdir(parents=True)
    text = '#include "../../case_01/system/caseSettings"\n#sinclude "<case>/../case_03/0/U"'
    (runs / "queued/system/controlDict").write_text(text)
    assert listed(project) == ["case_02", "case_04"]


def test_a_run_stays_for_another_that_takes_its_parameters_from_it(project, runs):
    for number in range(2):
        write_run(runs / f"run_{number}", "result", number)
    (runs / "run_0/k.json").write_text('{"k": 1}')
    project.take(parameters={"run_file": "../run_0/k.json"})
    assert listed(project) == ["run_0", "run_1"]
    os.utime(runs / "run_1/result.npz")
    assert listed(project) == []


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("k.csv", "run,k\na/run_0,1\na/run_1,2\n", lambda path: {"parameters": path}),
        ("s.json", '{"train": ["a/run_0", "a/run_1"]}', lambda path: {"splits": {"file": path}}),
        (
            "mine.py",
            "def check(sample): pass",
            lambda path: {
                "checks": {"functions": [{"function": "mine:check", "folder": path.parent}]}
            },
        ),
        ("simshard.yaml", "", lambda _: {}),
        ("other/manifest.json", "{}", lambda path: (path.parent / ".simshard").mkdir() or {}),
        ("settings.yml", "", lambda _: {}),
    ],
)
def test_a_run_stays_if_it_holds_what_simshard_works_with(name, text, settings, project, runs):
    for number in range(2):
        write_run(runs / f"a/run_{number}", "result", number)
    (path := runs / "a/run_1" / name).parent.mkdir(exist_ok=True)
    path.write_text(text)
    if name == "settings.yml":
        project.file = path
    assert project.take(pattern="*/*", **settings(path)).added == 2
    assert listed(project) == listed(project, project.out) == ["a/run_0"]
    assert withheld(project)["a/run_1"].startswith(f"holding {path}")


def test_a_run_stays_if_it_holds_another_folder_of_runs(project, runs):
    write_runs(runs / "run_0/.more", [1])
    write_run(runs / "run_0", "result", 0)
    project.take(runs=runs / "run_0/.more")
    project.take(runs=runs)
    assert listed(project) == listed(project, project.out) == []
    assert withheld(project)["run_0"].startswith(f"holding {runs}/run_0/.more")


def test_links_are_not_followed_and_free_nothing(project, runs, tmp_path):
    write_runs(tmp_path / "archive", range(2))
    link(project, "run_0.npz", "../archive/run_0.npz")
    (runs / "run_1.npz").hardlink_to(tmp_path / "archive/run_1.npz")
    project.take()
    found = find_deletable(project.file)
    assert (listed(project), found.nbytes) == (["run_0.npz", "run_1.npz"], 0)
    assert found.not_listed == [f"{tmp_path}/archive/run_0.npz"]


def test_no_path_is_printed_that_a_shell_could_take_for_another(project, runs, tmp_path):
    risky = [
        "a\nb",
        "a copy",
        "a ",
        "*",
        "[a]",
        "'a'",
        "x runs",
        "a;b",
        "a$1",
        os.fsdecode(b"caf\xe9"),
    ]
    for seed, name in enumerate([*risky, "mach 0.8 [é]"]):
        write_run(runs / name, "result", seed)
    project.take()
    write_run(runs / "a", "result", 20)
    assert invoke("status", "--deletable", cwd=tmp_path).stdout == f"{runs}/mach 0.8 [é]\n"
    found = json.loads(invoke("status", "--deletable", "--json", cwd=tmp_path).stdout)
    assert {f"{runs}/{name}" for name in risky} < set(found["paths"])


def test_what_a_reader_prints_is_not_in_the_list(project, runs, reader, tmp_path):
    (runs / "all.txt").write_text("1")
    noisy = "import os\ndef read(path):\n    print('/a'), os.write(1, b'/b\\n')\n"
    project.take(reader=reader(noisy + "    yield 'a', {'u': [1.0, 2.0]}"))
    result = run("status", "--deletable", cwd=tmp_path, SIMSHARD_CACHE=tmp_path / "cache")
    assert (result.stdout, "/b" in result.stderr) == (f"{runs}/all.txt\n", True)
    assert "every file or value that my_reader:read does not return" in result.stderr


def test_shards_can_go_but_no_part_of_another_dataset(three, tmp_path):
    for number, source in enumerate([three.out, three.out / "data/train"]):
        assert three.take(runs=source, output=f"derived_{number}").added == 3
        assert set(withheld(three).values()) == {"part of a dataset"}
        assert listed(three) == []
    first, _ = write_shards(tmp_path / "tars", map(keyed, range(8)))
    three.take(runs="tars", output="keyed")
    invoke("remove", "keyed", "s0005", cwd=tmp_path)
    assert find_deletable(three.file).paths == [str(first)]
    first.unlink()
    assert status(three.file).counts["gone"] == 4


def test_it_says_which_files_fields_and_steps_the_dataset_lacks(project, runs):
    for number in range(2):
        folder = runs / f"run_{number}"
        more = {"k": np.ones((5, 16)), "nut": np.zeros((5, 16))}
        write_run(folder, "result", number, steps=5, **more)
        for name, size in {"log.1": 100, "log.2": 50, ".notes": 7}.items():
            (folder / name).write_bytes(b"x" * size)
        (folder / "k.json").write_text('{"mach": 1}')
    fields = {"exclude": ["k", "nut"], "rename": {"pressure": "p"}}
    project.take(fields=fields, times={"last": 2}, float32=True, parameters={"run_file": "k.json"})
    assert find_deletable(project.file).lines()[1:] == [
        "The dataset does not hold this, so deleting loses it:",
        "  6 unread files (314 B):",
        "    log.*: 4 files, 300 B",
        "    .notes: 2 files, 14 B",
        "  6 of 10 steps",
        "  2 fields: k, nut",
        '  whatever else these settings leave out or round: fields.exclude: ["k", "nut"]; '
        "times.last: 2; float32: true",
    ]


def test_it_names_the_arrays_that_an_xdmf_file_leaves_in_its_heavy_file(project, runs):
    for n in range(2):
        write_hdf5(runs / f"run_{n}/heavy.h5", **arrays(n), **{"restart/u_1": np.zeros(50)})
        with h5py.File(runs / f"run_{n}/heavy.h5", "a") as file:
            file["another_name"] = file["pressure"]
        (runs / f"run_{n}/out.xdmf").write_text(XDMF.format(mesh="heavy.h5", fields="heavy.h5"))
    project.take()
    assert find_deletable(project.file).lines()[2:] == [
        "  2 unread arrays (800 B):",
        "    heavy.h5:/restart/u_*: 2 arrays, 800 B",
    ]


def test_it_names_the_groups_of_a_file_that_are_no_samples(project, runs):
    own = {f"run_{n}/{mesh}/u": np.arange(5.0) + n for n in range(3) for mesh in ("fine", "coarse")}
    write_hdf5(runs / "all.h5", **own, **{"x": np.arange(5.0), "common/y": np.arange(5.0)})
    project.take(samples={"groups": "run_*/fine"})
    (unread,) = find_deletable(project.file).left_out.arrays
    assert (unread.pattern, unread.count, unread.nbytes) == ("all.h5:/run_*/coarse/u", 3, 120)


def test_it_says_so_if_it_has_not_opened_every_run(project, runs):
    write_hdf5(runs / "all.h5", u=np.random.default_rng(0).normal(size=(202, 2, 2)))
    project.take(samples={"axis": 0})
    assert find_deletable(project.file).lines()[2:] == [
        "  perhaps other steps or fields, since 100 of 202 runs were not opened"
    ]


def test_it_names_the_fields_that_a_transform_drops(project, tmp_path):
    unpack_cases(tmp_path)
    project.take(transforms=[{"surface": ["inlet"]}])
    left_out = find_deletable(project.file).left_out
    assert left_out.fields["CellCenterFields/p"] == left_out.opened == 4
    assert left_out.settings == {"transforms": [{"surface": ["inlet"]}]}


def test_a_dataset_that_has_everything_says_nothing_is_lost(three):
    assert len(find_deletable(three.file).lines()) == 1


@pytest.fixture(params=["hub", "s3"])
def destination(request, three, no_card_picture, monkeypatch):
    """The server of the configured destination, with `publish` and `put` for either kind."""
    skip_waits(monkeypatch)
    server = request.getfixturevalue(request.param)

    class Destination:
        fail = server.fail

        def publish(self):
            if request.param == "hub":
                return publish(three.out, Hub(repo="me/cfd"))
            return publish_to_bucket(three.out, Bucket(url="s3://team/cfd"), None)

        def put(self, path, data):
            """With None, the file is deleted."""
            name = str(path.relative_to(three.out))
            if request.param == "s3":
                return server.delete(name) if data is None else server.put(name, data)
            api, place = (
                HfApi(),
                {"path_in_repo": name, "repo_id": "me/cfd", "repo_type": "dataset"},
            )
            if data is None:
                return api.delete_file(**place)
            return api.upload_file(path_or_fileobj=data, **place)

    setting = {"hub": "me/cfd"} if request.param == "hub" else {"bucket": "s3://team/cfd"}
    three.configure(shard_samples=1, **setting)
    return Destination()


def test_a_run_is_published_only_if_its_present_shard_is(destination, three):
    assert listed(three) == []
    destination.publish()
    assert len(listed(three)) == 3
    rerun(three)
    three.take()
    for path in shard_files(three, 1):
        destination.put(path, path.read_bytes())  # as by a publication that was cut off
    assert list(withheld(three)) == ["run_1"]
    assert withheld(three)["run_1"].startswith("not published at ")
    destination.publish()
    assert len(listed(three)) == 3


def test_a_shard_that_the_destination_lost_or_altered_is_not_published(destination, three):
    destination.publish()
    lost, altered = shard_files(three, 0)[1], shard_files(three, 1)[0]
    destination.put(lost, None)
    destination.put(altered, altered.read_bytes()[::-1])
    assert listed(three) == ["run_2"]


@pytest.mark.parametrize("reply", [403, 503])
def test_nothing_is_listed_if_the_destination_cannot_be_asked(reply, destination, three, tmp_path):
    destination.publish()
    destination.fail("GET", "", times=1000, status=reply)
    result = invoke("status", "--deletable", cwd=tmp_path, status=1)
    assert result.stdout == ""
    assert "3 not known to be published at" in result.stderr
    assert "could not be asked" in result.stderr


def test_a_datasets_folder_remembers_its_destination(hub, no_card_picture, three):
    three.ingest(hub="me/cfd", shard_samples=1)
    assert listed(three, three.out) == []
    publish(three.out, Hub(repo="me/cfd"))
    assert len(listed(three, three.out)) == 3
