import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dptsep import DptsepError, Separator
from dptsep.models.speaker_embedding import SpeakerEmbedding, SpeakerEmbeddingConfig
from dptsep.pretrained.directory import write_model_directory
from dptsep.separate import job
from tests.helpers import DPTSEP, ROOT, SPEECH, agreement, make_data, voices


def list_files(directory):
    """Without dptsep's hidden records."""
    paths = (path.relative_to(directory) for path in Path(directory).rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if ".dptsep" not in path.parts)


def test_a_file_becomes_two(cli, mix):
    result = cli("separate", "mix.wav")
    assert (result.code, result.out.split(), result.err) == (
        0,
        ["separated/mix_s1.wav", "separated/mix_s2.wav"],
        "",
    )
    tracks = [soundfile.read(path)[0] for path in result.out.split()]
    assert agreement(tracks, Separator.from_pretrained()(*soundfile.read(mix))) > 100


TRAIN = [
    "train",
    ROOT / "conf/base.yaml",
    "--train",
    SPEECH / "train",
    "--valid",
    SPEECH / "valid",
    "--exp",
    "exp",
]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["separate", "none.wav"], "none.wav: No such file"),
        (["separate", "no\nne.wav"], r"no\nne.wav: No such file"),
        (["separate", ROOT / "LICENSE"], "LICENSE: not audio"),
        (["separate", "mix.wav", "--model", "none"], "none: no such model"),
        (["separate", "mix.wav", "--model", "mix.wav"], "not a checkpoint"),
        (["separate", "mix.wav", "--embedding-model", "base"], "not a speaker embedding model"),
        (["separate", "mix.wav", "--speakers", "21"], "from 1 to 20"),
        (["separate", "mix.wav", "--format", "ape"], "unknown format"),
        (["separate", "mix.wav", "--channel", "3"], "from 1 to 1"),
        (["separate", "mix.wav", "--device", "cuda:99"], "not available"),
        (["separate", "mix.wav", "-o", "mix.wav"], "mix.wav"),
        ([*TRAIN, "train.stepz=3"], "unknown key 'train.stepz'"),
        ([*TRAIN, "--init", "none"], "none: no such model"),
        (["score", "none", "out"], "none: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, mix, arguments, message):
    result = cli(*arguments)
    assert result.code == 1 and message in result.err and result.err.count("\n") == 1
    assert list(mix.parent.iterdir()) == [mix]


@pytest.mark.parametrize("length", [0, 1])
def test_next_to_no_samples(cli, length):
    soundfile.write("a.wav", np.full((length, 2), 0.1), 44100)
    assert cli("separate", "a.wav", "--rttm", "--report").code == 0
    assert soundfile.info("separated/a_s2.wav").frames == length


def get_status(result):
    return json.loads(result.out)["status"]


@pytest.mark.parametrize("flag", ["--overwrite", "--skip-existing"])
@pytest.mark.parametrize("name", ["mix.rttm", "mix_s1.wav", "mix_s2.wav"])
def test_reference_file_is_never_replaced(cli, mix, small, name, flag):
    Path(name).write_bytes(mix.read_bytes())
    result = cli("separate", mix, "-o", ".", "-m", small, "--rttm", flag)
    assert result.code == 1 and f"{name}: already exists" in result.err and result.err.count("\n") == 1
    assert Path(name).read_bytes() == mix.read_bytes() and list_files(".") == sorted([name, "mix.wav"])


def test_overwrite_removes_the_earlier_results_other_files(cli, mix, small):
    assert cli("separate", mix, "-m", small, "--speakers", 3, "--rttm", "--format", "flac").code == 0
    Path("separated/mix_notes.txt").write_text("foreign")
    assert "use --overwrite" in cli("separate", mix, "-m", small).err
    assert cli("separate", mix, "-m", small, "--speakers", 2, "--overwrite").code == 0
    assert list_files("separated") == ["mix_notes.txt", "mix_s1.wav", "mix_s2.wav"]


def test_overwrite_replaces_tracks_without_a_record(cli, mix, small):
    assert cli("separate", mix, "-m", small, "--speakers", 3).code == 0
    shutil.rmtree("separated/.dptsep")  # as release 0.1 left them
    assert cli("separate", mix, "-m", small, "--speakers", 2, "--overwrite").code == 0
    assert list_files("separated") == ["mix_s1.wav", "mix_s2.wav"]


def test_skip_existing_reuses_only_a_current_result(cli, mix, small):
    command = ["separate", mix, "--skip-existing", "--json", "--model", small, "--speakers"]
    first, second = cli(*command, 2, "--residual"), cli(*command, 2, "--residual")
    assert (get_status(first), get_status(second)) == ("separated", "skipped")
    assert json.loads(first.out)["outputs"] == json.loads(second.out)["outputs"]

    old_track = Path("separated/mix_s1.wav").read_bytes()
    assert get_status(cli(*command, 1)) == "separated" and list_files("separated") == ["mix_s1.wav"]
    assert Path("separated/mix_s1.wav").read_bytes() != old_track
    assert [get_status(cli(*command, 1, *flags)) for flags in (["--rttm"], [])] == ["separated", "skipped"]
    assert get_status(cli(*command, 1, "--model", "base")) == "separated"


def test_skip_existing_refuses_the_tracks_of_another_recording(cli, mix, small):
    assert cli("separate", mix, "-m", small).code == 0
    soundfile.write(mix, voices(1).sum(0), 16000)
    result = cli("separate", mix, "-m", small, "--skip-existing")
    assert result.code == 1 and "not known to be from this input" in result.err and not result.out
    assert soundfile.info("separated/mix_s1.wav").frames == 32000


def test_an_input_is_never_overwritten(cli, mix):
    Path("mix_s1.wav").write_bytes(mix.read_bytes())
    result = cli("separate", "mix.wav", "mix_s1.wav", "-o", ".", "--overwrite")
    assert result.code == 1 and "is an input" in result.err
    assert Path("mix_s1.wav").read_bytes() == mix.read_bytes()


def test_a_batch(cli, mix, small, two_threads):
    Path("calls/sub").mkdir(parents=True)
    for name in ("a.wav", "a.flac", "sub/a.wav", "-b ü.v2.wav", "memo"):
        Path("calls", name).write_bytes(mix.read_bytes())
    Path("calls/bad.wav").write_text("no")
    Path("calls/notes.txt").write_text("no")
    for _ in range(2):  # The second run must not take the first one's tracks.
        result = cli("separate", "calls", "-o", "calls", "-m", small, "--json", "--jobs", 2, "--overwrite")
        records = [json.loads(line) for line in result.out.splitlines()]
        assert [record["status"] for record in records].count("separated") == 5
        assert result.code == 1 and "1 of 6 inputs failed: calls/bad.wav" in result.err
    firsts = [name.removesuffix("_s1.wav") for name in list_files("calls") if name.endswith("_s1.wav")]
    assert firsts == ["-b ü.v2", "a_flac", "a_wav", "memo", "sub/a"]


def test_one_name_in_two_folders(cli, mix, small):
    for folder in ("mon", "tue"):
        Path(folder).mkdir()
        Path(folder, "a.wav").write_bytes(mix.read_bytes())
    assert cli("separate", "mon", "tue/a.wav", "-m", small).code == 0
    assert list_files("separated")[::2] == ["a_mon_s1.wav", "a_tue_s1.wav"]


def test_a_list_with_segments_and_commands(cli, tmp_path, small):
    make_data(tmp_path / "data", 1, 3)
    Path("data/wav.scp").write_text("u0 touch ran; cat data/audio/u0_mix.wav |\n")
    Path("data/segments").write_text("first u0 0 1\nrest u0 1 -1\n")
    assert "--allow-commands" in cli("separate", "data/wav.scp").err and not Path("ran").exists()
    assert cli("separate", "data", "-m", small, "--allow-commands").code == 0
    assert [soundfile.info(f"separated/{name}_s1.wav").frames for name in ("first", "rest")] == [16000, 32000]


def test_data_directory_gives_a_track_for_each_reference(cli, tmp_path, small):
    make_data(tmp_path / "data", 1)
    shutil.copy("data/spk1.scp", "data/spk3.scp")
    assert cli("separate", "data", "-m", small).code == 0
    assert list_files("separated") == ["u0_s1.wav", "u0_s2.wav", "u0_s3.wav"]


def test_indistinct_speakers_are_reported(cli, mix, tmp_path):
    embedding = SpeakerEmbedding(SpeakerEmbeddingConfig(width=4, layers=1, embedding_size=4))
    embedding.output.weight.data.zero_()  # Every frame is speech, and has the same vector.
    embedding.output.bias.data.fill_(5)
    write_model_directory(tmp_path / "constant", embedding.config, embedding, "")
    result = cli("separate", mix, "--embedding-model", "constant", "--json")
    record = json.loads(result.out)
    assert result.code == 0 and "could not be told apart" in result.err and record["notes"][0] in result.err
    assert max(speaker["confidence"] for speaker in record["speakers"]) < 0.5


def test_salvage(cli, mix):
    mix.write_bytes(mix.read_bytes()[: 44 + 32000])
    assert "1.00 s could be read" in cli("separate", mix).err and not Path("separated").exists()
    result = cli("separate", mix, "--salvage")
    assert result.code == 0 and "only that was separated" in result.err
    assert soundfile.info("separated/mix_s1.wav").frames == 16000


def test_standard_input(mix):
    subprocess.run([*DPTSEP, "separate", "-"], input=mix.read_bytes(), cwd=mix.parent, check=True)
    assert soundfile.info(mix.parent / "separated/stdin_s2.wav").frames == 32000


def test_a_missing_extra_is_named(cli, mix, monkeypatch):
    monkeypatch.setitem(sys.modules, "dptsep.report.recording", None)
    assert "dptsep[report]" in cli("separate", mix, "--report").err


STOP_WHILE_WRITING = """
import os, signal, dptsep.cli
from dptsep.separate import job
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
write_track = job.write_track
def stop(*arguments):
    write_track(*arguments)
    os.kill(os.getpid(), int(os.environ["SIGNAL"]))
job.write_track = stop
dptsep.cli.main()
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_no_track(cli, mix, how):
    command = [sys.executable, "-c", STOP_WHILE_WRITING, "separate", mix]
    result = subprocess.run(
        command, env=os.environ | {"SIGNAL": str(how.value)}, capture_output=True, text=True
    )
    assert result.returncode and "Traceback" not in result.stderr
    assert list_files("separated") == []
    assert cli("separate", mix).code == 0


@pytest.mark.parametrize("room", [50_000, 200_000], ids=["while separating", "while writing"])
def test_a_full_disk_loses_nothing(cli, mix, room):
    assert cli("separate", mix).code == 0
    before = [path.read_bytes() for path in sorted(Path("separated").glob("*.wav"))]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        result = cli("separate", mix, "--overwrite", "--subtype", "DOUBLE")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.code == 1 and "File too large" in result.err and result.err.count("\n") == 1
    assert [path.read_bytes() for path in sorted(Path("separated").glob("*.wav"))] == before


def test_of_two_runs_on_one_folder_one_wins_whole(base, mix, tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    soundfile.write(tmp_path / "other/mix.wav", voices(1).sum(0), 16000)
    separate_decoded = job.separate_decoded

    def overtaken(*arguments):
        monkeypatch.setattr(job, "separate_decoded", separate_decoded)
        base.separate_file(tmp_path / "other/mix.wav", tmp_path / "out")
        return separate_decoded(*arguments)

    monkeypatch.setattr(job, "separate_decoded", overtaken)
    with pytest.raises(DptsepError, match="already exists"):
        base.separate_file(mix, tmp_path / "out")
    assert [soundfile.info(path).frames for path in (tmp_path / "out").glob("*.wav")] == [16000, 16000]


def test_info(cli):
    assert [line.split(":")[0] for line in cli("info").out.splitlines()] == ["base", "live"]
    card = cli("info", "base").out
    assert "core-hours" in card and "CC BY 4.0" in card and "0.98 M parameters" in card


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_recordings_of_many_lengths_take_no_more_memory_than_a_few(small, tmp_path):
    for number in range(60):
        (folder := tmp_path / ("few" if number < 20 else "many")).mkdir(exist_ok=True)
        soundfile.write(folder / f"{number}.wav", voices(4 - number / 60).sum(0), 16000)
    script = """
import contextlib, pathlib, sys
from dptsep.cli import main
for sys.argv[2] in ("few", "many"):
    with contextlib.suppress(SystemExit):
        main()
    print(pathlib.Path("/proc/self/status").read_text())
"""
    command = [sys.executable, "-c", script, "separate", "", "--model", small, "--jobs", "1"]
    clean = {name: value for name, value in os.environ.items() if not name.endswith("CACHE_CAPACITY")}
    printed = subprocess.check_output(command, cwd=tmp_path, env=clean, text=True)
    few, many = map(int, re.findall(r"VmHWM:\s*(\d+)", printed))
    assert len(list(tmp_path.glob("separated/*.wav"))) == 120
    assert many < 1.1 * few
