"""`dptsep separate`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from dptsep.cli import batch
from dptsep.cli.common import (
    AllowCommands,
    Device,
    EmbeddingModel,
    Jobs,
    Model,
    Precision,
    Shard,
    Task,
    keep_few_kernels,
)
from dptsep.errors import needs_extra
from dptsep.utils.shards import select_shard


def separate(
    inputs: batch.Inputs,
    out: Annotated[Path, Option("--out", "-o", help="The directory for the tracks.")] = Path("separated"),
    model: Model = "base",
    embedding_model: EmbeddingModel = None,
    task: Task = None,
    speakers: batch.Speakers = None,
    enroll: batch.Enroll = None,
    only: Annotated[str | None, Option(help="Write only this enrolled speaker's track.")] = None,
    channel: batch.Channel = "auto",
    format: Annotated[str, Option(help="wav, flac, mp3 or opus.")] = "wav",
    subtype: Annotated[
        str | None, Option(help="Such as PCM_16. By default FLOAT, and PCM_24 in FLAC.")
    ] = None,
    residual: Annotated[bool, Option("--residual", help="Also write what went to no speaker.")] = False,
    rttm: Annotated[bool, Option("--rttm", help="Also write who spoke when.")] = False,
    labels: Annotated[bool, Option("--labels", help="Also write that as labels for Audacity.")] = False,
    report: Annotated[
        bool, Option("--report", help="Also write a page that plays the tracks on a timeline.")
    ] = False,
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
    """Split recordings into one track per speaker: OUT/<name>_s1.wav, OUT/<name>_s2.wav."""
    from dptsep.audio.writer import Encoding
    from dptsep.separate.enrollment import enroll_speakers
    from dptsep.separate.inputs import collect_inputs, get_input_ids
    from dptsep.separate.job import FileOptions, FileSeparator
    from dptsep.separate.options import SeparationOptions
    from dptsep.separate.separator import Separator

    batch.check_overwrite_options(overwrite, skip_existing)
    Encoding(format, subtype)  # An error here is reported once, not for every file.
    options = SeparationOptions(batch.parse_channel(channel), speakers, residual)
    render_report = None
    if report:
        with needs_extra("report"):
            from dptsep.report.recording import render_recording_page
        render_report = render_recording_page
    file_options = FileOptions(
        rttm, format, subtype, salvage, overwrite, skip_existing, render_report, labels, only
    )
    items = collect_inputs(inputs, allow_commands)
    selected = select_shard(items, shard)
    keep_few_kernels()
    models = Separator.from_pretrained(model, device, precision, task, embedding_model).models
    options = replace(options, enrolled=enroll_speakers(models, batch.parse_enrollment(enroll)))
    separator = FileSeparator(models, out, options, file_options, get_input_ids(items))

    batch.run_batch(separator.separate, selected, jobs or models.backend.job_count, as_json, "separated")
