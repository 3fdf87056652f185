"""Runs a pandera schema to find the rows that fail it."""

from contextlib import AbstractContextManager

import pandas as pd
import pandera.pandas as pa
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaErrorReason, SchemaErrors


def validation_on() -> AbstractContextManager[object]:
    """Return a context in which pandera validates, whatever the environment says.

    PANDERA_VALIDATION_ENABLED, set for some other program, must not switch our checks off.
    """
    return config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA)


def failing_rows(schema: pa.DataFrameSchema, frame: pd.DataFrame) -> list[tuple[int, str]]:
    """Return a (row index, check name) pair for each failure, by row and then by check."""
    if frame.empty:
        return []
    failures = []
    try:
        with validation_on():
            schema.validate(frame, lazy=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            if error.reason_code != SchemaErrorReason.DATAFRAME_CHECK:
                raise
            passed = error.check_output
            failures += [(int(row), str(error.check.name)) for row in passed.index[~passed]]
    return sorted(failures, key=lambda failure: failure[0])
