import hashlib
import json
import re
import shutil
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.helpers import ROOT, SMALL, SPEECH
from tests.recipes import corpora

QUICK = ["--config", ROOT / "conf/mini.yaml", *SMALL, "train.max_steps=2", "data.seconds=0.5"]


@pytest.fixture
def work(tmp_path):
    (tmp_path / "a b").mkdir()
    return tmp_path / "a b"


def run(corpus, work, *arguments, fails=False):
    """What the recipe said, and the numbers of the stages that had something to do."""
    command = [ROOT / f"egs/{corpus}/run.sh", "--work", work, "--ngpu", "0", "--nj", "1", *arguments]
    result = subprocess.run(command, cwd=work, capture_output=True, text=True)
    assert bool(result.returncode) == fails, result.stderr
    return result.stderr, {int(n) for n in re.findall(r"^Stage (\d): [^:\n]*$", result.stderr, re.MULTILINE)}


def scores(work):
    (path,) = work.glob("exp/*/*/scores.json")
    means = json.loads(path.read_text())
    assert f"| {means['si_snri']:.2f} (" in (path.parents[1] / "RESULTS.md").read_text()
    return means


def test_mini_learns_and_redoes_only_what_changed(work):
    assert run("mini", work, "train.max_steps=250")[1] == {2, 3, 4, 5, 6, 7}
    assert scores(work)["si_snri"] > 2
    assert run("mini", work, "train.max_steps=250")[1] == set()
    assert run(
        "mini", work, "train.max_steps=250", "--stage", "4", "--stop_stage", "4", "data.x=1", fails=True
    )[1] == {4}
    assert run("mini", work, "train.max_steps=250")[1] == {4}  # It failed, so it no longer counts as done.
    next(work.glob("exp/*/model/config.json")).touch()
    assert run("mini", work, "train.max_steps=250", "--stop-stage=5")[1] == {5}


@pytest.mark.parametrize(
    ("corpus", "arguments"),
    [
        ("wsj0_2mix", ["--wsj0", "wsj0", "--lists", "lists"]),
        ("wham", ["--wsj0", "wsj0", "--noise", "in/wham_noise"]),
        ("whamr", ["--wsj0", "wsj0", "--noise", "in/wham_noise", "--lists", "lists"]),
        ("custom", ["--source", SPEECH, "--count", "3"]),
    ],
)
def test_every_stage(work, corpus, arguments):
    corpora.wsj0(work / "in")
    (work / "wsj0").symlink_to("in/wsj0")
    (work / "lists").symlink_to("in")
    assert run(corpus, work, *arguments, *QUICK)[1] == {2, 3, 4, 5, 6, 7}
    assert scores(work)["utterances"] == 1


@pytest.fixture
def server(tmp_path):
    """Serves LibriMix's downloads on this machine, and notes where each request starts."""
    served, starts = tmp_path / "served", []
    corpora.librispeech(served)
    for part in (served / "LibriSpeech").iterdir():
        with tarfile.open(served / f"{part.name}.tar.gz", "w:gz") as archive:
            archive.add(part, f"LibriSpeech/{part.name}")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            data, start = (
                (served / self.path[1:]).read_bytes(),
                int(self.headers.get("Range", "bytes=0-")[6:-1]),
            )
            starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
            self.send_header("Content-Length", len(data) - start)
            self.end_headers()
            self.wfile.write(data[start:])

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        lines = []
        for path in served.glob("*.*"):
            data = path.read_bytes()
            blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            checksum = f"git {blob}" if path.suffix == ".csv" else f"md5 {hashlib.md5(data).hexdigest()}"
            lines.append(f"{checksum} http://127.0.0.1:{http.server_port}/{path.name}\n")
        (tmp_path / "downloads.txt").write_text("".join(lines))
        threading.Thread(target=http.serve_forever).start()
        yield served, starts, ["--download-list", tmp_path / "downloads.txt"]
        http.shutdown()


