"""What the manual of release a4c73ae added to that of f55d840 is still there.

The tables are the record of that release. Add to them, but never change or drop an entry. Later
releases may add optional arguments, keys and commands. `test_public_surface.py` explains the
notation.
"""

import operator
import tarfile

import pytest
import yaml
from release import test_public_surface as earlier
from release.a4c73ae import result_of, unpack
from release.released import missing_keys
from release.test_public_surface import assert_takes, loaded, restricted

import simshard

FUNCTIONS = {
    "Sample.from_arrays": "arrays, run=None, extras=None",
    "all_steps": "function",
    "read_run": "path, *, series=None, formats=()",
    "save_to_disk": earlier.FUNCTIONS["save_to_disk"]
    + ", gen_kwargs=None, worker_initializer=None",
    "transforms.cells_to_points": "sample",
    "transforms.distance": 'sample, to, *, at=None, name="distance"',
    "transforms.geometry": "sample",
    "transforms.grid": "sample, shape, bounds=()",
    "transforms.point_cloud": "sample, keep=1, *, at=None, seed=0",
    "transforms.surface": "sample, patches=()",
}
CLASSES = {"Dataset": "dataset", "Split": "split", "Loader": "loader", "Batch": "batch"}
ERRORS = {
    "UsageError": (simshard.SimshardError, ValueError),
    "SampleError": (simshard.SimshardError, ValueError),
    "Reject": (simshard.SampleError,),
}

LOADER_ARGUMENTS = f"""{earlier.LOADER_ARGUMENTS}, times=None, time_range=None, gap=1, points=None,
    pieces=False, scaling="standard", channel_axis=None, pin_memory=False,
    persistent_workers=False"""
SPLIT = (
    "",
    {
        "read": "position, features=None, times=None, *, points=None, seed=None",
        "loader": LOADER_ARGUMENTS,
    },
)
OBJECTS = {
    "split": SPLIT,
    "filtered split": SPLIT,
    "joined split": SPLIT,
    "ordinary shards": (
        "name catalog skipped __len__ __iter__ __getitem__",
        earlier.SPLIT[1] | SPLIT[1],
    ),
    "sample": ("__setitem__ __delitem__", {"to_pyvista": "time=None"}),
    "mixture": ("", {"loader": LOADER_ARGUMENTS}),
    "loader": ("", {"denormalize": "name, values, *, axis=None", "difference_stats": "name"}),
    "batch": (
        "points edge_index node_types node_type_names",
        {"stack": "names, channels_first=None", "part": "name", "to_pyg": "x=None, y=None"},
    ),
    "batch of points": ("points weights indices", {}),
}

COMMANDS = {
    "ingest": ("[SOURCE] [OUTPUT]", "--reread"),
    "notify": ("RUN...", ""),
    "check": ("[CONFIG]", ""),
    "diff": ("DATASET FROM TO", ""),
    "export": ("DATASET RUN", "--output= -o= --split="),
    "publish": ("DATASET [DESTINATION]", "--public"),
    "download": ("REPO FOLDER", "--version="),
}

JSON_KEYS = {
    "ingest archive.yaml --dry-run": """add replace remove waiting quarantined removed outdated
        outdated_keys gone unchanged read not_read warnings""",
    "ingest cloud.yaml": """added replaced unchanged removed failed waiting outdated outdated_keys
        gone drift warnings output version num_samples.train quarantined damage publication""",
    "info archive": """damage outdated outdated_keys recipes.*.id recipes.*.settings recipes.*.code
        recipes.*.num_samples accepted.*.run accepted.*.reason""",
    "info edges": "parent.name parent.version parent.created",
    "diff edges 1 2": """runs.added runs.removed runs.changed fields.added fields.removed
        fields.changed settings.*.before settings.*.after""",
    "check archive.yaml": "ok num_samples warnings failed accepted.*.run accepted.*.reason",
    "export edges run_03 --output wall.vtm": "path run split times",
}

PUBLICATION = """repo url version commit tag private uploaded_files uploaded_bytes deleted_files
    checked_files pruned_versions"""

