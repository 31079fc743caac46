from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate, resample_poly

from dptsep.data.corpora.whamr import simulate_rirs
from dptsep.data.corpora.wsj0_2mix import measure_active_level
from dptsep.data.directory import read_directory
from tests.helpers import agreement
from tests.recipes import corpora
from tests.recipes.corpora import LENGTHS, NOISE, SOURCES


def prepared(cli, split, *arguments):
    result = cli("prepare", *arguments, "--mixtures", "mix", "--data", "data", "--split", split)
    assert result.code == 0, result.err
    return read_directory(Path("data", split))[0].read()[:2]


LIBRIMIX = ["librimix", "--librispeech", "LibriSpeech", "--lists", "."]


@pytest.mark.parametrize(("speakers", "rate", "mode"), [(2, 8, "min"), (3, 16, "max"), (3, 8, "max")])
def test_librimix(cli, tmp_path, speakers, rate, mode):
    corpora.librispeech(tmp_path, speakers)
    mixture, sources = prepared(
        cli, "test", *LIBRIMIX, "--speakers", speakers, "--rate", f"{rate}k", "--mode", mode
    )
    whole = [resample_poly(SOURCES[k, : LENGTHS[k]] * (0.5 + k / 4), rate, 16) for k in range(speakers)]
    length = (min if mode == "min" else max)(map(len, whole))
    expected = np.stack([np.pad(source, (0, 24000))[:length] for source in whole])
    assert agreement(sources, expected) > 60 and agreement(mixture, expected.sum(0)) > 60
    metrics = Path(f"mix/wav{rate}k/{mode}/metadata/metrics_test_mix_clean.csv").read_text().splitlines()[1]
    assert float(metrics.split(",")[1]) == pytest.approx(agreement(mixture, sources[0]), abs=0.01)


def test_librimix_noise_is_added_later_and_repeats(cli, tmp_path):
    corpora.librispeech(tmp_path)
    clean, _ = prepared(cli, "dev", *LIBRIMIX, "--rate", "16k")
    noise = (
        prepared(cli, "dev", *LIBRIMIX, "--rate", "16k", "--kind", "both", "--noise", "wham_noise")[0] - clean
    )
    assert agreement(noise[:3999], 2 * NOISE[:3999, 0]) > 55
    assert noise[-3000:].std() == pytest.approx(0.04, rel=0.3)


def test_an_official_copy_is_left_as_it_is(cli, tmp_path):
    corpora.librispeech(tmp_path)
    for kind in ("s1", "s2", "mix_clean"):
        corpora.write(tmp_path / f"mix/wav8k/min/test/{kind}/theirs.wav", NOISE[:50, 0])
    for source in (["librimix"], LIBRIMIX):
        assert len(prepared(cli, "test", *source)[0]) == 50


def test_a_failed_split_does_not_look_finished(cli, tmp_path):
    corpora.librispeech(tmp_path)
    Path("LibriSpeech/test-clean/1/1/x.flac").unlink()
    assert "x.flac: No such file" in cli("prepare", *LIBRIMIX, "--mixtures", "mix", "--split", "test").err
    assert not Path("mix/wav8k/min/test").exists()


def test_the_active_level_ignores_pauses():
    tone = 0.1 * np.sin(np.arange(80000))
    expected = 0.005 * 10 / 10.27  # The envelope's decay and the hangover count as 0.27 s of activity.
    assert measure_active_level(tone, 8000) == pytest.approx(expected, rel=0.005)
    assert measure_active_level(np.pad(tone, 60000), 8000) == pytest.approx(expected, rel=0.005)


def test_active_level_excludes_mains_hum():
    tone, hum = 0.1 * np.sin(np.arange(80000)), 0.3 * np.sin(np.arange(80000) * 2 * np.pi * 60 / 8000)
    assert measure_active_level(tone + hum, 8000) == pytest.approx(measure_active_level(tone, 8000), rel=0.01)


