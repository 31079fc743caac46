"""One recording, from its file to its transcript files."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from dptsep.outputs.names import get_sidecar_path
from dptsep.outputs.transcripts import TRANSCRIPT_FORMATS
from dptsep.separate.first_pass import Progress, ignore_progress
from dptsep.separate.inputs import Input
from dptsep.separate.job import JobResult, check_same_input, separate_decoded, summarize_speakers
from dptsep.separate.models import PipelineModels
from dptsep.separate.options import SeparationOptions
from dptsep.transcription.transcriber import Transcriber
from dptsep.utils.files import encode_text
from dptsep.utils.outputs import FileId, OutputSet


@dataclass(frozen=True)
class TranscriptOptions:
    formats: Sequence[str]
    language: str | None = None
    salvage: bool = False
    overwrite: bool = False
    skip_existing: bool = False


class FileTranscriber:
    """Transcribes inputs into `output_directory`. Threads can share it."""

    def __init__(
        self,
        models: PipelineModels,
        transcriber: Transcriber,
        output_directory: Path,
        options: SeparationOptions,
        transcript_options: TranscriptOptions,
        input_ids: Collection[FileId],
    ) -> None:
        self.models, self.transcriber, self.output_directory = models, transcriber, output_directory
        self.options, self.transcript_options, self.input_ids = options, transcript_options, input_ids
        self.provenance = {
            "models": [models.compute_fingerprint(), transcriber.whisper.fingerprint],
            "options": [asdict(options), transcript_options.language, sorted(transcript_options.formats)],
        }

    def transcribe(self, item: Input, report_progress: Progress = ignore_progress) -> JobResult:
        base, options = self.output_directory / item.stem, self.transcript_options
        paths = {name: get_sidecar_path(base, name) for name in options.formats}
        # Its name differs from that of the tracks' set, so both can be in one directory.
        overwrite = options.overwrite or options.skip_existing
        outputs = OutputSet(
            base.parent, f"transcript:{base.name}", overwrite=overwrite, input_ids=self.input_ids
        )
        outputs.check(paths.values())
        temporary_directory = next(filter(Path.is_dir, base.absolute().parents))
        decoded = item.decode(options.salvage, temporary_directory, report_progress)
        with decoded.samples:
            provenance = {"input": decoded.compute_fingerprint(), **self.provenance}
            if options.skip_existing:
                if outputs.is_current(provenance):
                    return JobResult(list(paths.values()))
                check_same_input(outputs, provenance)
            result = separate_decoded(
                self.models, decoded, self.options, temporary_directory, report_progress
            )
        with result.buffer:
            transcript = self.transcriber.transcribe(result, options.language, report_progress)
        with outputs.write(provenance) as staging:
            for name, path in paths.items():
                (staging / path.name).write_bytes(encode_text(TRANSCRIPT_FORMATS[name](transcript)))
        return JobResult(list(paths.values()), result.duration, result.warnings, summarize_speakers(result))
