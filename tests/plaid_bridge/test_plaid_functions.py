"""simshard's own five functions, with PLAID's arguments."""

import inspect
import sys
import traceback

import numpy as np
import pytest
import yaml
from markdown_it import MarkdownIt
from samples import PRESSURE, arrays, assert_same, contents, sample

import simshard
from simshard.cli.commands.inspection import audit_dataset
from simshard.store import stored_split
from simshard.store.base import Store

plaid = pytest.importorskip("plaid", reason="pyplaid is not installed")

from fidelity import CASES, SAMPLES, differences  # noqa: E402
from plaid import storage  # noqa: E402
from plaid.cli.plaidcheck import check_dataset  # noqa: E402
from plaid.storage.common.bridge import flat_dict_to_sample_dict, to_plaid_sample  # noqa: E402

pytestmark = pytest.mark.usefixtures("no_card_picture")

X = "Base_2_2/Zone/GridCoordinates/CoordinateX"
DEFINITION = {
    "input_features": [X],
    "output_features": [PRESSURE],
    "train_split": {"train": [0, 1, 3]},
    "test_split": {"test": "all"},
}


def build(i):
    return sample(i, side=40, steps=2, mach=i / 10, heat=np.full(1600, i + 0.5))


@pytest.fixture
def saved(out):
    ids = {"train": range(4), "test": [4]}
    simshard.save_to_disk(out, build, ids, pb_defs={"fit": DEFINITION}, shard_size="150kB")
    return out


@pytest.fixture
def train(saved):
    splits, converters = simshard.init_from_disk(saved, "train")
    return splits["train"], converters["train"]


@pytest.fixture
def published(hub, saved):
    simshard.push_to_hub("me/cfd", saved)
    return hub.repos["me/cfd"].at("main")[1]


@pytest.mark.parametrize(
    "name",
    [
        "save_to_disk",
        "init_from_disk",
        "push_to_hub",
        "download_from_hub",
        "init_streaming_from_hub",
    ],
)
def test_each_function_takes_plaids_arguments_in_plaids_order(name):
    ours, theirs = (
        inspect.signature(getattr(m, name)).parameters for m in (simshard, plaid.storage)
    )
    assert list(ours)[: len(theirs)] == list(theirs)
    optional = [key for key, each in theirs.items() if each.default is not each.empty]
    assert [key for key in optional if ours[key].default != theirs[key].default] in (
        [],
        ["backend"],
    )


def test_all_cases_are_exact_from_generators_through_the_hub(hub, out, tmp_path):
    generators = {name: lambda case=case: map(case, range(SAMPLES)) for name, case in CASES.items()}
    simshard.save_to_disk(out, generators=generators)
    simshard.push_to_hub("me/cfd", out, num_workers=2)
    streams, converters = simshard.init_streaming_from_hub("me/cfd")
    copies, _ = simshard.init_from_disk(simshard.download_from_hub("me/cfd", tmp_path / "copy"))
    for name, case in CASES.items():
        assert len(streams[name]) == len(copies[name]) == SAMPLES
        for i, streamed in enumerate(streams[name]):
            assert differences(case(i), converters[name].sample_to_plaid(streamed)) == []
            assert differences(case(i), converters[name].to_plaid(copies[name], i)) == []


@pytest.mark.parametrize("count", [0, 256, 300])
def test_generators_give_the_same_shards_as_ids_even_if_they_reuse_a_buffer(tmp_path, count):
    def reusing():
        one = sample(0)
        for i in range(count):
            one["pressure"][:] = arrays(i)["pressure"]
            yield simshard.Sample(one.data, run=str(i))

    simshard.save_to_disk(tmp_path / "a", generators={"train": reusing}, shard_size="500kB")
    simshard.save_to_disk(tmp_path / "b", sample, {"train": range(count)}, shard_size="500kB")
    assert contents(tmp_path / "a" / "data") == contents(tmp_path / "b" / "data")
    assert len(simshard.open_dataset(tmp_path / "a")["train"]) == count


