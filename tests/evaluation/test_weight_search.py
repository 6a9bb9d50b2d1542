import numpy as np

from deepspeech_tf.evaluation.weight_search import ALPHAS, BETAS, middle_of_valley, search_weights


def test_of_many_ties_the_middle_is_taken():
    errors = np.full((9, 9), 30)
    errors[2:7, 1:6] = 12
    assert middle_of_valley(errors) == (4, 3)


def test_a_lucky_cell_loses_to_a_broad_valley():
    errors = np.full((9, 9), 30)
    errors[4:7, 4:7] = 12
    errors[0, 8] = 11
    assert middle_of_valley(errors) == (5, 5)


def test_a_clear_minimum_wins_however_narrow():
    errors = np.full((9, 9), 1000)
    errors[0, 8] = 900
    assert middle_of_valley(errors) == (0, 8)


def test_with_nothing_to_tell_them_apart_the_weights_are_moderate():
    assert search_weights(lambda alpha, beta: 0) == (ALPHAS[4], BETAS[4])


def test_the_bottom_of_a_bowl_is_found():
    def errors(alpha, beta):
        return round(1000 * (alpha - 0.5) ** 2 + 50 * (beta - 4.5) ** 2)

    assert search_weights(errors) == (0.5, 4.5)


def test_on_noisy_counts_it_does_better_than_taking_the_lowest():
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:9, :9]
    truth = 20 + 0.3 * ((rows - 5) ** 2 + (columns - 3) ** 2)
    ours, lowest = [], []
    for _ in range(200):
        seen = np.round(truth + rng.normal(0, 1.5, truth.shape))
        ours.append(truth[middle_of_valley(seen)] - 20)
        lowest.append(truth.flat[seen.argmin()] - 20)
    assert np.mean(ours) < np.mean(lowest) / 2
