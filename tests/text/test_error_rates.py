import random

import jiwer
import pytest

from deepspeech_tf.text.error_rates import ErrorCounts, count_errors, paired_tokens

WORDS = ["a", "b", "ab", "null", "é", "日本", "it's"]


def sentence(rng, shortest):
    return " ".join(rng.choices(WORDS, k=rng.randint(shortest, 9)))


@pytest.mark.parametrize("shortest_reference", [0, 1])
def test_wer_and_cer_equal_jiwers(shortest_reference):
    rng = random.Random(0)
    for _ in range(300):
        pairs = [
            (sentence(rng, shortest_reference), sentence(rng, 0)) for _ in range(rng.randint(1, 4))
        ]
        references, hypotheses = map(list, zip(*pairs, strict=True))
        words = sum((count_errors(r.split(), h.split()) for r, h in pairs), ErrorCounts())
        characters = sum((count_errors(r, h) for r, h in pairs), ErrorCounts())
        theirs = jiwer.process_words(references, hypotheses)
        assert words.rate == pytest.approx(theirs.wer)
        assert characters.rate == pytest.approx(jiwer.cer(references, hypotheses))
        assert (words.substitutions, words.insertions, words.deletions) == (
            theirs.substitutions,
            theirs.insertions,
            theirs.deletions,
        )


def test_each_kind_of_edit_is_told_apart():
    counts = count_errors("abcdef", "xbcefgh")
    assert counts == ErrorCounts(substitutions=1, insertions=2, deletions=1, reference_length=6)


def test_tokens_with_the_same_hash_still_differ():
    assert hash(-1) == hash(-2)
    assert count_errors([-1, "a"], [-2, ord("a")]).errors == 2


def test_pairs_hold_both_texts_and_as_many_errors_as_are_counted():
    rng = random.Random(1)
    for _ in range(300):
        reference, hypothesis = sentence(rng, 0).split(), sentence(rng, 0).split()
        pairs = list(paired_tokens(reference, hypothesis))
        assert [said for said, _ in pairs if said] == reference
        assert [heard for _, heard in pairs if heard] == hypothesis
        assert sum(a != b for a, b in pairs) == count_errors(reference, hypothesis).errors
