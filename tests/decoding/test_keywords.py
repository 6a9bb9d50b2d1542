import itertools

import numpy as np
import pytest

from deepspeech_tf.decoding.keywords import Keyword
from deepspeech_tf.decoding.words import best_path
from deepspeech_tf.text.alphabet import Alphabet
from tests.decoding.cases import ENGLISH, frames

HAN = Alphabet(("一", "二", "一二"))


def spots(text, log_probs, alphabet=ENGLISH, most_cost=3):
    costs = (log_probs.max(axis=1, keepdims=True) - log_probs).T
    return list(Keyword(text, alphabet).spots(dict(enumerate(costs)), most_cost))


@pytest.mark.parametrize("text", ["一", "一一", "一二", "二一二"])
@pytest.mark.parametrize("seed", range(4))
def test_the_best_spot_is_the_best_of_all_paths_in_all_spans(text, seed):
    log_probs = np.log(np.random.default_rng(seed).dirichlet(np.ones(4), 5))
    costs = log_probs.max(axis=1, keepdims=True) - log_probs
    cost = min(
        costs[range(start, start + size), path].sum()
        for size in range(1, 6)
        for start in range(6 - size)
        for path in itertools.product(range(4), repeat=size)
        if HAN.decode(best_path(np.eye(4)[list(path)], HAN.blank)) == text
    )
    found = spots(text, log_probs, HAN, most_cost=99)
    assert found[0].cost == pytest.approx(cost / len(text), abs=1e-6)
    taken = [frame for spot in found for frame in range(spot.start, spot.end)]
    assert len(taken) == len(set(taken))


def test_a_whole_word_beats_a_misspelt_one_and_one_inside_another():
    heard = "_m_ar_ia_ _marrea_ xx_ mariachi_"
    exact, *others = spots("maria", frames(heard, ENGLISH))
    assert exact == (1, 8, 0) and {spot.start for spot in others} == {11, 23}
    assert all(spot.cost > 0 for spot in others)


def test_a_space_too_many_or_too_few_costs_little():
    assert 0 < spots("to day", frames("t_o_d_a_y", ENGLISH))[0].cost < 1
    assert 0 < spots("today", frames("t_o d_a_y", ENGLISH))[0].cost < 1
