"""The flow and `serve` refuse to drop saved settings, as the command does."""

import pytest
from in_process import invoke
from samples import contents, write_runs

import simshard
from simshard import flows
from simshard.config.loader import load_config


def test_the_flow_and_serve_name_the_file_that_has_the_settings(ingest, runs, out, tmp_path):
    write_runs(runs, [1, 2])
    plain = f"runs: {runs}\noutput: {out}\nworkers: 0\n"
    own, other = tmp_path / "simshard.yaml", tmp_path / "other.yaml"
    own.write_text(plain + "float32: true\n")
    other.write_text(plain)
    assert flows.ingest(load_config(own)).added == 2
    before = contents(out)

    for call in (ingest, lambda: flows.ingest(other), lambda: flows.ingest(config=str(other))):
        with pytest.raises(simshard.UsageError, match=r"(?s)with: float32\. .*simshard.yaml"):
            call()
    # So a deployment runs it: the flow run exists already, and fails.
    assert "float32" in flows.ingest(other, return_state=True).message
    assert "float32" in invoke("serve", other, cwd=tmp_path, status=2).stderr
    assert contents(out) == before

    own.write_text(plain)
    assert flows.ingest(own).outdated_keys == ["float32"]
    assert ingest().was_idle
