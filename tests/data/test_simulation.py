import shutil
from random import Random

import numpy as np
import pytest
import soundfile
import torch

from dptsep.data.directory import Clip
from dptsep.data.simulation.activity import sample_conversation
from dptsep.data.simulation.config import MixingConfig
from dptsep.data.simulation.render import compute_channel_gains
from dptsep.data.simulation.resources import Augmentation, open_speech_store, open_store, prepare_resources
from dptsep.data.simulation.rooms import RirTable, simulate_room
from dptsep.data.simulation.speaker_sampler import SpeakerSampler
from dptsep.data.simulation.specs import SpecSampler, sample_channel
from dptsep.data.simulation.store import AudioStore, decode_entries
from dptsep.data.speakers import extract_channel_speech, find_speakers
from dptsep.pit import energy
from dptsep.training.batches import build_simulated_source
from tests.helpers import SPEECH, agreement, voices

CPU = torch.device("cpu")


def render_batch(config, stores, rirs, device=CPU, batch_size=12, **options):
    options = {"sample_rate": 16000, "speaker_count": 2, "length": 32000, "seed": 0} | options
    return next(
        build_simulated_source(SpecSampler(config, stores, rirs, **options), batch_size, device).iterate()
    )


def build_store(directory, **signals):
    return AudioStore.open_or_build(directory / "store", signals.items, 16000)


@pytest.fixture(scope="module")
def mix_batch(tmp_path_factory):
    """Twelve mixtures (12, time) and their sources (12, 2, time) under some conditions."""
    cache = tmp_path_factory.mktemp("cache")
    for name in ("noise", "rirs"):
        (cache / name).mkdir()
    soundfile.write(cache / "noise/hiss.wav", np.random.default_rng(0).normal(0, 0.1, 9000), 16000)
    response = np.random.default_rng(0).normal(0, 0.1, 8000) * np.exp(-np.arange(8000) / 1200)
    soundfile.write(cache / "rirs/hall.wav", response, 16000)
    speech = open_store(find_speakers([SPEECH / "valid"]), decode_entries, 16000, cache)

    def mix(device=CPU, batch_size=12, **conditions):
        config = MixingConfig(rooms=2, **conditions)
        directories = {"noise": "noise", "music": "noise", "measured_room": "rirs"}
        augmentation = Augmentation(
            *([cache / name] * (key in conditions) for key, name in directories.items())
        )
        resources = prepare_resources(config, speech, augmentation, 16000, cache)
        return render_batch(config, *resources, device, batch_size)[:2]

    return mix


def compute_ratio_db(a, b):
    return 10 * torch.log10(energy(a) / energy(b))


def test_clean_mixtures_are_sums_and_independent_of_the_batch_size(mix_batch):
    mixtures, sources = mix_batch()
    assert torch.equal(mixtures, sources.sum(1)) and torch.equal(mixtures, mix_batch()[0])
    assert 1 < compute_ratio_db(sources[:, 0], sources[:, 1]).abs().mean() < 6
    assert agreement(mix_batch(batch_size=3)[0], mixtures[:3]) > 100


@pytest.mark.parametrize(("kind", "expected_db"), [("noise", 20), ("babble", 20), ("music", 14)])
def test_background_has_its_snr_and_is_in_no_target(mix_batch, kind, expected_db):
    mixtures, sources = mix_batch(**{kind: 1}, noise_snr_db=(20, 20), tilt_db=0, level_db=0)
    snr = compute_ratio_db(sources[:, 0], mixtures - sources.sum(1)).mean()
    assert snr == pytest.approx(expected_db, abs=1.5)


def test_activity_patterns(mix_batch):
    assert (energy(mix_batch(lone=1)[1]) > 0).tolist() == [[True, False]] * 12
    mixtures, sources = mix_batch(nobody=1, noise=0.1)
    assert not sources.any() and energy(mixtures).all()
    turns, partial, conversation = (
        (mix_batch(**{kind: 1}, tilt_db=0)[1].unflatten(2, (-1, 160)).std(3) > 1e-4).all(1).float().mean()
        for kind in ("turns", "partial", "conversation")
    )
    assert turns < 0.02 and 0.15 < partial < 0.7 and 0.02 < conversation < 0.4


