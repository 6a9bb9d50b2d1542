"""Finding language-model weights that suit more than the dev set they are found on."""

import itertools
from collections.abc import Callable

import numpy as np

from deepspeech_tf.progress import Progress

ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.3, 1.7, 2.2, 3.0)
BETAS = (-3.0, -1.5, 0.0, 1.5, 3.0, 4.5, 6.0, 8.0, 11.0)


def search_weights(count_errors: Callable[[float, float], int]) -> tuple[float, float]:
    """The alpha and beta in the middle of the region where `count_errors` is lowest."""
    errors = []
    with Progress("Tuning", len(ALPHAS) * len(BETAS), "setting") as progress:
        for alpha, beta in itertools.product(ALPHAS, BETAS):
            errors.append(count_errors(alpha, beta))
            progress.advance()
    row, column = middle_of_valley(np.reshape(errors, (len(ALPHAS), len(BETAS))))
    return ALPHAS[row], BETAS[column]


def middle_of_valley(errors: np.ndarray) -> tuple[int, int]:
    """The cell to trust in a grid of error counts.

    A small dev set gives ties and lucky cells. So of the cells that chance alone could part from
    the best, this takes the one that is most surrounded by others as good.
    """
    # Two settings disagree on only some of the errors, so their difference varies less than a
    # count of that size would.
    noise = max(np.sqrt(errors.min()) / 2, 1.0)
    excess = (errors - errors.min()) / noise
    rows, columns = (np.arange(size) for size in errors.shape)
    near_rows, near_columns = (np.exp(-((i[:, None] - i) ** 2) / 4) for i in (rows, columns))
    support = near_rows @ np.exp(-excess) @ near_columns
    row, column = np.unravel_index(np.where(excess <= 1, support, -1).argmax(), errors.shape)
    return int(row), int(column)
