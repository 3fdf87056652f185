"""A Dask scheduler that cannot be reached."""

import socket

import pytest
from distributed import Client
from plain import Stages
from samples import write_runs

import simshard


def test_a_scheduler_that_is_down_is_named(runs, out, monkeypatch):
    def impatient(address, timeout, **options):
        return Client(address, timeout=timeout / 20, **options)

    monkeypatch.setattr("distributed.Client", impatient)
    write_runs(runs, [0])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(simshard.SimshardError, match=f"scheduler at {address} does not answer"):
            Stages(runs, out).ingest(cluster=address, workers=1)
