"""A part's table: what became of each run of a batch. It is saved as JSON beside the part."""

import json
from dataclasses import dataclass, field
from typing import Literal, Self

from simshard.checks.summary import Summary
from simshard.codec.checksums import to_json
from simshard.model.handoffs import RunBatch
from simshard.model.manifest import Recipe
from simshard.sources.entries import Run
from simshard.store.catalog.rows import Row
from simshard.writing.parts import StagedSample


@dataclass
class RunResult:
    """What became of one run. It is `changed` if its files were written to while it was read."""

    run: Run
    state: Literal["read", "failed", "changed", "held"] = "read"
    # Once it is read: where its sample is in the part, and what the checks need to know of it.
    staged: StagedSample | None = None
    summary: Summary | None = None
    stated: str = "{}"  # what its arrays mean, as JSON
    by_stored_recipe: StagedSample | None = None  # a second reading, to compare with the stored one
    is_whole: bool = False  # whether its reader can prove that all that the solver wrote is there
    is_numbered: bool = False  # whether any of its times is only a number in a file's name
    solver_run: str | None = None  # tells one run of the solver from the next, if its files do
    dictionaries: dict[str, str] = field(default_factory=dict)  # checksums, if it is such a case
    # Why a changed run fails checks.converged. It is read anyway, since a purge may be the cause.
    why_unconverged: str = ""
    waived: list[str] = field(default_factory=list)  # why it would fail, but for checks.accept
    # Why the readers did without files that lie outside the folder of runs.
    refused: list[str] = field(default_factory=list)
    # If it failed:
    reason: str = ""
    lasting: bool = True  # whether the same files would fail again
    lacks_files: bool = False  # whether the cause is a file that is not there
    is_ambiguous: bool = False  # whether the cause is that its files allow several readings
    is_verbatim: bool = False  # whether the reason is the user's own, so nothing is added to it

    @property
    def row(self) -> Row:
        """The catalog row of a run that was read."""
        assert self.staged
        return self.staged["row"]

    def fail(self, reason: str, lasting: bool = True) -> Self:
        """Record why the run cannot be stored, and return this result."""
        self.state, self.reason, self.lasting = "failed", reason, lasting
        return self


@dataclass
class PartTable:
    """The results of a batch's runs, in order."""

    checksums: dict[str, str]  # of each tar, by its suffix. A crash leaves a batch with several
    recipe: Recipe  # as it was when the worker began
    results: list[RunResult]
    unread: list[str]  # the patterns of files in the runs that look like results
    links: list[list[str]] = field(default_factory=list)  # the lists that the fingerprints name


def read_table(batch: RunBatch) -> PartTable:
    """Read the table of a batch that has been generated."""
    saved = json.loads(batch.file(".notes").read_bytes())
    results, recipe = [RunResult(**own) for own in saved["results"]], Recipe(**saved["recipe"])
    return PartTable(saved["checksums"], recipe, results, saved["unread"], saved["links"])


def write_table(batch: RunBatch, table: PartTable) -> None:
    """Save a batch's table, which marks its part as finished."""
    plain = {"recipe": table.recipe.model_dump(), "results": list(map(vars, table.results))}
    batch.file(".notes").write_bytes(to_json(vars(table) | plain))
