import io
import struct

import av
import numpy as np
import pytest
import soundfile

from dptsep.audio.reader import Recording, read_mono
from dptsep.errors import DamagedAudioError, DptsepError
from tests.helpers import agreement, voices

SIGNAL = voices(4).sum(0) / 2


def by_sndfile(container, subtype):
    file = io.BytesIO()
    soundfile.write(file, SIGNAL, 16000, subtype, format=container)
    return file.getvalue()


def by_ffmpeg(container, codec, rate=16000, **options):
    file = io.BytesIO()
    with av.open(file, "w", format=container, container_options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono")
        if codec == "wavpack":  # Its default is 8 bits.
            stream.codec_context.format = "s16p"
        frame = av.AudioFrame.from_ndarray(SIGNAL[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


# The least agreement with the signal, in dB, and how to make the file.
FILES = {
    **{
        f"wav {s}": (q, by_sndfile, "WAV", s)
        for s, q in {"PCM_U8": 20, "PCM_16": 65, "PCM_24": 110, "PCM_32": 140}.items()
    },
    **{
        f"wav {s}": (q, by_sndfile, "WAV", s)
        for s, q in {"FLOAT": 140, "DOUBLE": 140, "ALAW": 33, "ULAW": 33}.items()
    },
    **{
        f"wav {s}": (q, by_sndfile, "WAV", s)
        for s, q in {"IMA_ADPCM": 18, "MS_ADPCM": 18, "GSM610": 8}.items()
    },
    **{
        name: (65, by_sndfile, name, "PCM_16")
        for name in ("WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC")
    },
    "vorbis": (15, by_sndfile, "OGG", "VORBIS"),
    "opus": (10, by_sndfile, "OGG", "OPUS"),
    "mp3": (15, by_sndfile, "MP3", "MPEG_LAYER_III"),
    "m4a": (10, by_ffmpeg, "mp4", "aac"),
    "alac": (65, by_ffmpeg, "mp4", "alac"),
    "mkv": (65, by_ffmpeg, "matroska", "flac"),
    "webm": (10, by_ffmpeg, "webm", "libopus"),
    "wavpack": (65, by_ffmpeg, "wv", "wavpack"),
}


def content(name):
    return FILES[name][1](*FILES[name][2:])


@pytest.mark.parametrize("name", FILES)
def test_the_content_decides(tmp_path, name):
    (path := tmp_path / "-a ñ 語.mp3").write_bytes(content(name))
    samples, _ = read_mono(path, 16000)
    assert 0 <= len(samples) - len(SIGNAL) < 1100  # Block codecs fill their last block.
    assert agreement(samples[: len(SIGNAL)], SIGNAL) > FILES[name][0]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("share", [0.5, 0.97])
def test_a_cut_off_file_never_passes(name, share):
    data = content(name)
    with pytest.raises(DamagedAudioError, match="could be read"):
        read_mono(io.BytesIO(data[: int(share * len(data))]))


@pytest.mark.parametrize("name", ["FLAC", "vorbis", "opus", "mp3", "webm"])
def test_a_hole_never_passes(name):
    data = bytearray(content(name))
    data[len(data) * 2 // 3 : len(data) * 2 // 3 + 1500] = bytes(1500)
    with pytest.raises(DamagedAudioError):
        read_mono(io.BytesIO(data))


@pytest.mark.parametrize("name", ["wav PCM_16", "FLAC", "mp3"])
def test_salvage_gives_the_start(name):
    data = content(name)
    with Recording(io.BytesIO(data[: len(data) * 2 // 3]), salvage=True) as recording:
        samples = np.concatenate(list(recording.blocks()))[:, 0]
    assert f"{len(samples) / 16000:.2f} s could be read" in recording.damage
    assert len(samples) > 32000 and agreement(samples[:-1200], SIGNAL[: len(samples) - 1200]) > 15


@pytest.mark.parametrize("size", [0, 1000, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000])
def test_a_wav_whose_length_was_not_known(size):
    data = bytearray(content("wav PCM_16"))
    data[4:8], data[40:44] = struct.pack("<I", min(size + 36, 2**32 - 1)), struct.pack("<I", size)
    data[1044:1048] = b"\xff\x00\xfe\x00"
    assert agreement(read_mono(io.BytesIO(data))[0][600:], SIGNAL[600:]) > 65


@pytest.mark.parametrize("name", ["wav PCM_16", "FLAC", "vorbis", "mp3", "m4a", "mkv"])
def test_a_trailing_tag_is_no_damage(name):
    tagged = content(name) + b"TAG" + b"a title".ljust(125, b"\0")
    assert np.array_equal(read_mono(io.BytesIO(tagged))[0], read_mono(io.BytesIO(content(name)))[0])


def test_mp3s_without_a_stated_length_or_joined_up_are_whole():
    plain = by_ffmpeg("mp3", "libmp3lame", write_xing="0")
    assert len(read_mono(io.BytesIO(plain))[0]) == pytest.approx(64000, abs=2000)
    assert len(read_mono(io.BytesIO(plain + plain))[0]) == pytest.approx(128000, abs=4000)


def test_a_span_is_cut_out(tmp_path):
    for name in ("wav FLOAT", "wavpack"):
        assert agreement(read_mono(io.BytesIO(content(name)), start=1.5, end=3)[0], SIGNAL[24000:48000]) > 65
    with pytest.raises(DptsepError, match=r"ends at 4\.00 s"):
        read_mono(io.BytesIO(content("FLAC")), start=3, end=9)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_a_bad_sample_is_located(tmp_path, value, word):
    soundfile.write(tmp_path / "a.wav", np.where(np.arange(64000) == 40000, value, SIGNAL), 16000, "FLOAT")
    with pytest.raises(DptsepError, match=rf"sample 40000 \(at 2\.500 s\) is {word}"):
        read_mono(tmp_path / "a.wav")


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile secret.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nsecret.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret.wav").write_bytes(content("wav PCM_16"))
    (tmp_path / "a.m3u8").write_text(playlist)
    with pytest.raises(DptsepError, match=r"not audio|never opened"):
        read_mono("a.m3u8")


@pytest.mark.parametrize(
    ("shape", "rate", "message"), [((9, 65), 8000, "65 channels"), ((9,), 999, "999 Hz")]
)
def test_limits(tmp_path, shape, rate, message):
    soundfile.write(tmp_path / "a.wav", np.zeros(shape), rate)
    with pytest.raises(DptsepError, match=message):
        read_mono(tmp_path / "a.wav")
