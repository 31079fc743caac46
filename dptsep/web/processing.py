"""What the server's worker does with one upload."""

from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from dptsep.audio.writer import Encoding, write_track
from dptsep.errors import DptsepError
from dptsep.separate.inputs import Input
from dptsep.separate.job import separate_decoded
from dptsep.separate.options import SeparationOptions
from dptsep.separate.separator import Separator
from dptsep.web.jobs import Job, JobCancelledError, Limits

if TYPE_CHECKING:
    from dptsep.transcription.transcriber import Transcriber

TRACK_ENCODING = Encoding("wav", "PCM_16")  # which every browser plays and every editor opens
SEPARATION_FRACTION = 0.4  # of the progress of a job that is also transcribed


class JobProcessor:
    def __init__(self, separator: Separator, asr_model: str, limits: Limits) -> None:
        self.separator, self.asr_model, self.limits = separator, asr_model, limits
        self.can_transcribe = find_spec("transformers") is not None

    @cached_property
    def transcriber(self) -> "Transcriber":
        """Loaded on first use, since that may be a download."""
        from dptsep.transcription.transcriber import Transcriber

        return Transcriber(self.asr_model, self.separator.backend.device)

    def __call__(self, job: Job) -> None:
        boundary = SEPARATION_FRACTION if job.transcribe else 1.0
        report_separation = partial(self._report_progress, job, 0.0, boundary)
        item = Input(job.upload_path, job.name, job.id)
        decoded = item.decode(False, job.directory, report_separation, self.limits.max_hours * 3600)
        with decoded.samples:
            options = SeparationOptions(speakers=job.speakers)
            result = separate_decoded(
                self.separator.models, decoded, options, job.directory, report_separation
            )
        with result.buffer:
            for index in range(len(result.speaker_labels)):
                write_track(
                    job.get_track_path(index), result.buffer, index, result.sample_rate, TRACK_ENCODING
                )
            job.warnings = result.warnings
            if job.transcribe:
                try:
                    report_transcription = partial(self._report_progress, job, boundary, 1.0)
                    job.transcript = self.transcriber.transcribe(result, job.language, report_transcription)
                except DptsepError as error:  # The tracks are still worth having.
                    job.warnings.append(f"no transcript: {error}")
        job.duration, job.speaker_labels, job.segments = (
            result.duration,
            result.speaker_labels,
            result.segments,
        )
        job.progress = 1.0

    @staticmethod
    def _report_progress(job: Job, first: float, last: float, done: float, total: float | None) -> None:
        if job.is_cancelled:
            raise JobCancelledError
        job.progress = max(job.progress, first + (last - first) * done / total) if total else job.progress
