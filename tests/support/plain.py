"""The pipeline's stages one after another, without Prefect."""

import simshard
from simshard.config.settings import Config
from simshard.maintenance import audit, compact, remove, repair
from simshard.model.handoffs import IngestCounts
from simshard.stages.commit import commit_wave, finish
from simshard.stages.discover import discover, preview
from simshard.stages.generate import generate
from simshard.stages.screen import screen
from simshard.stages.validate import validate
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import load_dataset_config
from simshard.writing.read_back import write_and_verify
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

    def ingest(self, reread=False, unattended=False, **settings):
        config, counts = self.config(**settings), IngestCounts()
        with workspace(config) as executor:
            discovery = discover(config, reread)
            waves = validate(config, discovery, executor)
            for number, wave in enumerate(waves, 1):
                parts = [generate(config, batch, executor, last_try=True) for batch in wave]
                screening = screen(config, discovery, parts, counts, unattended)
                verified = list(map(write_and_verify, screening.plans))
                counts = commit_wave(config, discovery, screening, verified, waves[number:])
            return finish(config, discovery, counts)

    def preview(self, **settings):
        return preview(self.config(**settings))

    def remove(self, *runs):
        return remove.remove(self.saved_config(), runs)

    def compact(self, **settings):
        return compact.compact(self.config(**settings) if settings else self.saved_config())

    def audit(self):
        return audit.audit(LocalStore(self.out))

    def repair(self, **settings):
        return repair.repair(self.config(**settings) if settings else self.saved_config())

    def ids(self, version=None):
        return [each.run for each in simshard.open_dataset(self.out, version)["train"]]
