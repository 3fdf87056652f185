"""Where a dataset is published, and what came of it."""

import re
from typing import Annotated

from pydantic import AfterValidator

from simshard.model.manifest import Record
from simshard.model.section import Section


def check_repo(repo: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/\w([\w.-]{0,94}\w)?", repo, re.ASCII) or re.search(
        r"--|\.\.|\.git$", repo
    ):
        raise ValueError(f"{repo!r} is not a Hub repository's name, which is OWNER/NAME")
    return repo


class Hub(Section):
    shorthand = "repo"

    repo: Annotated[str, AfterValidator(check_repo)]
    private: bool = True


class Publication(Record):
    repo: str
    url: str
    version: int
    commit: str
    private: bool
    uploaded_files: int
    uploaded_bytes: int
    deleted_files: int
    checked_files: int
