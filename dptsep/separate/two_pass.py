"""The pipeline for a whole recording.

pass 1   downmix, resample -> windows -> separate -> activity, speaker vectors -> stores on disk
between  cluster the speakers, assign every frame
pass 2   stores -> route, overlap-add -> high band, resample -> SeparationResult
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from dptsep.audio.buffer import SampleBuffer
from dptsep.diarization.enrollment import compute_margins, match_exclusively
from dptsep.diarization.offline import Diarization, OfflineDiarizer
from dptsep.diarization.segments import Segment
from dptsep.outputs.names import get_speaker_label
from dptsep.separate.causal import CausalSeparator
from dptsep.separate.conversion import InputConverter, MixtureBlock, OutputConverter
from dptsep.separate.first_pass import Blocks, FirstPass
from dptsep.separate.isolated import use_isolated_channels
from dptsep.separate.options import SeparationOptions
from dptsep.separate.result import Separation, SeparationResult
from dptsep.separate.silence import separate_without_pauses
from dptsep.separate.store import DiskList
from dptsep.separate.windows import (
    Window,
    WindowJoiner,
    route_estimates,
    separate_window,
)

MIN_CONFIDENCE = 0.5


class TwoPassPipeline:
    """Separates the recording that `first_pass` reads."""

    def __init__(self, first_pass: FirstPass, options: SeparationOptions) -> None:
        self.first_pass, self.options = first_pass, options
        self.backend, self.layout, self.sample_rate = (
            first_pass.backend,
            first_pass.layout,
            first_pass.sample_rate,
        )

    def run(self) -> SeparationResult:
        self.options.check_model(self.backend.config)
        selections = self.options.select_channels(self.first_pass.recording.row_count)
        with self.first_pass.stores:
            if separation := use_isolated_channels(self.first_pass, self.options):
                separations = {"": separation}
            else:
                separations = {prefix: self._separate_mixture(rows) for prefix, rows in selections.items()}
            return self._name_speakers(self._collect(separations))

    def _name_speakers(self, result: SeparationResult) -> SeparationResult:
        enrolled, thresholds = self.options.enrolled, self.first_pass.models.embedding.config.thresholds
        margins = compute_margins(result.embeddings, result.speech_seconds, enrolled, thresholds)
        for row, index in match_exclusively(margins).items():
            result.speaker_labels[row] = enrolled[index].name
        return result

    def _separate_mixture(self, channels: list[int]) -> Separation:
        model = self.backend.config
        converter = InputConverter(model, self.sample_rate, len(channels))
        mixture_store: DiskList[MixtureBlock] = self.first_pass.create_store()
        estimate_store: DiskList[Window] = self.first_pass.create_store()

        def convert_input() -> Blocks:
            for block, is_final in self.first_pass.read_blocks(channels):
                mixture_store.append(mixture := converter.push(block, is_final))
                yield mixture.resampled, is_final

        if model.causal:  # Its own state keeps each speaker on one output, as in a stream.
            causal = CausalSeparator(self.backend)
            blocks = ((causal.push(block, is_final), is_final) for block, is_final in convert_input())
            diarizer = self.first_pass.analyze(
                blocks, (model.speakers,), np.asarray, model.speakers, estimate_store
            )
            diarization = diarizer.describe_estimates()
        else:
            estimate_sources = partial(separate_window, self.backend)
            if self.layout.max_pause_frames:
                estimate_sources = partial(
                    separate_without_pauses, estimate_sources, self.layout.frame_length
                )
            diarizer = self.first_pass.analyze(
                convert_input(), (), estimate_sources, model.speakers, estimate_store, self.options.enrolled
            )
            diarization = self._diarize(diarizer, estimate_store)
        blocks_of_tracks = self._synthesize(mixture_store, estimate_store, diarization)
        return Separation(diarization, blocks_of_tracks, _describe_uncertainty(diarization))

    def _diarize(self, diarizer: OfflineDiarizer, estimates: DiskList[Window]) -> Diarization:
        model = self.backend.config
        if model.raw_input and len(estimates) == 1 and self.options.speakers in (None, model.speakers):
            return diarizer.describe_estimates()  # A third-party model gives what its own toolkit gives.
        if self.options.speakers or model.speakers == 1:  # A model with one output only removes noise.
            return diarizer.diarize(self.options.speakers or 1)
        if not model.attractor:
            return diarizer.diarize(min_tracks=model.speakers)
        # This model silences the outputs that it does not use, so only those who speak get a track.
        output_counts = (int(window.signals.any(1).sum()) for window in estimates)
        diarization = diarizer.diarize(max(1, diarizer.count_speakers(), *output_counts))
        speakers = diarization.get_speaking_order()
        return diarization.select(speakers) if speakers else diarizer.diarize(1)

    def _synthesize(
        self, mixture_store: DiskList[MixtureBlock], estimates: Iterable[Window], diarization: Diarization
    ) -> Iterator[np.ndarray]:
        """The second pass."""
        track_count, mixtures = len(diarization.embeddings), iter(mixture_store)
        converter = OutputConverter(self.backend.model, self.sample_rate, track_count, self.options.residual)
        joiner = WindowJoiner(self.layout, track_count)
        for window, assignment in zip(estimates, diarization.assignments):
            tracks = joiner.push(route_estimates(window, assignment, track_count, self.layout.frame_length))
            while converter.resampled.length < tracks.shape[1]:
                converter.add_mixture(next(mixtures))
            yield converter.push(tracks, is_final=False)
        for mixture in mixtures:
            converter.add_mixture(mixture)
        yield converter.push(joiner.flush(), is_final=True)

    def _collect(self, separations: dict[str, Separation]) -> SeparationResult:
        """Run the second pass of each selection of channels, and stack their rows."""
        labels: list[str] = []
        segments: list[Segment] = []
        embeddings, confidences, warnings = [], [], []
        duration, padding = (
            self.first_pass.recording.length / self.sample_rate,
            (0, int(self.options.residual)),
        )
        for prefix, (diarization, _, messages) in separations.items():
            segments += [
                Segment(start, min(end, duration), len(labels) + speaker)
                for start, end, speaker in diarization.segments
            ]
            labels += self.options.get_labels(prefix, len(diarization.embeddings))
            embeddings.append(np.pad(diarization.embeddings, (padding, (0, 0))))
            confidences += np.pad(diarization.confidences, padding).tolist()
            warnings += [f"channel {prefix[1:-1]}: {message}" if prefix else message for message in messages]
        buffer = SampleBuffer(len(labels), self.first_pass.temporary_directory)
        for blocks in zip(*(separation.blocks for separation in separations.values())):
            buffer.append(np.concatenate(blocks))
        return SeparationResult(
            self.sample_rate,
            labels,
            sorted(segments),
            np.concatenate(embeddings),
            confidences,
            warnings,
            buffer,
        )


def _describe_uncertainty(diarization: Diarization) -> list[str]:
    uncertain = [
        index for index in diarization.get_speaking_order() if diarization.confidences[index] < MIN_CONFIDENCE
    ]
    if not uncertain:
        return []
    labels = ", ".join(map(get_speaker_label, sorted(uncertain)))
    return [f"the speakers could not be told apart reliably ({labels}); speech may be on the wrong track"]
