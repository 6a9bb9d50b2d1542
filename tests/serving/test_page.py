"""The pages in a real browser."""

import contextlib
import json
import os
import shutil
import threading

import pympi
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from deepspeech_tf import EvaluateConfig, evaluate
from deepspeech_tf.cli import transcribe
from deepspeech_tf.data.utterance import LeftOut
from deepspeech_tf.inference import transcriber
from deepspeech_tf.inference.live.stream import EmissionStream
from tests.data.corpora import read
from tests.support import live
from tests.support.fake_model import ALPHABET, ToneRuntime
from tests.support.tones import RATE, sentences

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]
expect.set_options(timeout=30_000)
TOKEN = "se/cret(=)"
# It is loopback too, and the browser treats it as any site on plain HTTP.
PLAIN_HOST = "phone.test"
LONG = sentences(16)
KEEP_THE_MICROPHONE = """if (navigator.mediaDevices) {
  const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (wish) => (window.microphone = await ask(wish));
}"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    soundfile.write(folder / "microphone.wav", live.talk(2, "bad cab", 2, "ace", 1), RATE)
    soundfile.write(folder / "long.wav", live.talk(*(x for t in LONG for x in (t, 2))), RATE)
    for word in ("ace", "bed", "dec"):
        soundfile.write(folder / f"{word}.wav", live.talk(word), RATE)
    (folder / "notes.txt").write_text("not audio" * 99)
    (folder / "huge.wav").write_bytes(bytes(30 << 20))
    return folder


@pytest.fixture(scope="module")
def browser(files):
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={files / 'microphone.wav'}", "--no-proxy-server"]
    flags += [
        f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    ]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def model(monkeypatch):
    """`model.clear()` stalls the model after `model.free_calls` more calls, until `model.set()`."""
    gate, log_probs = threading.Event(), ToneRuntime.log_probs

    def gated(*given):
        gate.free_calls -= 1
        assert gate.free_calls >= 0 or gate.wait(60)
        return log_probs(*given)

    gate.free_calls = 0
    gate.set()
    monkeypatch.setattr(ToneRuntime, "log_probs", gated)
    monkeypatch.setattr(transcriber, "_PROMPT_POOL_SECONDS", 0.1)
    return gate


@contextlib.contextmanager
def opened(browser, export, token=""):
    with (
        live.listening(live.loaded_service(export, token)) as address,
        browser.new_context(viewport={"width": 360, "height": 640}) as context,
    ):
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda line: "Content Security" in line.text and errors.append(line.text)
        )
        page.add_init_script(KEEP_THE_MICROPHONE)
        page.goto(f"http://{address}/")
        yield page
    assert not errors


@pytest.fixture
def page(browser, fake_export, model):
    with opened(browser, fake_export) as page:
        yield page
        model.set()


def drop(page, *paths):
    """As the system does it, so that a folder is a real one."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 99, "y": 200, "data": data})


def lines(page):
    return page.locator(".text p")


def states(page):
    return page.locator(".state")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def saved(page, name, folder):
    with page.expect_download() as download:
        press(page, name)
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def pasted(page):
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").last.press("Control+V")
    return page.locator("textarea").last.input_value()


def test_each_dropped_file_gets_its_transcript_or_its_own_error(page, files):
    drop(page, *(files / name for name in ("ace.wav", "notes.txt", "huge.wav", "bed.wav")))
    expect(lines(page)).to_have_text(["ace", "bed"])
    expect(page.locator("h2")).to_have_text(["ace.wav", "notes.txt", "huge.wav", "bed.wav"])
    expect(states(page)).to_contain_text(["", "no known audio format", "over 25 MB", ""])
    expect(page.locator("#status")).to_be_empty()


def test_a_file_waits_its_turn(page, files, model):
    model.clear()
    drop(page, files / "ace.wav")
    expect(page.locator("#status")).to_have_text("Transcribing ace.wav…")
    drop(page, files / "bed.wav")
    page.set_input_files("#file", files / "dec.wav")
    expect(states(page).last).to_have_text("Waiting its turn.")
    expect(page.locator("#status")).to_have_text("Transcribing ace.wav, with 2 waiting…")
    press(page, "Cancel")
    model.set()
    expect(lines(page)).to_have_text(["ace", "bed"])
    press(page, "Try again")
    expect(lines(page)).to_have_text(["ace", "bed", "dec"])


def test_text_outlasts_a_reload_going_back_and_clear(page, files):
    drop(page, files / "ace.wav", files / "bed.wav")
    expect(page.locator("#status")).to_be_empty()
    expect(lines(page)).to_have_text(["ace", "bed"])
    page.reload()
    expect(lines(page)).to_have_text(["ace", "bed"])
    page.goto(f"{page.url}healthz")
    page.go_back()
    expect(lines(page)).to_have_text(["ace", "bed"])
    press(page, "Clear")
    drop(page, files / "dec.wav")
    expect(lines(page)).to_have_text(["dec"])
    page.reload()
    press(page, "Undo clear")
    expect(lines(page)).to_have_text(["ace", "bed", "dec"])

    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    expect(other_tab.locator("#hint")).to_be_visible()


