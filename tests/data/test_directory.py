import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dptsep.data.directory import read_directory, read_scp
from dptsep.errors import DptsepError
from tests.helpers import agreement, make_data, voices


def entries(folder):
    return [(u.id, u.mixture.entry, [clip.entry for clip in u.sources]) for u in read_directory(folder)]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n".join(line.replace(" ", "\t", 1) + " " for line in text.splitlines()),
        lambda text: "\n \n".join(reversed(text.splitlines())),
    ],
)
def test_lists_as_people_save_them(tmp_path, change):
    folder = make_data(tmp_path / "my data")
    expected = entries(folder)
    (folder / "wav.scp").write_bytes(change((folder / "wav.scp").read_text()).encode())
    assert entries(folder) == expected and [key for key, _, _ in expected] == ["u0", "u1", "u2"]


def test_segments_cut_mixture_and_sources(tmp_path):
    folder = make_data(tmp_path, 1, 2)
    (folder / "segments").write_text("part u0 0.5 1.25\n")
    (utterance,) = read_directory(folder)
    mixture, sources, _ = utterance.read()
    assert np.array_equal(sources, voices(2)[:, 8000:20000]) and np.array_equal(mixture, sources.sum(0))


def test_validate_names_every_fault(cli, tmp_path):
    make_data(tmp_path / "d")
    assert cli("validate", "d").code == 0
    Path("d/audio/u0_a.wav").unlink()
    soundfile.write("d/audio/u1_b.wav", np.zeros(10), 16000)
    with Path("d/wav.scp").open("a") as file:
        file.write("u0 again.wav\nalone\n../up x.wav\nu3 touch ran |\n")
    result = cli("validate", "d")
    assert result.code == 1 and not Path("ran").exists()
    for fault in (
        *("wav.scp:4: 'u0' is already on d/wav.scp:1", "wav.scp:5: 'alone' has nothing", "wav.scp:6: the id"),
        *(
            "wav.scp:7: this entry is a shell command",
            "wav.scp:7: 'u3' is not in d/spk2.scp",
            "not in d/utt2spk",
        ),
        *("u0_a.wav: No such file", "spk2.scp:2: has 10 samples"),
    ):
        assert fault in result.err


def write_lists(directory, **signals):
    for name, samples in signals.items():
        soundfile.write(directory / f"{name}.wav", samples.T, 16000, "FLOAT")
        (directory / f"{name}.scp").write_text(f"u {directory}/{name}.wav\n")


def assert_is_separated_as(cli, model, directory, key, mixture):
    soundfile.write(f"{key}.wav", mixture, 16000, "FLOAT")
    options = ["--model", model, "--speakers", 2, "--jobs", 1, "-o"]
    assert (
        cli("separate", directory, *options, "listed").code
        == cli("separate", f"{key}.wav", *options, "mono").code
        == 0
    )
    assert agreement(*(soundfile.read(f"{name}/{key}_s1.wav")[0] for name in ("listed", "mono"))) > 60


def test_multichannel_references_and_their_mixture_are_read_at_channel_0(cli, small, tmp_path):
    images = np.stack([voices(1), np.roll(voices(1), 5, 1)], 1)
    write_lists(tmp_path, wav=images.sum(0), spk1=images[0], spk2=images[1])
    mixture, sources, _ = read_directory(tmp_path)[0].read()
    assert np.array_equal(sources, voices(1)) and np.array_equal(mixture, sources.sum(0))
    assert_is_separated_as(cli, small, tmp_path, "u", mixture)


@pytest.mark.parametrize(
    ("masks", "message"),
    [(np.ones((2, 2, 1)), "is the same signal"), (np.eye(2)[..., None], "is on channel 1")],
)
def test_references_with_a_speaker_per_channel_are_rejected(cli, tmp_path, masks, message):
    write_lists(tmp_path, wav=voices(1), spk1=voices(1) * masks[0], spk2=voices(1) * masks[1])
    result = cli("validate", tmp_path)
    assert result.code == 1 and message in result.err
    with pytest.raises(DptsepError, match=message):
        read_directory(tmp_path)[0].read()


def test_fifth_segments_field_selects_a_channel(cli, small, tmp_path):
    write_lists(tmp_path, wav=voices(1))
    (tmp_path / "segments").write_text("a u 0.5 1 0\nb u 0.5 1 1\n")
    clips = read_scp(tmp_path / "wav.scp").values()
    assert np.array_equal([clip.read()[0] for clip in clips], voices(1)[:, 8000:])
    assert_is_separated_as(cli, small, tmp_path, "b", voices(1)[1, 8000:])


def test_ark_entries_are_read(cli, tmp_path):
    archive, lines = b"", []
    for key, samples in zip(("WAV", "FLAC"), voices(1) / 2):
        soundfile.write(file := io.BytesIO(), samples, 16000, format=key)
        header = b"AUDIO\x03" + len(file.getvalue()).to_bytes(3, "little") if key == "FLAC" else b""
        archive += f"{key} ".encode()
        lines.append(f"{key} data.ark:{len(archive)}\n")
        archive += header + file.getvalue()
    Path("data.ark").write_bytes(archive)
    Path("wav.scp").write_text("".join(lines))
    clips = read_scp(Path("wav.scp"))
    assert agreement([clips[key].read()[0] for key in ("WAV", "FLAC")], voices(1) / 2) > 60
    Path("data.ark").write_bytes(archive[:-100])
    assert "wav.scp:2: data.ark:32053: the archive is cut off" in cli("validate", ".").err


@pytest.mark.parametrize("key", [".", ".."])
def test_id_cannot_name_a_directory(tmp_path, key):
    (tmp_path / "wav.scp").write_text(f"{key} mix.wav\n")
    with pytest.raises(DptsepError, match=r"wav\.scp:1: the id"):
        read_scp(tmp_path / "wav.scp")
