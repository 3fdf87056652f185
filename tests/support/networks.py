"""For tests of what goes over the network."""

import time
from types import SimpleNamespace


def skip_waits(monkeypatch, modules=("simshard.model.errors", "huggingface_hub.utils._http")):
    """Retries go on at once. The list that is returned gets the seconds that each would wait."""
    waits = []
    clock = SimpleNamespace(**vars(time) | {"sleep": waits.append})
    for module in modules:
        monkeypatch.setattr(f"{module}.time", clock)
    return waits


def head(hub):
    return hub.repos["me/cfd"].at("main")[1]


def tar_requests(hub):
    """Those that a plain site answered with a shard's bytes."""
    return [
        request for request in hub.log if request.path.endswith(".tar") and request.status < 300
    ]


def tar_bytes(hub):
    return sum(request.size for request in tar_requests(hub))


def commits(hub):
    return len(hub.repos["me/cfd"].commits) - 1
