"""Checks the parameters against the user's own pandera schema."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
from pandera.errors import SchemaErrors

from simshard.checks.failures import validation_on
from simshard.config.user_functions import UserFunction
from simshard.model.errors import UsageError
from simshard.sources.entries import Value
from simshard.sources.parameters.declared import respell
from simshard.sources.user_code import UserCode


def schema_faults(
    reader: UserFunction,
    values: Mapping[str, Mapping[str, Value]],
    locations: Mapping[str, str],
    id_column: str,
) -> list[str]:
    """Return a message for each failure of the user's schema.

    The schema gets a frame with a row for each run, indexed by its id. `locations` says, by run,
    where its values came from.
    """
    code = UserCode(reader)
    schema = _load(code, reader)
    frame = pd.DataFrame(list(values.values()), pd.Index(list(values), name=id_column))
    *names, id_column = respell([*frame.columns, id_column], list(map(str, schema.columns)))
    frame.columns = pd.Index(names)
    if id_column in schema.columns and id_column not in frame:
        frame[id_column] = frame.index
    for name in frame.columns.intersection(list(schema.columns)):
        dtype: Any = str(schema.columns[name].dtype)
        if frame[name].dtype.kind not in "if":
            continue
        if dtype.startswith("str"):
            return [f'parameters.pandera takes "{name}" for text. Say so in parameters.types too.']
        # Numbers are stored in 64 bits, whatever width the schema names.
        with suppress(ValueError, TypeError):
            narrow = frame[name].astype(dtype)
            if narrow.dtype.kind == "f" or (narrow == frame[name]).all():
                frame[name] = narrow
    try:
        with code.importable(), validation_on():
            schema.validate(frame, lazy=True)
    except SchemaErrors as errors:
        cases = errors.failure_cases.to_dict("records")
        return list(dict.fromkeys(_in_words(case, locations) for case in cases))
    return []


def _load(code: UserCode, reader: UserFunction) -> Any:
    schema = code.load("parameters.pandera", "schema")
    with code.importable():
        schema = schema.to_schema() if hasattr(schema, "to_schema") else schema
    if not (hasattr(schema, "validate") and isinstance(getattr(schema, "columns", None), dict)):
        raise UsageError(
            f"parameters.pandera: {reader.function} is no DataFrameSchema or DataFrameModel."
        )
    return schema


def _in_words(case: Mapping[Any, Any], locations: Mapping[str, str]) -> str:
    where = [locations.get(case["index"], "parameters")]
    if isinstance(case["column"], str):
        where.append(f'column "{case["column"]}"')
    problem = f"{case['failure_case']} fails {case['check']} of parameters.pandera."
    return f"{', '.join(where)}: {problem}"
