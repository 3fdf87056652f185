"""Status: the state of every run, as the next ingest would find it. It only looks."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

from pydantic import Field

from simshard.config.loader import load_config
from simshard.config.settings import Config
from simshard.model.errors import DamageError, SimshardError, UsageError, explain
from simshard.model.handoffs import IngestOptions
from simshard.model.manifest import Manifest, Record
from simshard.model.ordering import natural
from simshard.model.reports import KnownDamage, Report, how_to_replace, how_to_reread
from simshard.model.wording import counted, did_you_mean, display_path, printable
from simshard.sources.custom import is_generator
from simshard.sources.kinds.choose import open_source
from simshard.sources.mirror.index import mirrored
from simshard.stages.decide import RunState, Seen, decide
from simshard.stages.discover import RunSurvey
from simshard.stages.stored_runs import RunRecords, origin_of
from simshard.store.catalog.rows import LOST_ORIGIN
from simshard.store.local import LocalStore
from simshard.store.state.known_damage import known_damage
from simshard.store.state.saved_settings import SETTINGS, saved_config

STATES: tuple[RunState, ...] = get_args(RunState)


class RunStatus(Record):
    """One run's state, and the reason for it."""

    run: str
    state: RunState
    reason: str


class StatusReport(Report, KnownDamage):
    """The result of `simshard status`. The counts are of all runs, whichever are listed."""

    output: Path
    version: int
    counts: dict[RunState, int]
    runs: list[RunStatus]
    warnings: list[str]
    config_file: Path | None = Field(default=None, exclude=True)

    def lines(self) -> list[str]:
        counts = ", ".join(f"{count:,} {state}" for state, count in self.counts.items() if count)
        total = counted(sum(self.counts.values()), "run")
        version = f"is at version {self.version}" if self.version else "has no version yet"
        name_width = max((len(status.run) for status in self.runs), default=0)
        state_width = max((len(status.state) for status in self.runs), default=0)
        rows = [
            f"{status.run:{name_width}}  {status.state:{state_width}}  {status.reason}".rstrip()
            for status in self.runs
        ]
        shown = {status.state for status in self.runs}
        notes = [*self.damage_lines(), *(f"warning: {line}" for line in self.warnings)]
        if "held" in shown:
            notes.insert(0, how_to_replace(self.config_file))
        if "outdated" in shown:
            notes.insert(0, how_to_reread(self.config_file))
        lines = [f"{total}: {counts}." if counts else "No runs."]
        lines.append(f"{display_path(self.output)} {version}.")
        for paragraph in filter(None, (rows, notes)):
            # A run's id may hold a line break.
            lines += ["", *(line.replace("\n", "\\n") for line in paragraph)]
        return lines


class Campaign:
    """A dataset with the settings of its folders of runs: a configuration's, or the saved ones."""

    def __init__(self, target: Path) -> None:
        self.config_file = target if target.is_file() else None
        if self.config_file:
            self.configs = [load_config(target)]
        elif target.is_dir():
            self.configs = _present_configs(LocalStore(target))
        else:
            raise UsageError(
                f"{target} does not exist. Give a configuration or a dataset's folder."
            )
        self.folder = LocalStore(self.configs[0].output)


