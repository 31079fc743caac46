"""WHAMR! (Maciejewski et al., 2020): WHAM! in simulated rooms. The targets are the direct sound."""

import math
from pathlib import Path

import numpy as np

from dptsep.audio.blocks import fit_length
from dptsep.data.corpora import tree
from dptsep.data.corpora.tables import parse_number, read_csv
from dptsep.data.corpora.wham import Row, Wham
from dptsep.errors import DptsepError, needs_extra

COLUMNS = (
    *("room_x", "room_y", "room_z", "micL_x", "micL_y", "mic_z"),
    *("s1_x", "s1_y", "s1_z", "s2_x", "s2_y", "s2_z", "T60"),
)
SPEED_OF_SOUND = 343


def simulate_rirs(room: tuple[float, ...], reflections: bool) -> list[np.ndarray]:
    """From each speaker to the left microphone, at 16 kHz. `room` has the values of COLUMNS."""
    with needs_extra("prepare"):
        import pyroomacoustics as pra

    (size, microphone, *positions), rt60 = np.reshape(room[:-1], (4, 3)), room[-1]
    absorption = 24 * math.log(10) * size.prod() / (SPEED_OF_SOUND * 2 * (size @ np.roll(size, 1)) * rt60)
    max_order = math.ceil(rt60 * SPEED_OF_SOUND / size.min()) if reflections else 0
    box = pra.ShoeBox(size, fs=16000, max_order=max_order)
    box.add_microphone(microphone)
    for position in positions:
        box.add_source(position)
    box.image_source_model()
    # The corpus was made with Sabine's absorption as a loss of amplitude, not of energy. Above 1 the
    # reflection factor is negative, which no material of pyroomacoustics expresses.
    for source in box.sources:
        source.damping[:] = (1 - absorption) ** source.orders
    box.compute_rir()
    return [rir[: math.ceil(rt60 * 16000)] for rir in box.rir[0]]


class Whamr(Wham):
    SUFFIXES = ("_anechoic", "_reverb")

    def with_rooms(self, rows: list[Row], split: str, lists: Path) -> list[Row]:
        path = lists / f"reverb_params_{split}.csv"
        table = read_csv(path, ["utterance_id", *COLUMNS])
        rooms = {
            Path(row["utterance_id"]).stem: tuple(parse_number(row[name], path) for name in COLUMNS)
            for row in table
        }
        if missing := [row.key for row in rows if row.key not in rooms]:
            raise DptsepError(f"{path}: has no room for {missing[0]}")
        return [row._replace(room=rooms[row.key]) for row in rows]

    def versions(self, row: Row, sources: list[np.ndarray], length: int) -> list[np.ndarray]:
        from scipy.signal import fftconvolve

        originals = [tree.first_channel(path) for path in row.paths]
        direct, reverberant = (
            [
                tree.resample(fftconvolve(*pair), self.rate)
                for pair in zip(originals, simulate_rirs(row.room, reflections))
            ]
            for reflections in (False, True)
        )
        # The direct sound gets the energy that the source has in WHAM!.
        gains = [np.linalg.norm(source) / np.linalg.norm(heard) for source, heard in zip(sources, direct)]
        return [
            np.stack([fit_length(heard * gain, length) for heard, gain in zip(version, gains)])
            for version in (direct, reverberant)
        ]
