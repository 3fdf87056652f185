"""The metadata files that PLAID expects in a dataset, which are derived from the manifest."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from simshard.codec.checksums import to_json
from simshard.config.loader import read_yaml, validated
from simshard.config.settings import DataProduction
from simshard.model.manifest import Manifest, Metadata, NodeType
from simshard.model.tree import is_bookkeeping
from simshard.store.catalog.contents import dataset_contents
from simshard.store.local import LocalStore

# PLAID stores constants as float32, so nothing real is declared constant. Its converter needs one
# all the same, under a name like a base's, and passes over a data array without a value.
_PLACEHOLDER = "Base_simshard"


def plaid_files(manifest: Manifest) -> dict[str, bytes]:
    """Return the content of each of PLAID's metadata files, by its path in the dataset."""
    nodes = dataset_contents(manifest).nodes
    definitions = manifest.metadata.problem_definitions
    documents = {
        "infos.yaml": _infos(manifest),
        "variable_schema.yaml": _variables(nodes),
        "cgns_types.yaml": _types(nodes),
        **{f"problem_definitions/{name}.yaml": problem for name, problem in definitions.items()},
    }
    files = {path: _dump(document) for path, document in documents.items()}
    for split in manifest.splits:
        constant = f"{_PLACEHOLDER}_times"
        files[f"constants/{split}/constant_schema.yaml"] = _dump({constant: {"dtype": None}})
        files[f"constants/{split}/layout.json"] = to_json({constant: None})
    return files


def read_metadata(folder: Path) -> Metadata:
    """Read the infos and problem definitions of a dataset, in any of PLAID's backends.

    Where there is a manifest, they come from that: PLAID's own functions overwrite its files.
    """
    if manifest := LocalStore(folder).current():
        return manifest.metadata
    infos = folder / "infos.yaml"
    files = sorted(folder.glob("problem_definitions/*.yaml"))
    found = {
        "infos": read_yaml(infos) if infos.exists() else {},
        "problem_definitions": {file.stem: read_yaml(file) for file in files},
    }
    return validated(Metadata, found, str(folder))


def _infos(manifest: Manifest) -> dict[str, Any]:
    """Return `infos.yaml`, without the unknown keys and non-text values that PLAID refuses."""

    def texts(given: dict[str, Any], keys: Any) -> dict[str, Any]:
        return {key: str(given[key]) for key in keys if given.get(key) is not None}

    given = manifest.metadata.infos
    infos: dict[str, Any] = {"owner": "unknown", "license": "unknown"} | texts(
        given, ("owner", "license", "data_description")
    )
    if isinstance(production := given.get("data_production"), dict):
        infos["data_production"] = texts(production, DataProduction.model_fields)
    return infos | {"num_samples": manifest.num_samples, "storage_backend": "webdataset"}


def _variables(nodes: dict[str, NodeType]) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for path, node in nodes.items():
        if is_bookkeeping(path):
            continue
        if node.dtype is None:
            variables[path], variables[f"{path}_times"] = {"dtype": None}, {"dtype": None}
        else:
            name = "S1" if node.dtype == "|S1" else np.dtype(node.dtype).name
            variables[path] = {"dtype": name, "ndim": node.ndim}
            variables[f"{path}_times"] = {"dtype": "float64", "ndim": 1}
    return variables


def _types(nodes: dict[str, NodeType]) -> dict[str, str]:
    types = {_PLACEHOLDER: "DataArray_t", "CGNSLibraryVersion": "CGNSLibraryVersion_t"}
    for base in (path for path in nodes if "/" not in path and not is_bookkeeping(path)):
        # PLAID gives every base a clock, whether or not it had one.
        types[f"{base}/Time"] = "BaseIterativeData_t"
        types[f"{base}/Time/IterationValues"] = types[f"{base}/Time/TimeValues"] = "DataArray_t"
    return types | {path: node.type for path, node in nodes.items()}


def _dump(document: dict[str, Any]) -> bytes:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(document, None, dumper, sort_keys=False, allow_unicode=True).encode()
