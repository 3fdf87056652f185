"""Names what a sample's steps are. Most are times, but a structural solver's need not be."""

import re
from collections.abc import Iterable
from typing import Literal

# "step" is the kind of steps that are only counted, since they are of several kinds.
StepKind = Literal["time", "mode", "load_case", "frequency", "step"]
# A descriptor that names the kind, on arrays in `Global`. Without one, the steps are times.
STEP_KIND = "StepKind"
# A descriptor of a value in `Global` that tells steps apart. It has the origin for the schema.
STEP_ORIGIN = "StepOrigin"
# What several steps of each kind are called.
PLURALS: dict[StepKind, str] = {
    "time": "time steps",
    "mode": "modes",
    "load_case": "load cases",
    "frequency": "frequencies",
    "step": "steps of several kinds",
}

_STEP_ID = re.compile(r"/(time|mode|load_case|frequency)#\d+$")


def common_kind(kinds: Iterable[StepKind]) -> StepKind:
    """Return the kind of steps that are of these kinds."""
    kind, *others = set(kinds)
    return "step" if others else kind


def about_steps(kind: StepKind) -> str:
    """Return a sentence that says what a dataset's steps are, unless they are times."""
    if kind == "time":
        return ""
    return f"The samples have {PLURALS[kind]} in the place of times, along the axis {kind}."


def step_name(kind: StepKind, number: int) -> str:
    """Return what a step is called as a sample of its own, after its run's id and a slash."""
    return f"{kind}#{number}"


def simulation_of(run: str) -> str:
    """Return the id of the run that a sample is one step of, or else the sample's own."""
    return _STEP_ID.sub("", run)
