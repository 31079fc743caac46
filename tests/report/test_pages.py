import base64
import io
import json
import re
from pathlib import Path

from dptsep.audio.reader import read_mono
from tests.helpers import agreement, make_data


def sounds(page):
    return [
        read_mono(io.BytesIO(base64.b64decode(data)))[0]
        for data in re.findall(r'audio/mpeg;base64,([^"]+)', page)
    ]


def test_a_recordings_page_plays_its_tracks_and_keeps_names_as_text(cli, mix):
    mix.rename("<img onerror=x>.wav")
    assert cli("separate", "<img onerror=x>.wav", "--report").code == 0
    page = Path("separated/<img onerror=x>.html").read_text()
    assert "<img onerror" not in page and "&lt;img onerror=x&gt;" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    track, played = read_mono("separated/<img onerror=x>_s2.wav")[0], sounds(page)[1]
    assert agreement(played / played.std(), track / track.std()) > 12


def test_the_scores_page_has_the_means_and_the_extremes(cli, tmp_path):
    make_data(tmp_path / "data", 2, 2)
    cli("separate", "data")
    means = json.loads(cli("score", "data", "separated", "--json", "--report").out)
    page = Path("separated/scores.html").read_text()
    best, worst = map(float, re.findall(r"<h3>u\d: (\S+) dB", page))
    assert (
        f"<td>{means['si_snri']:.2f}" in page and best > means["si_snri"] > worst and len(sounds(page)) == 10
    )
