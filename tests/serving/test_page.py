"""The page in a real browser. It needs Chromium, and `pip install playwright`."""

import shutil

import pytest
import soundfile

from tests.support import live
from tests.support.tones import RATE

pytestmark = pytest.mark.slow
TOKEN = "se/cret(=)"


@pytest.fixture(scope="module")
def playwright():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    return pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    soundfile.write(path, live.talk(2, "bad cab ", 1.5, "ace", 1), RATE)
    return path


@pytest.fixture
def page(playwright, streaming_export, recording):
    microphone = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    microphone += [f"--use-file-for-fake-audio-capture={recording}"]
    with (
        live.listening(live.loaded_service(streaming_export, TOKEN)) as address,
        playwright.sync_playwright() as driver,
    ):
        flags = [*microphone, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 360, "height": 640})
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://{address}/")
        page.fill("#token", TOKEN)
        page.click("text=Unlock")
        page.wait_for_selector("#login", state="hidden")
        yield page
        browser.close()
    assert not errors


def test_speech_and_a_file_become_text(playwright, page, recording):
    lines = page.locator("#transcript p")
    page.click("#speak")
    playwright.expect(lines.filter(has_text="bad cab").first).to_be_visible(timeout=60_000)
    page.click("text=Stop")
    playwright.expect(page.locator("#choose")).to_be_enabled(timeout=60_000)
    assert page.inner_text("#status") == "" and not page.locator(".open").count()

    page.click("#clear")
    page.set_input_files("#file", recording)
    playwright.expect(lines).to_have_text(["bad cab ace"], timeout=60_000)


def test_a_transcript_stays_text_and_finds_its_direction(playwright, page, recording):
    text = "שלום <img src=x> " + "א" * 200
    page.route("**/transcriptions", lambda route: route.fulfill(json={"text": text}))
    page.set_input_files("#file", recording)
    line = page.locator("#transcript p")
    playwright.expect(line).to_have_text(text, timeout=60_000)
    playwright.expect(line).to_have_css("direction", "rtl")
    assert not page.locator("img").count()
    assert line.evaluate("line => line.scrollWidth") <= 360
