"""Tells an ambiguity of the whole campaign, which stops an ingest, from that of one odd run."""

from contextlib import suppress

from simshard.config.settings import Config
from simshard.model.errors import AmbiguousError
from simshard.model.urls import url_of
from simshard.sources.entries import Run, as_run, paths_of
from simshard.sources.formats.references import recording, within_runs
from simshard.sources.kinds.choose import open_source
from simshard.sources.mirror.fetcher import RunFetcher
from simshard.sources.read import chosen
from simshard.transforms.pipeline import RunTransforms, load_transforms

_MAX_COMPARED = 4


def stop_if_about_the_campaign(config: Config, run: Run, error: AmbiguousError) -> None:
    """Raise a run's error if most runs are ambiguous, going by it and a few from all over.

    An ambiguous run fails as it is opened, so nothing heavy is read unless some runs are clear.
    """
    if "has_changed" in run:
        return  # A purge may have taken the file that stated the meaning.
    majority, functions = 1, load_transforms(config)
    with RunFetcher(config) as fetcher, open_source(config) as source, recording(None):
        others = [e for e in source.entries() if e.id != run["id"] and not e.problem]
        for other in others[:: len(others) // _MAX_COMPARED + 1]:
            # A run that fails for another reason does not count, and is judged when it is read.
            with (
                fetcher.entry_on_disk(other) as entry,
                suppress(Exception),
                within_runs(config, *entry.paths),
            ):
                try:
                    sample = chosen(source.read(as_run(entry, {}, None), []), config, [])
                    RunTransforms(config, functions, entry.id).stream(sample).first_tree()
                except AmbiguousError:
                    majority += 1
                else:
                    majority -= 1
    if majority > 0:
        raise AmbiguousError(f"{run['id']}: {error.question}", error.choices) from None


def check_is_clear(config: Config, runs: list[Run]) -> None:
    """Open the first of the runs, and raise if the campaign is ambiguous.

    No user's code is run, and no run is fetched from a URL.
    """
    run = next((run for run in runs if not (run["problem"] or run["stored"])), None)
    if run is None or config.reader or url_of(config.runs):
        return
    config = config.model_copy(update={"transforms": []})
    try:
        with open_source(config) as source, recording(None), within_runs(config, *paths_of(run)):
            source.read(run, [])
    except AmbiguousError as error:
        stop_if_about_the_campaign(config, run, error)
    except Exception:
        return  # An ingest quarantines the run.
