"""`dptsep transcribe`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from dptsep.cli import batch
from dptsep.cli.common import (
    AllowCommands,
    AsrModel,
    Device,
    EmbeddingModel,
    Jobs,
    Model,
    Precision,
    Shard,
    keep_few_kernels,
)
from dptsep.errors import DptsepError
from dptsep.outputs.transcripts import TRANSCRIPT_FORMATS
from dptsep.transcription import DEFAULT_ASR_MODEL
from dptsep.utils.shards import select_shard


def transcribe(
    inputs: batch.Inputs,
    out: Annotated[Path, Option("--out", "-o", help="The directory for the transcripts.")] = Path(
        "separated"
    ),
    format: Annotated[str, Option(help="Any of srt, vtt, json and txt, with commas.")] = "srt,vtt,json,txt",
    language: Annotated[str | None, Option(help="Such as en. By default it is detected.")] = None,
    asr_model: AsrModel = DEFAULT_ASR_MODEL,
    model: Model = "base",
    embedding_model: EmbeddingModel = None,
    speakers: batch.Speakers = None,
    enroll: batch.Enroll = None,
    channel: batch.Channel = "auto",
    salvage: batch.Salvage = False,
    overwrite: batch.Overwrite = False,
    skip_existing: batch.SkipExisting = False,
    jobs: Jobs = None,
    shard: Shard = None,
    as_json: batch.AsJson = False,
    device: Device = "auto",
    precision: Precision = "auto",
    allow_commands: AllowCommands = False,
) -> None:
    """Transcribe each speaker, overlapping speech included: OUT/<name>.srt, ..."""
    from dptsep.separate.enrollment import enroll_speakers
    from dptsep.separate.inputs import collect_inputs, get_input_ids
    from dptsep.separate.options import SeparationOptions
    from dptsep.separate.separator import Separator
    from dptsep.transcription.job import FileTranscriber, TranscriptOptions
    from dptsep.transcription.transcriber import Transcriber

    batch.check_overwrite_options(overwrite, skip_existing)
    formats = list(dict.fromkeys(name.strip().lower() for name in format.split(",")))
    if unknown := [name for name in formats if name not in TRANSCRIPT_FORMATS]:
        raise DptsepError(f"unknown format {unknown[0]!r}; choose from {', '.join(TRANSCRIPT_FORMATS)}")
    options, items = (
        SeparationOptions(batch.parse_channel(channel), speakers),
        collect_inputs(inputs, allow_commands),
    )
    selected = select_shard(items, shard)
    keep_few_kernels()
    models = Separator.from_pretrained(model, device, precision, embedding_model=embedding_model).models
    options = replace(options, enrolled=enroll_speakers(models, batch.parse_enrollment(enroll)))
    transcriber = Transcriber(asr_model, models.backend.device)
    language = language and transcriber.whisper.parse_language(language)
    transcript_options = TranscriptOptions(formats, language, salvage, overwrite, skip_existing)
    worker = FileTranscriber(models, transcriber, out, options, transcript_options, get_input_ids(items))
    batch.run_batch(worker.transcribe, selected, jobs or models.backend.job_count, as_json, "transcribed")
