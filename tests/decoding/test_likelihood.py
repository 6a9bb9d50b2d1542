import itertools

import numpy as np
import pytest

from deepspeech_tf.evaluation.evaluate import ctc_loss

BLANK = 2


@pytest.mark.parametrize("seed", range(40))
def test_it_is_the_sum_over_every_path(seed):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet([1] * 3, random.integers(1, 6))
    labels = random.integers(0, BLANK, random.integers(0, 4)).tolist()
    total = sum(
        probabilities[np.arange(len(path)), path].prod()
        for path in itertools.product(range(3), repeat=len(probabilities))
        if [label for label, _ in itertools.groupby(path) if label != BLANK] == labels
    )
    expected = pytest.approx(-np.log(total)) if total else None
    assert ctc_loss(np.log(probabilities), labels, BLANK) == expected