# Every new key, with a value that is not its default. Some keys exclude others, hence three files.
CONFIGURATIONS = [
    {
        "runs": "/campaign/runs",
        "output": "/campaign/dataset",
        "pattern": "geometry_*/load_*",
        "series": {"flow_*.vtu": "time", "wing_*.vtp": "parts"},
        "formats": ["ensight", "matlab", "netcdf", "stl", "tecplot", "vtkhdf", "zarr"],
        "post_processing": ["forces", "probes"],
        "exclude": ["template"],
        "transforms": [
            {"surface": {"patches": ["wing", "flap_*"]}},
            {"geometry": {}},
            {"cells_to_points": {}},
            {"distance": {"to": ["walls"], "at": "points", "name": "gap"}},
            {"grid": {"shape": [8, 4], "bounds": [0, 2, 0, 1]}},
            {"point_cloud": {"keep": 0.5, "at": "cells", "seed": 3}},
            {"function": "my_code:add_cp", "folder": "/campaign/code"},
        ],
        "parameters": {
            "file": "/campaign/table.csv",
            "encoding": "cp1251",
            "run_file": ["geo_*.csv", "forces_*.csv"],
            "openfoam": {"nu": "constant/transportProperties:nu"},
        },
        "splits": {"file": "/campaign/lists.json", "lists": {"train": "full_train"}},
        "checks": {
            "converged": True,
            "functions": [{"function": "my_code:is_physical", "folder": "/campaign/code"}],
            "accept": ["case_05"],
        },
        "bucket": {
            "url": "s3://team/wing",
            "credentials_secret": "bucket-keys",
            "allow_unconditional_writes": True,
        },
        "workers": 0,
    },
    {"runs": "/campaign/runs", "output": "/campaign/dataset", "samples": {"axis": 0}},
    {"runs": "/campaign/archive", "output": "/campaign/dataset", "where": "mach > 0.7"},
]
# Short forms, and what each stands for.
SHORT_FORMS = {
    "bucket: gs://team/wing": "bucket: {url: gs://team/wing, allow_unconditional_writes: false}",
    "transforms: [geometry]": "transforms: [geometry: {}]",
    "transforms: [surface: [wing]]": "transforms: [surface: {patches: [wing]}]",
    "transforms: [distance: walls]": "transforms: [distance: {to: [walls], name: distance}]",
    "transforms: [grid: [64, 64]]": "transforms: [grid: {shape: [64, 64]}]",
    "transforms: [grid: {shape: [2, 2], bounds: [[0, 2], [0, 1]]}]": (
        "transforms: [grid: {shape: [2, 2], bounds: [0, 2, 0, 1]}]"
    ),
    "transforms: [point_cloud]": "transforms: [point_cloud: {keep: 1, seed: 0}]",
    "transforms: ['m:f']": "transforms: [{function: 'm:f', folder: .}]",
    "checks: {functions: ['m:f']}": "checks: {functions: [{function: 'm:f', folder: .}]}",
}
# The other forms that a key's value may have.
VALUES = {
    "series": ["time", "parts"],
    "samples": ["one", {"axis": "case"}, {"groups": "case_*"}],
    "bucket": [{"url": "az://team/wing"}],
}
DEFAULTS = """
formats: []
post_processing: []
exclude: []
transforms: []
checks: {converged: false, functions: [], accept: []}
"""

FLOWS = {"ingest": "config, reread=False", "publish": "dataset, hub=None, bucket=None"}


def meaning_of(text, folder):
    return loaded(f"runs: runs\noutput: out\n{text}\n", folder)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    unpack(folder)
    dataset, cloud = (simshard.open_dataset(folder / name) for name in ("archive", "cloud"))
    train = dataset["train"]
    loader = train.loader(features=["heat"], collate="concat")
    with tarfile.open(folder / "ordinary.tar", "w") as tar:
        tar.add(folder / "parameters.csv", "key.csv")
    return {
        "dataset": dataset,
        "split": train,
        "filtered split": train.where("mach > 0.1"),
        "joined split": train.join(train),
        "ordinary shards": simshard.open_dataset(folder / "ordinary.tar")["train"],
        "sample": train[0],
        "mixture": simshard.mix([train, dataset["test"]]),
        "loader": loader,
        "batch": next(iter(loader)),
        "batch of points": next(iter(cloud["train"].loader(points=10))),
    }


