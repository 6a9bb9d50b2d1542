import gzip
import math
import os
from pathlib import Path

import numpy as np
import pytest

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from tests.decoding.cases import (
    ENGLISH,
    Arpa,
    arpa_from,
    decoder,
    every_text,
    frames,
    random_frames,
)

SENTENCES = ["the cat sat", "the cat ran", "a cut heals", "a cut hurts", "the dog sat"]
BINARIES = Path(__file__).parent / "binary_lms"
"""The model of SENTENCES, through KenLM's `build_binary probing`, `trie` and `-v trie`."""


def hand_written(folder, words, unknown=True):
    unigrams = ["<s>", "</s>", *words, *["<unk>"] * unknown]
    lines = ["\\data\\", f"ngram 1={len(unigrams)}", "ngram 2=1", "", "\\1-grams:"]
    lines += [f"-1\t{word}\t0" for word in unigrams]
    lines += ["", "\\2-grams:", f"-0.5\t<s> {words[0]}", "", "\\end\\", ""]
    (folder / "other.arpa").write_text("\n".join(lines), encoding="utf-8")
    return folder / "other.arpa"


def test_context_decides_between_words_that_sound_alike(tmp_path):
    under_test = decoder(lm_path=arpa_from(tmp_path, SENTENCES))
    assert under_test.best_text(frames([*"the c", {"a": 0.3, "u": 0.7}, "t"])) == "the cat"
    assert under_test.best_text(frames([*"a c", {"a": 0.7, "u": 0.3}, "t"])) == "a cut"


@pytest.mark.parametrize("units", ["words", "characters"])
def test_scores_equal_exhaustive_search_with_the_arpa_files_probabilities(tmp_path, units):
    rng, alphabet = np.random.default_rng(0), Alphabet(tuple("a b"))
    path = arpa_from(tmp_path, ["ab a", "b ab", "a a aba"], lm_units=units)
    under_test = decoder(alphabet, lm_path=path, lm_alpha=0.6, lm_beta=0.9, beam_width=2000)
    arpa = Arpa(path)
    for _ in range(10):
        log_probs = random_frames(rng, 6, alphabet)
        scores = every_text(log_probs, alphabet)
        for text in scores:
            tokens = text.split() if units == "words" else [c.replace(" ", "<space>") for c in text]
            spelt = sum(len(token) + 1 for token in tokens if token not in arpa.words)
            log_prob = arpa.sentence_log_prob(tokens) - spelt * math.log(alphabet.num_classes)
            scores[text] += 0.6 * log_prob + 0.9 * len(tokens)
        found = {each.text: each.score for each in under_test.decode(log_probs, 10).alternatives}
        best = sorted(scores, key=scores.get)[-10:]
        assert found == pytest.approx({text: scores[text] for text in best}, abs=1e-4)


def test_a_model_of_both_mixes_each_known_word_with_its_spelling(tmp_path):
    rng, alphabet, text = np.random.default_rng(0), Alphabet(tuple("a b")), ["ab a", "b ab", "aba"]
    words = Arpa(arpa_from(tmp_path, text))
    path = arpa_from(tmp_path, text, lm_units="auto")
    under_test = decoder(alphabet, lm_path=path, lm_alpha=0.6, lm_beta=0.9, beam_width=2000)
    both = Arpa(path)
    # What smoothing leaves to each word alike is also all that <unk> has.
    unseen_over_unknown = len(words.words)

    def log_prob(text):
        history, letters, total = ("<s>",), ("<c:<s>>",), 0.0
        for word in text.split():
            spelling = 1.0
            for letter in (*word, "<space>"):
                spelling *= 10 ** both.log10(letters[-5:], f"<c:{letter}>")
                letters += (f"<c:{letter}>",)
            chance = 10 ** words.log10(history, "<unk>") * unseen_over_unknown * spelling
            chance += 10 ** words.log10(history, word) if word in words.words else 0
            total += math.log(chance)
            history += (word if word in words.words else "<unk>",)
        return total + math.log(10) * words.log10(history, "</s>")

    for _ in range(10):
        log_probs = random_frames(rng, 6, alphabet)
        scores = every_text(log_probs, alphabet)
        for text in scores:
            scores[text] += 0.6 * log_prob(text) + 0.9 * (len(text) + bool(text))
        found = {each.text: each.score for each in under_test.decode(log_probs, 10).alternatives}
        best = sorted(scores, key=scores.get)[-10:]
        assert found == pytest.approx({text: scores[text] for text in best}, abs=1e-4)


def test_a_model_of_both_spells_a_doubtful_new_word_as_its_language_would(tmp_path):
    text = ["singing ringing bringing", "sitting hitting", "the kit"]
    log_probs = frames([*"the bati", {"n": 0.3, "m": 0.7}, "g"])
    both = decoder(lm_path=arpa_from(tmp_path, text, lm_units="auto"))
    assert both.best_text(log_probs).endswith("ting")
    assert not decoder(lm_path=arpa_from(tmp_path, text)).best_text(log_probs).endswith("ting")


