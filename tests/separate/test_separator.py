import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dptsep import DptsepError, Separator
from dptsep.pit import si_snr_improvement
from dptsep.pretrained.directory import save_model
from tests.helpers import agreement, small_model, voices

SMALL = {name: Separator(small_model(name), "cpu", "fp32") for name in ("base", "live", "dptnet")}


def improvement(tracks, sources):
    return si_snr_improvement(*map(torch.from_numpy, (tracks, sources, sources.sum(0)))).mean().item()


def streamed(stream, audio, rng, sizes=(0, 1, 7, 320, 5000, 40000)):
    parts, position = [], 0
    while position < len(audio):
        size = rng.choice(sizes)
        parts.append(stream.push(audio[position : position + size]))
        position = min(position + size, len(audio))
        assert position - sum(part.shape[1] for part in parts) <= stream.latency * stream.sample_rate
    return np.concatenate([*parts, stream.flush()], 1)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_the_bundled_model_separates_at_the_inputs_level(rate):
    sources = voices(9, rate)
    tracks = Separator.from_pretrained()(sources.sum(0), rate)
    assert improvement(tracks, sources) > 8
    assert abs(20 * np.log10(tracks.sum(0).std() / sources.sum(0).std())) < 1


@settings(max_examples=60)
@given(
    name=st.sampled_from(list(SMALL)),
    length=st.integers(0, 600) | st.integers(0, 130_000),
    rate=st.sampled_from([8000, 11025, 16000, 22050, 44100, 48000, 192000]) | st.integers(8000, 192_000),
    channels=st.integers(1, 6),
    kind=st.sampled_from(["float32", "float64", "int16", "int32", "uint8"]),
    seed=st.integers(0, 999),
)
def test_any_input_in_any_blocks(name, length, rate, channels, kind, seed):
    rng, separator = np.random.default_rng(seed), SMALL[name]
    steps = rng.integers(-100, 100, (length, channels))
    scale = {"int16": 256, "int32": 2**24, "uint8": 1}.get(kind, 1 / 128)
    audio = (steps * scale + 128 * (kind == "uint8")).astype(kind)
    tracks = separator(audio, rate, channels_first=False)
    assert tracks.shape == (2, length) and tracks.dtype == np.float32 and np.isfinite(tracks).all()
    tolerance = 1e-3 * np.abs(tracks).max(initial=1e-6)
    quiet = separator(steps.T / 128 / 1024, rate, channels_first=True)
    np.testing.assert_allclose(1024 * quiet, tracks, atol=tolerance)

    whole, in_blocks = (separator.stream(rate, channels, channels_first=False) for _ in range(2))
    one_pass = whole.flush(audio)
    np.testing.assert_allclose(streamed(in_blocks, audio, rng), one_pass, atol=tolerance)
    np.testing.assert_allclose(one_pass.sum(0), tracks.sum(0), atol=tolerance)


@pytest.mark.parametrize(("name", "rate"), [("base", 44100), ("live", 16000)])
def test_streams_in_two_threads_equal_single_blocks(name, rate, two_threads):
    separator = Separator.from_pretrained(name, "cpu", "fp32")
    inputs = [voices(12, rate).sum(0), voices(8, rate, ("cori", "john")).sum(0)]
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(
            lambda audio: streamed(separator.stream(rate), audio, np.random.default_rng(0)), inputs
        )
    for audio, result in zip(inputs, results):
        assert agreement(result, separator.stream(rate).flush(audio)) > 60


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
def test_live_holds_back_at_most_40_ms(rate):
    stream = SMALL["live"].stream(rate)
    assert stream.latency <= 0.040
    assert (
        streamed(stream, voices(0.6, rate).sum(0), np.random.default_rng(0), (1, 5, 17)).shape[1]
        == 0.6 * rate
    )


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize(
    ("change", "gain"),
    [
        (lambda x: x + 0.3, 1),
        (lambda x: x * 1e-5, 1e-5),
        (lambda x: x * 32768, 32768),
        (lambda x: np.stack([x, x]), 1),
        (lambda x: np.stack([x, -x], 1), 1),
        (lambda x: np.stack([0 * x, x]), 0.5),
    ],
    ids=["offset", "quiet", "loud", "stereo", "opposite phase", "one side silent"],
)
def test_what_must_not_change_the_result(base, rate, change, gain):
    mixture = voices(2, rate).sum(0)
    assert agreement(base(change(mixture), rate) / gain, base(mixture, rate)) > 50


@pytest.mark.parametrize("name", SMALL)
def test_silence_gives_silence(name):
    assert not SMALL[name](np.zeros(44100 * 8), 44100).any()


def test_a_tensor_gives_a_tensor_and_the_input_is_untouched(base):
    mixture = torch.from_numpy(voices(1).sum(0))
    tracks = base(mixture[None].requires_grad_(), 16000)
    assert torch.equal(tracks, torch.from_numpy(base(voices(1).sum(0), 16000))) and not tracks.is_inference()
    assert np.array_equal(mixture, voices(1).sum(0))