def test_the_package_exports_its_names(objects):
    names = {name.partition(".")[0] for name in FUNCTIONS}
    assert {*names, *CLASSES, *ERRORS} <= set(simshard.__all__)
    for name, kind in CLASSES.items():
        assert isinstance(objects[kind], getattr(simshard, name))
    for name, bases in ERRORS.items():
        assert [base for base in bases if not issubclass(getattr(simshard, name), base)] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_its_arguments(name):
    assert_takes(operator.attrgetter(name)(simshard), FUNCTIONS[name])


@pytest.mark.parametrize("kind", OBJECTS)
def test_an_object_has_its_attributes_and_methods(objects, kind):
    attributes, methods = OBJECTS[kind]
    assert [name for name in attributes.split() if not hasattr(objects[kind], name)] == []
    for name, arguments in methods.items():
        assert_takes(getattr(objects[kind], name), arguments)


def test_catalogs_and_differences_have_their_columns(objects):
    catalogs = [split.catalog for split in objects["dataset"].values()]
    assert any("accepted" in catalog.columns for catalog in catalogs)
    loader = objects["split"].loader(features=["pressure"], window=2)
    wanted = {"min": 0.25, "max": 0.25, "mean": 0.25, "variance": 0}
    assert restricted(loader.difference_stats("pressure"), wanted) == wanted


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_its_arguments_and_options(name, monkeypatch):
    monkeypatch.setattr(earlier, "COMMANDS", COMMANDS)
    earlier.test_a_command_takes_its_arguments_and_options(name)


@pytest.mark.parametrize("line", JSON_KEYS)
def test_a_command_prints_its_json_keys(line, tmp_path):
    unpack(tmp_path)
    assert missing_keys(result_of(line, tmp_path), JSON_KEYS[line]) == []


def test_publish_and_notify_print_their_json_keys(prefect_server, s3, tmp_path):
    unpack(tmp_path)
    published = result_of("publish edges s3://team/edges", tmp_path)
    assert missing_keys(published, PUBLICATION) == []
    wanted = {"repo": "s3://team/edges", "commit": None, "tag": None, "private": None}
    assert restricted(published, wanted) == wanted
    assert result_of("verify s3://team/edges", tmp_path)["ok"]
    assert len(result_of("urls s3://team/edges", tmp_path)["urls"]) == 1

    notified = result_of("notify runs/run_01.npz runs/run_02.npz", tmp_path)
    assert missing_keys(notified, "event_sent") == []
    assert (len(notified["markers"]), notified["markers"][0]) == (2, notified["marker"])


def test_a_failed_check_has_its_status_and_json_keys(tmp_path):
    unpack(tmp_path)
    config = tmp_path / "archive.yaml"
    config.write_text(config.read_text().replace("accept: [run_05]", "accept: []"))
    result = result_of("check archive.yaml", tmp_path, status=1)
    assert (result["ok"], missing_keys(result, "failed.*.run failed.*.reason")) == (False, [])


@pytest.mark.parametrize("settings", CONFIGURATIONS)
def test_every_configuration_key_is_taken(settings, tmp_path):
    def assert_has(taken, given):
        if isinstance(given, dict):
            for key in given:
                assert_has(taken[key], given[key])
        elif isinstance(given, list):
            for pair in zip(taken, given, strict=True):
                assert_has(*pair)
        else:
            assert taken == given

    taken = loaded(yaml.safe_dump(settings), tmp_path)
    for entry in taken["transforms"]:
        entry |= entry.get("function") or {}
    assert_has(taken, settings)


@pytest.mark.parametrize("line", SHORT_FORMS)
def test_a_short_form_keeps_its_meaning(line, tmp_path):
    meaning = meaning_of(line, tmp_path)
    assert meaning == meaning_of(SHORT_FORMS[line], tmp_path) != meaning_of("", tmp_path)


@pytest.mark.parametrize("key", VALUES)
def test_a_key_takes_each_form_of_its_value(key, tmp_path):
    texts = ["", *(yaml.safe_dump({key: value}) for value in VALUES[key])]
    assert len({repr(meaning_of(text, tmp_path)) for text in texts}) == len(texts)


def test_the_configuration_keeps_its_defaults(tmp_path):
    assert meaning_of(DEFAULTS, tmp_path) == meaning_of("", tmp_path)


@pytest.mark.parametrize("name", FLOWS)
def test_a_flow_takes_its_parameters(name):
    from simshard import flows

    assert_takes(getattr(flows, name).fn, FLOWS[name])