def test_librimix_from_downloads_that_resume(work, server):
    served, starts, arguments = server
    (work / "downloads").mkdir()
    (work / "downloads/dev-clean.tar.gz.part").write_bytes((served / "dev-clean.tar.gz").read_bytes()[:1000])
    assert run("librimix", work, *arguments, *QUICK)[1] == {1, 2, 3, 4, 5, 6, 7}
    assert sorted(starts) == [0] * 5 + [1000] and scores(work)["utterances"] == 1
    assert run("librimix", work, *arguments, *QUICK)[1] == set()
    ready = ["--mixtures", work / "data/Libri2Mix", "--work", work / "other", "--stop-stage", "3"]
    assert run("librimix", work, *arguments, *ready)[1] == {3}


def test_a_wrong_checksum_stops_the_recipe(work, server):
    (server[0] / "train-clean-100.tar.gz").write_bytes(b"something else")
    assert "does not match its checksum" in run("librimix", work, *server[2], fails=True)[0]
    assert not list((work / "downloads").iterdir())


def test_missing_checksum_program_keeps_the_download(work, server, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in "awk basename bash curl cut dirname dptsep getconf mkdir rm touch tr".split():  # noqa: SIM905
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    expected = (server[0] / "train-clean-100.tar.gz").read_bytes()
    (work / "downloads").mkdir()
    (work / "downloads/train-clean-100.tar.gz.part").write_bytes(expected)
    assert "md5sum is not on the PATH" in run("librimix", work, *server[2], fails=True)[0]
    assert (work / "downloads/train-clean-100.tar.gz.part").read_bytes() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--stag", "2"], "unknown option"), (["--stage", "x"], "whole number"), ([], "--wsj0")],
)
def test_bad_options(work, arguments, message):
    assert message in run("wham", work, *arguments, fails=True)[0]


def test_stages_follow_the_noise_and_keep_an_edited_report(work, tmp_path, monkeypatch):
    """A stand-in for dptsep writes mixtures from the noise, and otherwise the same files on every run."""
    corpora.librispeech(work / "in")
    (work / "in/wham_noise").rename(work / "noise")
    data, exp = (f"{name}/libri2mix_8k_min_both_train-100" for name in ("data", "exp"))
    (tmp_path / "dptsep").write_text(
        "#!/bin/sh\n"
        f"mkdir -p data/Libri2Mix {data}/train-100 {data}/dev {data}/test {exp}_t/model {exp}_t/test/tracks\n"
        f"[ -f {data}/train-100/wav.scp ] || touch {data}/train-100/wav.scp\n"
        'case "$*" in *--noise*) cp noise/tt/n.wav data/Libri2Mix ;; esac\n'
    )
    (tmp_path / "dptsep").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    arguments = ["--librispeech", "in", "--lists", "in", "--noise", "noise", "--kind", "both", "--tag", "t"]
    assert [run("librimix", work, *arguments)[1] for _ in range(2)] == [{2, 3, 4, 5, 6, 7}, set()]
    (work / f"{exp}_t/RESULTS.md").write_text("mine")
    corpora.write(work / "noise/tt/n.wav", corpora.NOISE[::-1])
    messages, stages = run("librimix", work, *arguments, fails=True)
    assert stages == {2, 3, 4, 5, 6, 7} and "RESULTS.md: was modified" in messages
    assert (work / f"{exp}_t/RESULTS.md").read_text() == "mine"


def test_launcher_separates_and_scores_in_shards(work):
    launcher = work.parent / "two_tasks"
    launcher.write_text(
        '#!/bin/sh -e\n[ "$2" = train ] && exec "$@"\n'
        'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 "$@"; done\n'
    )
    launcher.chmod(0o755)
    run("custom", work, "--source", SPEECH, "--count", "21", "--launcher", launcher, *QUICK)
    assert scores(work)["utterances"] == 3 and not list(work.glob("exp/*/test/.shards*"))
