"""Turns a survey into text: the report of `simshard init`, and the first `simshard.yaml`."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from simshard.cli.init.survey import Survey, SurveyedRun
from simshard.model.times import format_time
from simshard.model.wording import counted, listed, shortened
from simshard.stages.dropped_settings import dataset_settings

_MAX_NAMES, _MAX_LINES = 30, 12
_COMMENTS = {
    "exclude": "These are not runs.",
    "formats": "The optional formats that the runs have.",
    "samples": "Each file holds many samples.",
    "series": "What the numbered files in a run are: time (its steps) or parts (of one model).",
    "times": "The cases are steady, so only the last iteration is a result.",
    "post_processing": "The tables in postProcessing that are stored, with their final values.",
    "splits": "The campaign names each run's split. A stored run never changes split.",
}


def survey_lines(survey: Survey) -> list[str]:
    """Return the lines that `simshard init` prints."""
    rows = [("Runs", f"{survey.num_runs:,} in {_shown(survey.runs, survey)}")]
    if survey.pattern != "*":
        rows[0] = ("Runs", f"{rows[0][1]}, named {survey.pattern}")
    surveyed = survey.looks[0]
    zones = [
        f"{name}: {counted(points, 'point')}, {counted(cells, 'cell')}"
        for name, (points, cells) in surveyed.zones.items()
    ]
    fields = [f"{holder}: {_by_type(own)}" for holder, own in surveyed.fields.items()]
    parameters = [_parameter_source(key, value, survey) for key, value in survey.parameters.items()]
    splits = ", ".join(f"{count:,} in {name}" for name, count in survey.splits.items())
    rows += [
        ("Layout", survey.layout),
        *([("Splits", splits)] if splits else []),
        *([("Read", listed(survey.read, _MAX_NAMES))] if survey.read else []),
        *([("Not read", listed(survey.not_read, _MAX_NAMES))] if survey.read else []),
        ("Looked at", listed(look.run for look in survey.looks)),
        ("Format", listed(dict.fromkeys(name for look in survey.looks for name in look.formats))),
        *(("Times", text) for text in dict.fromkeys(map(_times, survey.looks))),
        *(("Mesh", text) for text in shortened(zones, _MAX_LINES)),
        *(("Fields", text) for text in shortened(fields, _MAX_LINES)),
        (
            "Parameters",
            f"{_by_type(survey.types)}, {' '.join(parameters)}" if parameters else "none found",
        ),
        *([("Parameters", survey.example)] if survey.example else []),
    ]
    lines = [
        f"{'' if index and title == rows[index - 1][0] else title:<12}{text}"
        for index, (title, text) in enumerate(rows)
    ]
    for other in survey.looks[1:]:
        if differing := sorted(_names(surveyed) ^ _names(other)):
            lines.append(
                f"warning: only one of {surveyed.run} and {other.run} has {listed(differing)}."
            )
    if allowed := _allowances(survey):
        lines.append(
            f"warning: every run looked at fails a check on {listed(allowed)}, "
            "so the file allows that."
        )
    lines += [f"warning: {warning}" for warning in survey.warnings]
    return [*lines, "", f"Wrote {survey.config}. Look it over, and then run: simshard ingest"]


def _parameter_source(key: str, value: Any, survey: Survey) -> str:
    if key == "id_column":
        return f"by its column {value}"
    if key == "file":
        return f"from {_shown(value, survey)}"
    names = (
        value.values() if isinstance(value, dict) else [value] if isinstance(value, str) else value
    )
    return f"from {listed(names)}"


def config_text(survey: Survey) -> str:
    """Return the text of a commented `simshard.yaml` for the surveyed runs."""
    text = "\n".join(_config_lines(survey)) + "\n"
    # The new file may take the place of the dataset's own, and could then drop its settings.
    if saved := dataset_settings(survey.output, survey.runs):
        text = re.sub(rf"(?m)^(?:{'|'.join(saved)}):.*\n(?:  .*\n)*", "", text)
        text += f"\n## The dataset in output was made with these.\n{yaml.safe_dump(saved)}"
    return text


def _config_lines(survey: Survey) -> Iterator[str]:
    surveyed = survey.looks[0]
    names = [name for own in surveyed.fields.values() for name in own] or ["pressure"]
    first = _quoted(names[0])
    yield "## `simshard ingest` reads this file. Paths are relative to it."
    yield "## To use a setting that is commented out, remove the single # before it."
    yield f"\nruns: {_quoted(_shown(survey.runs, survey))}"
    yield f"output: {_quoted(_shown(survey.output, survey))}"
    if survey.pattern != "*":
        why = "a run's path" if "/" in survey.pattern else "the other entries are not runs"
        yield f"pattern: {_quoted(survey.pattern)}  # {why}"
    yield from _inferred_lines(survey)

    if len(surveyed.formats) > 1:
        results = counted(len(surveyed.formats), "result")
        yield f"\n## {results} are read in a run. To take only some:"
        yield '# files: ["*"]  # names or patterns'

    yield "\n## Each run's parameters go into its sample, and into the catalog."
    if survey.parameters:
        yield "parameters:"
        for key, value in survey.parameters.items():
            if key == "openfoam":
                yield "  openfoam:  # the entries that differ between the cases"
                yield from (f"    {_quoted(name)}: {_quoted(own)}" for name, own in value.items())
            else:
                yield f"  {key}: {_inline(value, key, survey)}"
        yield "  types:  # integer, float or text"
        yield from (f"    {_quoted(name)}: {kind}" for name, kind in survey.types.items())
        if number := next((name for name, kind in survey.types.items() if kind != "text"), None):
            yield f"  # ranges: {{{_quoted(number)}: {{min: 0}}}}"
    else:
        yield "# parameters:"
        yield "#   file: parameters.csv  # a table with a row for each run,"
        yield "#   run_file: parameters.json  # or a small file in each run,"
        yield '#   run_name: "mach{mach}_aoa{aoa}"  # or a pattern on its name'

    yield f"\n## Every field is kept: {listed(map(_quoted, dict.fromkeys(names)), _MAX_NAMES)}."
    yield "# fields:"
    yield f"#   include: [{first}]  # or exclude"
    yield f"#   rename: {{{first}: new_name}}"
    yield "# float32: true  # halves fields and coordinates that are float64"
    if len(surveyed.times) > 1:
        yield f"\n## Every time is kept: {_times(surveyed)}."
        span = f"start: {surveyed.times[0]!r}, end: {surveyed.times[-1]!r}"
        yield f"# times: {{{span}, stride: 2}}  # or last: 1"

    yield "\n## A run that fails a check goes to quarantine. NaN and infinity fail by default."
    yield "checks:"
    if "checks" in survey.settings:
        yield "  converged: true  # a case must have met its residualControl, or else its endTime"
    yield f"  # required: [{first}]"
    if len(surveyed.times) > 1:
        yield f"  # end_time: {surveyed.times[-1]!r}  # a run that stops sooner fails"
    if allowed := _allowances(survey):
        yield "  fields:  # every run that was looked at needs these"
        for name, keys in allowed.items():
            yield f"    {_quoted(name)}: {{{', '.join(f'{key}: true' for key in keys)}}}"
    else:
        yield f"  # fields: {{{first}: {{min: -1e9, max: 1e9}}}}"
    if survey.splits and "splits" not in survey.settings:
        yield f"\n## The runs keep their own splits: {listed(map(_quoted, survey.splits))}."
    elif "splits" not in survey.settings | survey.suggested:
        yield "\n## Without splits, every run goes to train. A stored run never changes split."
        yield "# splits: {fractions: {train: 0.8, valid: 0.1, test: 0.1}}"
    yield "\n## Publish to the Hugging Face Hub after each ingest, privately."
    yield "# hub: owner/name"
    yield "## For S3, Google Cloud Storage or Azure, write bucket: s3://BUCKET/PREFIX instead."


def _inferred_lines(survey: Survey) -> Iterator[str]:
    """Yield the settings that were inferred and, commented out, those that are only suggested."""
    for key, comment in _COMMENTS.items():
        if key in survey.settings:
            yield f"\n## {comment}"
            yield f"{key}: {_inline(survey.settings[key], key, survey)}"
        elif key in survey.suggested:
            yield f"\n## {comment} The files cannot settle this: set it if it is so."
            yield f"# {key}: {_inline(survey.suggested[key], key, survey)}"


def _inline(value: Any, key: str, survey: Survey) -> str:
    """Return the value of a setting as YAML on one line."""
    if key == "series" and list(value) == ["*"]:
        return str(value["*"])
    if isinstance(value, dict):
        items = (f"{_quoted(name)}: {_inline(own, name, survey)}" for name, own in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_quoted, value))}]"
    if isinstance(value, int):
        return str(value)
    return _quoted(_shown(value, survey) if key == "file" else value)


def _allowances(survey: Survey) -> dict[str, list[str]]:
    """Return, by field, the allowances that every surveyed run needs.

    What one run has is a fault. What several all have is how the solver writes.
    """
    first, *others = (surveyed.allowances for surveyed in survey.looks)
    if not others and survey.num_runs > 1:
        return {}
    shared = {
        n: [k for k in keys if all(k in o.get(n, ()) for o in others)] for n, keys in first.items()
    }
    return {name: keys for name, keys in shared.items() if keys}


def _names(surveyed: SurveyedRun) -> set[str]:
    return {name for own in surveyed.fields.values() for name in own}


def _times(surveyed: SurveyedRun) -> str:
    times = surveyed.times
    first, last = format_time(times[0], times), format_time(times[-1], times)
    span = f"from {first} to {last}" if times[1:] else f"at {first}"
    return f"{counted(len(times), 'step')}, {span}"


def _by_type(types: Mapping[str, str]) -> str:
    names = defaultdict(list)
    for name, kind in types.items():
        names[kind].append(name)
    return "; ".join(f"{listed(own, _MAX_NAMES)} ({kind})" for kind, own in names.items())


def _shown(path: Path | str, survey: Survey) -> str:
    """Return a path relative to the configuration if it is near, or else as it is."""
    relative = os.path.relpath(path, survey.output.parent)
    if relative.startswith("../.."):
        return str(path)
    return f"./{relative}" if relative.startswith("~") else relative


def _quoted(text: str) -> str:
    """Return `text` as a one-line YAML value that can only be read as that text."""
    if re.fullmatch(r"[A-Za-z_.][\w./-]*", text, re.A) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()