def test_conversation_turns_start_and_end_at_pauses():
    turns = sample_conversation(Random(0), [0.1, 7.3], 600, lambda _, offset: np.ceil(offset * 4 - 1e-9) / 4)
    start, end, offset = np.array([turn[1:4] for turn in turns]).T
    assert np.allclose(np.sin(4 * np.pi * np.stack([offset, end - start])), 0, atol=1e-6)
    assert 0.2 <= (end - start).min() <= 0.5 and 4.5 < (end - start).max() <= 5.25
    for speaker in (0, 1):
        own = np.array([turn.speaker == speaker for turn in turns])
        assert (start[own][1:] >= end[own][:-1]).all()
    backchannel_count = ((start[1:] > start[:-1]) & (end[1:] < end[:-1]) & (end - start <= 0.5)[1:]).sum()
    assert backchannel_count > 10


def test_store_finds_pauses_and_wraps_around(tmp_path):
    signal = np.random.default_rng(0).normal(size=16000) * np.abs(np.arange(16000) - 6400) / 4000
    store = build_store(tmp_path, a=np.ones(2), b=np.arange(5), c=signal)
    assert store.snap_to_pause(2, 2000, 8000) == pytest.approx(6400, abs=320)
    assert store.snap_to_pause(2, 2000, 1000) == 3000
    assert store.read_crop(1, 2, 12).tolist() == [(2 + step) % 5 for step in range(12)]


def test_cache_distinguishes_recordings_of_equal_name_and_size(tmp_path):
    crops = []
    for split, signal in zip(("train", "valid"), voices(1)):
        (tmp_path / split / "a").mkdir(parents=True)
        soundfile.write(tmp_path / split / "a/1.wav", signal, 16000)
        store = open_store(find_speakers([tmp_path / split]), decode_entries, 16000, tmp_path / "cache")
        crops.append(store.read_crop(0, 0, 4000))
    assert agreement(*crops) < 3
    shutil.move(tmp_path / "valid", tmp_path / "moved")
    moved = open_store(find_speakers([tmp_path / "moved"]), decode_entries, 16000, tmp_path / "cache")
    assert moved.directory == store.directory


@pytest.mark.parametrize(
    ("conditions", "least", "most"), [({}, 0, 0), ({"narrowband": 1}, 12, 12), ({"codec": 1}, 3, 11)]
)
def test_narrowband_channels(mix_batch, conditions, least, most):
    spectra = torch.fft.rfft(mix_batch(**conditions)[0] * torch.hann_window(32000)).abs()
    assert least <= (compute_ratio_db(spectra[:, 10000:], spectra) < -60).sum() <= most


def test_telephone_channels_pass_speech_and_differ_at_their_edges():
    parameters = torch.tensor([sample_channel(Random(seed), True) for seed in range(400)])
    gains = compute_channel_gains(parameters, torch.tensor([0.0, 150, 1000, 3500, 4200, 24000]))
    assert gains[:, 2].min() > 0.98 and gains[:, 4:].max() < 1e-4
    telephones = gains[gains[:, 0] < 1e-3]
    assert 210 < len(telephones) < 270
    for edge in (1, 3):
        assert telephones[:, edge].min() < 0.2 and telephones[:, edge].max() > 0.8


@pytest.mark.parametrize("kind", ["room", "measured_room"])
def test_reverberation_fills_the_pauses_of_the_targets(mix_batch, kind):
    def measure_depth_db(sources):
        power = energy(sources.unflatten(2, (-1, 320)))
        return (power.quantile(0.15, 2) / power.mean(2)).log10().mean() * 10

    mixtures, sources = mix_batch(**{kind: 1})
    assert torch.allclose(mixtures, sources.sum(1))
    assert measure_depth_db(sources) > measure_depth_db(mix_batch()[1]) + 3


