import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.recognizer import Recognizer
from tests.support.tones import RATE, sentences, synthesize


@pytest.fixture(scope="module")
def recognizer(streaming_export):
    return Recognizer(streaming_export)


@pytest.fixture(scope="module")
def offline(streaming_export):
    loaded = tf.saved_model.load(str(streaming_export / "1"))
    return lambda audio: loaded.signatures["serving_default"](
        audio=tf.constant(audio[None]), lengths=tf.constant([len(audio)])
    )["log_probs"][0].numpy()


@pytest.fixture
def decoded(monkeypatch):
    """The log-probabilities that reach the decoder, call by call."""
    calls, decode = [], Decoder.decode

    def recording(self, log_probs, n_best=1):
        calls.append(log_probs)
        return decode(self, log_probs, n_best)

    monkeypatch.setattr(Decoder, "decode", recording)
    return calls


def pause(seconds):
    return np.random.default_rng(0).normal(0, 0.002, round(seconds * RATE)).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_streamed_log_probabilities_equal_offline_ones(recognizer, offline, decoded, seed):
    random = np.random.default_rng(seed)
    first, second = (" ".join(sentences(3, [seed, part])) for part in range(2))
    audio = np.concatenate([synthesize(first), pause(1.3), synthesize(second)])
    audio = audio[: len(audio) - random.integers(500)]
    stream = recognizer.stream()
    for chunk in np.split(audio, np.cumsum(random.choice([0, 1, 37, 320, 999, 8000], 60))):
        stream.feed(chunk)
    stream.finish()
    np.testing.assert_allclose(np.concatenate(decoded), offline(audio), atol=1e-4)


def test_words_are_partial_and_then_final_once(recognizer):
    audio = np.concatenate([synthesize("bad cab"), pause(1.5), synthesize("ace")])
    stream = recognizer.stream()
    updates = [stream.feed(chunk) for chunk in np.array_split(audio, 60)]
    transcript = stream.finish()

    assert {"bad", "bad cab"} <= {update.partial for update in updates}
    assert [update.final.text for update in updates if update.final.text] == ["bad cab"]
    assert (updates[-1].partial, transcript.text) == ("ace", "bad cab ace")
    assert transcript.words[2].start == pytest.approx(2.36, abs=0.1)
    assert stream.finish() == transcript
    with pytest.raises(UserError, match="finished"):
        stream.feed(audio)


def test_streams_are_independent_and_take_other_rates(recognizer):
    audio = synthesize("dec")
    tripled = np.fft.irfft(np.fft.rfft(synthesize("abba")), 3 * len(synthesize("abba"))) * 3
    one, other = recognizer.stream(), recognizer.stream(sample_rate=3 * RATE)
    for a, b in zip(np.array_split(audio, 9), np.array_split(tripled, 9), strict=True):
        one.feed(a)
        other.feed((b * 32767).astype(np.int16))
    assert (one.finish().text, other.finish().text) == ("dec", "abba")


def test_a_long_stream_decodes_each_frame_once_in_bounded_spans(recognizer, offline, decoded):
    audio = synthesize(" ".join(sentences(130, seed=3)))
    stream = recognizer.stream()
    stream.feed(audio)
    stream.finish()
    assert len(decoded) > 2 and max(map(len, decoded)) <= 30 / 0.02
    np.testing.assert_allclose(np.concatenate(decoded), offline(audio), atol=1e-4)


@pytest.mark.parametrize("audio", [pause(0), pause(3), pause(3) * 0])
def test_silence_gives_nothing(recognizer, audio):
    stream = recognizer.stream()
    assert {stream.feed(chunk).partial for chunk in np.array_split(audio, 10)} == {""}
    assert stream.finish().text == ""
