"""Objects on S3. Every failure comes out as an `OSError`."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from threading import Event
from typing import Any, ParamSpec, TypeVar

OUTAGE_SECONDS = 360
_PAUSE_SECONDS, _PARALLEL_PARTS = 2, 16
_MISSING = ("404", "NoSuchKey", "NoSuchBucket")
_CONFLICT = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_PASSING = ("RequestTimeout", "SlowDown", "ExpiredToken", "429")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Entry = tuple[int, float]
"""A file's size and the time at which it was written."""

_patient = Event()


def wait_out_outages() -> None:
    """From now on, this process tries a request again for `OUTAGE_SECONDS`."""
    _patient.set()


@contextmanager
def waiting_out_outages() -> Iterator[None]:
    """Once the block has failed or been interrupted, tidying up waits for nothing."""
    patient_before = _patient.is_set()
    wait_out_outages()
    try:
        yield
    except BaseException:
        patient_before = False
        raise
    finally:
        if not patient_before:
            _patient.clear()


@cache
def _client_for(settings: tuple[tuple[str, str], ...]) -> Any:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config

    session = boto3.Session(region_name=dict(settings).get("AWS_REGION"))
    config = Config(
        connect_timeout=10,
        read_timeout=60,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=4 * _PARALLEL_PARTS,
        # Many servers besides Amazon's refuse the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        signature_version="s3v4" if session.get_credentials() else UNSIGNED,
    )
    return session.client("s3", config=config)


def _client() -> Any:
    return _client_for(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))


def _code(error: Any) -> str:
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code", ""))


def _may_pass(error: Any) -> bool:
    from botocore import exceptions
    from s3transfer.exceptions import RetriesExceededError

    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return (status >= 500 and status != 501) or _code(error) in _PASSING
    broken = (exceptions.ConnectionError, exceptions.HTTPClientError, RetriesExceededError)
    return isinstance(error, (*broken, exceptions.IncompleteReadError))


def _request(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def tried(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        from botocore.exceptions import BotoCoreError, ClientError
        from s3transfer.exceptions import RetriesExceededError

        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return function(*arguments, **options)
            except (BotoCoreError, ClientError, RetriesExceededError) as error:
                if not (_may_pass(error) and _patient.is_set() and time.monotonic() < deadline):
                    kind = FileNotFoundError if _code(error) in _MISSING else OSError
                    raise kind(f"s3://{arguments[0]}: {error}") from None
            time.sleep(_PAUSE_SECONDS)

    return tried


def _where(path: str) -> dict[str, str]:
    bucket, _, key = path.partition("/")
    return {"Bucket": bucket, "Key": key}


def _pages(operation: str, path: str) -> Any:
    bucket, _, key = path.partition("/")
    return _client().get_paginator(operation).paginate(Bucket=bucket, Prefix=key and f"{key}/")


def _transfer_config() -> Any:
    from boto3.s3.transfer import TransferConfig

    return TransferConfig(max_concurrency=_PARALLEL_PARTS, io_chunksize=2**20)


@_request
def read(path: str) -> bytes:
    """In one request, so that the content is that of one moment."""
    return bytes(_client().get_object(**_where(path))["Body"].read())


@_request
def write(path: str, content: bytes) -> None:
    _client().put_object(**_where(path), Body=content)


@_request
def replace(path: str, old: bytes | None, new: bytes) -> bool:
    """False if the object holds something other than `old`, which is None for no object."""
    from botocore.exceptions import ClientError

    try:
        condition = {"IfNoneMatch": "*"}
        if old is not None:
            found = _client().get_object(**_where(path))
            if (content := found["Body"].read()) != old:
                return bool(content == new)
            condition = {"IfMatch": found["ETag"]}
        _client().put_object(**_where(path), Body=new, **condition)
    except ClientError as error:
        if _code(error) == "NotImplemented":
            write(path, new)
        elif _code(error) in _CONFLICT:
            # An earlier try may have got through, and only its answer been lost.
            return entry(path) is not None and read(path) == new
        else:
            raise
    return True


@_request
def upload(path: str, source: Path) -> None:
    with source.open("rb") as file:
        _client().upload_fileobj(file, **_where(path), Config=_transfer_config())


@_request
def download(path: str, target: Path) -> None:
    with target.open("wb") as file:
        _client().download_fileobj(**_where(path), Fileobj=file, Config=_transfer_config())


@_request
def entry(path: str) -> Entry | None:
    from botocore.exceptions import ClientError

    try:
        found = _client().head_object(**_where(path))
    except ClientError as error:
        if _code(error) in _MISSING:
            return None
        raise
    return found["ContentLength"], found["LastModified"].timestamp()


@_request
def entries(path: str) -> dict[str, Entry]:
    """Of every object below a path, by the rest of its name."""
    key = _where(path)["Key"]
    return {
        found["Key"].removeprefix(key and f"{key}/"): (
            found["Size"],
            found["LastModified"].timestamp(),
        )
        for page in _pages("list_objects_v2", path)
        for found in page.get("Contents", ())
        if not found["Key"].endswith("/")
    }


@_request
def delete(path: str) -> None:
    _client().delete_object(**_where(path))


@_request
def abort_uploads(path: str) -> None:
    """The parts of an upload that never ended are billed, and no listing of objects shows them."""
    for page in _pages("list_multipart_uploads", path):
        for found in page.get("Uploads", ()):
            _client().abort_multipart_upload(
                Bucket=_where(path)["Bucket"], Key=found["Key"], UploadId=found["UploadId"]
            )