class CampaignSurvey:
    """One look at all of a campaign's runs. A folder of runs that is missing has no survey."""

    def __init__(self, campaign: Campaign, manifest: Manifest | None) -> None:
        self.surveys: list[RunSurvey] = []
        self.failures: list[str] = []  # the errors of the folders that have none
        self._origins = {LOST_ORIGIN, *map(origin_of, campaign.configs)}
        for config in campaign.configs:
            self._records = RunRecords(config, manifest)
            if not (campaign.config_file or "checks" in config.model_fields_set):
                # An earlier release saved only their checksum, so they cannot be compared.
                saved = self._records.saved
                saved |= {o: own.model_copy(update={"checks": None}) for o, own in saved.items()}
            try:
                survey = RunSurvey(config, IngestOptions(), self._records)
            except (SimshardError, OSError) as error:
                # The table may have gone with the runs.
                if isinstance(error, DamageError) or not _has_no_runs(config):
                    raise
                self.failures.append(printable(explain(error)))
                continue
            self.surveys.append(survey)
            self._origins |= survey.origins

    def warnings(self) -> list[str]:
        """Return what an ingest would warn of, or stop for."""
        warnings = list(self.failures)
        for survey in self.surveys:
            warnings += survey.warnings
            try:
                survey.check()
            except SimshardError as error:
                warnings.append(f"An ingest would stop. {error}")
        return list(map(printable, dict.fromkeys(warnings)))

    def statuses(self) -> list[RunStatus]:
        """Return the state of each run that is found, stored or removed, in order of id."""
        found = [status for survey in self.surveys for status in _found_runs(survey)]
        records = self._records
        for run in {*records.rows, *records.removed} - {status.run for status in found}:
            state, reason, _ = decide(records[run], Seen(None))
            if state == "gone" and records.rows[run]["origin"] not in self._origins:
                reason = "its sample did not come from this folder of runs."
            found.append(RunStatus(run=run, state=state, reason=reason))
        return sorted(found, key=lambda status: natural(status.run))


def status(target: Path, states: Collection[str] = ()) -> StatusReport:
    """Return the state of every run of a configuration or a dataset, or of those in `states`."""
    for name in (name for name in states if name not in STATES):
        raise UsageError(
            f'--state: there is no state "{name}".{did_you_mean(name, STATES)} '
            f"The states are: {', '.join(STATES)}."
        )
    campaign = Campaign(target)
    manifest = campaign.folder.current()
    with ExitStack() as mirrors:
        campaign.configs = [mirrors.enter_context(mirrored(own)) for own in campaign.configs]
        survey = CampaignSurvey(campaign, manifest)
        runs, warnings = survey.statuses(), survey.warnings()
    counts = Counter(status.state for status in runs)
    return StatusReport(
        **dict(known_damage(campaign.folder, manifest)),
        output=campaign.folder.root,
        version=manifest.version if manifest else 0,
        counts={state: counts[state] for state in STATES},
        runs=[status for status in runs if not states or status.state in states],
        warnings=warnings,
        config_file=campaign.config_file,
    )


def _found_runs(survey: RunSurvey) -> Iterator[RunStatus]:
    """Yield the runs of one folder. One that is gone from it may be in another."""
    problems = {run["id"]: run["problem"] for run in survey.to_read}
    for run, decision in survey.decisions.items():
        if decision.state != "gone":
            reason = decision.reason
            if decision.state in ("new", "changed") and problems.get(run):
                reason = f"it cannot be stored as it is: {problems[run]}"
            elif decision.state == "stored" and (waived := survey.records.rows[run]["accepted"]):
                reason = f"accepted despite the checks: {waived}"
            yield RunStatus(run=run, state=decision.state, reason=printable(reason))


def _has_no_runs(config: Config) -> bool:
    try:
        return not open_source(config).entries()
    except (SimshardError, OSError):
        return not os.path.exists(config.runs)  # noqa: PTH110 (also for a lost mount)


def saved_configs(folder: LocalStore) -> list[Config]:
    """Return all that is saved of each folder of runs. Its checks are only to be looked at."""
    sources = SETTINGS.require(folder).sources.values()
    return [saved_config(source, folder.root, with_checks=True) for source in sources]


def _present_configs(folder: LocalStore) -> list[Config]:
    """Return the saved settings of each folder of runs, but for those that were moved since."""
    recipes = SETTINGS.require(folder).recipes
    moved = {origin for origin, saved in recipes.items() if saved.moved_to}
    configs = [own for own in saved_configs(folder) if origin_of(own) not in moved]
    if not configs:
        what = "has no record of an ingest" if folder.current() else "is not a simshard dataset"
        raise UsageError(f"{folder.root} {what}. Give the simshard.yaml that names the runs.")
    for reader in (config.reader for config in configs if config.reader):
        if is_generator(reader):
            raise UsageError(
                f"Only {reader.function} can list the runs of {folder.root}, and simshard runs no "
                "code that a dataset names. Give your simshard.yaml."
            )
    manifest = folder.current()
    layout = {"layout": manifest.layout} if manifest else {}
    return [config.model_copy(update=layout) for config in configs]
