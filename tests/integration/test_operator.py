"""What an operator reads in Prefect's UI, and which dataset a failure is filed under."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from history import artifacts_of, last_flow_run, quarantine_in
from ingests import NAN
from markdown_it import MarkdownIt
from prefect import flow, get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.flow_engine import run_flow
from prefect.settings import temporary_settings
from prefect.states import Cancelled, Completed, Scheduled
from prefect.utilities.callables import parameter_schema
from samples import flip, write_run, write_runs

import simshard
from simshard import flows
from simshard.config.loader import load_config
from simshard.flows.deployments import deployments_of
from simshard.tasks import artifacts
from simshard.tasks.cancellation import is_cancelled_since
from simshard.tasks.history import prune_history


@pytest.fixture
def config(prefect_server, tmp_path, runs, monkeypatch):
    monkeypatch.setattr(artifacts, "show_contents", lambda *_: None)
    (tmp_path / "simshard.yaml").write_text("runs: runs\noutput: out\nworkers: 0\n")
    return tmp_path / "simshard.yaml"


@pytest.fixture
def events(monkeypatch):
    """The name, dataset and runs of each event. test_monitoring.py follows some to a webhook."""
    sent = []

    def note(event, resource, payload):
        sent.append((event, payload["dataset"], [named["run"] for named in payload["runs"]]))

    monkeypatch.setattr("simshard.tasks.events.emit_event", note)
    return sent


@pytest.fixture
def client(prefect_server):
    with get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def deployment(client, config):
    """The ingest's deployment, as `serve` makes it, but with nothing that starts it."""
    ingest = deployments_of(config, load_config(config))[0]
    ingest.schedules, ingest.triggers = [], []
    made = ingest.apply()
    yield made
    client.delete_deployment(made)


def arrive(runs, name, seed, **changes):
    write_run(runs, name, seed, **changes)
    (runs / f"{name}.done").touch()


def run_deployed(client, flow_run):
    run_flow(flows.ingest, flow_run, flow_run.parameters, return_type="state")
    return client.read_flow_run(flow_run.id)


def test_a_lone_bad_run_is_a_quarantine_and_a_third_in_a_row_a_failure(config, events, runs, out):
    for number in range(2):
        arrive(runs, f"bad_{number}", number, pressure=NAN)
        assert flows.ingest(config).failed == 1
    assert last_flow_run("commit")[0].name == "ingest out: 1 quarantined"
    arrive(runs, "bad_2", 2, pressure=NAN)
    with pytest.raises(simshard.SimshardError):
        flows.ingest(config)
    bad = ["bad_0", "bad_1", "bad_2"]
    assert events == [
        ("simshard.quarantined", str(out), ["bad_0"]),
        ("simshard.quarantined", str(out), ["bad_1"]),
        ("simshard.failed", str(out), bad),
    ]
    failed = last_flow_run("screen")[0]
    for text in (failed.state.message, artifacts_of(failed)["summary"]):
        assert all(f'{run}: field "pressure" has 16 NaN' in text for run in bad)


def test_the_name_the_summary_and_the_state_say_what_an_ingest_did(config, runs):
    arrive(runs, "run_0", 0)
    arrive(runs, "bad", 1, pressure=NAN)
    write_runs(runs, [2])
    assert flows.ingest(str(config)).added == 1
    busy = last_flow_run("commit")[0]
    assert busy.name == "ingest out: 1 added, 1 quarantined, 1 waiting, version 1"
    assert busy.state.message == "Added: run_0. Quarantined: bad. Waiting: run_2. Version 1."
    assert "<li>added: run_0</li>" in MarkdownIt().render(artifacts_of(busy)["summary"])

    flows.ingest(config)
    assert last_flow_run("commit")[0].name == "ingest out: nothing new, 1 waiting"


def test_a_users_flow_gets_the_report_of_an_ingest(config):
    @flow
    def campaign():
        return flows.ingest(config).version, flows.ingest(config, return_state=True).result().added

    assert campaign() == (0, 0)


def test_any_failure_shows_the_earlier_quarantine_and_damage(stages, config, runs, out):
    write_runs(runs, [0])
    write_run(runs, "earlier", 1, pressure=NAN)
    stages.ingest()
    flip(next(out.glob("data/*/*")), 600)
    command = f"<code>simshard verify --repair {config}\n</code>"
    with pytest.raises(simshard.DamageError):
        flows.audit(config)
    left = artifacts_of(last_flow_run("check every byte")[0])
    assert MarkdownIt().render(left["summary"]).count(command) == 1

    write_run(runs, "later", 2, pressure=NAN)
    with pytest.raises(simshard.SimshardError):
        flows.ingest(config=stages.config())
    left = artifacts_of(last_flow_run("screen")[0])
    assert list(quarantine_in(left)) == ["later", "earlier"]
    assert command in MarkdownIt().render(left["summary"])


