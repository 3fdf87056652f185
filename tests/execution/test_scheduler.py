"""A Dask scheduler that cannot be reached."""

import socket

import pytest
from plain import Stages
from samples import write_runs

import simshard
from simshard.execution import cluster


def test_a_scheduler_that_is_down_is_named(runs, out, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    write_runs(runs, [0])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(simshard.SimshardError, match=f"scheduler at {address} does not answer"):
            Stages(runs, out).ingest(cluster=address, workers=1)
