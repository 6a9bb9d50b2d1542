import math

import numpy as np
import pytest

from deepspeech_tf.text.alphabet import Alphabet
from tests.decoding.cases import ENGLISH, arpa_from, decoder, every_text, frames, random_frames


@pytest.mark.parametrize("symbols", ["a", "ab", "a b", "abc", ("a", "b", "ab"), ("a", "aa", " ")])
def test_a_wide_beam_equals_exhaustive_search(symbols):
    rng, alphabet = np.random.default_rng(0), Alphabet(tuple(symbols))
    wide, greedy_differs = decoder(alphabet, beam_width=1000), False
    for case in range(48):
        log_probs = random_frames(rng, 1 + case % 6, alphabet, spread=rng.choice([0.5, 1, 3]))
        scores = every_text(log_probs, alphabet)
        best = sorted(scores, key=scores.get, reverse=True)[:5]
        alternatives = wide.decode(log_probs, n_best=5).alternatives
        assert wide.decode(log_probs).text == best[0]
        assert [each.text for each in alternatives] == best
        assert [each.score for each in alternatives] == pytest.approx(
            [scores[text] for text in best], abs=1e-4
        )
        greedy_differs |= decoder(alphabet).decode(log_probs).text != best[0]
    assert greedy_differs


def test_asking_for_alternatives_is_enough_to_get_them():
    log_probs = frames(["c", {"a": 0.5, "u": 0.3, "o": 0.2}, "t"])
    assert decoder().decode(log_probs).alternatives == ()
    alternatives = decoder().decode(log_probs, n_best=3).alternatives
    assert [each.text for each in alternatives] == ["cat", "cut", "cot"]
    assert [math.exp(a.score) for a in alternatives] == pytest.approx([0.5, 0.3, 0.2], abs=1e-3)
    assert (
        len(decoder().decode(random_frames(np.random.default_rng(0), 9, ENGLISH), 50).alternatives)
        == 50
    )


def test_a_label_that_is_barely_heard_can_be_an_alternative_or_replace_an_avoided_word():
    log_probs = frames(["c", {"a": 1, "u": 1e-5}, "t"], doubt=1e-8)
    assert [each.text for each in decoder().decode(log_probs, 2).alternatives] == ["cat", "cut"]
    assert decoder(hot_words="cat:-20").decode(log_probs).text == "cut"


@pytest.mark.parametrize(("doubt", "between"), [(0.03, ""), (0.2, "old ")])
def test_a_later_word_can_still_settle_an_earlier_one(tmp_path, doubt, between):
    lm_path = arpa_from(tmp_path, [f"bat {between}wing", f"cat {between}purr"] * 200)
    script = [{"b": 1 - doubt, "c": doubt}, *"_".join(f"at {between}purr")]
    assert decoder(lm_path=lm_path, lm_alpha=1).decode(frames(script)).text == f"cat {between}purr"


def test_early_alternatives_survive_a_long_text():
    ending = " and so on" * 20
    log_probs = frames(["c", {"a": 0.6, "u": 0.4}, "t", *ending])
    alternatives = decoder().decode(log_probs, n_best=2).alternatives
    assert [each.text for each in alternatives] == ["cat" + ending, "cut" + ending]


def test_old_doubts_do_not_crowd_out_new_ones():
    """Eight early coin tosses make 256 near ties, and the last word needs a place in the beam."""
    tosses = [{"a": 0.51, "e": 0.49}, "t", " "] * 8
    filler = "one two thre four five six seven eight nine ten "
    script = [*tosses, *filler, {"c": 0.1, "b": 0.9}, *"at"]
    text = decoder(beam_width=16, hot_words="cat:3").decode(frames(script)).text
    assert text == "at " * 8 + filler + "cat"


def test_a_long_input_neither_underflows_nor_loses_text():
    text = " ".join(["the quick brown fox"] * 150)
    log_probs = frames([{letter: 0.6, "_": 0.001} for letter in text], doubt=0.01)
    assert log_probs.max(axis=1).sum() < -1000
    assert decoder(beam_width=2).best_text(log_probs) == text


@pytest.mark.parametrize("weights", [(10, 50), (10, -50), (0, 50), (0, -50)])
@pytest.mark.parametrize("width", [1, 16])
def test_extreme_weights_and_frames_keep_scores_finite(tmp_path, weights, width):
    under_test = decoder(
        lm_path=arpa_from(tmp_path, ["a b"]),
        lm_alpha=weights[0],
        lm_beta=weights[1],
        beam_width=width,
        hot_words=["a:100", "b:-100", "zq:100"],
    )
    log_probs = random_frames(np.random.default_rng(3), 80, ENGLISH, spread=300)
    log_probs[log_probs < -500] = -np.inf
    alternatives = under_test.decode(log_probs, n_best=2).alternatives
    assert alternatives
    assert all(math.isfinite(each.score) for each in alternatives)
    assert under_test.decode(log_probs).text == under_test.best_text(log_probs)


DIGRAPHS = Alphabet((" ", "a", "g", "n", "ng", "m"))


def test_two_spellings_of_a_text_are_one_alternative_however_long_ago():
    split = [{"n": 0.5, "ng": 0.5}, {"g": 0.5, "_": 0.5}]
    log_probs = frames([*split, {"a": 0.99, "m": 0.01}, *" ma" * 30], DIGRAPHS, doubt=1e-9)
    first, *others = decoder(DIGRAPHS).decode(log_probs, n_best=3).alternatives
    assert (first.text, math.exp(first.score)) == ("nga" + " ma" * 30, pytest.approx(0.495, 1e-3))
    assert {each.text.split()[0] for each in others} == {"na", "ngga"}


@pytest.mark.parametrize("units", ["words", "characters"])
def test_guides_score_a_text_alike_whichever_labels_spell_it(tmp_path, units):
    lm_path = arpa_from(tmp_path, ["nga ma", "manga"], DIGRAPHS, lm_units=units)
    under_test = decoder(DIGRAPHS, lm_path=lm_path, hot_words="nga:2")
    whole, apart = (
        under_test.decode(frames([*start, *"a ma"], DIGRAPHS, doubt=1e-9), 2).alternatives[0]
        for start in (["ng"], ["n", "g"])
    )
    assert (whole.text, whole.score) == ("nga ma", pytest.approx(apart.score, abs=1e-4))
    doubtful = frames([{"ng": 0.2, "m": 0.8}, *"a ma"], DIGRAPHS)
    assert under_test.decode(doubtful).text == "nga ma"