def test_channels(base):
    stereo = np.stack([voices(1).sum(0), voices(1, names=("cori", "john")).sum(0)])
    left, right = (base(side, 16000) for side in stereo)
    assert np.array_equal(base(stereo, 16000, channel=2), right)
    assert np.array_equal(base(stereo.T, 16000, channel="each"), np.vstack([left, right]))
    with pytest.raises(DptsepError, match="from 1 to 2"):
        base(stereo, 16000, channel=0)


def test_tracks_and_residual_add_up(base):
    mixture = voices(8, 48000).sum(0) + 0.01 + np.random.default_rng(0).normal(0, 0.01, 384000)
    assert agreement(base(mixture, 48000, residual=True).sum(0), mixture) > 100


def test_the_band_above_the_model_goes_to_its_speaker(base):
    def high(signals):
        return np.fft.rfft(signals)[..., 9000 * 5 : 10500 * 5].view(np.float32)

    sources = voices(5, 48000)
    spectra = np.fft.rfft(sources)
    spectra[:, 45000:52500] = spectra[:, 30000:37500]  # The synthetic voices end at 8 kHz.
    sources = np.fft.irfft(spectra).astype(np.float32)
    tracks = base(sources.sum(0), 48000)
    assert max(agreement(high(tracks[order]), high(sources)) for order in ([0, 1], [1, 0])) > 5


def test_a_model_without_a_level_of_its_own_gets_the_inputs():
    mixture = voices(3, 8000).sum(0)
    assert np.linalg.norm(SMALL["dptnet"](mixture, 8000).sum(0)) == pytest.approx(
        np.linalg.norm(mixture), rel=0.02
    )


def test_no_global_state_changes(capfd, two_threads):
    def state():
        with ThreadPoolExecutor(1) as pool:
            elsewhere = pool.submit(torch.get_num_threads).result()
        return torch.get_num_threads(), elsewhere, torch.is_grad_enabled(), torch.get_rng_state().tolist()

    before = state()
    Separator.from_pretrained()(voices(11).sum(0), 16000)
    assert state() == before and capfd.readouterr() == ("", "")


def test_the_model_trains_after_it_has_separated():
    separator = Separator.from_pretrained(device="cpu")
    separator(voices(1).sum(0), 16000)
    separator.model(torch.randn(2, 4000)).square().sum().backward()
    assert all(weights.grad.any() for weights in separator.model.parameters())


def test_dropout_is_off_and_training_mode_is_restored():
    model, mixture = small_model("base", "model.dropout=0.5").train(), voices(1).sum(0)
    separator = Separator(model, "cpu", "fp32")
    tracks = separator(mixture, 16000)
    assert all(module.training for module in model.modules())
    model.eval()
    np.testing.assert_array_equal(tracks, separator(mixture, 16000))


def test_numpy_integers_are_valid_options(mix, tmp_path):
    options = {"speakers": np.int64(3), "channel": np.int32(1)}
    assert len(SMALL["base"](voices(1)[0], np.int64(16000), **options)) == 3
    assert len(SMALL["base"].stream(16000, **options).names) == 3
    assert len(SMALL["base"].separate_file(mix, tmp_path, **options)) == 3


def test_int64_samples_are_16_bit_pcm(base):
    pcm = (voices(1).sum(0) * 32768).astype(np.int16)
    np.testing.assert_array_equal(base(pcm.astype(np.int64), 16000), base(pcm, 16000))


def test_diverged_model_is_an_error_and_writes_nothing(cli, mix, tmp_path):
    model = small_model("base")
    for weights in model.parameters():
        weights.data *= 1e30
    save_model(model, tmp_path / "diverged", "")
    result = cli("separate", mix, "--model", "diverged")
    assert result.code == 1 and "NaN" in result.err and result.err.count("\n") == 1
    assert not (tmp_path / "separated").exists()


def test_one_track_is_the_sum(base):
    mixture = voices(2).sum(0)
    assert agreement(base(mixture, 16000, speakers=1)[0], base(mixture, 16000).sum(0)) > 100


def test_separate_takes_a_path_or_samples(base, mix):
    from_path, from_samples = base.separate(mix), base.separate(*soundfile.read(mix))
    np.testing.assert_array_equal(from_path.tracks, from_samples.tracks)
    assert from_path.segments == from_samples.segments and from_path.duration == 2
    with pytest.raises(DptsepError, match="sample_rate is required"):
        base.separate(np.zeros(9))


def test_a_file_object_gives_the_tracks_of_a_call(base, mix, tmp_path):
    paths = base.separate_file(io.BytesIO(mix.read_bytes()), tmp_path / "out")
    assert [path.name for path in paths] == ["audio_s1.wav", "audio_s2.wav"]
    assert agreement([soundfile.read(path)[0] for path in paths], base(*soundfile.read(mix))) > 100


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (np.zeros((2, 2, 9)), 16000, "one recording"),
        (np.zeros(9, complex), 16000, "float or integer"),
        (np.zeros(9), 16, "sample rate"),
        (np.array([0, np.nan]), 8000, "sample 1 "),
    ],
)
def test_bad_input(base, audio, rate, message):
    with pytest.raises(DptsepError, match=message):
        base(audio, rate)
