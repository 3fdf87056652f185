"""A URL never becomes a local folder called `s3:`."""

import pytest
from in_process import invoke
from samples import sample, write_runs

import simshard
from simshard.config.loader import load_config

URLS = ["s3://bucket/x", "gs://bucket", "hf://datasets/me/cfd", "simplecache::s3://bucket/x"]


@pytest.fixture(autouse=True)
def nothing_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert [path for path in tmp_path.iterdir() if path.name.endswith(":")] == []


@pytest.mark.parametrize("url", URLS)
def test_save_to_disk_refuses_a_url(url):
    with pytest.raises(simshard.UsageError, match=r"^(s3|gs|hf):// is a URL"):
        simshard.save_to_disk(url, sample, {"train": [0]})


def test_a_download_refuses_a_url_as_its_folder(out):
    simshard.save_to_disk(out, sample, {"train": [0]})
    with pytest.raises(simshard.UsageError, match="s3:// is a URL"):
        simshard.download_from_hub(out.as_uri(), "s3://bucket/x")


@pytest.mark.parametrize("url", URLS)
def test_the_configuration_refuses_a_url_and_names_the_key(tmp_path, url):
    (tmp_path / "simshard.yaml").write_text(f"runs: runs\noutput: {url}\n")
    with pytest.raises(simshard.UsageError, match=r"yaml: output: \w+:// is a URL.* path\.$"):
        load_config(tmp_path / "simshard.yaml")


@pytest.mark.parametrize("command", ["ingest runs", "demo", "compact", "log"])
def test_commands_refuse_a_url(runs, tmp_path, command):
    write_runs(runs, [0])
    done = invoke(*command.split(), "s3://bucket/x", cwd=tmp_path, status=2)
    assert "s3:// is a URL" in done.stderr


@pytest.mark.parametrize("name", ["12:30/x", "wing:v2/x", "./deep/s3:/x"])
def test_a_colon_in_a_folders_name_is_no_url(name):
    simshard.save_to_disk(name, sample, {"train": [0]})
    assert len(simshard.open_dataset(name)["train"]) == 1