def test_simulated_rooms_decay_within_their_rt60_range():
    for seed in range(4):
        tail_db = 10 * np.log10(np.square(simulate_room(16000, seed)[0])[::-1].cumsum()[::-1] + 1e-30)
        start, end = (np.argmax(tail_db < tail_db[0] - drop) for drop in (10, 30))
        assert 0.1 < 3 * (end - start) / 16000 < 0.8


def test_speed_shifts_the_pitch_without_distortion(tmp_path):
    tone = np.sin(2 * np.pi * 1000 * np.arange(64000) / 16000)
    stores = {"speech": build_store(tmp_path, a=tone, b=tone)}
    batch = render_batch(MixingConfig(speed=0), stores, RirTable(), length=16000, base_speeds=(0.875, 1.125))
    power = torch.fft.rfft(batch.sources * torch.hann_window(16000)).abs().square()
    assert torch.equal(power.argmax(2), torch.tensor([875, 1125])[batch.labels % 2])
    assert (power.topk(3).values.sum(2) / power.sum(2)).median() > 0.9999


def test_moving_speaker_changes_level_and_the_other_does_not(tmp_path):
    noise = np.random.default_rng(0).normal(size=64000)
    stores = {"speech": build_store(tmp_path, a=noise, b=noise)}
    sources = render_batch(MixingConfig(moving=1, tilt_db=0), stores, RirTable()).sources
    change_db = compute_ratio_db(sources[..., :3000], sources[..., -3000:]).abs().mean(0)
    assert change_db[0] > 3 and change_db[1] < 0.5


def test_leading_silence_is_digital(mix_batch):
    mixtures, sources = mix_batch(leading_silence=1, noise=1)
    assert not mixtures[:, :1600].any() and not sources[..., :1600].any() and mixtures[:, -9000:].all()


def test_corpus_weights_and_pairs_within_a_corpus(tmp_path):
    store = build_store(tmp_path, **{f"{corpus}-{k}": np.ones(100) for corpus in "abc" for k in range(2)})
    sampler = SpeakerSampler(store, MixingConfig(same_corpus=1, corpus_weights={"a": 3, "c": 0}), 2)
    pairs = [tuple(sorted(sampler(Random(seed)))) for seed in range(400)]
    assert set(pairs) == {(0, 1), (2, 3)} and pairs.count((0, 1)) == pytest.approx(300, abs=25)


def test_channel_speech_has_no_pauses_or_crosstalk():
    first, second = voices(3)
    channels = np.stack([np.concatenate([first, 0.05 * second]), np.concatenate([0.05 * first, second])])
    for signal in extract_channel_speech(np.pad(channels, ((0, 0), (48000, 0))), 16000):
        assert 2 < len(signal) / 16000 < 3.3


@pytest.mark.parametrize("keys", [("turns", "lone"), ("noise", "babble"), ("room", "measured_room")])
def test_exclusive_probabilities_cannot_exceed_one(keys):
    with pytest.raises(ValueError, match=r"is 1\.2, but must not exceed 1"):
        MixingConfig(**dict.fromkeys(keys, 0.6))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_renders_as_the_cpu_does(mix_batch):
    conditions = {"conversation": 0.5, "noise": 0.5, "room": 0.5, "moving": 0.5, "narrowband": 0.3}
    assert agreement(mix_batch(torch.device("cuda"), **conditions)[0].cpu(), mix_batch(**conditions)[0]) > 60


def test_unlabeled_store_holds_only_the_segments(tmp_path):
    soundfile.write(tmp_path / "a.wav", voices(8)[0], 16000)
    short, long = (
        open_speech_store([Clip(str(tmp_path / "a.wav"), end=end)], 16000, tmp_path) for end in (2, 8)
    )
    assert 16000 < short.lengths[0] <= 32000 < long.lengths[0]
