"""Sampling the speakers of a mixture."""

from collections import defaultdict
from itertools import accumulate
from random import Random

from dptsep.data.simulation.config import MixingConfig
from dptsep.data.simulation.store import AudioStore
from dptsep.errors import DptsepError


class SpeakerSampler:
    """A speaker's weight is the root of their duration: between equal speakers and equal seconds."""

    def __init__(self, store: AudioStore, config: MixingConfig, speaker_count: int) -> None:
        self.speaker_count, self.same_corpus = speaker_count, config.same_corpus
        self.corpora = [name.partition("-")[0] if "-" in name else "" for name in store.names]
        if unknown := sorted(config.corpus_weights.keys() - set(self.corpora)):
            raise DptsepError(f"data.mixing.corpus_weights: no speaker's name starts with '{unknown[0]}-'")
        weights: dict[str | None, dict[int, float]] = defaultdict(dict)
        for entry, (corpus, length) in enumerate(zip(self.corpora, store.lengths.tolist())):
            if weight := config.corpus_weights.get(corpus, 1) * length**0.5:
                weights[None][entry] = weights[corpus][entry] = weight
        if (found := len(weights[None])) < (needed := max(speaker_count, 2)):
            raise DptsepError(
                f"{needed} speakers are needed, but {found} have recordings that are not silent"
            )
        self.pools = {key: (list(pool), list(accumulate(pool.values()))) for key, pool in weights.items()}
        """Entries and cumulative weights, by corpus; under None, those of all corpora."""

    def __call__(self, rng: Random) -> list[int]:
        """Distinct entries of the store."""
        entries, weights = self.pools[None]
        chosen = rng.choices(entries, cum_weights=weights)
        corpus_pool = self.pools[self.corpora[chosen[0]]]
        if rng.random() < self.same_corpus and len(corpus_pool[0]) >= self.speaker_count:
            entries, weights = corpus_pool
        while len(chosen) < self.speaker_count:
            chosen += [entry for entry in rng.choices(entries, cum_weights=weights) if entry not in chosen]
        return chosen
