import numpy as np
import pytest

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.decoding.words import best_path
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.inference.long_audio.endpointing import Endpointer
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig

ALPHABET = Alphabet((" ", "a", "b"))
SPEC = ModelSpec(DeepSpeech2Config(), TextConfig(), ALPHABET)
FRAMES_IN_30_SECONDS = round(30 / SPEC.model.frame_seconds)


def frames(path):
    return np.log(np.eye(4, dtype=np.float32)[[" ab_".index(label) for label in path]] + 1e-3)


def words(log_probs):
    return ALPHABET.decode(best_path(log_probs, ALPHABET.blank)).split()


def spans(chunks):
    endpointer = Endpointer(SPEC)
    return [*(span for chunk in chunks for span in endpointer.add(chunk)), endpointer.close()]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("longest_pause", [10, 120, 4000])
def test_spans_are_bounded_keep_every_word_and_ignore_chunking(seed, longest_pause):
    random = np.random.default_rng(seed)
    path = ""
    while len(path) < 8000:
        path += "".join(random.choice(["aa", "b_", "a____"], 4))
        path += "_" * random.integers(longest_pause) + " "
    log_probs = frames(path)

    found = spans(np.split(log_probs, np.sort(random.integers(0, len(path), 200))))

    assert [span.start for span in found] == [span.start for span in spans([log_probs])]
    assert [word for span in found for word in words(span.log_probs)] == words(log_probs)
    for span in found:
        assert len(span.log_probs) <= FRAMES_IN_30_SECONDS
        np.testing.assert_array_equal(
            span.log_probs, log_probs[span.start :][: len(span.log_probs)]
        )


def test_a_span_stays_open_until_a_second_of_quiet():
    endpointer = Endpointer(SPEC)
    assert endpointer.add(frames("_" * 200 + "aa_b a" + "_" * 49)) == []
    assert endpointer.open_text() == "ab a"
    (span,) = endpointer.add(frames("_"))
    assert (words(span.log_probs), endpointer.open_text()) == (["ab", "a"], "")


def test_labels_without_any_gap_are_still_cut():
    found = spans([frames("ab" * 2000)])
    assert max(len(span.log_probs) for span in found) == FRAMES_IN_30_SECONDS
