"""A late span is the same samples as in the whole, and does not read what comes before it."""

import functools
import io
import os
import random

import numpy as np
import pytest
import soundfile

from deepspeech_tf.data.audio import load_audio
from deepspeech_tf.data.audio.sources import AudioFile
from tests.data.audio.encoding import VARIABLE_BIT_RATE, encoded, encoded_by_ffmpeg
from tests.data.corpora import write

RATE = 8000
ID3 = b"ID3\3\0\0\0\0\1\0" + bytes(128)


def speech(seconds, rate=RATE):
    """Its loudness and pitch wander, so that frames differ in size and no two parts are alike."""
    times = np.arange(seconds * rate) / rate
    tone = np.sin(2 * np.pi * (300 * times + 40 * np.sin(times) + times**2))
    return (0.4 * tone * np.sin(times * 2.3) ** 2).astype(np.float32)


def lame(seconds, rate=RATE, options=None, codec_options=VARIABLE_BIT_RATE):
    return encoded_by_ffmpeg(
        speech(seconds, rate), "mp3", "libmp3lame", rate, options, codec_options
    )


MP3 = {
    "mp3": lambda: encoded(speech(60), RATE, "MP3"),
    "mp3 at 44100": lambda: lame(40, 44100, codec_options={"compression_level": "9"}),
    "mp3 with no length": lambda: lame(60, options={"write_xing": "0"}),
    "joined mp3 with tags": lambda: (lame(20) + b"TAG" + bytes(125) + ID3) * 3,
}
COPIED = {
    "raw aac": lambda: encoded_by_ffmpeg(speech(40), "adts", "aac", RATE),
    "live webm": lambda: encoded_by_ffmpeg(speech(40), "webm", "libopus", RATE, {"live": "1"}),
    "gsm": lambda: encoded(speech(60), RATE, "WAV", "GSM610"),
    "joined ogg": lambda: encoded(speech(20), RATE, "OGG") * 3,
}


@functools.cache
def content(kind):
    return (MP3 | COPIED)[kind]()


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def bytes_read(monkeypatch):
    counts = []

    class Counting(io.BytesIO):
        def read(self, size=-1):
            counts.append(len(found := super().read(size)))
            return found

        def readinto(self, buffer):
            counts.append(super().readinto(buffer))
            return counts[-1]

    with monkeypatch.context() as patch:
        patch.setattr(AudioFile, "open", lambda self: Counting(io.FileIO(self.path).read()))
        yield counts


def assert_spans_match(path, rate=RATE, count=6):
    whole, rng = load_audio(path, rate), random.Random(0)
    for start in [len(whole) - rate // 2, *rng.sample(range(30 * rate, len(whole)), count)]:
        span = load_audio(path, rate, start / rate, 1.0)
        np.testing.assert_allclose(span, whole[start : start + rate], atol=1e-4)


@pytest.mark.parametrize("kind", MP3 | COPIED)
def test_late_spans_are_parts_of_the_whole(tmp_path, kind, capfd):
    rate = {"mp3 at 44100": 44100, "live webm": 48000}.get(kind, RATE)
    assert_spans_match(write(tmp_path / "a", content(kind)), rate)
    assert "Xing" not in capfd.readouterr().err


@pytest.mark.parametrize("kind", [*MP3, "gsm"])
def test_a_later_process_reads_little_of_the_file(tmp_path, kind, bytes_read):
    path = write(tmp_path / "a", content(kind))
    load_audio(path, RATE, 31, 1)
    bytes_read.clear()
    assert len(load_audio(path, RATE, 38, 1)) == RATE
    assert sum(bytes_read) < len(content(kind)) / 4


@pytest.mark.parametrize("rate", [16000, 44100])
def test_mp3_spans_that_draw_on_the_bit_reservoir_are_right_and_print_nothing(
    tmp_path, rate, capfd
):
    # Bursts of noise in silence, at a low constant bit rate, keep the reservoir in use.
    noise = np.random.default_rng(0).normal(0, 0.1, 40 * rate) * speech(40, rate) ** 2 * 9
    path = tmp_path / "a.mp3"
    soundfile.write(path, noise, rate, compression_level=0.9, bitrate_mode="CONSTANT")
    whole = load_audio(path, rate)
    for start in range(rate // 3, 39 * rate, rate // 3):
        span = load_audio(path, rate, start / rate, 0.1)
        np.testing.assert_allclose(span, whole[start : start + rate // 10], atol=1e-4)
    assert not capfd.readouterr().err


def test_rubbish_among_mp3_frames_shifts_nothing(tmp_path):
    assert_spans_match(write(tmp_path / "a", lame(20) + b"rubbish " * 20 + lame(30)))


@pytest.mark.parametrize("kind", ["raw aac", "gsm"])
def test_a_copy_is_made_once_and_replaced_with_its_file(tmp_path, cache_folder, kind, caplog):
    caplog.set_level("INFO")
    path = write(tmp_path / "a", content("joined ogg"))
    load_audio(path, RATE, 35, 1)
    write(path, content(kind))
    assert_spans_match(path)
    assert caplog.text.count("Copying") == 2
    assert sum(len(names) for _, _, names in os.walk(cache_folder)) == 1


@pytest.mark.parametrize("kind", ["mp3", "gsm"])
def test_a_cache_that_cannot_be_written_or_is_damaged_costs_only_time(tmp_path, cache_folder, kind):
    load_audio(path := write(tmp_path / "a", content(kind)), RATE, 35, 1)
    entries = [path for path in cache_folder.rglob("*") if path.is_file()]
    assert entries
    for entry in entries:
        entry.write_bytes(b"")
    assert_spans_match(path, count=1)
    cache_folder.rename(tmp_path / "old")
    cache_folder.write_text("not a folder")
    assert_spans_match(write(tmp_path / "b", content(kind)), count=1)
