"""The kinds of file in `.simshard/` that need no logic of their own."""

from typing import Annotated

from pydantic import HttpUrl, NonNegativeInt, StringConstraints

from simshard.model.manifest import Record
from simshard.store.state.file import StateFile

_Checksum = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
_LinesOfPairs = Annotated[str, StringConstraints(pattern=r"^(\S+/\S+ .*\n)*$")]
_NamesOfRuns = tuple[tuple[str, ...], tuple[str, ...], list[str]]


class Presentation(Record):
    """The title, text and links that a user adds to the card, and whether the viewer is on."""

    viewer: bool | None = None
    title: str | None = None
    description: str | None = None
    pictures: list[HttpUrl] = []
    papers: list[HttpUrl] = []


# Named by the origin of a folder of runs.
MARKERS_SEEN = StateFile[str](
    "markers-*",
    _Checksum,
    empty="",
    holds="a checksum of the markers of finished runs that an ingest has seen",
    without_it="serve starts one more ingest",
)
# Named by a version, since the next commit writes PLAID's files anew, by position.
PLAID_IDS = StateFile[dict[str, list[int]]](
    "plaid-ids-*.json",
    dict[str, list[NonNegativeInt]],
    empty={},
    holds="the ids that the samples of this partial download have on the Hub",
    without_it="PLAID numbers them from 0, until you download them again",
)
PUBLISHED = StateFile[str](
    "published",
    _Checksum,
    empty="",
    holds="a checksum of the version that was last published, and of its destination",
    without_it="the next ingest asks the destination what it has",
)
# Named by a repository.
PRESENTATION = StateFile[Presentation](
    "hub/card-*.json",
    Presentation,
    empty=Presentation(),
    holds="the title, description and links that you gave the dataset's card",
    without_it="the next publication leaves them out, unless you give them again",
)
# By a file's xxh3 and the kind of hash.
HUB_HASHES = StateFile[dict[str, str]](
    "hub/hashes.json",
    dict[str, str],
    empty={},
    holds="the hashes by which the Hub knows the dataset's files",
    without_it="the next publication computes them again",
)
# Named by a checksum of the bucket's URL. Each line has a path and an ETag.
CHECKED_OBJECTS = StateFile[str](
    "hub/bucket-*.txt",
    _LinesOfPairs,
    empty="",
    holds="a list of the bucket's objects that were read back and found right",
    without_it="the next publication reads back those that no published version has",
)
# Named by a checksum of the list, which the fingerprints of the runs that have it contain.
LINKS = StateFile[list[str]](
    "links/*.json",
    list[str],
    empty=[],
    holds="the paths of the files that some runs link to",
    without_it="the next ingest reads those runs again",
)
# By run, the checksum of a sample, and the identity of the files that last gave it. Where that is
# not known, it is a plus and then the checksum of their links' stamp, if they have links.
IDENTITIES = StateFile[dict[str, tuple[str, str]]](
    "identities.json",
    dict[str, tuple[str, str]],
    empty={},
    holds="the proof that the runs' files are those that were read",
    without_it="runs that may link to other files are not deletable until an ingest with --reread",
)
# Named by a hash of a run's id, so that an ingest of one run reads and writes a small part.
# Each entry has the results that were read, those that were excluded, and the runs that had them.
RESULT_NAMES = StateFile[list[_NamesOfRuns]](
    "results/*.json",
    list[_NamesOfRuns],
    empty=[],
    holds="the names of each run's results",
    without_it="a change of exclude outdates every run whose files are gone",
)
KINDS = (
    MARKERS_SEEN,
    PLAID_IDS,
    PUBLISHED,
    PRESENTATION,
    HUB_HASHES,
    CHECKED_OBJECTS,
    LINKS,
    IDENTITIES,
    RESULT_NAMES,
)
