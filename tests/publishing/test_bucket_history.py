"""Pruning a bucket reads few of its many versions, and still keeps whatever one of them names."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from samples import write_runs

from simshard.config.operation import DEFAULT_RETENTION
from simshard.publishing.bucket.retention import plan_pruning
from simshard.store.base import manifest_bytes
from simshard.store.local import LocalStore


@pytest.mark.parametrize("abandoned", [[], ["data/train/train-000099-0123456789abcdef.tar"]])
def test_only_a_deletion_needs_every_version_read(stages, runs, out, abandoned):
    for number in range(6):
        write_runs(runs, [number])
        stages.ingest()
    stages.compact()
    folder, began = LocalStore(out), datetime.now(UTC) - timedelta(days=20)
    times, documents, reads = dict.fromkeys(abandoned, began), {}, []
    for version in range(1, 8):
        manifest, path = folder.manifest(version), f"versions/{version:06d}.json"
        documents[path] = manifest_bytes(manifest)
        for name in (path, *(file.path for file in manifest.files)):
            times.setdefault(name, began + timedelta(hours=version))

    def read_small(path):
        reads.append(path)
        return documents[path]

    client = SimpleNamespace(name="bucket", read_small=read_small)
    objects = {path: SimpleNamespace(modified=time) for path, time in times.items()}
    assert plan_pruning(client, objects, manifest, DEFAULT_RETENTION) == ([], abandoned)
    assert len(reads) == (6 if abandoned else 1)
