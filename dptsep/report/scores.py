"""The page of `dptsep score --report`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dptsep.diarization.segments import PowerSegmenter
from dptsep.report import media
from dptsep.report.pages import EXCERPT_SECONDS, render
from dptsep.scoring import tables
from dptsep.scoring.corpus import Case
from dptsep.scoring.metrics import METRICS, ScoreTable, list_metrics
from dptsep.scoring.signals import assign_tracks
from dptsep.scoring.statistics import Summary

CASE_COUNT = 3  # of the best, and of the worst
BIN_COUNT = 20
HISTOGRAM_METRICS = ("si_snri", "pesq", "stoi", "on_track", "der", "cpwer")


def _build_scored_case(case: Case) -> dict[str, Any]:
    assert case.reference.read_signals
    mixture, sources, sample_rate = case.reference.read_signals()
    tracks = case.hypothesis.read_tracks(len(mixture), sample_rate)
    signals = {"mixture": mixture} | {f"s{index + 1}": track for index, track in enumerate(tracks)}
    track_indices = assign_tracks(tracks, sources)
    for index in sorted(track_indices, key=track_indices.__getitem__):
        signals[f"reference for s{track_indices[index] + 1}"] = sources[index]
    segmenter = PowerSegmenter(len(tracks), sample_rate)
    segmenter.push(tracks, mixture)
    samples = np.stack([signal[: EXCERPT_SECONDS * sample_rate] for signal in signals.values()])
    samples *= 0.9 / max(np.abs(samples).max(initial=0), 1e-9)
    sounds = [media.encode_sound([signal], sample_rate) for signal in samples]
    lanes: dict[str, list[tuple[float, float]]] = {}
    for start, end, speaker in segmenter.get_segments():
        lanes.setdefault(f"s{speaker + 1}", []).append((start, end))
    return {
        "name": case.reference.id,
        "seconds": len(mixture) / sample_rate,
        "shown": samples.shape[1] / sample_rate,
        "top": min(sample_rate // 2, 8000) / 1000,
        "players": list(zip(signals, sounds, media.spectrograms(samples, sample_rate))),
        "lanes": sorted(lanes.items()),
    }


def render_scores_page(title: str, cases: Sequence[Case], table: ScoreTable, summary: Summary) -> str:
    histograms = {}
    for name in HISTOGRAM_METRICS:
        if values := [row.values[name] for row in table.values() if name in row.values]:
            histograms[name] = [part.tolist() for part in np.histogram(values, BIN_COUNT)]
    si_snris = {key: row.values["si_snri"] for key, row in table.items() if "si_snri" in row.values}
    ranked = [case for case in cases if case.reference.id in si_snris]
    ranked.sort(key=lambda case: -si_snris[case.reference.id])
    best = ranked[: min(CASE_COUNT, -(-len(ranked) // 2))]
    groups = {"Best": best, "Worst": ranked[len(best) :][::-1][:CASE_COUNT]}
    recordings = tables.tabulate_recordings(table)
    header = [f"{len(table)} utterances", *recordings[0][1:]]
    return render(
        "scores.html",
        title=title,
        metrics=METRICS,
        summary=list(zip(header, *tables.tabulate_summary(summary, list_metrics(table)))),
        unscored=tables.describe_unscored(table),
        histograms=histograms,
        si_snris=si_snris,
        cases={label: list(map(_build_scored_case, group)) for label, group in groups.items()},
        recordings=recordings,
    )
