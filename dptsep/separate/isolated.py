"""Using the channels of a recording as its tracks, if each holds a different speaker."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dptsep.audio.channels import CHUNK_SECONDS, Downmixer
from dptsep.audio.isolation import find_isolated_groups
from dptsep.audio.resample import create_resampler
from dptsep.separate.first_pass import Blocks, FirstPass
from dptsep.separate.options import SeparationOptions
from dptsep.separate.result import Separation


def use_isolated_channels(first_pass: FirstPass, options: SeparationOptions) -> Separation | None:
    """None if the recording must be downmixed and separated."""
    recording, sample_rate = first_pass.recording, first_pass.sample_rate
    if options.channel != "auto" or recording.row_count == 1 or options.speakers == 1:
        return None
    read_blocks = partial(recording.iterate_blocks, first_pass.block_length)
    groups = find_isolated_groups((block for block, _ in read_blocks()), recording.row_count, sample_rate)
    if len(groups) < (options.speakers or 2):
        return None

    resampler = create_resampler(sample_rate, first_pass.layout.sample_rate, len(groups))
    sources = _downmix_groups(first_pass.read_blocks(list(range(recording.row_count))), groups, sample_rate)
    resampled = ((resampler(block, is_final), is_final) for block, is_final in sources)
    diarization = first_pass.analyze(resampled, (len(groups),), np.asarray, len(groups)).describe_estimates()
    order = diarization.get_speaking_order()
    if len(order) < 2 or options.speakers not in (None, len(order)):
        return None

    def copy_tracks() -> Iterator[np.ndarray]:
        for block, _ in _downmix_groups(read_blocks(), groups, sample_rate):
            residual = np.delete(block, order, 0).sum(0)
            yield np.vstack([block[order], residual]) if options.residual else block[order]

    warnings = [
        f"channel {channel + 1} has no speech, and is in no speaker's track"
        for index, group in enumerate(groups)
        if index not in order
        for channel in group
    ]
    return Separation(diarization.select(order), copy_tracks(), warnings)


def _downmix_groups(blocks: Blocks, groups: list[list[int]], sample_rate: int) -> Blocks:
    """(channels, time) -> (groups, time)"""
    chunk_length = round(CHUNK_SECONDS * sample_rate)
    downmixers = [Downmixer(sample_rate, len(group), chunk_length, remove_offset=False) for group in groups]
    for block, is_final in blocks:
        rows = [downmixer.push(block[group], is_final)[0] for downmixer, group in zip(downmixers, groups)]
        yield np.stack(rows), is_final
