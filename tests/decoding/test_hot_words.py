import re

import numpy as np
import pytest

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from tests.decoding.cases import arpa_from, decoder, every_text, frames, random_frames

NEAR_MISS = frames([*"cal_l ", {"c": 0.99, "k": 0.01}, *"ar", {"_": 0.98, "i": 0.02}, *"na now"])


def test_a_hot_word_turns_a_near_miss_into_that_word():
    assert decoder(beam_width=32).decode(NEAR_MISS).text == "call carna now"
    assert decoder(hot_words="Karina:10").decode(NEAR_MISS).text == "call karina now"
    assert decoder(hot_words="Karina:5").decode(NEAR_MISS).text == "call carna now"


def test_it_does_so_for_a_word_that_the_language_model_lacks(tmp_path):
    lm_path = arpa_from(tmp_path, ["call carna now", "call home", "go now"])
    assert decoder(lm_path=lm_path).decode(NEAR_MISS).text == "call carna now"
    with_hot_word = decoder(lm_path=lm_path, hot_words="karina:15")
    assert with_hot_word.decode(NEAR_MISS).text == "call karina now"


def test_python_callers_may_write_the_list_as_the_flag_does():
    assert decoder(hot_words="other:3, karina:10").decode(NEAR_MISS).text == "call karina now"


def test_a_negative_weight_avoids_a_word():
    assert "carna" not in decoder(hot_words="carna:-10").decode(NEAR_MISS).text.split()


@pytest.mark.parametrize("text", ["", "call home", "kar", "karinas", "okarina"])
def test_other_speech_is_left_alone(text):
    script = "_".join(text) + "_" * 20
    assert decoder(hot_words="karina:10").decode(frames(script, doubt=1e-7)).text == text


def test_each_whole_occurrence_earns_exactly_its_weight():
    rng, alphabet = np.random.default_rng(0), Alphabet(tuple("a b"))
    weights = {"a": 0.7, "ab": 2.0, "aba": -1.0, "a b": 1.5, "b b": 3.0}
    under_test = decoder(
        alphabet, beam_width=2000, hot_words=[f"{w}:{n}" for w, n in weights.items()]
    )
    for _ in range(12):
        log_probs = random_frames(rng, 6, alphabet, spread=1)
        scores = every_text(log_probs, alphabet)
        for text in scores:
            for word, weight in weights.items():
                scores[text] += weight * len(re.findall(f"(?= {word} )", f" {text} "))
        found = {each.text: each.score for each in under_test.decode(log_probs, 20).alternatives}
        best = sorted(scores, key=scores.get)[-20:]
        assert found == pytest.approx({text: scores[text] for text in best}, abs=1e-4)


def test_a_hot_word_needs_no_spaces_in_a_script_without_them():
    alphabet = Alphabet.from_texts(["我去北背京了"])
    log_probs = frames([*"我去", {"背": 0.9, "北": 0.1}, *"京了"], alphabet)
    assert decoder(alphabet, hot_words="北京:5").decode(log_probs).text == "我去北京了"


@pytest.mark.parametrize("entry", ["word", "word:", ":3", "word:nan", "word:1e9", "née:3", "?:3"])
def test_a_hot_word_that_could_have_no_effect_is_refused(entry):
    with pytest.raises(UserError, match="--hot_words"):
        decoder(hot_words=entry)


def test_the_end_of_a_long_phrase_settles_its_first_word():
    rest = [each for letter in "t in a big red hat" for each in (letter, *"____")]
    log_probs = frames(["c", {"a": 0.3, "u": 0.7}, *rest])
    phrases = ["cat in a big red hat:4", "cut in a big red box:4"]
    assert decoder(hot_words=phrases).best_text(log_probs) == "cat in a big red hat"
