"""Opens a bucket with obstore, with the credentials of a Prefect block or of the usual places."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from simshard.model.errors import SimshardError, UsageError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

# By scheme: the extra, and what it needs besides obstore.
_EXTRAS = {"s3": ("s3", "s3fs"), "gs": ("gcs", "gcsfs"), "az": ("azure", "adlfs")}
# For a whole request, which is one part of a file.
_TIMEOUT = timedelta(minutes=5)
_RETRIES = {"max_retries": 5, "backoff": {"init_backoff": timedelta(seconds=0.2), "base": 3}}
# botocore renews temporary keys well before they expire, if it is asked this often.
_KEYS_LAST = timedelta(minutes=8)


def open_store(url: str, variables: Mapping[str, str]) -> "ObjectStore":
    """Return the store for a bucket's URL. `variables` come before those of the environment."""
    scheme = url.partition(":")[0]
    extra, filesystem = _EXTRAS[scheme]
    if not (find_spec("obstore") and find_spec(filesystem)):
        raise UsageError(
            f"Publishing to {scheme}:// needs the extra {extra}: pip install obstore {filesystem}"
        )
    from obstore.exceptions import BaseError
    from obstore.store import from_url

    config = {name.lower(): value for name, value in variables.items()}
    options: dict[str, Any] = _s3_options(config) if scheme == "s3" else {"config": config}
    # Plain HTTP is used only where the endpoint says so.
    options |= {
        "client_options": {"allow_http": True, "timeout": _TIMEOUT},
        "retry_config": _RETRIES,
    }
    try:
        store: ObjectStore = from_url(url, **options)
    except (BaseError, ValueError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        if scheme == "gs" and (fault := _fault_of_google_credentials(reason)):
            raise UsageError(
                f"obstore, which publishes to {url}, cannot use your Google credentials: {fault}. "
                "Run `gcloud auth application-default login` without impersonation, or set "
                "GOOGLE_APPLICATION_CREDENTIALS to the key file of a service account."
            ) from None
        for value in filter(None, variables.values()):
            reason = reason.replace(value, "...")
        raise UsageError(f"The settings for {url} are not valid: {reason}.") from None
    return store


def _fault_of_google_credentials(reason: str) -> str | None:
    """Return what obstore found wrong with them, if anything. Its own text may quote a key."""
    if kind := re.search(r"unknown variant `([a-z_]+)`", reason):
        return f"their type is {kind[1]}, and it takes only authorized_user and service_account"
    if "Unable to open service account file" in reason:
        return "their file is missing, or cannot be read"
    if "may be provided" in reason:
        return "they are given both as a file and as a key"
    if re.search("service account|GCP credential|CryptoProvider|pem file|RSA key", reason):
        return "their file is damaged or incomplete"
    return None


def _s3_options(config: dict[str, str]) -> dict[str, Any]:
    """Return obstore's options for S3, with the keys, region and endpoint that botocore finds.

    obstore alone reads no profile, and readers go through botocore too.
    """
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    rest = dict(config)
    key, secret, token, endpoint, region, default_region, profile = (
        rest.pop(f"aws_{name}", None)
        for name in (
            "access_key_id",
            "secret_access_key",
            "session_token",
            "endpoint_url",
            "region",
            "default_region",
            "profile",
        )
    )
    if bool(key) != bool(secret):
        raise UsageError("The block needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    # obstore would prefer it, and send the data to another store.
    if endpoint and os.environ.get("AWS_ENDPOINT_URL_S3", endpoint) != endpoint:
        raise UsageError("The block names another endpoint. Unset AWS_ENDPOINT_URL_S3.")
    try:
        session = Session(profile=profile)
        if key:
            session.set_credentials(key, secret, token)
        region = region or default_region or os.environ.get("AWS_REGION")
        region = region or session.get_config_variable("region") or "us-east-1"
        endpoint = session.create_client("s3", region, endpoint_url=endpoint).meta.endpoint_url
        if (credentials := session.get_credentials()) is None:
            raise SimshardError(
                "There are no credentials for S3. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_PROFILE, or name a Prefect block in bucket.credentials_secret."
            )
        parts = credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise SimshardError(f"The credentials for S3 cannot be loaded: {error}") from None
    except ValueError:
        # Its message quotes the endpoint, which may hold a password.
        raise UsageError("The S3 endpoint is not a URL such as https://s3.example.org.") from None
    if re.search(r"[^ -~]", "".join(filter(None, parts))):
        raise UsageError(
            "A credential for S3 has a line break or another character that no key has. Was it "
            "set from a file with Windows line endings?"
        )

    def current_keys() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _KEYS_LAST,
        }

    where = {"aws_endpoint_url": endpoint, "aws_region": region}
    return {"config": rest | where, "credential_provider": current_keys}
