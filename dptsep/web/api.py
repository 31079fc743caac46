"""The routes under `/v1`."""

from pathlib import PurePath
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, StringConstraints

from dptsep.errors import DptsepError
from dptsep.outputs.labels import LABELS_SUFFIX, format_labels
from dptsep.outputs.rttm import format_rttm
from dptsep.outputs.transcripts import TRANSCRIPT_FORMATS
from dptsep.web.jobs import Job, JobQueue, QueueFullError, Status
from dptsep.web.upload import build_form_schema, receive_upload

router = APIRouter(prefix="/v1")

SpeakerName = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^[^\p{C}\p{Zl}\p{Zp}]{1,64}$")
]


class CreatedJob(BaseModel):
    id: str


class TimedSpeech(BaseModel):
    start: float
    end: float
    speaker: str


class TimedText(TimedSpeech):
    text: str


class Track(BaseModel):
    speaker: str
    url: str


class JobState(BaseModel):
    id: str
    name: str
    status: Status
    progress: float
    error: str | None
    warnings: list[str] = []
    duration: float | None = None
    segments: list[TimedSpeech] = []
    tracks: list[Track] = []
    transcript: list[TimedText] | None = None
    downloads: dict[str, str] = {}


async def get_queue(request: Request) -> JobQueue:
    return request.app.state.queue


Queue = Annotated[JobQueue, Depends(get_queue)]


async def find_job(job_id: str, queue: Queue) -> Job:
    if (job := queue.jobs.get(job_id)) is None:
        raise HTTPException(404, "there is no such job; it may have expired")
    return job


async def find_done_job(job: Annotated[Job, Depends(find_job)]) -> Job:
    if job.status != "done":
        raise HTTPException(409, f"the job's status is {job.status}")
    return job


AnyJob = Annotated[Job, Depends(find_job)]
DoneJob = Annotated[Job, Depends(find_done_job)]


@router.post("/jobs", status_code=202, openapi_extra=build_form_schema())
async def create_job(request: Request, queue: Queue) -> CreatedJob:
    """Upload a recording. The status is 413 if it is too large, and 503 if the queue is full."""
    try:
        job = queue.reserve()
    except QueueFullError:
        raise HTTPException(503, "the queue is full; try again later", {"Retry-After": "10"}) from None
    try:
        await receive_upload(request, job, queue.limits.max_upload_bytes)
    except BaseException:
        queue.delete(job)
        raise
    queue.submit(job)
    return CreatedJob(id=job.id)


@router.get("/jobs/{job_id}")
async def get_job(job: AnyJob) -> JobState:
    """The status and the progress from 0 to 1; once it is done, who spoke when and the results' paths."""
    state = JobState(id=job.id, name=job.name, status=job.status, progress=job.progress, error=job.error)
    if state.status == "done":
        path, labels = f"/v1/jobs/{job.id}", job.speaker_labels
        state.warnings, state.duration = job.warnings, job.duration
        state.segments = [
            TimedSpeech(start=round(start, 3), end=round(end, 3), speaker=labels[speaker])
            for start, end, speaker in job.segments
        ]
        state.tracks = [Track(speaker=label, url=f"{path}/tracks/{k}") for k, label in enumerate(labels, 1)]
        formats = ["rttm", "labels", *(TRANSCRIPT_FORMATS if job.transcript else ())]
        state.downloads = {name: f"{path}/downloads/{name}" for name in formats}
        if job.transcript:
            state.transcript = [TimedText(**row._asdict()) for row in job.transcript.segments]
    return state


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(job: AnyJob, queue: Queue) -> None:
    """Cancel the job if it has not finished, and delete its files."""
    queue.delete(job)


@router.patch("/jobs/{job_id}/speakers")
async def rename_speakers(job: DoneJob, names: dict[str, SpeakerName]) -> JobState:
    """Rename speakers in every result. The JSON body maps current names to new ones."""
    try:
        job.rename_speakers(names)
    except DptsepError as error:
        raise HTTPException(422, str(error)) from None
    return await get_job(job)


@router.get("/jobs/{job_id}/tracks/{number}", response_class=FileResponse)
async def get_track(job: DoneJob, number: int) -> Response:
    """A speaker's track as 16-bit WAV. Tracks are numbered from 1."""
    if not 1 <= number <= len(job.speaker_labels):
        raise HTTPException(404, f"there is no track {number}")
    headers = build_download_headers(job, f"_{job.speaker_labels[number - 1]}.wav")
    return FileResponse(job.get_track_path(number - 1), headers=headers, media_type="audio/wav")


@router.get("/jobs/{job_id}/downloads/{format}", response_class=Response)
async def get_download(
    job: DoneJob, format: Literal["rttm", "labels", "srt", "vtt", "json", "txt"]
) -> Response:
    """Who spoke when, as RTTM or as Audacity labels, or the transcript."""
    if format == "rttm":
        text = format_rttm(PurePath(job.name).stem, job.segments, job.speaker_labels)
    elif format == "labels":
        text = format_labels(job.segments, job.speaker_labels)
    elif job.transcript:
        text = TRANSCRIPT_FORMATS[format](job.transcript)
    else:
        raise HTTPException(404, "this job has no transcript")
    suffix = f".{LABELS_SUFFIX if format == 'labels' else format}"
    return Response(text, headers=build_download_headers(job, suffix), media_type="text/plain")


def build_download_headers(job: Job, suffix: str) -> dict[str, str]:
    name = quote((PurePath(job.name).stem + suffix).replace("/", "_"), safe="", errors="replace")
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{name}", "Cache-Control": "no-cache"}
