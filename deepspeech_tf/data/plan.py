"""Which utterances make each batch: a pure function that knows nothing of devices."""

import math

import numpy as np
from numpy.typing import NDArray

# Lengths are jittered by this share before sorting, so that batches differ between epochs
# while their rows stay about equally long.
_LENGTH_JITTER = 0.03
# Speeds are whole hundredths: a simple ratio of rates resamples faster.
SPEED_UNITS = 100
_SCORING_SECONDS_PER_ROW = 15.0


def batches_per_epoch(utterances: int, batch_size: int) -> int:
    return -(-utterances // batch_size)


def sorted_batches(lengths: NDArray[np.floating], batch_size: int) -> list[NDArray[np.intp]]:
    """Indices of every utterance once, shortest first. Only the last batch may be short."""
    order = np.argsort(lengths, kind="stable")
    return [order[start : start + batch_size] for start in range(0, len(order), batch_size)]


def scoring_plan(durations: NDArray[np.floating], batch_size: int) -> list[NDArray[np.intp]]:
    """As `sorted_batches`, with fewer rows where they are long, so that memory stays bounded."""
    order, batches = np.argsort(durations, kind="stable"), []
    while len(order):
        widths = durations[order[:batch_size]]
        fits = widths * np.arange(1, len(widths) + 1) <= batch_size * _SCORING_SECONDS_PER_ROW
        batch, order = np.split(order, [max(int(fits.sum()), 1)])
        batches.append(batch)
    return batches


def plan_speeds(count: int, seed: int, epoch: int, reach: float) -> NDArray[np.floating]:
    """How fast each utterance is played in an epoch: from 1 - `reach` to 1 + `reach`."""
    most = math.ceil(round(reach * SPEED_UNITS, 6))
    return (
        1 + np.random.default_rng([seed, epoch, 1]).integers(-most, most + 1, count) / SPEED_UNITS
    )


def plan_epoch(
    durations: NDArray[np.floating], seed: int, epoch: int, batch_size: int, speed_reach: float = 0
) -> list[NDArray[np.intp]]:
    """The batches of an epoch, counted from 0. The first runs from short clips to long ones.

    Later ones are shuffled, and hold clips that are equally long once their speed has changed.
    """
    if epoch == 0:
        return sorted_batches(durations, batch_size)
    count, random = len(durations), np.random.default_rng([seed, epoch])
    lengths = durations / plan_speeds(count, seed, epoch, speed_reach)
    order = np.argsort(lengths * random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, count))
    # Any batch may be the short one, or the longest clips would always be in it.
    sizes = np.diff([*range(0, count, batch_size), count])
    batches = np.split(order, np.cumsum(random.permutation(sizes))[:-1])
    return [batches[index] for index in random.permutation(len(batches))]
