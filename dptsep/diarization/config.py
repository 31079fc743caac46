"""The thresholds of diarization. Those that depend on the embedding are stored with its model."""

from dataclasses import dataclass

Ramp = tuple[float, float]
"""A soft threshold: the gate is 0 at the first value and 1 at the second."""


@dataclass(frozen=True)
class ActivityConfig:
    share_db: Ramp = (-16, -8)
    """An estimate's power over that of all estimates. Less is leakage."""
    above_noise_db: Ramp = (3, 8)
    """The power of all estimates over its minimum in the window. Less is stationary noise."""
    max_noise_db: float = -20
    """The most that is taken for noise, relative to the maximum in the window."""
    below_peak_db: Ramp = (-36, -26)
    """An estimate's power over its local peak. Less is a breath or reverberation."""
    below_speech_db: Ramp = (-44, -36)
    """An estimate's local peak over the recording's speech power. Less is crosstalk."""
    context_probability: Ramp = (0.6, 0.8)
    local_probability: Ramp = (0.1, 0.3)
    """The mean speech probability over `context_frames`, and over `smoothing_frames`."""
    context_frames: int = 37
    smoothing_frames: int = 5
    peak_frames: int = 31
    max_pause_seconds: float = 0.75
    """A longer pause ends a segment."""
    min_speech_seconds: float = 0.25


@dataclass(frozen=True)
class ClusteringConfig:
    segment_frames: int = 38
    """The longest span with one embedding, unless `min_overlap_fraction` of it is overlapped."""
    max_pause_frames: int = 8
    """A longer pause ends a span."""
    min_overlap_fraction: float = 1 / 3
    min_segment_seconds: float = 0.2
    min_speaker_seconds: float = 3.0
    min_speaker_fraction: float = 0.02
    """A cluster with less speech than either of these is an outlier, not a speaker."""
    max_outlier_seconds: float = 8.0
    max_outlier_fraction: float = 0.2
    """A cluster with more speech than either of these is a speaker nevertheless."""
    concurrent_support_weight: float = 2.0
    """The extra weight, in those limits, of speech during another cluster's."""
    concurrency_weight: float = 2.0
    """Two clusters lose this much of their similarity, times the fraction of time that both are active."""
    max_correlation: Ramp = (0.8, 0.4)
    """Two estimates that correlate more are parts of one voice, and so are not concurrent speakers."""
    max_self_concurrency: float = 0.1
    """A speaker who is two independent estimates for a larger fraction of the time is reported."""
    iteration_count: int = 3
    """Rounds of merging clusters and then reassigning the spans."""
    max_initial_clusters: int = 128
    max_speakers: int = 20


@dataclass(frozen=True)
class AssignmentConfig:
    """Costs are in units of one frame of speech with a cosine similarity of 1."""

    silent_switch_cost: float = 0.5
    speech_switch_cost: float = 6.0
    silent_merge_cost: float = 0.002
    speech_merge_cost: float = 0.1
    """Per frame, for giving two active estimates to one speaker."""
    unknown_merge_cost: float = 1.0
    """The same while a speaker who is known to exist has no centroid."""
    same_voice_score: float = 0.3
    same_voice_correlation: Ramp = (0.15, 0.5)
    """Taken off `speech_merge_cost` for two estimates that correlate, as the parts of one voice do."""
    overlap_weight: float = 0.5
    """The score for giving a signal to the speaker who had it in the previous window."""
    max_candidates: int = 4
    """The speakers that are considered in one window."""
    max_states: int = 400
    refinement_count: int = 1
    """How often centroids are estimated again from the assigned frames."""


@dataclass(frozen=True)
class DiarizationConfig:
    activity: ActivityConfig = ActivityConfig()
    clustering: ClusteringConfig = ClusteringConfig()
    assignment: AssignmentConfig = AssignmentConfig()
