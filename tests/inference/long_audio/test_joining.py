import itertools

import numpy as np
import pytest

from deepspeech_tf.decoding.words import Alternative, Transcript, Word, joined, placed


@pytest.mark.parametrize("seed", range(5))
def test_alternatives_are_the_best_of_all_combinations(seed):
    random = np.random.default_rng(seed)
    lists = [
        tuple(Alternative(f"{part}{i}", -s) for i, s in enumerate(np.sort(random.random(4))))
        for part in "abcd"
    ]
    every = sorted(itertools.product(*lists), key=lambda chosen: -sum(a.score for a in chosen))

    found = joined([Transcript(options[0].text, (), options) for options in lists], 4)

    assert found.text == found.alternatives[0].text
    for alternative, chosen in zip(found.alternatives, every[:4], strict=True):
        assert alternative.text == " ".join(a.text for a in chosen)
        assert alternative.score == pytest.approx(sum(a.score for a in chosen))


def test_empty_parts_and_unspaced_scripts_add_no_spaces():
    assert joined([Transcript("a"), Transcript(""), Transcript("b")]).text == "a b"
    assert joined([Transcript("你好"), Transcript("世界")]).text == "你好世界"


def test_a_word_never_outlasts_its_audio():
    assert placed([Word("a", 0.5, 1.04, 1)], 10, 11.01) == (Word("a", 10.5, 11.01, 1),)
