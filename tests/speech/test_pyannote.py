"""The real model, which is a download of 6 MB."""

import csv
from pathlib import Path

import numpy as np
import pytest

import deepspeech_tf.demo
from deepspeech_tf import Recognizer, UserError, export
from deepspeech_tf.data.audio import load_audio
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.speech import pyannote
from deepspeech_tf.speech.activity import detect
from deepspeech_tf.speech.cutter import cut
from tests.speech.test_voices import turns_of_two
from tests.support import non_speech

pytestmark = pytest.mark.slow
SPEECH = Path(deepspeech_tf.demo.__file__).parent / "recordings/dev.opus"
RATE = 16000


@pytest.fixture(scope="module")
def detector(pyannote_file):
    return pyannote.PyannoteDetector(pyannote_file)


def segments(detector, audio, rate=RATE):
    return list(cut(detect([audio], detector, rate), DeepSpeech2Config(audio_sample_rate=rate)))


def kept(detector, audio, rate=RATE):
    is_kept = np.zeros(len(audio), bool)
    for segment in segments(detector, audio, rate):
        is_kept[segment.start :][: len(segment.samples)] = True
    return is_kept


@pytest.mark.parametrize("kind", non_speech.KINDS)
def test_synthetic_music_and_noise_hold_no_speech(detector, kind):
    assert not kept(detector, non_speech.synthesize(kind, 6)).any()


@pytest.mark.parametrize(("rate", "gain"), [(16000, 1), (16000, 0.001), (8000, 1), (22050, 1)])
def test_synthetic_speech_is_kept_at_any_level_and_rate(detector, rate, gain):
    audio = gain * load_audio(SPEECH, rate, 0, 70)
    assert kept(detector, audio, rate)[abs(audio) > 0.1 * gain].mean() > 0.99


@pytest.mark.parametrize("size", [0, 1, 200, 3000, 160_001])
def test_any_length_is_taken(detector, size):
    audio = np.random.default_rng(0).normal(0, 0.1, size).astype(np.float32)
    assert len(detector.activity(audio, RATE)) == size // 160


def test_real_noise_is_dropped(detector, nonspeech):
    shares = [kept(detector, load_audio(f, RATE)) for f in sorted(nonspeech.glob("*/*.opus"))]
    assert np.concatenate(shares).mean() < 0.05


def test_the_words_of_meetings_are_kept(detector, ami):
    found = []
    for table in sorted(ami.glob("*.words.csv")):
        is_kept = kept(detector, load_audio(str(table).replace(".words.csv", ".opus"), RATE))
        for row in csv.DictReader(table.read_text().splitlines()):
            middle = int((float(row["start"]) + float(row["end"])) / 2 * RATE)
            found.append(is_kept[min(middle, len(is_kept) - 1)])
    assert np.mean(found) > 0.97


def test_a_word_list_with_long_pauses_is_kept(detector, an4):
    clips = sorted((load_audio(f, RATE) for f in sorted(an4.glob("wav/**/*.*"))[::6]), key=len)[:20]
    audio = np.concatenate([np.pad(c / c.std(), (0, 8 * RATE - len(c))) for c in clips]) / 30
    audio += np.random.default_rng(0).normal(0, 0.002, len(audio))
    assert len(segments(detector, audio.astype(np.float32))) == len(clips)


def test_it_cuts_where_the_speaker_changes_with_no_pause(detector, an4):
    turns = [clip[3000:-3000] for clip in turns_of_two(an4)[:4]]
    starts = [segment.start for segment in segments(detector, np.concatenate(turns))]
    assert starts[1:] == pytest.approx(np.cumsum([*map(len, turns)])[:-1], abs=RATE / 2)


def test_an_export_stores_it_and_needs_no_network(
    pyannote_file, tone_checkpoint, tmp_path, monkeypatch
):
    with monkeypatch.context() as online:
        online.setattr(pyannote, "fetch", lambda: pyannote_file)
        version = export(tone_checkpoint, tmp_path / "export")
    assert "MIT License" in (version / "assets.extra/speech_detector.LICENSE").read_text()
    assert "pyannote" in (version.parent / "README.md").read_text()
    music = non_speech.synthesize("flute", 6)
    assert Recognizer(version, speech_detector="level").transcribe(music).text
    assert not Recognizer(version).transcribe(music).text

    (version / "assets.extra/speech_detector.onnx").write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"speech_detector\.onnx cannot be loaded"):
        Recognizer(version)
