"""Finding language-model weights that suit more than the dev set they are found on."""

from collections.abc import Callable, Sequence

import numpy as np

from deepspeech_tf.progress import Progress

ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.3, 1.7, 2.2, 3.0)
BETAS = (-3.0, -1.5, 0.0, 1.5, 3.0, 4.5, 6.0, 8.0, 11.0)
_FIRST_CELLS = ((2, 2), (2, 5), (5, 3), (5, 6))
# More alpha needs more beta, so a valley can run along that diagonal.
_STEPS = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1))


def search_weights(count_errors: Callable[[float, float], int]) -> tuple[float, float]:
    """The alpha and beta in the middle of the region where `count_errors` is lowest.

    It walks downhill on the grid, and then tries only the cells in and around that valley.
    """
    errors = np.full((len(ALPHAS), len(BETAS)), np.inf)
    with Progress("Tuning", None, "setting") as progress:
        cells: Sequence[tuple[int, int]] = _FIRST_CELLS
        while cells:
            for row, column in cells:
                errors[row, column] = count_errors(ALPHAS[row], BETAS[column])
                progress.advance()
            cells = _next_cells(errors)
    row, column = middle_of_valley(errors)
    return ALPHAS[row], BETAS[column]


def _next_cells(errors: np.ndarray) -> list[tuple[int, int]]:
    """The untried neighbours of the best cell in the valley that has any."""
    untried = {(row, column) for row, column in np.argwhere(np.isinf(errors)).tolist()}
    valley = np.argwhere(_excess(errors) <= 1).tolist()
    for row, column in sorted(valley, key=lambda cell: errors[tuple(cell)]):
        if near := untried & {(row + down, column + right) for down, right in _STEPS}:
            return sorted(near)
    return []


def _excess(errors: np.ndarray) -> np.ndarray:
    """How far each cell is above the best, in units of chance."""
    # Two settings disagree on only some of the errors, so their difference varies less than a
    # count of that size would.
    noise = max(np.sqrt(errors.min()) / 2, 1.0)
    excess: np.ndarray = (errors - errors.min()) / noise
    return excess


def middle_of_valley(errors: np.ndarray) -> tuple[int, int]:
    """The cell to trust in a grid of error counts, which are infinite where untried.

    A small dev set gives ties and lucky cells. So of the cells that chance alone could part from
    the best, this takes the one that is most surrounded by others as good.
    """
    excess = _excess(errors)
    rows, columns = (np.arange(size) for size in errors.shape)
    near_rows, near_columns = (np.exp(-((i[:, None] - i) ** 2) / 4) for i in (rows, columns))
    support = near_rows @ np.exp(-excess) @ near_columns
    row, column = np.unravel_index(np.where(excess <= 1, support, -1).argmax(), errors.shape)
    return int(row), int(column)
