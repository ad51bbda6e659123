"""s3fs with the usual AWS settings, no memory of listings, and errors of gfdb's own family."""

import errno
import os
import re
from typing import Any

from botocore.exceptions import BotoCoreError
from s3fs import S3FileSystem

from gfdb.core.errors import StoreError

_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")


class Storage(S3FileSystem):  # type: ignore[misc]
    @classmethod
    def usual(cls) -> Storage:
        # fsspec keeps one instance for each process and arguments: new settings give a new one.
        settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("AWS_"))
        return cls(hash(tuple(settings)))

    def __init__(self, settings: int) -> None:
        super().__init__(use_listings_cache=False, default_cache_type="none")

    async def _ls(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super()._ls(*arguments, **options)
        except FileNotFoundError:  # DuckDB lists a folder that it has just made
            return []

    async def _call_s3(self, method: str, *more: Any, **request: Any) -> Any:
        place = f"s3://{request.get('Bucket')}/{request.get('Key') or request.get('Prefix') or ''}"
        try:
            return await super()._call_s3(method, *more, **request)
        except (OSError, BotoCoreError, ValueError) as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code == "PreconditionFailed" and "IfMatch" in request:
                raise StoreError(f"{place} was replaced while open; try again.") from None
            if code in ("PreconditionFailed", "ConditionalRequestConflict"):
                raise FileExistsError(errno.EEXIST, "it exists already", place) from None
            if code == "NoSuchBucket":
                raise StoreError(f"there is no bucket {request['Bucket']}.") from None
            if isinstance(error, FileNotFoundError):
                raise FileNotFoundError(errno.ENOENT, "there is no such object", place) from None
            cause = _PASSWORD.sub("", str(error)).rstrip(".")
            raise StoreError(
                f"cannot use {place}: {cause}. Check the AWS settings, such as AWS_PROFILE and "
                "AWS_ENDPOINT_URL."
            ) from None
