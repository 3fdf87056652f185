"""Defines the settings for publishing a dataset to object storage."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from simshard.config.section import BlockName, Section


def _check_url(url: str) -> str:
    # Not quoted: it may hold a password or a signature.
    found = re.fullmatch(r"(s3|gs|az)://([\w.-]+)((?:/[\w .,=+@-]+)*)/*", url.strip(), re.I)
    if not found or any(part.strip(". ") == "" for part in found[3].split("/")[1:]):
        raise ValueError(
            "give s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX, without "
            "credentials. The prefix may have letters, digits, spaces and / . , = + @ _ -"
        )
    return f"{found[1].lower()}://{found[2]}{found[3]}"


class Bucket(Section):
    """The prefix in S3, Google Cloud Storage or Azure that the dataset is published to."""

    shorthand = "url"

    url: Annotated[str, AfterValidator(_check_url)] = Field(
        description="`s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`."
    )
    credentials_secret: BlockName | None = Field(
        default=None, description="The name of the Prefect Secret block that holds the credentials."
    )
    allow_unconditional_writes: bool = Field(
        default=False,
        description="Whether to accept a store on which two publishers could overwrite each other.",
    )

    @property
    def name(self) -> str:
        """Return the destination's name in messages."""
        return self.url
