"""A causal model on a stream: each hop is computed once, and the state is carried along."""

from itertools import pairwise

import numpy as np

from dptsep.audio.blocks import Queue, fit_length
from dptsep.backends import Backend
from dptsep.models.state import State

MAX_HOPS_PER_STEP = 128


class CausalSeparator:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.coder = backend, backend.model.coder
        self.latency = (self.coder.hop + self.coder.delay) / backend.config.sample_rate
        self.state: State = {}
        self.queue = Queue()
        self.samples_to_skip = self.coder.delay
        # After this many silent hops, the decoder has emitted all of the sound before them.
        self.drain_hops = 2 * -(-self.coder.delay // self.coder.hop) + 1
        self.silent_hops = self.drain_hops

    def push(self, block: np.ndarray, is_final: bool) -> np.ndarray:
        """(time,) -> (speakers, n)"""
        mixture = self.queue.regroup(block, self.coder.hop, is_final)
        length = len(mixture) + (self.coder.delay if is_final else 0)
        if is_final:
            mixture = fit_length(mixture, len(mixture) + self.coder.padding(len(mixture)))
        hops = mixture.reshape(-1, self.coder.hop)
        tracks = np.zeros((self.backend.config.speakers, *hops.shape), np.float32)
        indices = self._select_hops(hops)
        for start, stop in pairwise([*range(0, len(indices), MAX_HOPS_PER_STEP), len(indices)]):
            step = indices[start:stop]
            tracks[:, step] = self.backend.step(hops[step].reshape(1, -1), self.state).reshape(
                len(tracks), len(step), -1
            )
        skipped = min(self.samples_to_skip, len(mixture))
        self.samples_to_skip -= skipped
        return tracks.reshape(len(tracks), -1)[:, skipped:length]

    def _select_hops(self, hops: np.ndarray) -> list[int]:
        """The hops for the network. Digital silence is left out, since it degrades the state."""
        indices = []
        for index, has_sound in enumerate(hops.any(1).tolist()):
            self.silent_hops = 0 if has_sound else self.silent_hops + 1
            if self.silent_hops <= self.drain_hops:
                indices.append(index)
        return indices
