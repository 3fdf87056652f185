"""The commands that need a Prefect server still print the `--json` keys of release f55d840.

Those of `serve` and `notify` are checked in test_serve.py, which has a server of its own.
"""

import json
import os

import httpx2
from commands import wait_for
from in_process import invoke
from release.released import missing_keys

INGEST = """added replaced unchanged failed waiting drift warnings output version num_samples.train
    quarantined.*.run quarantined.*.reason publication"""
PUBLICATION = """repo url version commit tag private uploaded_files uploaded_bytes deleted_files
    checked_files"""
DOCTOR = """ok version python hub_token findings.*.name findings.*.ok findings.*.detail
    extras.*.installed extras.*.packages"""
EVENT = "payload.text payload.dataset payload.runs.*.run payload.runs.*.reason"


def result_of(*arguments, cwd):
    return json.loads(invoke(*arguments, "--json", cwd=cwd).stdout)


def ask_server(path, body):
    """Return None while the server is busy, which it says with 503."""
    answer = httpx2.post(f"{os.environ['PREFECT_API_URL']}/{path}", json=body, timeout=60)
    return None if answer.status_code == 503 else answer.raise_for_status().json()


def test_demo_ingest_and_publish_print_their_keys(prefect_server, hub, tmp_path):
    demo = result_of("demo", ".", cwd=tmp_path)
    assert missing_keys(demo, INGEST) == []

    ingest = result_of("ingest", "--hub", "me/released", cwd=tmp_path)
    assert missing_keys(ingest, INGEST) == []
    assert missing_keys(ingest["publication"], PUBLICATION) == []

    publish = result_of("publish", "dataset", "me/released", cwd=tmp_path)
    assert missing_keys(publish, PUBLICATION) == []

    def events():
        query = {"filter": {"event": {"name": ["simshard.quarantined"]}}}
        found = (ask_server("events/filter", query) or {"events": []})["events"]
        return [event for event in found if event["payload"].get("dataset") == demo["output"]]

    wait_for(events)
    assert missing_keys(events()[0], EVENT) == []


def test_doctor_prints_its_keys(prefect_server, tmp_path):
    assert missing_keys(result_of("doctor", cwd=tmp_path), DOCTOR) == []
