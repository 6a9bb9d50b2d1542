import numpy as np
import pytest

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.deep_speech_2 import DeepSpeech2Config
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.decoding.greedy import best_path
from deepspeech_tf.inference.phrases import PhraseCutter
from deepspeech_tf.text.alphabet import Alphabet

ALPHABET = Alphabet((" ", "a", "b"))
SPEC = ModelSpec(DeepSpeech2Config(), TextConfig(), ALPHABET)
FRAMES_IN_30_SECONDS = round(30 / SPEC.model.frame_seconds)


def frames(path):
    return np.log(np.eye(4, dtype=np.float32)[[" ab_".index(label) for label in path]] + 1e-3)


def words(log_probs):
    return ALPHABET.decode(best_path(log_probs, ALPHABET.blank)).split()


def phrases(chunks):
    cutter = PhraseCutter(SPEC)
    return [*(phrase for chunk in chunks for phrase in cutter.add(chunk)), cutter.close()]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("longest_pause", [10, 120, 4000])
def test_phrases_are_bounded_keep_every_word_and_ignore_chunking(seed, longest_pause):
    random = np.random.default_rng(seed)
    path = ""
    while len(path) < 8000:
        path += "".join(random.choice(["aa", "b_", "a____"], 4))
        path += "_" * random.integers(longest_pause) + " "
    log_probs = frames(path)

    found = phrases(np.split(log_probs, np.sort(random.integers(0, len(path), 200))))

    assert [phrase.start for phrase in found] == [phrase.start for phrase in phrases([log_probs])]
    assert [word for phrase in found for word in words(phrase.log_probs)] == words(log_probs)
    for phrase in found:
        assert len(phrase.log_probs) <= FRAMES_IN_30_SECONDS
        np.testing.assert_array_equal(
            phrase.log_probs, log_probs[phrase.start :][: len(phrase.log_probs)]
        )


def test_a_phrase_stays_open_until_a_second_of_quiet():
    cutter = PhraseCutter(SPEC)
    assert cutter.add(frames("_" * 200 + "aa_b a" + "_" * 49)) == []
    assert cutter.open_text() == "ab a"
    (phrase,) = cutter.add(frames("_"))
    assert (words(phrase.log_probs), cutter.open_text()) == (["ab", "a"], "")


def test_labels_without_any_gap_are_still_cut():
    found = phrases([frames("ab" * 2000)])
    assert max(len(phrase.log_probs) for phrase in found) == FRAMES_IN_30_SECONDS
