"""Receiving one multipart upload, within limits on its size and on its pauses."""

import asyncio
import shutil
from pathlib import PureWindowsPath

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

from dptsep.diarization.config import ClusteringConfig
from dptsep.web.jobs import Job

IDLE_TIMEOUT_SECONDS = 60


class UploadOptions(BaseModel):
    speakers: int | None = Field(
        None, ge=1, le=ClusteringConfig.max_speakers, description="Counted by default."
    )
    transcribe: bool = Field(False, description="Also transcribe each speaker.")
    language: str | None = Field(None, max_length=40, description="Of the transcript; detected by default.")


def build_form_schema() -> dict[str, object]:
    """For OpenAPI. The route parses the form itself, so that it can refuse one before reading it."""
    properties = {"file": {"type": "string", "format": "binary", "description": "Audio or video."}}
    schema = {
        "type": "object",
        "required": ["file"],
        "properties": properties | UploadOptions.model_json_schema()["properties"],
    }
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


async def receive_upload(request: Request, job: Job, max_bytes: int) -> None:
    """Store the form's file and options in `job`."""
    too_large = HTTPException(413, f"the upload is larger than the limit of {max_bytes / 2**20:g} MiB")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    received_bytes = 0

    async def receive_within_limits() -> Message:
        nonlocal received_bytes
        message = await asyncio.wait_for(request.receive(), IDLE_TIMEOUT_SECONDS)
        if (received_bytes := received_bytes + len(message.get("body", b""))) > max_bytes:
            raise too_large
        return message

    try:
        async with Request(request.scope, receive_within_limits).form(max_files=1, max_fields=8) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise HTTPException(422, "the multipart field 'file' is missing")
            options = UploadOptions.model_validate({key: value for key, value in form.items() if value != ""})
            with job.upload_path.open("wb") as target:
                await run_in_threadpool(shutil.copyfileobj, file.file, target)
    except ValidationError as error:
        raise HTTPException(422, "{loc[0]}: {msg}".format_map(error.errors()[0])) from None
    except (ClientDisconnect, TimeoutError):
        raise HTTPException(408, "the upload was interrupted") from None
    job.name = PureWindowsPath(file.filename or "").name[:200] or job.name
    job.speakers, job.transcribe, job.language = options.speakers, options.transcribe, options.language