def test_an_error_in_a_generator_names_the_sample_and_keeps_its_traceback(out):
    def fragile():
        yield sample(0)
        raise KeyError("mesh")

    with pytest.raises(simshard.SimshardError, match="train, sample 1: KeyError") as caught:
        simshard.save_to_disk(out, generators={"train": fragile})
    assert "in fragile" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"generators": {"train": list}, "ids": {"train": [0]}}, "either generators, or"),
        ({"generators": {"train": [sample(0)]}}, "a function that yields"),
        ({"sample_constructor": {"train": list}}, "use generators="),
        ({"generators": {"train": list}, "pb_defs": [DEFINITION]}, "pb_defs must be"),
        ({"generators": {"train": list}, "layout": "flat"}, "'sharded' or 'single'"),
    ],
)
def test_wrong_arguments_are_named(out, arguments, message):
    with pytest.raises(ValueError, match=message):
        simshard.save_to_disk(out, **arguments)


@pytest.mark.parametrize("single", [DEFINITION, plaid.ProblemDefinition(**DEFINITION)])
def test_a_single_definition_and_infos_from_before_plaid_1_are_taken(out, single):
    infos = {"legal": {"owner": "lab", "license": "mit"}, "data_description": 7, "grant": "x"}
    simshard.save_to_disk(out, sample, {"train": [0]}, infos, pb_defs=single)
    assert simshard.open_dataset(out).infos["grant"] == "x"
    assert storage.load_infos_from_disk(out).owner == "lab"
    (found,) = storage.load_problem_definitions_from_disk(out).items()
    assert found == ("default", plaid.ProblemDefinition(**DEFINITION))


def test_a_split_has_ids_and_keeps_a_bounded_number_of_indexes(out, monkeypatch):
    simshard.save_to_disk(out, sample, {"train": range(4)}, shard_size=1)
    opened = []
    real = Store.index
    monkeypatch.setattr(stored_split, "INDEXED_SAMPLES", 1)
    monkeypatch.setattr(Store, "index", lambda *a: opened.append(a[1]) or real(*a))
    split = simshard.init_from_disk(out)[0]["train"]
    assert split.ids.tolist() == [0, 1, 2, 3]
    assert [split[i].run for i in (0, 0, 2, 3, 0)] == ["0", "0", "2", "3", "0"]
    assert len(opened) == 4


def test_a_field_brings_its_zones_mesh_and_nothing_else(train):
    split, converter = train
    read = converter.to_plaid(split, 2, [PRESSURE, PRESSURE + "_times"])
    assert (read.get_field_names(), read.get_global_names()) == (["pressure"], [])
    assert np.array_equal(read.get_nodes(), arrays(2, 40)["points"])
    assert np.array_equal(read.get_elements()["TRI_3"], arrays(2, 40)["triangles"])
    assert X not in converter.to_dict(split, 2, "Global/mach")[0.0]


def test_dicts_are_by_time_and_path_and_indexers_pick_at_each_time(train):
    split, converter = train
    whole = converter.to_dict(split, 1)
    assert repr(whole) == repr(converter.sample_to_dict(split[1]))
    assert (list(whole), whole[0.0]["Base_2_2/Zone/VertexFields"]) == ([0.0, 0.25], None)
    indexers = {PRESSURE: [5, -1], X: slice(0, 9, 4), "Global/mach": []}
    picked = converter.to_dict(split, 1, indexers=indexers)
    for time in whole:
        assert picked[time][PRESSURE].tolist() == whole[time][PRESSURE][[5, -1]].tolist()
        assert picked[time][X].tolist() == whole[time][X][0:9:4].tolist()
    assert converter.to_plaid(split, 1, [PRESSURE], {PRESSURE: [5]}).get_field("pressure").size == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"features": [PRESSURE + "s"]}, KeyError, "Did you mean"),
        ({"indexers": {"nothing": [0]}}, KeyError, "nothing"),
        ({"features": ["Global/mach"], "indexers": {PRESSURE: [0]}}, KeyError, "not read"),
        ({"indexers": {PRESSURE: [1600]}}, IndexError, "pressure.*out of bounds"),
        ({"indexers": {PRESSURE: [0.5]}}, ValueError, "a slice or a list of integers"),
    ],
)
def test_a_wrong_selection_is_named(train, arguments, error, message):
    with pytest.raises(error, match=message):
        train[1].to_dict(train[0], 0, **arguments)


