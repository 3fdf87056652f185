"""Applies the user's own checks, `checks.functions`, to a sample."""

from collections.abc import Iterator, Sequence

import numpy as np

from simshard.config.settings import Checks
from simshard.model.errors import Reject, SampleError
from simshard.model.sample import Sample
from simshard.sources.formats.lazy_sample import with_missing_globals
from simshard.transforms.user_functions import CopyOnReadSample, LoadedFunction, globals_of, kind_of


def load_checks(checks: Checks) -> list[LoadedFunction]:
    """Import the user's checks."""
    return [LoadedFunction(function, "checks.functions") for function in checks.functions]


def rejections_of(sample: Sample, functions: Sequence[LoadedFunction]) -> Iterator[Reject]:
    """Yield the first `Reject` of each function that raises one. Any other error is raised."""
    for function in functions:
        try:
            for given in [sample] if function.needs_all_steps else _steps(sample):
                returned = function(CopyOnReadSample(given))
                # Or a check that returns False, or its reason, would pass every run.
                is_true = isinstance(returned, bool | np.bool_) and returned
                if not (returned is None or is_true or isinstance(returned, Sample)):
                    raise SampleError(
                        f"{function.name} returns {kind_of(returned)}. A check returns nothing, "
                        "and raises simshard.Reject for a run that fails"
                    )
        except Reject as rejection:
            yield rejection


def _steps(sample: Sample) -> Iterator[Sample]:
    """Yield each step as a sample, with the run's parameters in it."""
    parameters = globals_of(sample.data[sample.times[0]]) if sample.data else {}
    for time in sample.times:
        tree = with_missing_globals(sample.data[time], time, parameters)
        yield sample.with_data({time: tree}, sample.run)