def test_a_reload_in_mid_file_keeps_its_start_and_says_so(page, files, model):
    model.clear()
    model.free_calls = 1
    drop(page, files / "long.wav")
    expect(lines(page).first).to_have_text(LONG[0])
    page.reload()
    expect(states(page)).to_contain_text("Choose the file again")
    expect(lines(page).first).to_have_text(LONG[0])
    model.set()
    drop(page, files / "long.wav")
    expect(lines(page)).to_have_text(LONG)


def test_after_a_reload_another_file_of_the_same_name_and_size_is_transcribed(
    page, files, tmp_path
):
    for number, word in enumerate(["ace", "bed"]):
        os.utime(shutil.copy(files / f"{word}.wav", tmp_path / "001.wav"), (number + 9, number + 9))
        drop(page, tmp_path / "001.wav")
        expect(lines(page).last).to_have_text(word)
        expect(page.locator("#status")).to_be_empty()
        page.reload()
    expect(lines(page)).to_have_text(["ace", "bed"])


def test_plain_http_can_copy_and_save_in_every_format(page, files, fake_export, tmp_path, capsys):
    page.goto(page.url.replace("127.0.0.1", PLAIN_HOST))
    assert not page.evaluate("isSecureContext")
    expect(page.locator("#hint")).to_contain_text("only to pages on HTTPS")
    page.set_input_files("#file", files / "long.wav")
    expect(lines(page)).to_have_text(LONG)
    press(page, "Copy")
    assert pasted(page).splitlines() == LONG
    assert saved(page, "Save text", tmp_path).read_text().splitlines() == LONG

    flags = [f"--export_dir={fake_export}", "--output_format=srt", str(files / "long.wav")]
    assert transcribe.COMMAND.run(flags) == 0
    assert saved(page, "Save subtitles", tmp_path).read_text() == capsys.readouterr().out

    draft = saved(page, "Save for ELAN", tmp_path)
    document = pympi.Eaf(draft)
    assert [text for *_, text in document.get_annotation_data_for_tier("utterances")] == LONG
    assert (draft.name, document.media_descriptors[0]["RELATIVE_MEDIA_URL"]) == (
        "long.eaf",
        "./long.wav",
    )
    assert {type(row) for row in read(draft)} == {LeftOut}


def test_a_file_on_a_stalled_server_can_be_cancelled_and_times_out(page, files, model):
    page.clock.install()
    model.clear()
    drop(page, files / "ace.wav", files / "bed.wav")
    expect(states(page).first).to_have_text("Waiting for the first words…")
    page.get_by_role("button", name="Cancel").first.click()
    expect(states(page)).to_have_text(["Cancelled.", "Waiting for the first words…"])
    page.clock.fast_forward(121_000)
    expect(states(page).last).to_contain_text("has not answered for 120 seconds")
    expect(page.locator("#status")).to_be_empty()


@pytest.mark.parametrize("way_out", ["cancel", "time-out", "time-out while listening"])
def test_live_speech_on_a_stalled_server_ends_and_keeps_its_text(page, model, way_out):
    page.clock.install()
    press(page, "Speak")
    expect(lines(page).first).to_have_text("bad cab")
    model.clear()
    calls = model.free_calls
    while model.free_calls == calls:  # Until the next turn is stuck in the model.
        page.wait_for_timeout(50)
    page.wait_for_timeout(200)  # For the events that came before it.
    if "listening" not in way_out:
        press(page, "Stop")
        expect(page.locator("#status")).to_have_text("Finishing…")
    if way_out == "cancel":
        press(page, "Cancel")
    else:
        page.clock.fast_forward(31_000)
        expect(page.locator("#status")).to_contain_text("has not answered for 30 seconds")
    expect(page.locator("#speak")).to_have_text("Speak")
    expect(states(page)).to_have_text("The last words may be missing.")
    expect(lines(page).first).to_have_text("bad cab")


def test_a_long_file_has_progress_times_marks_and_words_that_play(page, files, model, monkeypatch):
    sure = ToneRuntime._frames

    def unsure_of_d(*given):
        frames = sure(*given)
        return frames - 3 * (frames.argmax(axis=1) == ALPHABET.ids["d"])[:, None]

    monkeypatch.setattr(ToneRuntime, "_frames", unsure_of_d)
    model.clear()
    model.free_calls = 2
    drop(page, files / "long.wav")
    expect(states(page)).to_contain_text("Transcribing… ")
    assert 0 < page.locator("progress").evaluate("bar => bar.value") < 1
    model.set()
    expect(lines(page)).to_have_text(LONG)
    expect(page.locator("progress")).to_be_hidden()
    marked = page.locator("mark").all_inner_texts()
    assert marked and all("d" in word for word in marked)

    start = sum(len(live.talk(text, 2)) for text in LONG[:9]) / RATE + 0.1
    expect(page.locator(".paragraph button").nth(9)).to_have_text(f"0:{int(start):02}")
    word = lines(page).nth(9).locator("span").first
    page.evaluate("""window.times = [];
        for (const kind of ["playing", "pause"])
            player.addEventListener(kind, () => times.push(player.currentTime))""")
    word.click()
    page.wait_for_function("() => times.length === 2")
    played = page.evaluate("times")
    length = 0.08 * len(word.inner_text())
    assert (
        start - 0.3 < played[0] < start + 0.1 and start + length < played[1] < start + length + 1.5
    )
    page.evaluate("document.querySelector('.paragraph button').click(), clear.click()")
    assert page.evaluate("player.paused")


