import signal
import subprocess
import sys
from contextlib import nullcontext
from subprocess import PIPE
from types import SimpleNamespace

import numpy as np
import pytest

from dptsep import Separator
from dptsep.audio.live import Inbox, decode_pcm, to_pcm
from dptsep.outputs.rttm import format_rttm
from dptsep.pretrained.directory import save_model
from tests.helpers import DPTSEP, agreement, small_model, voices, wait_until

PCM = (voices(1).sum(0) * 32768).astype("<i2")


@pytest.fixture
def live(tmp_path):
    save_model(small_model("live"), tmp_path / "live", "")
    return tmp_path / "live"


def start(model):
    """A process that has answered its first second while its input is still open."""
    process = subprocess.Popen(
        [*DPTSEP, "stream", "--rate", "16000", "--model", model], stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    process.stdin.write(PCM.tobytes())
    process.stdin.flush()
    return process, process.stdout.read(4 * (16000 - 640))


def test_ctrl_c_writes_all_that_was_heard(live):
    process, early = start(live)
    process.send_signal(signal.SIGINT)
    tracks = np.frombuffer(early + process.stdout.read(), "<i2").reshape(-1, 2).T / 32768
    assert process.wait() == 0 and b"Traceback" not in process.communicate()[1]
    assert agreement(tracks, Separator.from_pretrained(live)(PCM, 16000)) > 55


@pytest.mark.parametrize(
    ("options", "model", "speakers"), [([], "live", 2), (["--speakers", "3"], "base", 3)]
)
def test_the_default_model(options, model, speakers):
    result = subprocess.run(
        [*DPTSEP, "stream", *options], input=PCM.tobytes(), capture_output=True, check=True
    )
    tracks = np.frombuffer(result.stdout, "<i2").reshape(-1, speakers).T / 32768
    assert (
        np.abs(tracks - Separator.from_pretrained(model).stream(16000, speakers=speakers).flush(PCM)).max()
        < 1e-3
    )


def test_a_closed_pipe_ends_it_cleanly(live):
    process, _ = start(live)
    process.stdout.close()
    process.stdin.write(PCM.tobytes())
    process.stdin.close()
    assert process.wait() == 0 and b"Error" not in process.stderr.read()


def test_it_says_when_it_falls_behind(live):
    slow = "import time, itertools, dptsep.cli\n"
    slow += "time.monotonic = itertools.count(0, 2).__next__; dptsep.cli.main()"
    result = subprocess.run(
        [sys.executable, "-c", slow, "stream", "-m", live],
        input=PCM.tobytes(),
        capture_output=True,
        check=True,
    )
    assert b"falling behind" in result.stderr and len(result.stdout) == 4 * 16000


def test_the_microphone_fills_the_inbox(monkeypatch):
    def microphone(rate, size, channels, dtype, latency, callback):
        for block in np.split(PCM.astype(dtype), rate // size):
            callback(block.tobytes(), size, None, None)
        return nullcontext()

    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(RawInputStream=microphone))
    inbox = Inbox("s16le", 1)
    with inbox.listening(16000):
        inbox.close()
        assert np.array_equal(np.concatenate(list(inbox.blocks()))[:, 0] * 32768, PCM)


def test_loud_samples_do_not_wrap():
    assert np.frombuffer(to_pcm(np.array([[2.0, 0.5], [-2, 0]]), "s16le"), "<i2").tolist() == [
        32767,
        -32768,
        16384,
        0,
    ]


@pytest.mark.parametrize(("encoding", "codes"), [("mulaw", b"\xff\x80\x00"), ("alaw", b"\xd5\xaa\x2a")])
def test_g711_round_trips_and_clips(encoding, codes):
    assert to_pcm(np.array([[0, 3, -3]], np.float32), encoding) == codes
    signal = voices(1)[:1]
    assert agreement(decode_pcm(to_pcm(signal, encoding), encoding), signal[0]) > 30
    assert not len(decode_pcm(to_pcm(signal[:, :0], encoding), encoding))


def test_segments_are_written_once_they_are_final(tmp_path):
    data, path = to_pcm(np.pad(voices(1.5, 8000)[:1], ((0, 0), (0, 12000))), "mulaw"), tmp_path / "live.rttm"
    command = [*DPTSEP, "stream", "--rate", "8000", "--format", "mulaw", "--rttm", path]
    with subprocess.Popen(command, stdin=PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(data)
        process.stdin.flush()
        wait_until(lambda: path.exists() and path.read_text())
        early = path.read_text()
        process.communicate(data[:8000])
    stream = Separator.from_pretrained("live").stream(8000)
    stream.flush(decode_pcm(data + data[:8000], "mulaw"))
    assert path.read_text() == format_rttm("stream", stream.segments, stream.names) != early
