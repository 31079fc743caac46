"""The server's jobs: a bounded queue, one worker, and files that are deleted again."""

import logging
import secrets
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dptsep.diarization.segments import Segment
from dptsep.errors import DptsepError
from dptsep.outputs.transcripts import Transcript

Status = Literal["queued", "running", "done", "failed"]


@dataclass(frozen=True)
class Limits:
    max_upload_bytes: int = 2**30
    max_hours: float = 4.0
    """Of a recording, since a small file can decode to a very large one."""
    max_pending_jobs: int = 8
    """Being uploaded, queued or running."""
    max_finished_jobs: int = 20
    retention_seconds: float = 3600.0


class QueueFullError(Exception):
    """As many jobs are pending as the limit allows."""


class JobCancelledError(Exception):
    """Raised in the worker, to stop a job that was deleted."""


@dataclass(eq=False)
class Job:
    id: str
    directory: Path
    name: str = "recording"
    speakers: int | None = None
    transcribe: bool = False
    language: str | None = None

    status: Status = "queued"
    progress: float = 0.0
    error: str | None = None
    is_cancelled: bool = False
    finish_time: float | None = None

    duration: float | None = None
    speaker_labels: list[str] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    transcript: Transcript | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def upload_path(self) -> Path:
        return self.directory / "upload"

    def get_track_path(self, index: int) -> Path:
        return self.directory / f"{index}.wav"

    def rename_speakers(self, names: dict[str, str]) -> None:
        """`names` maps current labels to new ones."""
        labels = [names.get(label, label) for label in self.speaker_labels]
        if unknown := names.keys() - set(self.speaker_labels):
            raise DptsepError(f"there is no speaker {min(unknown)!r}")
        if len({"_".join(label.split()) for label in labels}) < len(labels):
            raise DptsepError("two speakers cannot have the same name")
        self.speaker_labels = labels
        if self.transcript:
            rows = [
                row._replace(speaker=names.get(row.speaker, row.speaker)) for row in self.transcript.segments
            ]
            self.transcript = self.transcript._replace(segments=rows)


class JobQueue:
    def __init__(self, directory: Path, limits: Limits, process: Callable[[Job], None]) -> None:
        self.directory, self.limits, self.process = directory, limits, process
        self.jobs: dict[str, Job] = {}
        self.lock, self.worker = threading.RLock(), ThreadPoolExecutor(1, "job")

    def reserve(self) -> Job:
        """A job that counts against the limit from before its upload. Submit or delete it."""
        with self.lock:
            if sum(job.finish_time is None for job in self.jobs.values()) >= self.limits.max_pending_jobs:
                raise QueueFullError
            job_id = secrets.token_urlsafe(12)
            job = self.jobs[job_id] = Job(job_id, self.directory / job_id)
            job.directory.mkdir()
            return job

    def submit(self, job: Job) -> None:
        self.worker.submit(self._run, job)

    def delete(self, job: Job) -> None:
        """The files of a running job go when it has stopped."""
        with self.lock:
            job.is_cancelled = True
            self.jobs.pop(job.id, None)
            if job.status != "running":
                shutil.rmtree(job.directory, ignore_errors=True)

    def delete_expired(self) -> None:
        with self.lock:
            finished = [(job, job.finish_time) for job in self.jobs.values() if job.finish_time is not None]
            for newer_count, (job, finish_time) in enumerate(reversed(finished)):
                is_old = time.monotonic() - finish_time > self.limits.retention_seconds
                if is_old or newer_count >= self.limits.max_finished_jobs:
                    self.delete(job)

    def close(self) -> None:
        for job in list(self.jobs.values()):
            self.delete(job)
        self.worker.shutdown()

    def _run(self, job: Job) -> None:
        with self.lock:
            if job.is_cancelled:
                return
            job.status = "running"
        try:
            self.process(job)
        except JobCancelledError:
            pass
        except DptsepError as error:
            job.error = str(error)
        except OSError as error:  # Its text would name the server's paths.
            job.error = error.strerror or "input/output error"
        except Exception:
            logging.getLogger(__name__).exception("job %s failed", job.id)
            job.error = "internal error; see the server's log"
        job.upload_path.unlink(missing_ok=True)
        with self.lock:
            job.status, job.finish_time = "failed" if job.error else "done", time.monotonic()
            if job.is_cancelled or job.error:
                shutil.rmtree(job.directory, ignore_errors=True)
            self.delete_expired()
