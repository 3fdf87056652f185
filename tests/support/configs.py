"""A campaign with a configuration file, as the commands take it."""

import json

from plain import Stages

from simshard.config.loader import load_config
from simshard.flows.order import Tasks, run_stages
from simshard.model.handoffs import IngestOptions
from simshard.writing.workspace import workspace


def ingest_file(file, **options):
    """Do what `simshard ingest FILE` does, without Prefect and without publishing."""
    config = load_config(file)
    with workspace(config) as executor:
        return run_stages(Tasks(), config, IngestOptions(**options), executor)


class Project(Stages):
    """`runs`, `out` and `simshard.yaml` in one folder."""

    def __init__(self, folder):
        super().__init__(folder / "runs", folder / "out")
        self.file = folder / "simshard.yaml"
        self.configure()

    def configure(self, **settings):
        usual = {"runs": self.runs, "output": self.out, "workers": 0}
        self.file.write_text(json.dumps(usual | settings, default=str))

    def take(self, **settings):
        if settings:
            self.configure(**settings)
        return ingest_file(self.file)