def test_plaid_to_dict_is_the_flat_form_that_plaid_rebuilds(train):
    split, converter = train
    given = sample(9, steps=3).to_plaid()
    flat = converter.plaid_to_dict(given)
    assert flat.keys() == converter.variable_features
    assert flat["Global/mach"] is None
    assert flat[PRESSURE + "_times"].tolist() == [0, 0, 16, 0.25, 16, 32, 0.5, 32, 48]
    own = {path: value for path, value in flat.items() if not path.startswith("Global")}
    rebuilt = to_plaid_sample(flat_dict_to_sample_dict(own, split.node_types), split.node_types)
    assert differences(given, rebuilt) == []


def test_the_card_shows_what_push_to_hub_was_given_as_text(hub, saved):
    links = ["https://example.org/a b>.png"], ["https://example.org/paper"]
    simshard.push_to_hub(
        "me/cfd", saved, 1, True, "<b>Wing</b>", "One.\n\n# Two", *links, private=False
    )
    _, header, body = hub.repos["me/cfd"].at("main")[1]["README.md"].decode().split("---\n", 2)
    assert (yaml.safe_load(header)["pretty_name"], "viewer" in header) == ("<b>Wing</b>", False)
    html = MarkdownIt().render(body)
    assert "<h1>&lt;b&gt;Wing&lt;/b&gt;</h1>" in html
    assert "<p>One.</p>\n<p># Two</p>" in html
    assert '<img src="https://example.org/a%20b%3E.png"' in html
    assert not hub.repos["me/cfd"].private
    with pytest.raises(ValueError, match="pictures"):
        simshard.push_to_hub("me/cfd", saved, illustration_urls=["javascript:x"])
    with pytest.raises(ValueError, match="num_workers must be at least 1"):
        simshard.push_to_hub("me/cfd", saved, 0)


def test_a_download_is_checked_retried_and_replaces_only_when_told(hub, published, saved, tmp_path):
    copy = tmp_path / "copy"
    simshard.save_to_disk(copy, sample, {"old": [0]})
    with pytest.raises(ValueError, match="overwrite=True"):
        simshard.download_from_hub("me/cfd", copy)
    hub.fail("GET", "/blob/", corrupt=True)
    simshard.download_from_hub("me/cfd", copy, overwrite=True)
    assert hub.faults[0]["times"] == 0
    assert contents(copy, "[dip]*/**/*") == contents(saved, "[dip]*/**/*")
    assert (list(simshard.open_dataset(copy)), audit_dataset(copy).ok) == (["train", "test"], True)


def test_a_download_of_no_split_is_refused_and_replaces_nothing(published, saved):
    with pytest.raises(ValueError, match="No split is chosen"):
        simshard.download_from_hub("me/cfd", saved, {}, overwrite=True)
    assert list(simshard.open_dataset(saved)) == ["train", "test"]


def test_a_partial_download_is_a_valid_smaller_dataset(published, tmp_path):
    simshard.download_from_hub("me/cfd", tmp_path / "part", {"train": [3, 1]}, [PRESSURE])
    part = simshard.open_dataset(tmp_path / "part")
    assert (list(part), [each.run for each in part["train"]]) == (["train"], ["3", "1"])
    assert part.problem_definitions["fit"]["train_split"] == {"train": [1, 0]}
    first = part["train"][0]
    assert ("heat" in first, "CoordinateY" in first) == (False, True)
    assert first["pressure", 0.25].tobytes() == build(3)["pressure", 0.25].tobytes()