@pytest.mark.parametrize("seed", range(3))
def test_no_letter_gains_more_than_its_ceiling(tmp_path, seed):
    rng = np.random.default_rng(seed)
    model = decoder(lm_path=arpa_from(tmp_path, SENTENCES)).language_model
    scorer = model.scorer(rng.uniform(0, 3), rng.uniform(-3, 11))
    state = scorer.start()
    for typed in "the cux hurts zebra a heal cats":
        listed, other = scorer.ceilings(state)
        for letter in ENGLISH.symbols[1:]:
            gain = math.exp(scorer.step(state, letter)[1])
            assert gain == pytest.approx(listed.get(letter, other))
        state, _ = scorer.step(state, typed)


def test_a_late_word_settles_a_doubt_as_far_back_as_the_model_looks(tmp_path):
    sentences = ["cat a b c d one", "cut a b c d two"]
    under_test = decoder(lm_path=arpa_from(tmp_path, sentences, arpa_order=6), lm_alpha=2)
    for sentence in sentences:
        doubt = {"a": 0.45, "u": 0.55} if "cat" in sentence else {"a": 0.55, "u": 0.45}
        script = ["c", doubt, *(each for letter in sentence[2:] for each in (letter, *"____"))]
        assert under_test.best_text(frames(script)) == sentence


@pytest.mark.parametrize("has_unknown", [True, False])
def test_clearly_spoken_unknown_words_are_spelt_out(tmp_path, has_unknown):
    path = hand_written(tmp_path, ["the", "cat", "sat"], has_unknown)
    text = "the zebra quietly sat"
    script = "".join(letter * 2 + "_" for letter in text)
    assert decoder(lm_path=path, lm_alpha=0.5).best_text(frames(script)) == text


def test_a_doubtful_unknown_word_becomes_a_known_one(tmp_path):
    log_probs = frames([*"the d", {"u": 0.99, "o": 0.01}, *"g sat"])
    assert decoder(lm_path=arpa_from(tmp_path, SENTENCES)).best_text(log_probs) == "the dog sat"


@pytest.mark.parametrize("name", ["probing.bin", "trie.bin"])
def test_a_binary_model_decodes_like_its_arpa_file(tmp_path, name):
    log_probs = frames([*"the c", {"a": 0.3, "u": 0.7}, *"t heals"])
    ours, binary = (
        {each.text: each.score for each in decoder(lm_path=path).decode(log_probs, 2).alternatives}
        for path in (arpa_from(tmp_path, SENTENCES), BINARIES / name)
    )
    assert binary == pytest.approx(ours, abs=1e-4)


def test_a_script_without_spaces_gets_a_character_model(tmp_path):
    alphabet = Alphabet.from_texts(["我去北背京了包"])
    sentences = ["我去北京", "北京", "我背包去了"]
    log_probs = frames([*"我去", {"背": 0.7, "北": 0.3}, *"京了"], alphabet)
    under_test = decoder(alphabet, lm_path=arpa_from(tmp_path, sentences, lm_units="auto"))
    assert under_test.best_text(log_probs) == "我去北京了"
    with pytest.raises(UserError, match="--lm_units=characters"):
        decoder(alphabet, lm_path=arpa_from(tmp_path, sentences, lm_units="words"))


@pytest.mark.parametrize(
    ("words", "symbols", "is_over_characters"),
    [("ab", " ab", False), ("ab|", " ab", True), ("ab", "ab", True), ("你好", " 你好", True)],
)
def test_character_models_from_other_tools_are_recognised(
    tmp_path, words, symbols, is_over_characters
):
    under_test = decoder(Alphabet(tuple(symbols)), lm_path=hand_written(tmp_path, words))
    assert under_test.language_model.is_over_characters == is_over_characters


def test_a_model_that_the_alphabet_mostly_cannot_spell_is_an_error(tmp_path):
    with pytest.raises(UserError, match=r"cannot spell 3 of the 4 words.*'THE'.*casing"):
        decoder(lm_path=hand_written(tmp_path, ["THE", "CAT", "SAT", "a"]))
    tolerable = decoder(lm_path=hand_written(tmp_path, ["the", "cat", "café"]))
    assert tolerable.best_text(frames("the cat")) == "the cat"


def test_bad_files_are_explained_and_kenlm_stays_quiet(tmp_path, capfd):
    whole = Path(arpa_from(tmp_path, SENTENCES)).read_bytes()
    binary = (BINARIES / "trie.bin").read_bytes()
    bad = tmp_path / "bad"
    capfd.readouterr()
    decoder(lm_path=tmp_path / "lm.arpa")
    for content, message in [
        (b"", "neither an ARPA"),
        (b"the cat sat\n", "give it to build_lm"),
        (gzip.compress(whole), "Unpack it"),
        (whole[: len(whole) // 2], "KenLM cannot load"),
        (whole.replace(b"ngram 2=", b"ngram 2=9"), "KenLM cannot load"),
        (whole.replace(b"\n-", b"\n\xff\xfe", 1), "KenLM cannot load"),
        (binary[:20], "without its words"),
        (binary[:-20], "without its words"),
        ((BINARIES / "no_words.bin").read_bytes(), "without its words"),
    ]:
        bad.write_bytes(content)
        with pytest.raises(UserError, match=message):
            decoder(ENGLISH, lm_path=bad)
    os.mkfifo(tmp_path / "pipe")
    for missing in (tmp_path, tmp_path / "missing", tmp_path / "pipe"):
        with pytest.raises(UserError, match="Cannot read --lm_path"):
            decoder(lm_path=missing)
    assert capfd.readouterr() == ("", "")
