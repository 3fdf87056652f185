"""The loggers and the Hub client's session are the user's, and are left as they were found."""

import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from huggingface_hub import HfApi
from networks import skip_waits
from samples import sample

import simshard
from simshard.model.errors import TransientError
from simshard.publishing.hub import client

# In a process of its own, since the import counts too. Two libraries set up their own loggers.
PROGRAM = """
import logging, sys
import charset_normalizer
from huggingface_hub import HfApi, get_session

def state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    configured = {
        each.name: (list(each.filters), each.level, list(each.handlers), each.propagate)
        for each in loggers
        if isinstance(each, logging.Logger)
        and (each.filters or each.level or each.handlers or not each.propagate)
    }
    session = get_session()
    hooks = {event: list(each) for event, each in session.event_hooks.items()}
    return configured, session, session.timeout.as_dict(), hooks

before = state()
import simshard
assert state() == before, state()
simshard.push_to_hub("me/cfd", sys.argv[1])
assert state() == before, state()
print(len(list(simshard.open_dataset("hf://datasets/me/cfd", cache=False)["train"])))
assert state() == before, state()
"""


@pytest.fixture
def dataset(out):
    simshard.save_to_disk(out, sample, {"train": range(3), "test": [3]})
    return out


@pytest.fixture
def stall():
    """An event for the stand-in to wait for, which is set when the test ends."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def short_timeouts(monkeypatch):
    """A request that has a timeout gives up after 2 s. One that has none still waits for ever."""
    send = httpx2.HTTPTransport.handle_request

    def send_impatiently(transport, request):
        timeouts = request.extensions["timeout"]
        request.extensions["timeout"] = timeouts | {"read": timeouts["read"] and 2}
        return send(transport, request)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", send_impatiently)


def test_importing_publishing_and_reading_leave_loggers_and_session_alone(hub, dataset):
    assert subprocess.check_output([sys.executable, "-c", PROGRAM, dataset]) == b"3\n"


def test_the_log_of_a_publication_has_no_query_which_could_hold_a_signature(hub, dataset, caplog):
    with caplog.at_level(logging.INFO, "httpx2"):
        simshard.push_to_hub("me/cfd", dataset)
    assert ("PUT" in caplog.text, "?" in caplog.text) == (True, False)


def test_a_read_that_ends_leaves_another_threads_password_hidden(hub, dataset, caplog, stall):
    url, arrived = hub.serve(dataset).replace("://", "://me:secret@"), threading.Event()
    hub.fail("GET", "/manifest.json", then=lambda: (arrived.set(), stall.wait(60)))
    with caplog.at_level(logging.INFO, "httpx2"), ThreadPoolExecutor(1) as thread:
        slow = thread.submit(simshard.open_dataset, url)
        assert arrived.wait(60)
        simshard.open_dataset(url)
        stall.set()
        slow.result()
    assert (caplog.text.count("/manifest.json"), "secret" in caplog.text) == (2, False)


def test_a_stalled_hub_times_out_after_another_threads_call_has_ended(
    hub, monkeypatch, stall, short_timeouts
):
    create, started, resume = HfApi.create_repo, threading.Event(), threading.Event()

    def create_late(api, repo, **options):
        if repo == "me/late":
            started.set()
            resume.wait(60)
        return create(api, repo, **options)

    monkeypatch.setattr(HfApi, "create_repo", create_late)
    with ThreadPoolExecutor(1) as thread:
        late = thread.submit(client.RepoClient("me/late", None).create)
        assert started.wait(60)
        client.RepoClient("me/cfd", None).create()
        hub.fail("POST", "/repos/create", drop=True, then=lambda: stall.wait(60))
        resume.set()
        with pytest.raises(TransientError, match="timed out"):
            late.result()


@pytest.mark.parametrize(("method", "path"), [("PUT", "/blob/"), ("GET", "/tree/")])
def test_a_publication_outlasts_a_request_that_is_never_answered(
    hub, dataset, monkeypatch, caplog, stall, short_timeouts, method, path
):
    skip_waits(monkeypatch)
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "propagate", True)
    hub.fail(method, path, drop=True, then=lambda: stall.wait(60))
    simshard.push_to_hub("me/cfd", dataset)
    assert "timed out" in caplog.text
    assert list(hub.repos["me/cfd"].tags) == ["v1"]


def test_saving_with_workers_leaves_the_environment_alone(out):
    code = (
        "import os, sys; os.environ.pop('KMP_DUPLICATE_LIB_OK', None); before = dict(os.environ);"
        "import simshard as s; s.save_to_disk(sys.argv[1], s.Sample, {'a': [{}, {}]}, num_proc=2);"
        "print(os.environ.items() ^ before.items())"
    )
    assert subprocess.check_output([sys.executable, "-c", code, out]) == b"set()\n"
