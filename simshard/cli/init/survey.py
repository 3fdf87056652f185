"""Finds out what a folder of runs holds, by reading a few of them."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from simshard.checks.settings import check_settings
from simshard.cli.init.fetching import with_few_files
from simshard.cli.init.inference import Inference, infer
from simshard.cli.init.interview import Ask, Interview
from simshard.cli.init.layout import first_middle_last, suffixes_seen
from simshard.cli.init.looks import Look, SurveyedRun, look_at
from simshard.cli.init.open_questions import OpenQuestion, Outcome, with_open_questions
from simshard.cli.init.patterns import name_pattern
from simshard.cli.init.problem import propose_problem
from simshard.config.loader import validated
from simshard.config.parameters import ColumnType
from simshard.config.section import AbsolutePath, OrUrl
from simshard.config.settings import Config
from simshard.config.sources import ReadOptions, Samples, SourceConfig
from simshard.model.errors import AmbiguousError, SampleError, SimshardError, UsageError, describe
from simshard.model.split_names import DEFAULT_SPLIT
from simshard.model.urls import as_typed
from simshard.model.wording import counted, listed, printable
from simshard.sources.campaign_files import campaign_files
from simshard.sources.entries import Entry, Value
from simshard.sources.formats.references import confined_to
from simshard.sources.given_splits import with_given_splits
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.dataset import is_plaid_dataset
from simshard.sources.kinds.shards import holds_shards
from simshard.sources.mirror.index import mirrored
from simshard.sources.parameters.join import JoinedParameters, join_parameters
from simshard.sources.results.inventory import unread_warning
from simshard.sources.runs import list_runs


class Survey(BaseModel):
    """All that `simshard init` found, which is also its `--json` output.

    If there are `questions`, it describes the runs as their first answers would have them.
    """

    config: Path
    runs: OrUrl[AbsolutePath]
    output: Path
    pattern: str
    num_runs: int
    looks: list[SurveyedRun]
    layout: str  # in words
    settings: dict[str, Any]  # what was inferred, besides the pattern and the parameters
    suggested: dict[str, Any]  # examples of settings, which are written as comments
    reasons: dict[str, list[str]]  # by key, what decided it
    questions: list[OpenQuestion] = []
    splits: dict[str, int]  # the number of runs in each, if the campaign has splits
    read: list[str]  # the patterns of the files
    not_read: list[str]
    parameters: dict[str, Any]  # the keys that say where they are
    types: dict[str, ColumnType]
    example: str  # one run's parameters, in words
    warnings: list[str]
    # The settings for the file: all the above, without those that a question is about.
    written: dict[str, Any] = Field(exclude=True)

    @property
    def home(self) -> Path:
        """The configuration's folder, which its paths are relative to."""
        return self.output.parent


def survey(runs: str | Path, config_file: Path, ask: Ask = lambda _: None) -> Survey:
    """Work out the settings for a folder of runs, and try them on up to three runs."""
    home = config_file.absolute().parent.resolve()
    given = validated(SourceConfig, {"runs": runs}, "simshard init").runs
    output = home / ("shards" if given == home / "dataset" else "dataset")
    with mirrored(Config(runs=given, output=output, workers=0)) as start:
        surveyor, folder = _Surveyor(start, config_file, ask), start.runs
        with confined_to([folder], [path for path in folder.glob("*") if path.is_symlink()]):
            found, first = surveyor.first_that_works({})
            named = as_typed(folder)
            found.written, found.questions = with_open_questions(first, surveyor.outcome, named)
        if start.mirror and start.mirror.failure:  # a guess may have gone on without that file
            raise start.mirror.failure
    found.runs = given
    if "problem" in first.settings and "problem" not in found.written:
        found.suggested["problem"] = found.settings.pop("problem")
    return found


