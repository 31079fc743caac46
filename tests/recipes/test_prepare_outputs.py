"""`prepare` keeps foreign files, and never passes off stale mixtures."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dptsep.data.directory import read_directory
from tests.helpers import DPTSEP, agreement, read_files, write_speakers
from tests.recipes import corpora

CUSTOM = ["prepare", "custom", "--source", "speakers", "--jobs", "1"]
LIBRIMIX = ["prepare", "librimix", "--librispeech", "LibriSpeech", "--lists", ".", "--split", "test"]


@pytest.fixture(autouse=True)
def speakers(tmp_path):
    return write_speakers(tmp_path / "speakers")


@pytest.mark.parametrize("name", ["wav.scp", "utt2spk", "spk3.scp", "segments"])
def test_existing_kaldi_directory_is_refused(cli, name):
    Path("data/train").mkdir(parents=True)
    Path("data/train", name).write_text("id value\n")
    result = cli(*CUSTOM, "--count", 2, "--mixtures", "mix", "--data", "data")
    assert result.code == 1 and f"data/train/{name}: already exists" in result.err
    assert read_files(Path("data/train")) == {name: b"id value\n"}


def test_new_count_keeps_added_files_and_removes_surplus_mixtures(cli):
    assert cli(*CUSTOM, "--count", 3, "--mixtures", "mix").code == 0
    Path("mix/train/s1/notes.txt").write_text("mine")
    assert cli(*CUSTOM, "--count", 2, "--mixtures", "mix").code == 0
    assert cli(*CUSTOM, "--count", 2, "--mixtures", "fresh").code == 0
    assert read_files(Path("mix")) == read_files(Path("fresh")) | {"train/s1/notes.txt": b"mine"}


def test_mixtures_within_the_source_are_refused(cli, speakers):
    expected = read_files(speakers)
    result = cli(*CUSTOM, "--count", 2, "--mixtures", "speakers")
    assert result.code == 1 and "is within --source" in result.err and read_files(speakers) == expected


@pytest.mark.parametrize("changed", ["LibriSpeech/test-clean/0/1/x.flac", "wham_noise/tt/n.wav"])
def test_librimix_is_remade_only_when_an_input_changes(cli, tmp_path, changed):
    corpora.librispeech(tmp_path)
    noisy = [*LIBRIMIX, "--noise", "wham_noise", "--mixtures"]
    path = Path("mix/wav8k/min/test/mix_both/a_b.wav")
    assert cli(*noisy, "mix").code == 0
    first_mtime = path.stat().st_mtime_ns
    assert cli(*noisy, "mix").code == cli(*LIBRIMIX, "--mixtures", "mix").code == 0
    assert path.stat().st_mtime_ns == first_mtime
    corpora.write(Path(changed), soundfile.read(changed)[0][::-1], soundfile.info(changed).subtype)
    assert cli(*noisy, "mix").code == cli(*noisy, "fresh").code == 0
    assert read_files(Path("mix/wav8k/min/test")) == read_files(Path("fresh/wav8k/min/test"))


def test_concurrent_runs_publish_whole_splits(cli):
    command = [*DPTSEP, *CUSTOM, "--count", "100", "--mixtures", "mix", "--data", "data"]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(read_directory(Path("data/train"))) == 100


def test_latin_1_file_name_is_refused_in_one_line(cli):
    for kind in ("mix", "s1"):
        corpora.write(Path(f"ready/{kind}/a.wav"), np.zeros(50))
        Path(f"ready/{kind}/a.wav").rename(os.fsdecode(b"ready/%s/caf\xe9.wav" % kind.encode()))
    result = cli("prepare", "custom", "--mixtures", "ready", "--data", "data")
    assert result.code == 1 and "UTF-8; rename it" in result.err and result.err.count("\n") == 1


def test_list_may_have_a_title_semicolons_and_decimal_commas(cli, tmp_path):
    corpora.librispeech(tmp_path)
    path = Path("libri2mix_test-clean.csv")
    text = path.read_text().replace(",", ";").replace("0.", "0,").replace("2.0", "2,0")
    path.write_text(f"Libri2Mix, test\n{text}")
    assert cli(*LIBRIMIX, "--rate", "16k", "--mixtures", "mix").code == 0
    source, _ = soundfile.read("mix/wav16k/min/test/s2/a_b.wav")
    assert agreement(source, 0.75 * corpora.SOURCES[1, : len(source)]) > 60