def test_the_key_that_starts_the_microphone_stops_it(browser, fake_streaming_export, tmp_path):
    with opened(browser, fake_streaming_export, TOKEN) as page:
        expect(page.locator("#status")).to_have_text("Enter this server's token to use it.")
        page.fill("#token", TOKEN)
        press(page, "Unlock")
        expect(page.locator("#status")).to_be_empty()
        page.focus("#speak")
        page.keyboard.press("Space")
        expect(page.locator(".text p:not(.open)").first).to_have_text("bad cab")
        page.keyboard.press("Space")
        expect(page.locator("#speak")).to_have_text("Speak")
        expect(page.locator("#speak")).to_be_focused()
        expect(page.locator("#status")).to_be_empty()
        assert not page.locator(".open").count()
        assert "bad cab" in saved(page, "Save subtitles", tmp_path).read_text()


def test_every_format_saves_a_turn_that_was_cut_short(
    browser, fake_streaming_export, tmp_path, monkeypatch
):
    def lost(*given):
        raise RuntimeError("The turn never ends.")

    monkeypatch.setattr(EmissionStream, "finish", lost)
    with opened(browser, fake_streaming_export) as page:
        press(page, "Speak")
        expect(states(page)).to_have_text("The last words may be missing.")
        page.reload()
        assert saved(page, "Save text", tmp_path).read_text() == "bad cab\n"
        [row] = read(saved(page, "Save subtitles", tmp_path))
        assert row.text == "bad cab" and 1 < row.offset < 2.2 and 0.4 < row.duration < 10
        elan = pympi.Eaf(str(saved(page, "Save for ELAN", tmp_path)))
        texts = [row[2] for tier in elan.tiers for row in elan.get_annotation_data_for_tier(tier)]
        assert "bad cab" in texts


def test_the_status_is_true_of_a_folder_and_of_copying_during_work(page, files, model):
    drop(page, files, files / "ace.wav")
    expect(lines(page)).to_have_text(["ace"])
    expect(states(page).first).to_contain_text("This is a folder")
    model.clear()
    drop(page, files / "bed.wav")
    press(page, "Copy")
    expect(page.locator("#status")).to_have_text("Copied the text so far. Transcribing bed.wav…")
    assert pasted(page) == "ace"


def test_the_status_is_true_of_an_unplugged_microphone(page):
    press(page, "Speak")
    expect(lines(page).first).to_have_text("bad cab")
    page.evaluate("microphone.getAudioTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.locator("#status")).to_have_text("The microphone was disconnected.")
    expect(page.locator("#speak")).to_have_text("Speak")


def test_text_stays_text_finds_its_direction_and_fits_a_phone(page, files, model):
    words = ["<img", "שלום", "א" * 200]
    rows = [
        {"word": w, "start": 0, "end": 1, "doubtful": False, "follows_space": True} for w in words
    ]
    delta = {"type": "transcript.text.delta", "delta": "", "duration": 1, "words": rows}
    body = "".join(f"data: {json.dumps(e)}\n\n" for e in (delta, {"type": "transcript.text.done"}))
    page.route("**/transcriptions", lambda route: route.fulfill(body=body), times=1)
    model.clear()
    file = {
        "name": "<b>" + "x" * 200,
        "mimeType": "audio/wav",
        "buffer": (files / "ace.wav").read_bytes(),
    }
    page.set_input_files("#file", [file, file])
    expect(lines(page)).to_have_text([" ".join(words)])
    expect(lines(page)).to_have_css("direction", "rtl")
    expect(page.locator("#status")).to_contain_text(file["name"])
    assert not page.locator("img, b").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("main").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_the_report_reads_from_the_right_after_a_latin_word(browser, fake_export, files, tmp_path):
    (tmp_path / "m.csv").write_text(f"wav_filename,transcript\n{files / 'ace.wav'},ace שלום עולם\n")
    report = tmp_path / "report.html"
    evaluate(
        EvaluateConfig(export_dir=fake_export, test_files=tmp_path / "m.csv", html_file=report)
    )
    with browser.new_context() as context:
        (page := context.new_page()).goto(report.as_uri())
        lefts = [pair.bounding_box()["x"] for pair in page.locator(".diff .pair").all()]
    assert len(lefts) == 3 and lefts == sorted(lefts, reverse=True)
