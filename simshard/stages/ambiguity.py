"""Tells an ambiguity of the whole campaign, which stops an ingest, from that of one odd run."""

from contextlib import suppress

from simshard.config.settings import Config
from simshard.model.errors import AmbiguousError
from simshard.sources.entries import Run, as_run
from simshard.sources.formats.references import recording, within_runs
from simshard.sources.kinds.choose import open_source
from simshard.sources.read import chosen
from simshard.transforms.pipeline import RunTransforms, load_transforms

_MAX_COMPARED = 4


def is_about_the_campaign(config: Config, ambiguous: Run) -> bool:
    """Return whether most runs are ambiguous, going by this one and a few from all over.

    An ambiguous run fails as it is opened, so nothing heavy is read unless some runs are clear.
    """
    if "has_changed" in ambiguous:
        return False  # A purge may have taken the file that stated the meaning.
    majority, functions = 1, load_transforms(config)
    with open_source(config) as source, recording(None):
        others = [e for e in source.entries() if e.id != ambiguous["id"] and not e.problem]
        for entry in others[:: len(others) // _MAX_COMPARED + 1]:
            # A run that fails for another reason does not count, and is judged when it is read.
            with suppress(Exception), within_runs(config, *entry.paths):
                try:
                    sample = chosen(source.read(as_run(entry, {}, None), []), config, [])
                    RunTransforms(config, functions, entry.id).stream(sample).first_tree()
                except AmbiguousError:
                    majority += 1
                else:
                    majority -= 1
    return majority > 0
