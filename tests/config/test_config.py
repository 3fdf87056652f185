"""`simshard.yaml`."""

import pytest

from simshard.config.loader import load_config
from simshard.config.settings import Config
from simshard.model.errors import UsageError

BASE = "runs: runs\noutput: out\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", overrides=None):
        (tmp_path / "simshard.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "simshard.yaml", overrides)

    return load


def test_paths_are_relative_to_the_file_and_shorthands_expand(load, tmp_path):
    config = load(BASE + "parameters: p.csv\nreader: m:f\nhub: me/cfd\nshard_size: 1GiB\nchecks:\n")
    assert (config.runs, config.parameters.file) == (tmp_path / "runs", tmp_path / "p.csv")
    assert (config.reader.folder, config.shard_size) == (tmp_path, 2**30)
    assert (config.hub.repo, config.hub.private) == ("me/cfd", True)


def test_what_yaml_would_misread_stays_as_typed(load, tmp_path):
    config = load(
        "runs: 2026-01-05\noutput: 010\nshare_meshes: no\n"
        "checks: {required: [NO], fields: {NO: {max: 1e5}}}\n",
        encoding="utf-16",
    )
    assert (config.runs.name, config.output.name, config.share_meshes) == (
        "2026-01-05",
        "010",
        False,
    )
    assert (config.checks.required, config.checks.fields["NO"].max) == ({"*": ["NO"]}, 1e5)


def test_a_flag_overrides_its_own_key_only(load):
    config = load(BASE + "hub: {repo: me/a, private: false}\n", overrides={"hub": {"repo": "me/b"}})
    assert (config.hub.repo, config.hub.private) == ("me/b", False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "shard_sise: 1MB", 'unknown key "shard_sise". Did you mean "shard_size"'),
        (BASE + "checks: {fields: {p: {alow_nan: true}}}", 'checks.fields.p: .*mean "allow_nan"'),
        (BASE + "infos: {licence: mit}", 'infos: unknown key "licence". Did you mean "license"'),
        ("Runs: a\noutput: b", 'Did you mean "runs"'),
        ("runs: a", 'the key "output" is missing'),
        (BASE + "runs: again", 'line 3: the key "runs" appears twice'),
        (BASE + "checks: [unclosed", "line 3"),
        (BASE + "checks: strict", "checks: expected keys and values"),
        (BASE + "workers: -1", "workers: input should be greater than or equal to 0"),
        (BASE + "shard_size: 0MB", "shard_size: a size must be positive"),
        (BASE + "hub: cfd", "OWNER/NAME"),
        (BASE + "reader: my_reader.py:read", "module:function"),
        (BASE + "splits: {fractions: {train: 80, test: 20}}", "add up to 100"),
        (BASE + "splits: {group: wing}", "either fractions or a column"),
        (BASE + "checks: {fields: {p: {min: 2, max: 1}}}", "is above max"),
        (BASE + "pattern: !!python/object/apply:os.getcwd []", "line 3: could not determine"),
        (BASE + "parameters: {types: {k: float}}", "with file, run_file or run_name"),
        (BASE + "parameters: {run_name: 'a{x}{y}'}", "names in braces with text between"),
        (BASE + "parameters: {file: t, encoding: ansi-1}", "parameters.encoding: 'ansi-1' is not"),
        (BASE + "parameters: {file: t, encoding: base64}", "is not a text encoding"),
        (BASE + "times: {start: 2, end: 1}", "is after end"),
        (BASE + "times: {stride: 0}", "times.stride: input should be greater than 0"),
        (BASE + "times:\n\tlast: 1", "line 4: .*Indent with spaces"),
        ("runs:\N{NO-BREAK SPACE}a\noutput: b", "line 2: .*no-break space"),
        ("- a list", "must hold keys and values"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, text, message):
    with pytest.raises(UsageError, match=f"simshard.yaml.*{message}"):
        load(text)


ALIASES = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * 300_000, "larger than 256 kB"),
        ("pattern: " + "[" * 100_000, "nested more than 16 deep"),
        ("".join(" " * n + "a:\n" for n in range(40)), "nested more than 16 deep"),
        ("checks: &a {required: *a}", "nested more than 16 deep"),
        ("k0: &k0 x\n" + ALIASES, "more than 20,000 values"),
    ],
    ids=range(5),
)
def test_a_file_beyond_the_limits_is_refused(load, text, limit):
    with pytest.raises(UsageError, match=f"{limit}, which is the limit"):
        load(BASE + text)


def test_every_key_has_a_description():
    schema = Config.model_json_schema()
    described = {
        f"{section['title']}.{key}": field.get("description")
        for section in (schema, *schema["$defs"].values())
        for key, field in section.get("properties", {}).items()
    }
    assert {"Config.runs", "Slurm.jobs", "FieldRule.min"} <= described.keys()
    assert [key for key, description in described.items() if not description] == []


def test_the_settings_of_the_sources_survive_being_remembered(load):
    config = load(
        BASE + "fields: [p]\nfiles: '*.vtu'\ntimes: {last: 1}\n"
        "parameters: {run_name: 'm{m}', ranges: {m: {min: 0}}, pandera: 'checks:schema'}\n"
    )
    assert (config.fields.include, config.files) == (["p"], ["*.vtu"])
    assert type(config).model_validate(config.model_dump(mode="json")) == config
