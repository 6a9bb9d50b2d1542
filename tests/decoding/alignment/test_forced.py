import numpy as np
import pytest

from deepspeech_tf.decoding.alignment import align, forced_path, viterbi
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.tokenizer import frames_needed
from tests.decoding.alignment.texts import misheard, sentences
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
    [(3, "all", "needs 4 frames"), (9, "café", "lacks 'é'")],
    ids=["short", "unknown"],
)
def test_what_cannot_be_aligned_is_explained(count, text, message):
    with pytest.raises(UserError, match=message):
        aligned(np.zeros((count, ENGLISH.num_classes), np.float32), text)


@pytest.mark.parametrize("error_rate", [0.05, 0.3])
def test_a_search_in_pieces_finds_what_the_whole_search_does(error_rate, monkeypatch):
    rng = np.random.default_rng(2)
    text = " ".join(sentences(rng, 15))
    log_probs = frames("__".join(misheard(rng, text, error_rate)))
    log_probs += rng.normal(0, 0.5, log_probs.shape)
    monkeypatch.setattr(viterbi, "_WHOLE_CELLS", np.inf)
    whole = aligned(log_probs, text)
    monkeypatch.setattr(viterbi, "_WHOLE_CELLS", 0)
    pieces = aligned(log_probs, text)
    assert np.mean([a == b for a, b in zip(pieces.words, whole.words, strict=True)]) > 0.98
    assert pieces.score == pytest.approx(whole.score, abs=0.02)


def test_any_text_that_has_the_frames_is_spelt_whole_in_small_pieces(monkeypatch):
    monkeypatch.setattr(viterbi, "_WHOLE_CELLS", 2000)
    monkeypatch.setattr(viterbi, "_MOST_CELLS", 20_000)
    rng = np.random.default_rng(3)
    texts = [*sentences(rng, 7, "abc"), "a" * 150]
    for _ in range(25):
        text, heard = (" ".join(rng.choice(texts, rng.integers(1, 5))) for _ in range(2))
        spare = max(frames_needed(text) - 2 * len(heard) + 1, 0)
        log_probs = frames("_" * spare + "_".join(heard))
        assert [word.word for word in aligned(log_probs, text).words] == text.split()


def test_agreement_counts_wrong_missing_and_extra_letters():
    speech = frames("_".join("turn left here"))
    texts = ["turn left here", "turn lift here", "turn let here", "turn here"]
    means = [np.nanmean(aligned(speech, text).agreement) for text in texts]
    assert means == pytest.approx([1, 11 / 12, 11 / 12, 8 / 12], abs=0.01)
