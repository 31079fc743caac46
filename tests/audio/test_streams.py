"""Timestamps, several streams, seeking, and files that are irregular but whole."""

import io
import struct
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile

from dptsep.audio.reader import Recording, read_mono
from dptsep.errors import DamagedAudioError
from tests.helpers import agreement, voices

RATE = 16000
FIRST, SECOND = voices(2) / 2


def mux(format_name, codec, streams, has_video=False, **options):
    """`streams` has a sample rate and a list of (start in seconds, samples) for each audio stream."""
    file = io.BytesIO()
    with av.open(file, "w", format=format_name, container_options=options) as output:
        video = has_video and output.add_stream("mpeg4", rate=10, width=16, height=16)
        encoders = [output.add_stream(codec, rate=rate, layout="mono") for rate, _ in streams]
        for index in range(10 * has_video):
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
            picture.pts = index
            output.mux(video.encode(picture))
        for encoder, (rate, segments) in zip(encoders, streams):
            for start, samples in segments:
                for offset in range(0, len(samples), 800):
                    frame = av.AudioFrame.from_ndarray(samples[None, offset : offset + 800], "flt", "mono")
                    frame.sample_rate, frame.pts = rate, round(start * rate) + offset
                    output.mux(encoder.encode(frame))
            output.mux(encoder.encode(None))
    return file.getvalue()


def encode(samples, format_name, subtype, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format_name)
    return file.getvalue()


def read_channels(source, *span):
    with Recording(io.BytesIO(source) if isinstance(source, bytes) else source) as recording:
        return np.concatenate(list(recording.blocks(*span))), recording


def test_late_start_and_gap_keep_audio_in_sync_with_video():
    content = mux("matroska", "pcm_s16le", [(RATE, [(0.5, FIRST), (3.5, SECOND)])], has_video=True)
    expected = np.concatenate([np.zeros(RATE // 2), FIRST, np.zeros(RATE), SECOND])
    assert agreement(read_mono(io.BytesIO(content))[0], expected) > 60


@pytest.mark.parametrize("format_name", ["mp4", "mpegts"])
def test_late_aac_stream_starts_at_its_timestamp(format_name):
    samples, _ = read_mono(io.BytesIO(mux(format_name, "aac", [(RATE, [(0.5, FIRST)])], has_video=True)))
    assert agreement(samples[RATE // 2 :][: len(FIRST)], FIRST) > 10


def test_all_audio_streams_become_channels():
    content = mux("matroska", "pcm_s16le", [(8000, [(0, voices(2, 8000)[0] / 2)]), (RATE, [(1, SECOND)])])
    samples, recording = read_channels(content)
    assert recording.rate == RATE and [len(layout) for layout in recording.stream_layouts] == [1, 1]
    assert agreement(samples[:, 0], np.pad(FIRST, (0, RATE))) > 10
    assert agreement(samples[:, 1], np.pad(SECOND, (RATE, 0))) > 60


@pytest.mark.parametrize("format_name", ["WAVEX", "FLAC"])
def test_surround_layout_is_reported(format_name):
    expected = np.tile(FIRST[:, None], 6)
    samples, recording = read_channels(encode(expected, format_name, "PCM_16"))
    assert recording.stream_layouts[0][:4] == ("FL", "FR", "FC", "LFE") and agreement(samples, expected) > 60


def test_chained_ogg_may_change_sample_rate():
    content = encode(FIRST, "OGG", "VORBIS") + encode(voices(2, 8000)[1] / 2, "OGG", "VORBIS", 8000)
    assert agreement(read_mono(io.BytesIO(content))[0], np.concatenate([FIRST, SECOND])) > 10


@pytest.mark.parametrize("size", [0, 1000, 2_000_000_000])
def test_wav_with_wrong_size_may_start_with_silence(size):
    expected = np.pad(FIRST, (2000, 0))
    content = bytearray(encode(expected, "WAV", "PCM_16"))
    content[4:8], content[40:44] = struct.pack("<I", size + 36), struct.pack("<I", size)
    assert agreement(read_mono(io.BytesIO(content))[0], expected) > 60


def test_stray_bytes_between_mp3_frames_are_skipped_with_a_warning():
    content = mux("mp3", "libmp3lame", [(RATE, [(0, FIRST)])], write_xing="0")
    with av.open(io.BytesIO(content)) as container:
        start, end = [packet.pos for packet in container.demux()][20:22]
    samples, recording = read_channels(content[:start] + b"\xaa" * 26 + content[start:])
    assert np.array_equal(samples, read_channels(content)[0]) and "26 stray bytes" in recording.warnings[0]
    with pytest.raises(DamagedAudioError):
        read_channels(content[:start] + b"\xaa" * (end - start) + content[end:])


def encode_shorten_sphere(samples):
    """Shorten version 2 of 16-bit samples, with every block stored as its first differences."""

    def rice(value, bit_count):
        return "0" * (value >> bit_count) + "1" + f"{value % 2**bit_count:0{bit_count + 1}b}"[1:]

    # The sample type, channels, block length, LPC order, mean count and skipped bytes.
    bits = "".join(rice(n.bit_length(), 2) + rice(n, n.bit_length()) for n in (5, 1, 256, 0, 0, 0))
    for block in np.diff(samples.astype(int), prepend=0).reshape(-1, 256).tolist():
        bits += rice(1, 2) + rice(8, 3) + "".join(rice(2 * n if n >= 0 else -2 * n - 1, 9) for n in block)
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(samples)}\nsample_rate -i {RATE}\n"
        "sample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg\x02" + int(bits, 2).to_bytes(len(bits) // 8)


def test_shorten_sphere_is_decoded_and_checked_for_truncation():
    expected = (FIRST * 2**15).astype(np.int16)
    content = encode_shorten_sphere(expected)
    assert np.array_equal(read_mono(io.BytesIO(content))[0] * 2**15, expected)
    with pytest.raises(DamagedAudioError):
        read_mono(io.BytesIO(content[: len(content) // 2]))


@pytest.mark.parametrize(
    ("format_name", "codec", "stream_count"),
    [("mp3", "libmp3lame", 1), ("ogg", "libopus", 1), ("mp4", "alac", 1), ("matroska", "flac", 2)],
)
def test_segments_are_exact_and_decoded_in_linear_time(
    tmp_path, monkeypatch, format_name, codec, stream_count
):
    signal = np.resize(FIRST, 30 * RATE)
    signal *= np.linspace(0.1, 1, len(signal), dtype=np.float32)
    (path := tmp_path / "long").write_bytes(mux(format_name, codec, [(RATE, [(0, signal)])] * stream_count))
    decoded_lengths, create_resampler = [], av.AudioResampler

    def create_counting_resampler(*arguments):
        resampler = create_resampler(*arguments)

        def resample(frame):
            decoded_lengths.append(frame.samples if frame else 0)
            return resampler.resample(frame)

        return SimpleNamespace(resample=resample)

    monkeypatch.setattr(av, "AudioResampler", create_counting_resampler)
    expected, recording = read_channels(path)
    for start in (28, 1, 27, 20, 26, 25, 24, 0):
        samples, _ = read_channels(path, start, start + 1)
        assert agreement(samples, expected[start * recording.rate :][: recording.rate]) > 50
    assert sum(decoded_lengths) < 3 * expected.size


def test_long_segment_is_read_in_bounded_blocks():
    with Recording(io.BytesIO(encode(np.zeros(20 * RATE), "WAV", "PCM_16"))) as recording:
        assert max(map(len, recording.blocks(1, 19))) <= 2**14
