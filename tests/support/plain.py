"""Ingests and maintains a dataset in the test's process, without Prefect."""

import simshard
from simshard.config.settings import Config
from simshard.flows.order import Tasks, run_stages
from simshard.maintenance import audit, compact, remove, repair
from simshard.model.handoffs import IngestOptions
from simshard.stages.discover import preview
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import load_dataset_config
from simshard.writing.workspace import workspace


class Stages:
    def __init__(self, runs, out):
        self.runs, self.out = runs, out

    def config(self, **settings):
        usual = {"runs": self.runs, "output": self.out, "workers": 0}
        return Config.model_validate(usual | settings)

    def saved_config(self):
        """What the commands use when they are given only the dataset's folder."""
        return load_dataset_config(self.out).model_copy(update={"workers": 0})

    def ingest(self, reread=False, replace=(), unattended=False, tasks=None, **settings):
        config, options = (
            self.config(**settings),
            IngestOptions(reread=reread, replace=replace, unattended=unattended),
        )
        with workspace(config) as executor:
            return run_stages(tasks or Tasks(), config, options, executor)

    def preview(self, **settings):
        return preview(self.config(**settings), IngestOptions())

    def remove(self, *runs):
        return remove.remove(self.saved_config(), runs)

    def compact(self, **settings):
        return compact.compact(self.config(**settings) if settings else self.saved_config())

    def audit(self):
        return audit.audit(LocalStore(self.out))

    def repair(self, **settings):
        return repair.repair(self.config(**settings) if settings else self.saved_config())

    def ids(self, version=None):
        return [sample.run for sample in simshard.open_dataset(self.out, version)["train"]]