@pytest.mark.parametrize("split", ["train", "test", "withheld", "other"])
def test_a_download_of_one_split_passes_plaids_check(hub, out, tmp_path, split):
    def withholding(i):
        return sample(i, pressure=None) if i == 3 else sample(i)

    fit = DEFINITION | {"train_split": {"train": [1]}}
    definitions = {"fit": fit, "blind": fit | {"test_split": {"withheld": "all"}}}
    ids = {"train": [0, 1], "test": [2], "withheld": [3], "other": [4]}
    simshard.save_to_disk(out, withholding, ids, pb_defs=definitions)
    copy = tmp_path / "copy"
    simshard.download_from_hub(hub.serve(out), copy, {split: range(len(ids[split]))})
    simshard.register_backend()
    assert [each.code for each in check_dataset(copy, show_progress=False).messages] == []

    part = simshard.open_dataset(copy)
    kept = {"train": {"fit": ["1"], "blind": ["1"]}, "test": {"fit": ["2"]}}.get(split, {})
    loaders = {name: part[split].loader(problem=name) for name in part.problem_definitions}
    assert {name: next(iter(loader)).runs for name, loader in loaders.items()} == kept
    for name in kept:
        with pytest.raises(ValueError, match="has nothing of"):
            part[split].loader(problem=name, role="test" if split == "train" else "train")


def test_a_stream_stays_at_its_commit_and_can_be_read_again(published, saved):
    streams, _ = simshard.init_streaming_from_hub("me/cfd", {"train": [2, 0]})
    simshard.save_to_disk(saved, sample, {"train": [7]}, overwrite=True)
    simshard.push_to_hub("me/cfd", saved)
    for _ in range(2):
        for i, streamed in zip([2, 0], streams["train"], strict=True):
            assert_same(build(i), streamed)


def test_a_damaged_or_incomplete_repo_is_never_a_wrong_or_short_stream(hub, published, tmp_path):
    streams, _ = simshard.init_streaming_from_hub("me/cfd")
    first = published[min(path for path in published if path.startswith("data/train"))]
    pressure = build(0)["pressure"].tobytes()
    hub.blobs[first] = hub.blobs[first].replace(pressure, pressure[::-1])
    with pytest.raises(simshard.DamageError, match=r"train-000000.*sample_000000000.*checksum"):
        list(streams["train"])
    del published[next(path for path in published if path.startswith("data/test"))]
    with pytest.raises(simshard.DamageError, match="missing"):
        list(streams["test"])
    hub.blobs[first] = hub.blobs[first].replace(pressure[::-1], pressure)
    for split_ids in (None, {"test": [0]}):
        with pytest.raises(simshard.DamageError, match="missing"):
            simshard.download_from_hub("me/cfd", tmp_path / "copy", split_ids)
    assert not (tmp_path / "copy" / "manifest.json").exists()


def test_what_is_not_on_the_hub_is_named(published):
    with pytest.raises(simshard.SimshardError, match="404 for me/absent"):
        simshard.init_streaming_from_hub("me/absent")
    with pytest.raises(IndexError, match="no sample 4"):
        simshard.init_streaming_from_hub("me/cfd", {"train": [4]})
    del published["manifest.json"]
    with pytest.raises(ValueError, match="not a simshard dataset"):
        simshard.init_streaming_from_hub("me/cfd")


def test_without_pyplaid_the_error_gives_the_command(monkeypatch):
    for name in ("plaid", "plaid.storage.registry"):
        monkeypatch.setitem(sys.modules, name, None)
    for needs_it in (simshard.register_backend, sample(0).to_plaid):
        with pytest.raises(simshard.SimshardError, match="pip install pyplaid"):
            needs_it()
