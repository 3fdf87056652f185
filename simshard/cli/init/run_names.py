"""Guesses the pattern of parameters in the runs' names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from simshard.cli.init.evidence import COUNTER
from simshard.cli.init.interview import Interview, Question
from simshard.config.parameters import Parameters
from simshard.model.errors import Choice
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.parameters.per_run import from_name

_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"
_NAMED_NUMBER = re.compile(rf"([A-Za-z]+)([_=]?)({_NUMBER})")
_UNNAMED = "parameter_"
_MAGNITUDES = {"re", "reynolds", "ma", "mach", "nu", "rpm"}
_QUANTITIES = {*_MAGNITUDES, "alpha", "beta", "aoa", "angle", "yaw", "pitch", "speed", "velocity"}


def run_name_for(runs: Sequence[Entry], interview: Interview) -> str | None:
    """Guess a pattern for names like `mach0.8_aoa2`.

    One whole number only counts the runs, unless it follows the name of a quantity.
    """
    for pattern in _candidates([run.id for run in runs]):
        with suppress(ValueError):
            Parameters(run_name=pattern)
            cells = [from_name(pattern, run)[1] for run in runs]
            if not all(re.fullmatch(_NUMBER, cell) for own in cells for cell in own.values()):
                continue
            varying = [name for name in cells[0] if len({own[name] for own in cells}) > 1]
            is_named = not _QUANTITIES.isdisjoint(map(str.lower, varying))
            if (
                is_named
                or varying[1:]
                or any("." in own[name] for own in cells for name in varying)
            ):
                if _UNNAMED in pattern:
                    interview.notes.append(
                        "The runs' names do not say what their numbers are. To name them, replace "
                        f"{_UNNAMED}1 and the others everywhere in the file."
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
    dashed = [
        name
        for name in cells[0]
        if f"{name}{{{name}}}" in pattern and all(own[name][0] == "-" for own in cells)
    ]
    doubtful = [n for n in dashed if not (n.lower() in _MAGNITUDES or COUNTER.fullmatch(n))]
    for name in (name for name in dashed if name not in doubtful):
        interview.decide("parameters", f'"{name}-" has a hyphen: {name} is never negative.')
    choices = []
    for negative in dict.fromkeys([(), *((name,) for name in doubtful), tuple(doubtful)]):
        own = pattern
        for name in (name for name in dashed if name not in negative):
            own = own.replace(f"{{{name}}}", f"-{{{name}}}")
        meaning = ", and ".join(
            f"a minus sign, so {n} is {cells[0][n]}"
            if n in negative
            else f"a hyphen, so {n} is {cells[0][n][1:]}"
            for n in doubtful
        )
        choices.append(Choice(meaning, {"parameters": {"run_name": own}}))
    text = f"Every run's name has a dash in {listed(name + cells[0][name] for name in doubtful)}."
    index = interview.choose(Question(text, choices)) if doubtful else 0
    return str(choices[index].settings["parameters"]["run_name"])
