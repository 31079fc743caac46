import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from tests.helpers import agreement, voices

MARKUP = "<img src=x onerror=alert(1)>"
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS) as browser,
    ):
        page, errors = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def read_audio_property(page, name):
    return page.eval_on_selector_all("audio", f"elements => elements.map(audio => audio.{name})")


def test_page_from_upload_to_download(page, start_server, asr_model, tmp_path):
    channels = np.stack([np.pad(x, (64000 * k, 64000 * (1 - k))) for k, x in enumerate(voices(4))], 1)
    soundfile.write(tmp_path / f"{MARKUP}.wav", channels, 16000)
    (tmp_path / "notes.txt").write_text("not audio" * 50)
    page.goto(str(start_server(asr_model=asr_model).base_url))
    page.set_input_files("[type=file]", tmp_path / "notes.txt")
    expect(page.get_by_role("alert")).to_have_text("notes.txt: not audio in any known format", timeout=30_000)

    page.get_by_label("Transcribe").check()
    page.set_input_files("[type=file]", tmp_path / f"{MARKUP}.wav")
    expect(page.locator(".timeline")).to_have_count(2, timeout=120_000)
    page.reload()
    expect(page.get_by_role("heading", level=2)).to_have_text(f"{MARKUP}.wav")

    timeline = page.locator(".timeline").last
    timeline.click(position={"x": 0.75 * timeline.bounding_box()["width"], "y": 5})
    assert read_audio_property(page, "currentTime") == pytest.approx([6, 6], abs=0.1)
    page.get_by_label("Position").press("ArrowLeft")
    assert read_audio_property(page, "currentTime") == pytest.approx([1, 1], abs=0.1)
    page.get_by_role("button", name="Solo").last.press("Enter")
    assert read_audio_property(page, "muted") == [True, False]
    page.get_by_label("Position").press("Space")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert read_audio_property(page, "paused") == [False, False]

    page.get_by_label("Name of speaker 2").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".transcript b").last).to_have_text(MARKUP)
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") <= 360
    with page.expect_download() as track:
        page.get_by_role("link", name=f"{MARKUP}.wav").click()
    assert agreement(soundfile.read(track.value.path())[0], channels[:, 1]) > 40
    with page.expect_download() as subtitles:
        page.get_by_role("link", name="SRT").click()
    assert f"\n{MARKUP}: " in subtitles.value.path().read_text()


def test_report_plays_the_whole_recording(page, cli, mix, monkeypatch):
    monkeypatch.setattr("dptsep.report.recording.EXCERPT_SECONDS", 1)
    assert cli("separate", mix, "--report", "--labels", "--rttm").code == 0
    rttm, labels = (
        (mix.parent / f"separated/mix.{suffix}").read_text().splitlines() for suffix in ("rttm", "labels.txt")
    )
    assert [line.split("\t")[::2] for line in labels] == [line.split()[3::4] for line in rttm]
    page.goto((mix.parent / "separated/mix.html").as_uri())
    expect(page.locator(".timeline span")).to_have_count(len(rttm))
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".clock")).to_have_text("0:02 / 0:02", timeout=20_000)
