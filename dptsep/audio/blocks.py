"""Regrouping a stream's samples, so that what is computed does not depend on how they arrive."""

import numpy as np


class Queue:
    """First in, first out, along the last axis."""

    def __init__(self, *shape: int) -> None:
        self.parts = [np.zeros((*shape, 0), np.float32)]
        self.length = 0

    def put(self, samples: np.ndarray) -> None:
        if samples.shape[-1]:
            self.parts.append(samples)
            self.length += samples.shape[-1]

    def peek(self) -> np.ndarray:
        if len(self.parts) > 1:
            self.parts = [np.concatenate(self.parts, -1)]
        return self.parts[0]

    def take(self, count: int) -> np.ndarray:
        if not count:
            return self.parts[0][..., :0]
        taken, rest = self.peek()[..., :count], self.peek()[..., count:]
        self.parts, self.length = [rest], rest.shape[-1]
        return taken

    def regroup(self, samples: np.ndarray, size: int, is_final: bool) -> np.ndarray:
        """Add `samples`, and take a whole number of `size`; or all, if `is_final`."""
        self.put(samples)
        return self.take(self.length if is_final else self.length // size * size)


def fit_length(samples: np.ndarray, length: int) -> np.ndarray:
    """Cut the last axis to `length`, or fill it up with zeros."""
    if (missing := length - samples.shape[-1]) <= 0:
        return samples[..., :length]
    return np.concatenate([samples, np.zeros((*samples.shape[:-1], missing), samples.dtype)], -1)
