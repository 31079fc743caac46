"""One recording, from its file to its result files."""

import shutil
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dptsep.audio.buffer import SampleBuffer
from dptsep.audio.writer import Encoding, write_track
from dptsep.errors import DptsepError
from dptsep.outputs.labels import LABELS_SUFFIX, format_labels
from dptsep.outputs.names import find_tracks, get_sidecar_path, get_track_order, get_track_path
from dptsep.outputs.rttm import format_rttm
from dptsep.separate.first_pass import FirstPass, Progress, ignore_progress
from dptsep.separate.inputs import DecodedInput, Input
from dptsep.separate.models import PipelineModels
from dptsep.separate.options import SeparationOptions
from dptsep.separate.result import SeparationResult
from dptsep.separate.two_pass import TwoPassPipeline
from dptsep.utils.outputs import FileId, OutputSet, Provenance


@dataclass(frozen=True)
class FileOptions:
    rttm: bool = False
    format: str = "wav"
    subtype: str | None = None
    salvage: bool = False
    overwrite: bool = False
    skip_existing: bool = False
    render_report: Callable[[str, SampleBuffer, SeparationResult], str] | None = None
    labels: bool = False
    only: str | None = None
    """The enrolled speaker whose track alone is written."""


class SpeakerSummary(NamedTuple):
    label: str
    speech_seconds: float
    confidence: float


@dataclass(frozen=True)
class JobResult:
    paths: list[Path]
    """The tracks, then the files that describe them."""
    seconds: float | None = None
    """None if the earlier result was kept."""
    warnings: list[str] = field(default_factory=list)
    speakers: list[SpeakerSummary] = field(default_factory=list)


def separate_decoded(
    models: PipelineModels,
    decoded: DecodedInput,
    options: SeparationOptions,
    temporary_directory: Path | None = None,
    report_progress: Progress = ignore_progress,
) -> SeparationResult:
    """Errors and warnings name the input."""
    first_pass = FirstPass(models, decoded.samples, decoded.sample_rate, temporary_directory, report_progress)
    try:
        result = TwoPassPipeline(first_pass, options).run()
    except DptsepError as error:
        raise DptsepError(f"{decoded.name}: {error}") from None
    result.warnings = [*decoded.warnings, *(f"{decoded.name}: {warning}" for warning in result.warnings)]
    return result


