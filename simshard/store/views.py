"""Files derived from the manifest, in the forms that PLAID keeps them in."""

from typing import Any

import yaml

from simshard.model.manifest import Manifest


def plaid_views(manifest: Manifest) -> dict[str, bytes]:
    metadata = manifest.metadata
    infos = {
        "owner": "unknown",
        "license": "unknown",
        **metadata.infos,
        "num_samples": manifest.num_samples,
        "storage_backend": "webdataset",
    }
    definitions = metadata.problem_definitions.items()
    documents = {f"problem_definitions/{name}.yaml": each for name, each in definitions}
    return {path: _dump(each) for path, each in {"infos.yaml": infos, **documents}.items()}


def _dump(document: dict[str, Any]) -> bytes:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True).encode()
