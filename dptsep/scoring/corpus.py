"""Scoring each recording's hypothesis against its references."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dptsep.errors import DptsepError
from dptsep.scoring.annotations import list_speakers
from dptsep.scoring.error_rates import DER_METRICS, compute_cpwer, compute_der
from dptsep.scoring.hypotheses import Hypothesis, find_hypotheses
from dptsep.scoring.metrics import Scores, ScoreTable, list_metrics
from dptsep.scoring.references import Reference, find_references, list_reference_files
from dptsep.scoring.signals import SIGNAL_METRICS, score_signals
from dptsep.scoring.systems import read_score_table
from dptsep.utils.parallel import parallel_map

MAX_PLAUSIBLE_SI_SNR = 70  # dB


class Case(NamedTuple):
    reference: Reference
    hypothesis: Hypothesis

    @property
    def has_signals(self) -> bool:
        return bool(self.reference.read_signals and self.hypothesis.track_paths)

    @property
    def has_turns(self) -> bool:
        is_detectable = self.hypothesis.turns is not None or bool(self.hypothesis.track_paths)
        return self.reference.turns is not None and is_detectable

    @property
    def has_transcripts(self) -> bool:
        return self.reference.transcript is not None and self.hypothesis.transcript is not None


def find_cases(
    location: Path, output: Path, pattern: str | None = None, allow_commands: bool = False
) -> list[Case]:
    """Pair the references at `location` with `output`. Missing output is an error before any scoring."""
    paths = list_reference_files(location, output)
    references = find_references(location, paths, allow_commands)
    cases = list(map(Case, references, find_hypotheses(references, output, pattern, excluded=paths)))
    if not any(case.has_signals or case.has_turns or case.has_transcripts for case in cases):
        expected = "RTTM, tracks or transcript"
        raise DptsepError(f"{output}: has no {expected} for recording {references[0].id!r}")
    return cases


def describe_unused_references(cases: Sequence[Case]) -> Iterator[str]:
    """A warning for each kind of reference to which the output has no counterpart."""
    if any(case.reference.read_signals for case in cases) and not any(case.has_signals for case in cases):
        yield "no signal metrics: the output has no tracks; --pattern takes other file names"
    if any(case.reference.turns for case in cases) and not any(case.has_turns for case in cases):
        yield "no DER: the output has no RTTM and no tracks"
    if any(case.has_turns and case.hypothesis.turns is None for case in cases):
        yield "the output has no RTTM (dptsep separate --rttm), so DER is from the power of the tracks"
    if any(case.reference.transcript for case in cases) and not any(case.has_transcripts for case in cases):
        yield "no cpWER: the output has no transcripts"


def describe_copied_channels(table: ScoreTable) -> Iterator[str]:
    """A warning if tracks are too good to have been separated from a mixture."""
    if count := sum(row.values.get("si_snr", 0) > MAX_PLAUSIBLE_SI_SNR for row in table.values()):
        yield (
            f"for {count} of {len(table)} recordings the tracks equal the references; "
            "to test a model on two-channel recordings, separate them with --channel mix"
        )


def score_case(case: Case) -> Scores:
    reference, hypothesis = case
    scores = Scores()
    expected_count = actual_count = None
    if reference.read_signals and hypothesis.track_paths:
        with scores.catch_undefined(*SIGNAL_METRICS):
            mixture, sources, sample_rate = reference.read_signals()
            tracks = hypothesis.read_tracks(len(mixture), sample_rate)
            scores = score_signals(tracks, sources, mixture, sample_rate, reference.turns or ())
            expected_count, actual_count = int(sources.any(1).sum()), int(tracks.any(1).sum())
    if reference.transcript is not None and hypothesis.transcript is not None:
        with scores.catch_undefined("cpwer"):
            scores.values |= compute_cpwer(hypothesis.transcript, reference.transcript)
    turns = hypothesis.turns
    if reference.turns is not None and case.has_turns:
        turns = hypothesis.detect_turns()
        with scores.catch_undefined(*DER_METRICS):
            scores.values |= compute_der(turns, reference.turns, reference.regions)
    if (segments := reference.turns or reference.transcript) is not None:
        expected_count = len(list_speakers(segments))
    if (segments := hypothesis.transcript if turns is None else turns) is not None:
        actual_count = len(list_speakers(segments))
    if expected_count is not None and actual_count is not None:
        scores.values["speaker_count_error"] = abs(actual_count - expected_count)
    return scores


def score_cases(cases: Sequence[Case], jobs: int | None = None) -> ScoreTable:
    """A metric that applies to some recordings counts as unscored for the others."""
    rows = parallel_map("scoring", score_case, cases, jobs)
    return _mark_unscored({case.reference.id: row for case, row in zip(cases, rows, strict=True)})


def merge_scores(cases: Sequence[Case], paths: Sequence[Path]) -> ScoreTable:
    """The rows of the shards' CSV files, which must cover each case exactly once."""
    rows: ScoreTable = {}
    expected_ids = [case.reference.id for case in cases]
    for path in paths:
        shard = read_score_table(path, allow_empty=True)
        if surplus := shard.keys() - (set(expected_ids) - rows.keys()):
            raise DptsepError(f"{path}: {min(surplus)!r} is in another shard too, or not in the references")
        rows |= shard
    if missing := [key for key in expected_ids if key not in rows]:
        raise DptsepError(f"no shard has {missing[0]!r}; give --merge once for each shard")
    return _mark_unscored({key: rows[key] for key in expected_ids})


def _mark_unscored(table: ScoreTable) -> ScoreTable:
    for name in list_metrics(table):
        for row in table.values():
            if name not in row.values:
                row.unscored.setdefault(name, "no reference of this kind")
    return table
