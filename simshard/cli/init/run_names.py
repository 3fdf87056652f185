"""Guesses the pattern of parameters in the runs' names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from simshard.config.parameters import Parameters
from simshard.sources.entries import Entry
from simshard.sources.parameters.per_run import from_name

_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"
_NAMED_NUMBER = re.compile(rf"([A-Za-z]+)([_=]?)({_NUMBER})")
_UNNAMED = "parameter_"


def run_name_for(runs: Sequence[Entry], notes: list[str]) -> Parameters | None:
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
                    notes.append(
                        "The runs' names do not say what their numbers are. Give those names in "
                        "parameters.run_name and parameters.types."
                    )
                return Parameters(run_name=_with_hyphens(pattern, cells, notes))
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


def _with_hyphens(pattern: str, cells: list[dict[str, str]], notes: list[str]) -> str:
    for name in cells[0]:
        if f"{name}{{{name}}}" in pattern and all(own[name][0] == "-" for own in cells):
            pattern = pattern.replace(f"{{{name}}}", f"-{{{name}}}")
            notes.append(
                f'Every run has "{name}-", so the hyphen is not taken for a minus sign. '
                "If it is one, remove it from parameters.run_name."
            )
    return pattern
