import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from deepspeech_tf.decoding.words import Transcript, best_path, join_phrases
from deepspeech_tf.text.alphabet import Alphabet
from tests.decoding.cases import ENGLISH, FRAME_SECONDS, arpa_from, decoder, frames, random_frames

BOTH_WAYS = pytest.mark.parametrize("flags", [{}, {"beam_width": 8}], ids=["greedy", "beam"])


def test_best_path_drops_repeats_and_then_blanks():
    rng = np.random.default_rng(0)
    for count, blank in itertools.product(range(30), range(3)):
        log_probs = rng.normal(size=(count, 3))
        runs = [label for label, _ in itertools.groupby(log_probs.argmax(axis=1))]
        assert best_path(log_probs, blank) == [label for label in runs if label != blank]


@BOTH_WAYS
def test_words_have_times_and_the_confidence_of_their_weakest_letter(flags):
    script = [*"_ hh_", {"i": 0.6, "e": 0.4}, *"_ _ al_", {"l": 0.7, "_": 0.3}, *"l_ "]
    transcript = decoder(**flags).decode(frames(script))
    assert transcript.text == "hi all"
    assert [(w.word, w.start, w.end) for w in transcript.words] == [
        ("hi", 0.04, 0.12),
        ("all", 0.2, 0.3),
    ]
    assert [w.confidence for w in transcript.words] == pytest.approx([0.6, 1.0], abs=1e-3)


def test_a_word_that_only_beam_search_finds_is_timed_too():
    log_probs = frames([*"__c", {"a": 0.3, "u": 0.7}, *"t__"])
    (word,) = decoder(hot_words="cat:5").decode(log_probs).words
    assert (word.word, word.start, word.end) == ("cat", 0.04, 0.1)
    assert word.confidence == pytest.approx(0.3, abs=1e-3)


@BOTH_WAYS
@pytest.mark.parametrize("script", ["", "___", "_ _ "])
def test_silence_gives_an_empty_transcript(flags, script):
    assert decoder(**flags).decode(frames(script)) == Transcript("")


@pytest.mark.parametrize("symbols", [" abc", (*" abc", "ab", "bb", "bca")])
def test_words_are_ordered_and_spell_the_text_whatever_the_frames(tmp_path, symbols):
    rng, alphabet = np.random.default_rng(1), Alphabet(tuple(symbols))
    lm_path = arpa_from(tmp_path, ["ab c", "cab ab"])
    for flags in ({}, {"beam_width": 4}, {"lm_path": lm_path, "hot_words": "bb:3"}):
        under_test = decoder(alphabet, **flags)
        for count in range(1, 200, 9):
            log_probs = random_frames(rng, count, alphabet, spread=4)
            transcript = under_test.decode(log_probs)
            assert transcript.text == under_test.best_text(log_probs)
            assert transcript.text == " ".join(word.word for word in transcript.words)
            times = [0, *(t for w in transcript.words for t in (w.start, w.end))]
            assert times == sorted(times)
            assert times[-1] <= count * FRAME_SECONDS + 1e-9
            assert all(w.start < w.end and 0 <= w.confidence <= 1 for w in transcript.words)


def test_each_letter_of_a_script_without_spaces_is_timed_with_its_marks():
    text = "你好ok กิน"
    alphabet = Alphabet.from_texts([text])
    transcript = decoder(alphabet).decode(frames(text, alphabet))
    assert transcript.text == text
    assert [word.word for word in transcript.words] == ["你", "好", "ok", "กิ", "น"]
    assert join_phrases(["你", "好", "ok", "", "go"]) == "你好ok go"


@BOTH_WAYS
def test_an_alphabet_without_a_space_gives_one_word(flags):
    alphabet = Alphabet(tuple("enosy"))
    (word,) = decoder(alphabet, **flags).decode(frames("_ye_s", alphabet)).words
    assert word.word == "yes"


def test_memory_layout_and_float_width_do_not_matter(tmp_path):
    under_test = decoder(lm_path=arpa_from(tmp_path, ["go on"]))
    log_probs = frames("go_ on")
    for same in (log_probs.astype(np.float64), np.asfortranarray(log_probs)):
        assert under_test.decode(same).text == "go on"


def test_threads_can_share_a_decoder(tmp_path):
    under_test = decoder(lm_path=arpa_from(tmp_path, ["go on", "no"]), hot_words="noon:4")
    rng = np.random.default_rng(2)
    inputs = [random_frames(rng, 40, ENGLISH, spread=6) for _ in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(under_test.decode, inputs))
    assert together == [under_test.decode(each) for each in reversed(inputs)][::-1]


def test_a_label_of_several_characters_is_timed_as_one():
    alphabet = Alphabet((" ", "a", "ng", "きゃ", "く"))
    words = decoder(alphabet).decode(frames(["ng", "a", " ", "きゃ", "く"], alphabet)).words
    found = [(word.word, word.start, word.end) for word in words]
    assert found == [("nga", 0, 0.04), ("きゃ", 0.06, 0.08), ("く", 0.08, 0.1)]


def test_a_word_is_doubtful_if_it_sounds_unsure_or_the_language_model_lacks_it(tmp_path):
    log_probs = frames(["c", {"a": 0.55, "u": 0.45}, *"t zebra sat"])
    lm_path = arpa_from(tmp_path, ["cat sat", "the cat", "sat"])
    for flags, doubtful in ({}, ["cat"]), ({"lm_path": lm_path, "lm_alpha": 0.1}, ["zebra"]):
        words = decoder(**flags).decode(log_probs).words
        assert [word.word for word in words if word.is_doubtful] == doubtful
