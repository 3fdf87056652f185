"""A PLAID dataset in the CGNS backend, as a source of runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simshard.model.config_file import read_yaml, validated
from simshard.model.errors import UsageError
from simshard.model.manifest import Metadata, check_split_name, split_order


def is_plaid_dataset(folder: Path) -> bool:
    return (folder / "infos.yaml").is_file() and (folder / "data").is_dir()


def sample_folders(folder: Path) -> dict[str, list[Path]]:
    backend = read_yaml(folder / "infos.yaml").get("storage_backend", "cgns")
    if backend != "cgns":
        raise UsageError(
            f"{folder} is a PLAID dataset in the {backend} backend, and ingest reads the cgns one."
        )
    names = [entry.name for entry in (folder / "data").glob("[!.]*") if entry.is_dir()]
    try:
        splits = sorted(map(check_split_name, names), key=split_order)
    except ValueError as error:
        raise UsageError(f"{folder / 'data'}: {error}.") from None
    return {split: sorted((folder / "data" / split).glob("sample_*")) for split in splits}


def missing_samples(folder: Path) -> list[str]:
    """A warning for each split that has fewer samples than the dataset says."""
    present = sample_folders(folder)
    promised = read_yaml(folder / "infos.yaml").get("num_samples") or {}
    return [
        f"{folder / 'infos.yaml'} counts {count} samples in {split}, but {found} are there."
        for split, count in promised.items()
        if (found := len(present.get(split, ()))) != count
    ]


def plaid_metadata(folder: Path, positions: Mapping[str, int]) -> Metadata:
    """The infos, and the problem definitions with their indices following the samples: one
    quarantined run moves every later one up."""
    definitions = {}
    for file in sorted(folder.glob("problem_definitions/*.yaml")):
        definition = definitions[file.stem] = read_yaml(file)
        for role in ("train_split", "test_split"):
            if isinstance(definition.get(role), dict):
                definition[role] = {
                    split: _moved(indices, split, positions)
                    for split, indices in definition[role].items()
                }
    settings = {"infos": read_yaml(folder / "infos.yaml"), "problem_definitions": definitions}
    return validated(Metadata, settings, str(folder))


def _moved(indices: Any, split: str, positions: Mapping[str, int]) -> Any:
    if not isinstance(indices, list):
        return indices
    runs = (f"{split}/sample_{index:0>9}" for index in indices)
    return [positions[run] for run in runs if run in positions]
