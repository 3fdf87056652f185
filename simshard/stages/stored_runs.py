"""What a dataset already knows of its runs, and the metadata that follows from that."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from simshard.codec.checksums import checksum_of_json
from simshard.config.settings import Config
from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest, Metadata, Recipe
from simshard.model.urls import as_typed
from simshard.sources.code_files import code_checksum
from simshard.sources.custom import reading_checksum
from simshard.sources.entries import Run, own_checksum, stamp_of
from simshard.sources.kinds.dataset import inherited_metadata, is_plaid_dataset
from simshard.sources.kinds.parent import is_simshard_dataset
from simshard.stages.decide import RunRecord
from simshard.store.catalog.recipes import RecipeBook, recipe_settings
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER
from simshard.store.state.result_names import ResultNames
from simshard.store.state.saved_settings import SETTINGS

StoredRuns = dict[str, dict[str, Any]]

_COLUMNS = [
    "run",
    "split",
    "position",
    "origin",
    "source",
    "checksum",
    "content",
    "parameters",
    "recipe",
    "accepted",
]


def stored_runs(folder: LocalStore, manifest: Manifest | None) -> StoredRuns:
    """Return the short columns of each stored run's catalog row, by run id."""
    rows = read_catalog(folder, manifest.shards, _COLUMNS).to_pylist() if manifest else []
    return {row["run"]: row for row in rows}


class RunRecords:
    """What a dataset's catalog and ledger say, with a `RunRecord` for any run's id."""

    def __init__(self, config: Config, manifest: Manifest | None = None) -> None:
        folder = LocalStore(config.output)
        self.manifest = manifest = manifest or folder.current()
        self.ledger, self.saved = LEDGER.require(folder), SETTINGS.require(folder).recipes
        if manifest and manifest.layout != config.layout:
            raise UsageError(
                f"{config.output} has the {manifest.layout} layout. Set `layout: {manifest.layout}`"
                " in simshard.yaml, or ingest into a new dataset."
            )
        self.rows = stored_runs(folder, manifest)
        self.removed = set(manifest.removed if manifest else ())
        self.result_names = ResultNames(folder, self.ledger)
        self.book = RecipeBook(manifest, self.saved, self.result_names.selects_alike)

    def __getitem__(self, run: str) -> RunRecord:
        row, ledger = self.rows.get(run), self.ledger
        return RunRecord(
            row,
            ledger.source_of(row) if row else None,
            self.book.outdated_keys(row) if row else None,
            ledger.quarantined.get(run),
            ledger.held.get(run),
            run in self.removed,
            self.manifest.restored.get(run) if self.manifest else None,
        )

    @cached_property
    def contents(self) -> set[str]:
        """The checksums of the stored samples' contents."""
        return {row["content"] for row in self.rows.values()}

    def origins_of(self, runs: Iterable[Run]) -> set[str]:
        """Return where these runs were moved from, as the same files under the same id show."""
        origins: set[str] = set()
        for run in runs:
            row = self.rows.get(run["id"])
            is_new = row and row["origin"] not in origins
            source = self.ledger.source_of(row) if row and is_new else None
            known = source and own_checksum(source["fingerprint"])
            if row and known == own_checksum(run["fingerprint"]):
                origins.add(row["origin"])
        return origins


def metadata_for(config: Config, base: Manifest | None, stored: StoredRuns) -> Metadata:
    """Return the next version's infos and problem definitions."""
    metadata = base.metadata if base else Metadata()
    if is_plaid_dataset(config.runs):
        positions = {run: row["position"] for run, row in stored.items()}
        source = inherited_metadata(config, positions)
        metadata = Metadata(
            infos=metadata.infos | source.infos,
            problem_definitions=metadata.problem_definitions | source.problem_definitions,
        )
    infos = metadata.infos | config.infos.model_dump(exclude_none=True)
    return metadata.model_copy(update={"infos": infos})


def source_of(run: Run) -> RunFingerprint:
    """Return what the catalog records of a run's files."""
    return RunFingerprint(
        fingerprint=run["fingerprint"],
        nbytes=run["nbytes"],
        modified=run["modified"],
        marked=run["marked"],
    )


def origin_of(config: Config) -> str:
    """Return a checksum that tells folders of runs apart, without publishing their paths."""
    return checksum_of_json(as_typed(config.runs))


def settings_checksum(config: Config) -> str:
    """Return a checksum of every setting that could let a quarantined run pass."""
    checks = config.checks.model_dump(mode="json", exclude={"max_failed_share"})
    splits = config.splits and config.splits.model_dump(mode="json")
    lists = config.splits_file and stamp_of(config.splits_file).checksum
    settings = [reading_checksum(config), config.read_timeout, checks, splits, lists]
    declared = {name: own.model_dump() for name, own in config.schema.items()}
    return checksum_of_json([*settings, declared] if declared else settings)


def recipe_of(config: Config) -> Recipe:
    """Return the recipe by which the configuration makes samples today."""
    code = {own.function: code_checksum(own) for own in config.recipe_functions}
    # In a dataset, `exclude` can only name samples, and not files inside them.
    own = config.model_copy(update={"exclude": []}) if is_simshard_dataset(config.runs) else config
    return Recipe(settings=recipe_settings(own), code=code)


def checks_checksum(config: Config) -> str:
    """Return a checksum of the checks that a stored sample could fail."""
    apart = {"max_failed_share", "allow_other_folder", "functions"}
    code = [(own.function, code_checksum(own)) for own in config.checks.functions]
    return checksum_of_json([config.checks.model_dump(exclude=apart, exclude_defaults=True), code])