@pytest.mark.parametrize(("rt60", "sign"), [(0.3, 1), (0.1, -1)])
def test_whamr_reflection_factor_keeps_its_sign(rt60, sign):
    room = (10, 10, 4, 5, 5, 1, 5, 6, 1, 5, 4, 1, rt60)  # The absorption is 0.179 s / rt60.
    direct, reverberant = (simulate_rirs(room, reflections)[0] for reflections in (False, True))
    floor_reflection = reverberant[40 + round(np.hypot(1, 2) / 343 * 16000)]
    assert floor_reflection / direct.max() == pytest.approx((1 - 0.179 / rt60) / np.hypot(1, 2), rel=0.2)
    assert np.sign(floor_reflection) == sign


def test_wsj0_2mix(cli, tmp_path):
    corpora.wsj0(tmp_path)
    mixture, sources = prepared(cli, "tt", "wsj0_2mix", "--wsj0", "wsj0", "--lists", ".", "--mode", "max")
    assert (
        Path(f"mix/wav8k/max/tt/mix/{corpora.WSJ_ID}.wav").exists()
        and agreement(sources.sum(0), mixture) > 70
    )
    assert max(abs(mixture).max(), abs(sources).max()) == pytest.approx(0.9, abs=1e-3)
    levels = measure_active_level(sources[0], 8000) / measure_active_level(sources[1, :9501], 8000)
    assert 10 * np.log10(levels) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("mode", ["min", "max"])
def test_wham(cli, tmp_path, mode):
    corpora.wsj0(tmp_path)
    mixture, sources = prepared(
        cli, "tt", "wham", "--wsj0", "wsj0", "--noise", "wham_noise", "--rate", "16k", "--mode", mode
    )
    span = slice(4000, 4000 + 19001)
    assert agreement(mixture - sources.sum(0), 2 * NOISE[span if mode == "min" else slice(None), 0]) > 100
    assert (
        agreement(sources if mode == "min" else sources[:, span], SOURCES[:2, :19001] * [[0.6], [0.4]]) > 60
    )


def test_whamr(cli, tmp_path):
    corpora.wsj0(tmp_path)
    options = [
        "--wsj0",
        "wsj0",
        "--noise",
        "wham_noise",
        "--lists",
        ".",
        "--rate",
        "16k",
        "--mode",
        "max",
        "--kind",
        "clean",
    ]
    mixture, sources = prepared(cli, "tt", "whamr", *options)
    assert np.linalg.norm(sources[0]) == pytest.approx(0.6 * np.linalg.norm(SOURCES[0]), rel=0.01)
    delay = correlate(sources[0, 4000:28000], SOURCES[0]).argmax() - 23999
    assert delay == pytest.approx(
        40 + np.linalg.norm([1, 1, 0.1]) / 343 * 16000, abs=1
    )  # 40 is the simulator's own.
    assert -3 < agreement(mixture, sources.sum(0)) < 15


def test_custom_keeps_speakers_apart_and_follows_its_source(cli):
    for index in range(6):
        Path(f"people/p {index}").mkdir(parents=True)
        soundfile.write(
            f"people/p {index}/a.wav", 0.1 * np.sin(np.arange(8000) * np.pi * (index + 1) / 8), 16000
        )
    arguments = ["prepare", "custom", "--source", "people", "--mixtures", "mix", "--data", "data", "--count"]
    assert cli(*arguments, 9).code == cli(*arguments, 4).code == 0
    splits = [read_directory(Path("data", split)) for split in ("train", "valid", "test")]
    pitches = [{p for u in split for p in abs(np.fft.rfft(u.read()[1])).argmax(1)} for split in splits]
    assert (
        list(map(len, splits)) == [4, 1, 1]
        and list(map(len, pitches)) == [2, 2, 2]
        and len(set.union(*pitches)) == 6
    )


def test_custom_ready_mixtures(cli):
    for kind in ("mix", "s1", "s2"):
        corpora.write(Path(f"ready/{kind}/call one.flac"), NOISE[:50, 0])
    assert cli("prepare", "custom", "--mixtures", "ready", "--data", "data").code == 0
    assert [(u.id, len(u.sources)) for u in read_directory(Path("data"))] == [("call_one", 2)]
