"""From named samples of speakers to their embeddings."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from dptsep.audio.finding import find_audio
from dptsep.audio.reader import Source
from dptsep.diarization.enrollment import MIN_SPEECH_SECONDS, EnrolledSpeaker
from dptsep.errors import DptsepError
from dptsep.outputs.names import check_speaker_name
from dptsep.separate.inputs import Input
from dptsep.separate.job import separate_decoded, summarize_speakers
from dptsep.separate.models import PipelineModels
from dptsep.separate.options import SeparationOptions
from dptsep.utils.files import StrPath

MIN_DOMINANT_FRACTION = 0.8  # of a sample's speech; a cough or an interjection may be another speaker's

Enrollment = Mapping[str, Source] | StrPath
"""Samples by name, or a directory of samples that are named after their speakers."""


def find_samples(path: Path) -> list[tuple[str, Path]]:
    """A sample, or those in a directory, each with its stem as the name."""
    if not (paths := find_audio(path) if path.is_dir() else [path]):
        raise DptsepError(f"{path}: holds no recordings")
    return [(sample.stem, sample) for sample in paths]


def list_samples(enrollment: Enrollment | None) -> Iterable[tuple[str, Source]]:
    if isinstance(enrollment, str | os.PathLike):
        return find_samples(Path(enrollment))
    return (enrollment or {}).items()


def enroll_speakers(
    models: PipelineModels, samples: Iterable[tuple[str, Source]]
) -> tuple[EnrolledSpeaker, ...]:
    speakers: dict[str, EnrolledSpeaker] = {}
    for name, source in samples:
        check_speaker_name(name)
        if name.casefold() in speakers:  # Some file systems ignore case.
            raise DptsepError(f"the speaker {name!r} is enrolled twice")
        speakers[name.casefold()] = _enroll_speaker(models, name, Input.from_source(source))
    return tuple(speakers.values())


def _enroll_speaker(models: PipelineModels, name: str, item: Input) -> EnrolledSpeaker:
    decoded = item.decode(salvage=False)
    with decoded.samples:
        result = separate_decoded(models, decoded, SeparationOptions())
    result.buffer.close()
    seconds = {speaker.label: speaker.speech_seconds for speaker in summarize_speakers(result)}
    if (total := sum(seconds.values())) < MIN_SPEECH_SECONDS:
        raise DptsepError(
            f"{item.name}: has {total:.1f} s of speech, but enrolling {name!r} needs {MIN_SPEECH_SECONDS:g} s"
        )
    label = max(seconds, key=seconds.__getitem__)
    if seconds[label] < MIN_DOMINANT_FRACTION * total:
        raise DptsepError(f"{item.name}: has {len(seconds)} voices, but enrolling {name!r} needs one alone")
    embedding = result.embeddings[result.speaker_labels.index(label)]
    return EnrolledSpeaker(name, tuple(embedding.tolist()), seconds[label])
