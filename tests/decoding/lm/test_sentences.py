import random

import pytest

from deepspeech_tf.decoding.lm.sentences import without_sentences


def test_a_held_out_sentence_is_found_alone_inside_a_line_and_across_lines():
    held_out = ["the cat sat down", "go on", "我今天去北京"]
    lines = [
        "go on",
        "go on then",
        "so the cat sat down there",
        "a dog",
        "and the cat",
        "sat",
        "down",
    ]
    lines += ["the cat sat", "他说我今天去北京了", "goon"]
    assert [*without_sentences(lines, held_out)] == ["go on then", "a dog", "the cat sat"]


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_lines_that_a_plain_search_touches_are_dropped(seed):
    rng = random.Random(seed)
    lines = [rng.choices("abc", k=rng.randint(1, 7)) for _ in range(40)]
    held_out = [rng.choices("abc", k=rng.randint(4, 6)) for _ in range(4)]
    words = [word for line in lines for word in line]
    owners = [number for number, line in enumerate(lines) for _ in line]
    touched = {
        owner
        for sentence in held_out
        for start in range(len(words))
        if words[start : start + len(sentence)] == sentence
        for owner in owners[start : start + len(sentence)]
    }
    kept = without_sentences(map(" ".join, lines), map(" ".join, held_out))
    assert [*kept] == [" ".join(line) for n, line in enumerate(lines) if n not in touched]
