"""Publication as a Prefect task: after an ingest, retried, and with its token in a Secret block."""

import pytest
from history import last_flow_run
from huggingface_hub import HfApi, snapshot_download
from in_process import invoke
from networks import commits, head
from prefect import get_client
from prefect.blocks.system import Secret
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from prefect.logging.handlers import APILogWorker
from samples import assert_same, contents, sample, write_run, write_runs

import simshard
from simshard import flows
from simshard.cli.commands.summaries import publication_lines
from simshard.config.hub import Hub
from simshard.store.state.saved_settings import load_dataset_config


def test_publishing_again_sends_only_the_change_and_keeps_foreign_files(
    hub, ingest, runs, tmp_path
):
    write_runs(runs, range(3))
    settings = {"hub": "me/cfd", "shard_samples": 2}
    ingest(**settings)
    assert (ingest(**settings).publication.uploaded_files, commits(hub)) == (0, 1)

    theirs = {"path_or_fileobj": b"theirs", "path_in_repo": "data/extra/paper.tar"}
    HfApi().upload_file(**theirs, repo_id="me/cfd", repo_type="dataset")
    write_run(runs, "run_2", 99)
    # A shard's three, the manifest, the card, and its picture, whose scale covers the new values.
    assert ingest(**settings).publication.uploaded_files == 6
    assert "data/extra/paper.tar" in head(hub)
    copy = snapshot_download("me/cfd", repo_type="dataset", local_dir=tmp_path / "copy")
    assert len(list((tmp_path / "copy").glob("data/train/*"))) == 2
    assert_same(sample(99), simshard.open_dataset(copy)["train"][2])


def test_flows_publish_to_a_public_repository_only_if_the_settings_say_so(hub, ingest, runs, out):
    HfApi().create_repo("me/cfd", repo_type="dataset", private=False)
    write_runs(runs, range(2))
    with pytest.raises(simshard.UsageError, match=r"hub\.private: false") as caught:
        ingest(hub="me/cfd")
    assert "Version 1 is committed" in caught.value.__notes__[0]
    with pytest.raises(simshard.UsageError, match="public repository"):
        flows.publish(out, Hub(repo="me/cfd"))
    assert (commits(hub), hub.blobs) == (0, {})
    publication = ingest(hub={"repo": "me/cfd", "private": False}).publication
    assert (publication.version, publication.private, commits(hub)) == (1, False, 1)


@pytest.mark.parametrize("landed", [False, True])
def test_a_commit_that_fails_or_whose_reply_is_lost_is_published_once(
    hub, prefect_server, task_waits, out, landed
):
    simshard.save_to_disk(out, sample, {"train": range(3), "test": [3]})
    hub.fail("POST", "/commit/", status=504, after=landed)
    (said,) = publication_lines(flows.publish(out, Hub(repo="me/cfd")))
    assert ("no file was left to send" if landed else ": sent ") in said
    assert commits(hub) == 1
    assert last_flow_run("publish me/cfd")[1]["publish me/cfd"].run_count == 2


def test_the_token_can_be_a_prefect_secret_and_is_recorded_nowhere(
    hub, ingest, runs, out, monkeypatch
):
    monkeypatch.setenv("HF_TOKEN", "")
    write_runs(runs, range(2))
    settings = {"repo": "me/cfd", "token_secret": "hub-token"}
    with pytest.raises(simshard.SimshardError, match="no Secret block called hub-token") as caught:
        ingest(hub=settings)
    assert "Version 1 is committed" in caught.value.__notes__[0]
    failed_run, _ = last_flow_run("commit")

    Secret(value=hub.token).save("hub-token")
    report = ingest(hub=settings)
    assert (report.added, report.publication.version, commits(hub)) == (0, 1, 1)
    flow_run, tasks = last_flow_run("publish me/cfd")
    APILogWorker.drain_all()
    with get_client(sync_client=True) as client:
        # Those of both ingests. The server gives 200 of each, and other tests leave theirs.
        ids = {"any_": [failed_run.id, flow_run.id]}
        logs = client.read_logs(LogFilter(flow_run_id=ids))
        artifacts = client.read_artifacts(flow_run_filter=FlowRunFilter(id=ids))
        recorded = repr([report, flow_run, tasks, logs, artifacts])
    assert "hub-token" in recorded
    assert "is at http" in recorded
    assert hub.token not in recorded + repr(contents(out)) + repr(head(hub))


def test_an_ingest_publishes_to_a_bucket_with_a_blocks_credentials(
    s3, ingest, runs, out, monkeypatch
):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    write_runs(runs, range(2))
    bucket = {"url": "s3://team/cfd", "credentials_secret": "bucket-keys"}
    with pytest.raises(simshard.SimshardError, match="no Secret block called bucket-keys"):
        ingest(bucket=bucket)

    Secret(value=s3.variables).save("bucket-keys")
    s3.fail("PUT", "manifest", status=503, times=12)
    report = ingest(bucket=bucket)
    assert (report.publication.version, "manifest.json" in s3.objects()) == (1, True)
    flow_run, tasks = last_flow_run("publish s3://team/cfd")
    assert tasks["publish s3://team/cfd"].run_count == 2
    # The default is no choice, and must not replace what the bucket was told.
    assert ".simshard/retention.json" not in s3.objects()
    assert load_dataset_config(out).chosen_retention is None
    APILogWorker.drain_all()
    with get_client(sync_client=True) as client:
        ids = {"any_": [flow_run.id]}
        logs = client.read_logs(LogFilter(flow_run_id=ids))
        artifacts = client.read_artifacts(flow_run_filter=FlowRunFilter(id=ids))
    recorded = repr([report, flow_run, tasks, logs, artifacts, contents(out), s3.objects()])
    assert "is at s3://team/cfd" in recorded
    assert ("AKIATESTKEY" in recorded, "test-secret-key" in recorded) == (False, False)


def test_the_command_publishes_to_a_url_or_the_configured_bucket_and_compact_prunes_it(
    s3, prefect_server, stages, runs, out, tmp_path
):
    config = tmp_path / "simshard.yaml"
    config.write_text("runs: runs\noutput: out\nbucket: s3://team/cfd/\nworkers: 0\n")
    for seed, arguments in enumerate([["out", "s3://team/cfd"], [config.name]]):
        write_run(runs, "run", seed)
        stages.ingest()
        said = invoke("publish", *arguments, cwd=tmp_path).stdout
        assert f"Version {seed + 1} is published at s3://team/cfd: sent 4 files" in said
    config.write_text(config.read_text() + "retention: {versions: 1}\n")
    flows.compact(config)
    assert [path for path in s3.objects() if "versions" in path] == ["versions/000002.json"]
