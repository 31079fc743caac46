"""The evaluation's room. It is apart from training's, and fixed, so that results stay comparable."""

import numpy as np

from dptsep.errors import needs_extra

RIR_SECONDS = 0.5  # At an RT60 of 0.6 s, the rest is 50 dB down.
SOURCE_COUNT = 3


def simulate_room(sample_rate: int, rt60: float, rng: np.random.Generator) -> np.ndarray:
    """RIRs of unit energy, (SOURCE_COUNT, time), from sources 0.5 to 2.5 m from the microphone."""
    with needs_extra("evaluate"):
        import pyroomacoustics as pra

    size = rng.uniform([4, 3.5, 2.5], [9, 7, 3.5])
    microphone = rng.uniform([1, 1, 0.7], [size[0] - 1, size[1] - 1, 1.6])
    absorption, order = pra.inverse_sabine(rt60, size)
    room = pra.ShoeBox(size, fs=sample_rate, materials=pra.Material(absorption), max_order=min(order, 50))
    room.add_microphone(microphone)
    while len(room.sources) < SOURCE_COUNT:
        position = rng.uniform([0.4, 0.4, 1.1], [size[0] - 0.4, size[1] - 0.4, 1.8])
        if 0.5 < np.linalg.norm(position - microphone) < 2.5:
            room.add_source(position)
    room.compute_rir()
    rirs = np.zeros((SOURCE_COUNT, round(RIR_SECONDS * sample_rate)), np.float32)
    for row, rir in zip(rirs, room.rir[0]):
        row[: len(rir)] = rir[: len(row)]
    return rirs / np.linalg.norm(rirs, axis=1, keepdims=True)