class _Surveyor:
    """Surveys the runs under each set of assumed answers, and reads a run once for each reading."""

    def __init__(self, start: Config, config_file: Path, ask: Ask) -> None:
        self._start, self._file, self._home = start, config_file, start.output.parent
        self._ask = ask
        self._answers: dict[str, int | None] = {}
        self._looks: dict[tuple[str, str], Look] = {}

    def first_that_works(self, assumed: Mapping[str, int]) -> tuple[Survey, Outcome]:
        """Survey with the first answers under which a run can be read."""
        interview = Interview(self._home, self._ask, self._answers, assumed)
        try:
            found = interview.conduct(lambda: self._survey(interview))
        except SimshardError:
            for question in (own for own in interview.open if own.text not in assumed):
                for index in range(1, len(question.choices)):
                    with suppress(SimshardError):
                        return self.first_that_works({**assumed, question.text: index})
            raise
        return found, Outcome(found.written, interview.open, assumed)

    def outcome(self, assumed: Mapping[str, int]) -> Outcome | None:
        """Return the settings that some answers lead to, or None if no run can be read so."""
        # What comes up only here is not asked: the user has left the way to it open.
        self._ask = lambda _: None
        with suppress(SimshardError):
            return self.first_that_works(assumed)[1]
        return None

    def _survey(self, interview: Interview) -> Survey:
        warnings = interview.notes
        is_dataset = is_plaid_dataset(self._start.runs) or holds_shards(self._start)
        start = interview.applied(self._start, interview.given) if is_dataset else self._start
        inferred = Inference(start, [], None, set()) if is_dataset else infer(start, interview)
        config = inferred.config
        counted_by = with_few_files(config, warnings)
        found_runs = open_source(counted_by).entries()
        entries, _, unlisted = with_given_splits(config, found_runs, ())
        if not entries:
            raise SimshardError(f"No run was found in {config.runs}.")
        warnings += [f"{e.id} would go to quarantine: {e.problem}" for e in entries if e.problem][
            :5
        ]
        found = _checked_parameters(counted_by, entries, warnings)
        looks = self._look_at(entries, inferred, warnings)
        files = campaign_files(
            config, found_runs if counted_by is config else list_runs(config, config.output)
        )
        warnings += [*unlisted, *unread_warning(files.notable)]

        written = config.model_dump(
            mode="json", exclude={"output", "workers"}, exclude_defaults=True
        )
        suggested: dict[str, Any] = {}
        features = [look.features for look in looks]
        if proposal := propose_problem(features, found.values.values(), inferred.results):
            # A dataset may have problems of its own.
            is_written = proposal.is_sure and not is_dataset and all(o.is_whole for o in looks)
            (written if is_written else suggested)["problem"] = proposal.problem
        where = {key: own for key, own in written.get("parameters", {}).items() if key != "types"}
        # The next run may bring a fraction, or the first value of a column that is still empty.
        filled = {name for row in found.values.values() for name in row if row[name] != ""}
        types = {n: kind for n, kind in found.types.items() if n in filled and kind != "integer"}
        if where and types:
            written["parameters"]["types"] = types | written["parameters"].get("types", {})
        has_splits = any(entry.split for entry in entries)
        runs = [look.run for look in looks]
        return Survey(
            config=self._file,
            runs=config.runs,
            output=config.output,
            pattern=config.pattern,
            num_runs=len(entries),
            looks=runs,
            layout=printable(_layout(config, entries, runs)),
            settings={
                k: v for k, v in written.items() if k not in ("runs", "pattern", "parameters")
            },
            suggested=suggested,
            reasons={key: list(map(printable, own)) for key, own in interview.reasons.items()},
            splits=Counter(entry.split or DEFAULT_SPLIT for entry in entries if has_splits),
            read=files.read,
            not_read=files.unread,
            parameters=where,
            types=found.types,
            example=next((_example(*item) for item in found.values.items()), ""),
            warnings=list(dict.fromkeys(map(printable, warnings))),
            written=written,
        )

    def _look_at(
        self, entries: list[Entry], inferred: Inference, warnings: list[str]
    ) -> list[Look]:
        # Any doubt that a file is one sample has been settled already.
        config = inferred.config
        config = config.model_copy(update={"samples": config.samples or Samples()})
        reading = repr(config.model_dump(include={"runs", *ReadOptions.model_fields}))
        known_as = inferred.samples.known_as if inferred.samples else None
        looks = []
        for entry in first_middle_last(inferred.good or [e for e in entries if not e.problem]):
            try:
                if (reading, entry.id) not in self._looks:
                    self._looks[reading, entry.id] = look_at(entry, config, known_as)
            except AmbiguousError:
                raise
            except (SampleError, OSError) as error:
                why = describe(error).rstrip(".")
                warnings.append(f"{entry.id} would go to quarantine: {why}.")
            else:
                looks.append(self._looks[reading, entry.id])
                warnings += looks[-1].notes
        if not looks:
            problem = f"None of the runs tried in {config.runs} can be read."
            raise SimshardError("\n".join([f"{problem} {suffixes_seen(config.runs)}", *warnings]))
        return looks


def _checked_parameters(
    config: Config, entries: list[Entry], warnings: list[str]
) -> JoinedParameters:
    """Return the runs' parameters, and warn of what an ingest would say of them."""
    found = join_parameters(config, entries, ())
    try:
        check_settings(config)
    except AmbiguousError:
        raise
    except UsageError as error:
        warnings += str(error).splitlines()
    else:
        warnings += found.warnings
        if found.problems:
            lacking = counted(len(found.problems), "run")
            warnings.append(
                f"{lacking} would go to quarantine, lacking parameters: {listed(found.problems)}."
            )
    return found


def _layout(config: Config, entries: list[Entry], looks: list[SurveyedRun]) -> str:
    """Describe the runs, as in "6 runs in geometry_*/load_*, steady"."""
    paths = list(dict.fromkeys(entry.path for entry in entries))
    if holds_shards(config):
        return f"{counted(len(entries), 'run')} in {counted(len(paths), 'WebDataset shard')}"
    pattern = config.pattern if config.pattern != "*" else name_pattern(paths)
    files = f"{counted(len(paths), 'file')}, " if any(entry.parent for entry in entries) else ""
    place = "the dataset" if is_plaid_dataset(config.runs) else files + pattern
    is_steady = config.times.last == 1 or all(len(look.times) == 1 for look in looks)
    kind = (", steady" if is_steady else ", transient") if looks[0].times else ""
    if looks[0].step_kind != "time":
        kind = f", by {looks[0].step_kind.replace('_', ' ')}"
    return f"{counted(len(entries), 'run')} in {place}{kind}"


def _example(run: str, values: dict[str, Value]) -> str:
    return printable(f"{run} has {listed(f'{name}={value!r}' for name, value in values.items())}")
