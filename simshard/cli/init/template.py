"""Turns a survey into text: the report of `simshard init`, and the first `simshard.yaml`."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from simshard.cli.init.looks import SurveyedRun
from simshard.cli.init.open_questions import OpenQuestion
from simshard.cli.init.survey import Survey
from simshard.cli.init.yaml_text import inline, one_line, quoted, shown_path
from simshard.config.section import as_list
from simshard.model.times import format_time
from simshard.model.wording import counted, listed, shortened
from simshard.stages.dropped_settings import dataset_settings

_MAX_NAMES, _MAX_LINES, _WIDTH = 30, 12, 100
_OWN_SECTIONS = ("runs", "parameters", "problem", "checks")
_COMMENTS = {
    "pattern": "Which entries of runs are runs. With a slash, it is their path.",
    "files": "The files of a run that are read.",
    "exclude": "These are not runs.",
    "formats": "The optional formats that the runs have.",
    "samples": "Each file holds many samples.",
    "series": "What the numbered files in a run are: time (its steps) or parts (of one model).",
    "schema": "What the axes of the arrays are.",
    "times": "Only the last step is kept, as suits the iterations of a steady case.",
    "post_processing": "The tables in postProcessing that are stored, with their final values.",
    "splits": "The campaign names each run's split. A stored run never changes split.",
}


def survey_lines(survey: Survey) -> list[str]:
    """Return the lines that `simshard init` prints."""
    rows = [("Runs", f"{survey.num_runs:,} in {shown_path(survey.runs, survey.home)}")]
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
    problem = survey.settings.get("problem", {})
    rows += [
        ("Layout", survey.layout),
        *([("Splits", splits)] if splits else []),
        *([("Read", listed(survey.read, _MAX_NAMES))] if survey.read else []),
        *([("Not read", listed(survey.not_read, _MAX_NAMES))] if survey.read else []),
        ("Looked at", listed(look.run for look in survey.looks)),
        ("Format", listed(dict.fromkeys(name for look in survey.looks for name in look.formats))),
        *dict.fromkeys(
            ("Times" if look.step_kind == "time" else "Steps", _times(look))
            for look in survey.looks
        ),
        *(("Mesh", text) for text in shortened(zones, _MAX_LINES)),
        *(("Fields", text) for text in shortened(fields, _MAX_LINES)),
        (
            "Parameters",
            f"{_by_type(survey.types)}, {' '.join(parameters)}" if parameters else "none found",
        ),
        *([("Parameters", survey.example)] if survey.example else []),
        *(("Problem", f"{key}: {listed(own)}") for key, own in problem.items()),
        *(("Decided", reason) for own in survey.reasons.values() for reason in own),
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
    if not survey.questions:
        return [*lines, "", f"Wrote {survey.config}. Look it over, and then run: simshard ingest"]
    lines += ["", "The files cannot settle what follows. The lines above assume the first answers."]
    for question in survey.questions:
        lines += [question.ask, *(f"  - {answer.meaning}" for answer in question.answers)]
    return [
        *lines,
        "",
        f"Wrote {survey.config}, with {counted(len(survey.questions), 'question')} at its top. "
        "Remove the # before one answer to each, and then run: simshard ingest",
    ]


def _parameter_source(key: str, value: Any, survey: Survey) -> str:
    if key == "in_run_order":
        return "in the runs' order"
    names = value.values() if isinstance(value, dict) else as_list(value)
    if key == "file":
        names = [shown_path(path, survey.home) for path in names]
    words = {"id_column": "by its column", "encoding": "in", "sheet": "on the sheet"}
    return f"{words.get(key, 'from')} {listed(names)}"


def config_text(survey: Survey) -> str:
    """Return the text of a commented `simshard.yaml` for the surveyed runs."""
    text = "\n".join(_config_lines(survey)) + "\n"
    # The new file may take the place of the dataset's own, and could then drop its settings.
    if saved := dataset_settings(survey.output, survey.runs):
        text = re.sub(rf"(?m)^(?:{'|'.join(saved)}):.*\n(?:  .*\n)*", "", text)
        # They may drop or rename what the proposal names.
        text = re.sub(r"(?m)^(problem:$|  (in|out)puts: \[)", r"# \1", text)
        text += f"\n## The dataset in output was made with these.\n{yaml.safe_dump(saved)}"
    return text


def _config_lines(survey: Survey) -> Iterator[str]:
    surveyed = survey.looks[0]
    names = [name for own in surveyed.fields.values() for name in own] or ["pressure"]
    first = quoted(names[0])
    yield "## `simshard ingest` reads this file. Paths are relative to it."
    yield "## To use a setting that is commented out, remove the single # before it."
    if survey.questions:
        yield "\n## The files cannot settle these, and `simshard ingest` refuses until you do."
        yield "## Remove the # before one answer to each. Its settings go on top of those below."
        yield "questions:"
        for question in survey.questions:
            yield from _question_lines(question, survey)
    written = survey.written
    yield ""
    for key in survey.reasons:
        if key == "runs" or key not in (*written, "parameters"):
            yield from _reason_lines(key, survey)
    yield f"runs: {quoted(shown_path(written['runs'], survey.home))}"
    yield f"output: {quoted(shown_path(survey.output, survey.home))}"
    for key in (key for key in _COMMENTS | written if key in written and key not in _OWN_SECTIONS):
        yield f"\n## {_COMMENTS[key]}" if key in _COMMENTS else ""
        yield from _reason_lines(key, survey)
        yield f"{key}: {inline(written[key], key, survey.home)}"

    if len(surveyed.formats) > 1 and not _is_set("files", survey):
        results = counted(len(surveyed.formats), "result")
        yield f"\n## {results} are read in a run. To take only some:"
        yield '# files: ["*"]  # names or patterns'

    yield from _parameter_lines(survey)
    yield from _meaning_lines(survey)

    yield f"\n## Every field is kept: {listed(map(quoted, dict.fromkeys(names)), _MAX_NAMES)}."
    yield "# fields:"
    yield f"#   include: [{first}]  # or exclude"
    yield f"#   rename: {{{first}: new_name}}"
    yield "# float32: true  # halves fields and coordinates that are float64"
    if surveyed.step_kind != "time" and not _is_set("samples", survey):
        yield "\n## The steps are not times. To make each a sample of its own:"
        yield f"# samples: {{axis: {surveyed.step_kind}}}"
    elif len(surveyed.times) > 1 and not _is_set("times", survey):
        yield f"\n## Every time is kept: {_times(surveyed)}."
        span = f"start: {surveyed.times[0]!r}, end: {surveyed.times[-1]!r}"
        yield f"# times: {{{span}, stride: 2}}  # or last: 1"

    yield "\n## A run that fails a check goes to quarantine. NaN and infinity fail by default."
    yield "checks:"
    if "checks" in written:
        yield "  converged: true  # a case must have met its residualControl, or else its endTime"
    yield f"  # required: [{first}]"
    if len(surveyed.times) > 1 and surveyed.step_kind == "time":
        yield f"  # end_time: {surveyed.times[-1]!r}  # a run that stops sooner fails"
    if allowed := _allowances(survey):
        yield "  fields:  # every run that was looked at needs these"
        for name, keys in allowed.items():
            yield f"    {quoted(name)}: {{{', '.join(f'{key}: true' for key in keys)}}}"
    else:
        yield f"  # fields: {{{first}: {{min: -1e9, max: 1e9}}}}"
    if survey.splits and not _is_set("splits", survey):
        yield f"\n## The runs keep their own splits: {listed(map(quoted, survey.splits))}."
    elif not _is_set("splits", survey):
        yield "\n## Without splits, every run goes to train. A stored run never changes split."
        yield "# splits: {fractions: {train: 0.8, valid: 0.1, test: 0.1}}"
    yield "\n## Publish to the Hugging Face Hub after each ingest, privately."
    yield "# hub: owner/name"
    yield "## For S3, Google Cloud Storage or Azure, write bucket: s3://BUCKET/PREFIX instead."


def _question_lines(question: OpenQuestion, survey: Survey) -> Iterator[str]:
    yield f"  - ask: {quoted(question.ask)}"
    if question.about:
        yield f"    about: {inline(question.about, '', survey.home)}"
    for answer in question.answers:
        settings = inline(answer.settings, "", survey.home)
        yield f"    # answer: {settings}  # {one_line(answer.meaning)}"


def _parameter_lines(survey: Survey) -> Iterator[str]:
    yield "\n## Each run's parameters go into its sample, and into the catalog."
    yield from _reason_lines("parameters", survey)
    if not (parameters := survey.written.get("parameters")):
        yield "# parameters:"
        yield "#   file: parameters.csv  # a table with a row for each run,"
        yield "#   run_file: parameters.json  # or a small file in each run,"
        yield '#   run_name: "mach{mach}_aoa{aoa}"  # or a pattern on its name'
        return
    yield "parameters:"
    comments = {
        "openfoam": "the entries that differ between the cases",
        "types": "integer, float or text",
    }
    for key, value in sorted(parameters.items(), key=lambda item: item[0] in comments):
        if key in comments:
            yield f"  {key}:  # {comments[key]}"
            yield from (f"    {quoted(name)}: {quoted(own)}" for name, own in value.items())
        else:
            yield f"  {key}: {inline(value, key, survey.home)}"
    if number := next((name for name, kind in survey.types.items() if kind != "text"), None):
        yield f"  # ranges: {{{quoted(number)}: {{min: 0}}}}"


def _meaning_lines(survey: Survey) -> Iterator[str]:
    """Yield `problem` or an example of it, and an example of units."""
    yield "\n## What a model is given, and what it is to predict."
    if problem := survey.written.get("problem"):
        yield "## Proposed: the numbers that vary between the runs are inputs, and results outputs."
        yield "## These are the stored names, so change them if you drop or rename a field."
        yield "problem:"
        yield from (f"  {key}: {inline(own, '', survey.home)}" for key, own in problem.items())
    else:
        example = survey.suggested.get("problem", {"inputs": ["NAME"], "outputs": ["NAME"]})
        why = "It depends on the answers" if survey.questions else "The runs do not show it"
        yield f"## {why}, so this is only an example."
        yield f"# problem: {inline(example, '', survey.home)}"
    yield "\n## To declare the units that the files do not state, by name or pattern:"
    yield "## schema: {NAME: {units: m/s}}"


def _reason_lines(key: str, survey: Survey) -> Iterator[str]:
    for reason in survey.reasons.get(key, ()):
        lines = textwrap.wrap(one_line(reason), _WIDTH - 3, break_on_hyphens=False)
        yield from (f"## {line}" for line in lines)


def _is_set(key: str, survey: Survey) -> bool:
    """Return whether a key is in the file, or in an answer that may be picked."""
    answers = (answer for question in survey.questions for answer in question.answers)
    return key in survey.written or any(key in answer.settings for answer in answers)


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
    if not times:
        return "not known"
    first, last = format_time(times[0], times), format_time(times[-1], times)
    span = f"from {first} to {last}" if times[1:] else f"at {first}"
    nouns = {"mode": "mode", "load_case": "load case", "frequency": "frequency step"}
    return f"{counted(len(times), nouns.get(surveyed.step_kind, 'step'))}, {span}"


def _by_type(types: Mapping[str, str]) -> str:
    names = defaultdict(list)
    for name, kind in types.items():
        names[kind].append(name)
    return "; ".join(f"{listed(own, _MAX_NAMES)} ({kind})" for kind, own in names.items())
