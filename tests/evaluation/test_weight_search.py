import numpy as np

from deepspeech_tf.evaluation.tune_lm import ALPHAS, BETAS, middle_of_valley, search_weights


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


def test_a_third_of_the_grid_does_as_well_as_all_of_it():
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:9, :9]
    gaps, counts = [], []
    for _ in range(100):
        down, right = rows - rng.uniform(1, 7), columns - rng.uniform(1, 7)
        truth = 300 + 4 * down**2 + 6 * (right - down / 2) ** 2
        seen, asked = np.round(truth + rng.normal(0, 3, truth.shape)), []

        def errors(alpha, beta, seen=seen, asked=asked):
            asked.append((ALPHAS.index(alpha), BETAS.index(beta)))
            return seen[asked[-1]]

        alpha, beta = search_weights(errors)
        gaps.append(truth[ALPHAS.index(alpha), BETAS.index(beta)] - truth[middle_of_valley(seen)])
        counts.append(len(asked))
        assert len(asked) == len({*asked})
    assert np.mean(counts) < 27 and np.mean(gaps) < 0.2 and max(gaps) < 6
