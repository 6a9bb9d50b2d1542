import gzip
import io
import shutil
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.recognizer import Recognizer
from deepspeech_tf.inference.settings import ExportedModelConfig
from deepspeech_tf.inference.transcriber import Cancelled, Transcriber
from deepspeech_tf.text.error_rates import count_errors
from tests.support.live import talk
from tests.support.tones import RATE, sentences, synthesize


@pytest.fixture(scope="module")
def recognizer(fake_export):
    return Recognizer(fake_export)


def test_paths_floats_integers_and_other_rates_agree(recognizer, tmp_path):
    samples = synthesize("bad cab")
    soundfile.write(tmp_path / "a.flac", samples, RATE)
    doubled = np.fft.irfft(np.fft.rfft(samples), 2 * len(samples)) * 2
    assert recognizer.sample_rate == RATE
    for audio in (tmp_path / "a.flac", samples, (samples * 32767).astype(np.int16)):
        assert recognizer.transcribe(audio).text == "bad cab"
    assert recognizer.transcribe(doubled, sample_rate=2 * RATE).text == "bad cab"


@pytest.mark.parametrize("kind", ["WAV", "MP3"])
def test_open_files_are_read_from_where_they_stand_and_left_open(recognizer, tmp_path, kind):
    soundfile.write(tmp_path / "a", synthesize("bad cab"), RATE, format=kind)
    data = (tmp_path / "a").read_bytes()
    inside = io.BytesIO(b"header" + data)
    inside.seek(6)
    pipe = types.SimpleNamespace(read=io.BytesIO(data).read)
    with open(tmp_path / "a", "rb") as file, gzip.open(io.BytesIO(gzip.compress(data))) as packed:
        found = list(recognizer.transcribe_many([file, file, inside, pipe, packed]))
        assert [transcript.text for transcript in found] == ["bad cab"] * 5
        assert file.read() == data
        with pytest.raises(UserError, match="use transcribe"):
            next(recognizer.transcribe_many(file))


def test_a_file_that_is_open_in_the_wrong_way_is_explained(recognizer, tmp_path):
    with open(tmp_path / "a", "wb") as written, open(tmp_path / "a") as text:
        for file in (written, text):
            with pytest.raises(UserError, match='mode "rb"'):
                recognizer.transcribe(file)
    filled = io.BytesIO()
    filled.write(b"RIFF")
    for audio, cure in [(written, "not open"), (filled, "seek"), (b"RIFF", "BytesIO")]:
        with pytest.raises(UserError, match=cure):
            recognizer.transcribe(audio)


def test_batches_and_threads_give_each_clip_its_own_text(recognizer):
    texts = sentences(80, seed=5)
    clips = [synthesize(text, seed) for seed, text in enumerate(texts)]
    assert [found.text for found in recognizer.transcribe_many(clips)] == texts
    with ThreadPoolExecutor(8) as pool:
        assert [found.text for found in pool.map(recognizer.transcribe, clips)] == texts


def test_a_caller_may_refill_one_array(recognizer):
    def refilled():
        buffer = synthesize("bad")
        yield buffer
        buffer[:] = synthesize("ace")
        yield buffer

    assert [found.text for found in recognizer.transcribe_many(refilled())] == ["bad", "ace"]


@pytest.mark.parametrize("noise_level", [0, 0.002])
def test_words_of_joined_clips_lie_inside_their_own_clip(recognizer, noise_level):
    random = np.random.default_rng(0)
    parts, expected, now = [], [], 0.0
    for seed, text in enumerate(sentences(50, seed=6)):
        clip = synthesize(text, seed)
        gap = random.normal(0, noise_level, round(random.choice([0.5, 1, 3]) * RATE))
        expected += [(word, now, now + len(clip) / RATE) for word in text.split()]
        parts += [clip, gap]
        now += (len(clip) + len(gap)) / RATE

    transcript = recognizer.transcribe(np.concatenate(parts))

    assert count_errors([word for word, _, _ in expected], transcript.text.split()).rate < 0.05
    for word, (text, start, end) in zip(transcript.words, expected, strict=True):
        assert start - 0.1 <= word.start < word.end <= end + 0.1 or word.word != text
        assert 0 < word.confidence <= 1


@pytest.mark.parametrize("decoder", [DecoderConfig(), DecoderConfig(beam_width=4)])
def test_no_word_is_lost_or_doubled_where_there_is_no_pause(fake_export, decoder):
    text = " ".join(sentences(130, seed=7))
    transcript = Recognizer(fake_export, decoder).transcribe(synthesize(text))
    assert count_errors(text.split(), transcript.text.split()).errors == 0
    starts = np.cumsum([0, *(len(word) + 1 for word in text.split())])[:-1] * 0.08 + 0.1
    np.testing.assert_allclose([word.start for word in transcript.words], starts, atol=0.1)


@pytest.mark.parametrize("seconds", [0, 0.001, 2, 70])
@pytest.mark.parametrize("level", [0, 0.003])
def test_silence_gives_an_empty_transcript(recognizer, seconds, level):
    transcript = recognizer.transcribe(
        np.random.default_rng(0).normal(0, level, int(seconds * RATE))
    )
    assert (transcript.text, transcript.words) == ("", ())


def test_n_best_lists_start_with_the_transcript(recognizer):
    transcript = recognizer.transcribe(synthesize("cede ab"), n_best=3)
    scores = [alternative.score for alternative in transcript.alternatives]
    assert transcript.alternatives[0].text == transcript.text == "cede ab"
    assert len(scores) > 1 and scores == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (np.zeros((100, 2)), {}, "one dimension"),
        (b"\x00\x00", {}, "one dimension"),
        (None, {}, "not audio: give a path"),
        (np.zeros(100, np.int32), {}, "int32"),
        (np.full(100, np.nan), {}, "NaN"),
        (np.full(100, 20000.0), {}, "far outside"),
        (np.zeros(100), {"sample_rate": 16}, "sample_rate=16"),
        (np.zeros(100), {"n_best": 0}, "n_best=0"),
        ("missing.wav", {}, "missing.wav"),
    ],
)
def test_bad_input_is_explained(recognizer, audio, options, message):
    with pytest.raises(UserError, match=message):
        recognizer.transcribe(audio, **options)


def test_a_two_way_model_streams_by_giving_its_words_at_each_pause(recognizer):
    audio, stream = talk(0.5, "bad cab", 1.5, " ace", 0.3), recognizer.stream()
    updates = [stream.feed(chunk) for chunk in np.array_split(audio, 40)]
    assert [update.final.text for update in updates if update.final.text] == ["bad cab"]
    assert not any(update.partial for update in updates)
    live, whole = stream.finish(), recognizer.transcribe(audio)
    assert live.text == whole.text == "bad cab ace"
    starts = [[word.start for word in each.words] for each in (live, whole)]
    np.testing.assert_allclose(*starts, atol=0.1)


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.data-00000-of-00001"])
def test_a_damaged_export_is_explained(tone_export, tmp_path, name):
    version = shutil.copytree(tone_export / "1", tmp_path / "1")
    (version / name).write_bytes((version / name).read_bytes()[:100])
    with pytest.raises(UserError, match="cannot be loaded"):
        Recognizer(tmp_path)


def test_a_cancelled_transcriber_stops_without_reading_on(fake_export):
    transcriber = Transcriber(ExportedModelConfig(export_dir=fake_export))
    blocks = iter([synthesize("bad")] * 3)
    transcriber.cancel()
    with pytest.raises(Cancelled):
        transcriber.transcribe(transcriber.segments(blocks))
    assert len(list(blocks)) == 2
