import numpy as np
import pytest
import soundfile
import soxr

from dptsep.audio import writer
from dptsep.audio.buffer import SampleBuffer
from dptsep.audio.reader import read_mono
from dptsep.audio.writer import Encoding, is_our_track, write_track
from tests.helpers import agreement, voices


def encode(path, tracks, rate, *encoding):
    with SampleBuffer(len(tracks), path.parent) as buffer:
        buffer.append(tracks)
        write_track(path, buffer, 0, rate, Encoding(*encoding))


@pytest.mark.parametrize(
    ("name", "rate", "least"),
    [("wav", 44100, 200), ("flac", 44100, 110), ("mp3", 44100, 15), ("opus", 48000, 10)],
)
def test_formats(tmp_path, name, rate, least):
    tracks = voices(2, 44100)
    encode(path := tmp_path / "track", tracks, 44100, name)
    samples, found = read_mono(path)
    assert found == rate and is_our_track(path)
    assert agreement(samples, tracks[0] if rate == 44100 else soxr.resample(tracks[0], 44100, rate)) > least


@pytest.mark.parametrize(("encoding", "gain"), [(["wav"], 1), (["flac"], 0.25), (["wav", "pcm_16"], 0.25)])
def test_nothing_clips(tmp_path, encoding, gain):
    tracks = voices(1) * 4 / np.abs(voices(1)).max()
    encode(tmp_path / "track", tracks, 16000, *encoding)
    assert agreement(read_mono(tmp_path / "track")[0], gain * tracks[0]) > 70


def test_a_wav_past_its_limit_is_rf64(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAV_BYTES", 1000)
    encode(tmp_path / "track", voices(1), 16000)
    assert soundfile.info(tmp_path / "track").format == "RF64"
    assert np.array_equal(read_mono(tmp_path / "track")[0], voices(1)[0])
