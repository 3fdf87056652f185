"""Guesses the pattern of parameters in the runs' names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from simshard.cli.init.interview import Interview, question_of
from simshard.config.parameters import Parameters
from simshard.model.errors import Choice
from simshard.sources.entries import Entry
from simshard.sources.parameters.per_run import from_name
from simshard.sources.parameters.sheet import ID_NAMES

_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"
_NAMED_NUMBER = re.compile(rf"([A-Za-z]+)([_=]?)({_NUMBER})")
_UNNAMED = "parameter_"
_NEVER_NEGATIVE = {*ID_NAMES, "re", "reynolds", "ma", "mach", "nu", "seed", "geometry", "geom"}


def run_name_for(runs: Sequence[Entry], interview: Interview) -> str | None:
    """Guess a pattern for names like `mach0.8_aoa2`. One whole number only counts the runs."""
    for pattern in _candidates([run.id for run in runs]):
        with suppress(ValueError):
            Parameters(run_name=pattern)
            cells = [from_name(pattern, run)[1] for run in runs]
            if not all(re.fullmatch(_NUMBER, cell) for own in cells for cell in own.values()):
                continue
            varying = [name for name in cells[0] if len({own[name] for own in cells}) > 1]
            if len(varying) > 1 or any("." in own[name] for own in cells for name in varying):
                if _UNNAMED in pattern:
                    interview.notes.append(
                        "The runs' names do not say what their numbers are. Give those names in "
                        "parameters.run_name and parameters.types."
                    )
                return _with_hyphens(pattern, cells, interview)
    return None


def _candidates(ids: list[str]) -> Iterator[str]:
    """Yield patterns for the whole id and for ever less of its path, and then for bare numbers."""
    names = ids[0].split("/")
    for start in range(len(names)):
        yield _NAMED_NUMBER.sub(r"\1\2{\1}", "/".join(names[start:]))
    words = [run.rpartition("/")[2].split("_") for run in ids]
    pieces, count = [], 0
    for column in zip(*words, strict=False):
        if all(re.fullmatch(_NUMBER, word) for word in column):
            count += 1
            pieces.append(f"{{{_UNNAMED}{count}}}")
        else:
            pieces.append(column[0] if len(set(column)) == 1 else "*")
    if len(set(map(len, words))) > 1:
        pieces[-1] = "*"  # the last that all have, and any after it
    yield "_".join(pieces)


def _with_hyphens(pattern: str, cells: list[dict[str, str]], interview: Interview) -> str:
    """Settle whether a dash that every run has before a number is a hyphen or a minus sign."""
    for name, value in cells[0].items():
        if f"{name}{{{name}}}" not in pattern or any(own[name][0] != "-" for own in cells):
            continue
        if name.lower() in _NEVER_NEGATIVE:
            interview.decide("parameters", f'"{name}-" has a hyphen: {name} is never negative.')
        else:
            choices = [
                Choice(f"a hyphen, so {name} is {value[1:]}", {}),
                Choice(f"a minus sign, so {name} is {value}", {}),
            ]
            text = f"Every run's name has a dash after {name}, as in {name}{value}."
            if interview.choose(question_of(text, choices, "parameters.run_name")):
                continue
        pattern = pattern.replace(f"{{{name}}}", f"-{{{name}}}")
    return pattern
