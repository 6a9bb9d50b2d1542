import numpy as np
import pytest

from deepspeech_tf.decoding.alignment import align, forced_path
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from tests.decoding.cases import ENGLISH, FRAME_SECONDS, decoder, every_path, frames, random_frames


def aligned(log_probs, text, alphabet=ENGLISH):
    return align(log_probs, text, alphabet, FRAME_SECONDS)


@pytest.mark.parametrize("symbols", ["ab", "a b"])
def test_the_path_is_the_best_of_all_that_spell_the_text(symbols):
    rng, alphabet = np.random.default_rng(0), Alphabet(tuple(symbols))
    for count in (1, 2, 3, 4, 5, 5, 6, 6):
        log_probs = random_frames(rng, count, alphabet)
        best = {}
        for text, log_prob in every_path(log_probs, alphabet):
            best[text] = max(best.get(text, -np.inf), log_prob)
        for text, log_prob in best.items():
            path = forced_path(log_probs, alphabet.encode(text), alphabet)
            assert log_probs[np.arange(count), path].sum() == pytest.approx(log_prob, abs=1e-4)
            assert [w.word for w in aligned(log_probs, text, alphabet).words] == text.split()


@pytest.mark.parametrize("symbols", [" ab", (" ", "a", "b", "ab", "ba")])
def test_what_the_model_hears_scores_zero_and_has_the_greedy_times(symbols):
    rng = np.random.default_rng(1)
    alphabet = Alphabet(tuple(symbols))
    for count in range(0, 60, 3):
        log_probs = random_frames(rng, count, alphabet)
        heard = decoder(alphabet).decode(log_probs)
        alignment = aligned(log_probs, heard.text, alphabet)
        assert (alignment.words, alignment.score) == (heard.words, 0)


def test_the_score_falls_as_the_text_strays_and_ignores_silence():
    speech = "_".join("turn left here")
    texts = ["turn left here", "turn loft here", "turn right here", "stop the car"]
    scores = [aligned(frames(speech), text).score for text in texts]
    assert scores == sorted(set(scores), reverse=True)
    assert aligned(frames(speech), "").score < scores[2]
    assert aligned(frames(speech + "_" * 500), texts[1]).score == pytest.approx(scores[1])


def test_a_wrong_word_has_low_confidence():
    words = aligned(frames("_".join("turn left here")), "turn lift here").words
    assert [word.confidence > 0.5 for word in words] == [True, False, True]


def test_labels_of_probability_zero_still_align():
    log_probs = np.where(frames("___") < -1, -np.inf, 0)
    alignment = aligned(log_probs, "no")
    assert [word.word for word in alignment.words] == ["no"]
    assert -np.inf < alignment.score < -100


@pytest.mark.parametrize(
    ("count", "text", "message"),
    [(3, "all", "needs 4 frames"), (9, "café", "lacks 'é'"), (40_000, "ab" * 10_000, "split")],
    ids=["short", "unknown", "huge"],
)
def test_what_cannot_be_aligned_is_explained(count, text, message):
    with pytest.raises(UserError, match=message):
        aligned(np.zeros((count, ENGLISH.num_classes), np.float32), text)
