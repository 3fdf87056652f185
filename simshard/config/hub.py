"""Defines the settings that say where a dataset is published."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from simshard.config.section import BlockName, Section


def check_repo(repo: str) -> str:
    """Return `repo` if it is a valid OWNER/NAME on the Hub, or raise `ValueError`."""
    if not re.fullmatch(r"\w[\w.-]*/\w([\w.-]{0,94}\w)?", repo, re.ASCII) or re.search(
        r"--|\.\.|\.git$", repo
    ):
        raise ValueError(f"{repo!r} is not a Hub repository's name, which is OWNER/NAME")
    return repo


class Hub(Section):
    """The Hugging Face repository that the dataset is published to."""

    shorthand = "repo"

    repo: Annotated[str, AfterValidator(check_repo)] = Field(
        description="The dataset repository, as OWNER/NAME."
    )
    private: bool = Field(
        default=True,
        description="Whether a new repository is private, and a public one is refused.",
    )
    token_secret: BlockName | None = Field(
        default=None, description="The name of the Prefect Secret block that holds the token."
    )

    @property
    def name(self) -> str:
        """Return the destination's name in messages."""
        return self.repo