class FileSeparator:
    """Separates inputs into `output_directory`. Threads can share it."""

    def __init__(
        self,
        models: PipelineModels,
        output_directory: Path,
        options: SeparationOptions,
        file_options: FileOptions,
        input_ids: Collection[FileId],
    ) -> None:
        """`input_ids` identify all inputs of the run, which are never overwritten."""
        self.models, self.output_directory, self.input_ids = models, output_directory, input_ids
        self.options, self.file_options = options, file_options
        self.encoding = Encoding(file_options.format, file_options.subtype)
        if file_options.only not in (None, *(speaker.name for speaker in options.enrolled)):
            raise DptsepError(f"only={file_options.only!r} is not the name of an enrolled speaker")
        self.model_fingerprint = models.compute_fingerprint()

    def separate(self, item: Input, report_progress: Progress = ignore_progress) -> JobResult:
        base, options = self.output_directory / item.stem, self.options
        if options.speakers is None and not self.models.backend.config.causal:
            options = replace(options, speakers=item.reference_count)
        if options.channel == "auto" and item.has_multichannel_references:
            options = replace(options, channel=1)
        # No directory is made until there is something to put in it.
        temporary_directory = next(filter(Path.is_dir, base.absolute().parents))
        decoded = item.decode(self.file_options.salvage, temporary_directory, report_progress)
        with decoded.samples:
            outputs = self._open_outputs(base, options, decoded)
            provenance = {
                "input": decoded.compute_fingerprint(),
                "models": self.model_fingerprint,
                "options": asdict(options),
                "encoding": [self.encoding.suffix, self.encoding.subtype, self.file_options.only],
            }
            if self.file_options.skip_existing and (paths := self._find_reusable(outputs, provenance, base)):
                return JobResult(paths)
            result = separate_decoded(self.models, decoded, options, temporary_directory, report_progress)
            with result.buffer:
                return self._write(result, decoded, base, outputs, provenance)

    def _get_sidecar_paths(self, base: Path) -> list[Path]:
        options = self.file_options
        is_requested = {"rttm": options.rttm, LABELS_SUFFIX: options.labels, "html": options.render_report}
        return [get_sidecar_path(base, suffix) for suffix in is_requested if is_requested[suffix]]

    def _open_outputs(self, base: Path, options: SeparationOptions, decoded: DecodedInput) -> OutputSet:
        """Raises before any work is done if a file that is sure to be written may not be replaced."""
        try:
            prefixes = options.select_channels(decoded.samples.row_count)
        except DptsepError as error:
            raise DptsepError(f"{decoded.name}: {error}") from None
        outputs = OutputSet(
            base.parent,
            base.name,
            overwrite=self.file_options.overwrite or self.file_options.skip_existing,
            input_ids=self.input_ids,
            find_legacy_files=lambda: find_tracks(base, prefixes),
        )
        if not self.file_options.skip_existing:
            labels = [
                label for prefix in prefixes for label in options.get_labels(prefix, options.speakers or 1)
            ] * (not options.enrolled)
            track_paths = [get_track_path(base, label, self.encoding.suffix) for label in labels]
            outputs.check([*track_paths, *self._get_sidecar_paths(base)])
        return outputs

    def _find_reusable(self, outputs: OutputSet, provenance: Provenance, base: Path) -> list[Path] | None:
        """The earlier result's files, if it is complete and current. Another input's result is an error."""
        paths, sidecar_paths = outputs.get_paths(), self._get_sidecar_paths(base)
        if outputs.is_current(provenance) and set(sidecar_paths) <= set(paths):
            track_paths = [path for path in paths if path.suffix == f".{self.encoding.suffix}"]
            return [*sorted(track_paths, key=get_track_order), *sidecar_paths]
        check_same_input(outputs, provenance)
        return None

    def _write(
        self,
        result: SeparationResult,
        decoded: DecodedInput,
        base: Path,
        outputs: OutputSet,
        provenance: Provenance,
    ) -> JobResult:
        labels, warnings = result.speaker_labels, list(result.warnings)
        rows = {label: row for row, label in enumerate(labels) if self.file_options.only in (None, label)}
        track_paths = [get_track_path(base, label, self.encoding.suffix) for label in rows]
        if not rows:
            warnings.append(f"{decoded.name}: no track, since {self.file_options.only!r} was not recognized")
        if (gain := self.encoding.get_gain(result.buffer.peak)) < 1:
            warnings.append(
                f"{decoded.name}: tracks lowered by {-20 * np.log10(gain):.1f} dB so that none clips"
            )
        texts = {}
        if self.file_options.rttm:
            texts["rttm"] = format_rttm(base.name, result.segments, labels)
        if self.file_options.labels:
            texts[LABELS_SUFFIX] = format_labels(result.segments, labels)
        if render_report := self.file_options.render_report:
            texts["html"] = render_report(base.name, decoded.samples, result)

        with outputs.write(provenance) as staging:
            if self.file_options.skip_existing and outputs.is_current(provenance):
                for path in set(outputs.get_paths()) - set(track_paths):  # Only a sidecar was missing.
                    shutil.copyfile(path, staging / path.name)
            for row, path in zip(rows.values(), track_paths):
                write_track(staging / path.name, result.buffer, row, result.sample_rate, self.encoding)
            for suffix, text in texts.items():
                get_sidecar_path(staging / base.name, suffix).write_text(text, "utf-8", "replace")
        paths = [*track_paths, *self._get_sidecar_paths(base)]
        return JobResult(paths, result.duration, warnings, summarize_speakers(result))


def check_same_input(outputs: OutputSet, provenance: Provenance) -> None:
    """Without `--overwrite`, an earlier result may be replaced only by one of the same input."""
    if (outputs.get_provenance() or {}).get("input") != provenance["input"]:
        for path in filter(Path.exists, outputs.get_paths()):
            raise DptsepError(
                f"{path}: already exists and is not known to be from this input; use --overwrite"
            )


def summarize_speakers(result: SeparationResult) -> list[SpeakerSummary]:
    return [
        SpeakerSummary(label, round(float(speech_seconds), 2), round(confidence, 2))
        for label, speech_seconds, confidence in zip(
            result.speaker_labels, result.speech_seconds, result.confidences
        )
        if speech_seconds
    ]