@pytest.mark.parametrize(
    "upkeep", [flows.audit, flows.compact, flows.publish], ids=lambda f: f.name
)
def test_a_mistyped_path_fails_and_creates_nothing(prefect_server, events, tmp_path, upkeep):
    with pytest.raises(simshard.UsageError, match=r"typo is not a simshard dataset"):
        upkeep(tmp_path / "typo")
    assert (list(tmp_path.iterdir()), events[0][0]) == ([], "simshard.failed")


@pytest.mark.parametrize("upkeep", [flows.audit, flows.compact], ids=lambda f: f.name)
def test_a_mistyped_output_fails_and_creates_nothing(config, events, out, upkeep):
    with pytest.raises(simshard.UsageError, match="there is no such folder"):
        upkeep(config)
    assert not out.exists()
    out.mkdir()  # like the mount point of a disk that is not mounted
    with pytest.raises(simshard.UsageError, match="out is not a simshard dataset"):
        upkeep(config)
    assert (list(out.iterdir()), events) == ([], [("simshard.failed", str(out), [])] * 2)


def test_a_dataset_that_is_yet_to_be_filled_is_idle(config):
    flows.ingest(config)
    assert (flows.audit(config).version, flows.compact(config).version) == (0, 0)


@pytest.mark.parametrize("fault", ["shard_sise: 1MB", "checks: {required: [p"])
def test_a_broken_configuration_is_filed_under_the_dataset_it_names(config, events, out, fault):
    config.write_text(f"{config.read_text()}{fault}\n")
    with pytest.raises(simshard.UsageError):
        flows.ingest(config)
    assert events == [("simshard.failed", str(out), [])]


def test_a_cancel_holds_the_ingests_that_waited_and_no_later_one(client, deployment, runs):
    arrive(runs, "run_0", 0)
    cancelled, waiting = (client.create_flow_run_from_deployment(deployment) for _ in range(2))
    assert not is_cancelled_since(deployment, waiting.created)
    client.set_flow_run_state(cancelled.id, Cancelled())
    assert run_deployed(client, waiting).name == "ingest out: held by a cancel"
    later = client.create_flow_run_from_deployment(deployment)
    assert run_deployed(client, later).name == "ingest out: 1 added, version 1"


def test_a_held_run_is_shown_and_announced_until_the_form_replaces_it(
    client, deployment, events, runs, out
):
    def ingest(**form):
        flow_run = client.create_flow_run_from_deployment(deployment, parameters=form)
        return run_deployed(client, flow_run)

    arrive(runs, "run_0", 0)
    ingest()
    np.savez(runs / "run_0.npz", pressure=np.ones(16))
    (runs / "run_0.done").touch()
    for name in ("ingest out: 1 held", "ingest out: nothing new"):
        flow_run = ingest()
        assert flow_run.name == name
        assert "<strong>run_0</strong>" in MarkdownIt().render(artifacts_of(flow_run)["held"])
    assert events == [("simshard.held", str(out), ["run_0"])]

    replaced = ingest(replace=["run_0"])
    assert replaced.name == "ingest out: 1 replaced, version 2"
    assert artifacts_of(replaced)["held"] == "None."


def test_the_forms_offer_paths_and_describe_every_field():
    ingest = parameter_schema(flows.ingest)
    types = {
        name: [choice["type"] for choice in field.get("anyOf", [field])]
        for name, field in ingest.properties.items()
    }
    assert types == {"config": ["string"], "reread": ["boolean"], "replace": ["array", "null"]}
    assert ingest.definitions == {}
    for action in (flows.ingest, flows.audit, flows.compact, flows.publish):
        assert all(field["description"] for field in parameter_schema(action).properties.values())


def test_only_simshards_own_old_and_ended_runs_are_pruned(client):
    def make(of, days, state=None):
        when = Scheduled(scheduled_time=datetime.now(UTC) - timedelta(days=days))
        run = client.create_flow_run(of, state=when)
        if state:
            client.set_flow_run_state(run.id, state, force=True)
        client.create_artifact(ArtifactCreate(key="old", data="x", flow_run_id=run.id))
        return run

    theirs = flows.audit.with_options(name="the user's own")
    old = make(flows.audit, 31, Completed())
    kept = [
        make(flows.audit, 29, Completed()),
        make(flows.audit, 31),
        make(theirs, 31, Completed()),
    ]
    prune_history()
    only = FlowRunFilter.model_validate({"id": {"any_": [run.id for run in (old, *kept)]}})
    assert {run.id for run in client.read_flow_runs(flow_run_filter=only)} == {r.id for r in kept}
    left = client.read_artifacts(artifact_filter=ArtifactFilter(key={"any_": ["old"]}))
    assert {artifact.flow_run_id for artifact in left} == {run.id for run in kept}

    with temporary_settings({"server.services.db_vacuum.retention_period": timedelta(days=20)}):
        prune_history()
    assert len(client.read_flow_runs(flow_run_filter=only)) == 2
