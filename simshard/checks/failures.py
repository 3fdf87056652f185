"""Runs tests on a table with pandera, to find the rows that fail them."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

import pandas as pd
import pandera.pandas as pa
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaErrorReason, SchemaErrors

# Returns which rows of a table pass.
RowTest = Callable[[pd.DataFrame], "pd.Series[bool]"]


def validation_on() -> AbstractContextManager[object]:
    """Return a context in which pandera validates, whatever the environment says.

    PANDERA_VALIDATION_ENABLED, set for some other program, must not switch our checks off.
    """
    return config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA)


def failing_rows(tests: Mapping[str, RowTest], frame: pd.DataFrame) -> list[tuple[int, str]]:
    """Return a (row index, test name) pair for each failure, by row and then by test."""
    if frame.empty:
        return []
    checks = [pa.Check(test, name=name, ignore_na=False) for name, test in tests.items()]
    failures = []
    try:
        with validation_on():
            pa.DataFrameSchema(checks=checks).validate(frame, lazy=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            if error.reason_code != SchemaErrorReason.DATAFRAME_CHECK:
                raise
            passed = error.check_output
            failures += [(int(row), str(error.check.name)) for row in passed.index[~passed]]
    return sorted(failures, key=lambda failure: failure[0])
