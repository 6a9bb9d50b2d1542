"""Which utterances make each batch: a pure function that knows nothing of devices."""

import math

import numpy as np
from numpy.typing import NDArray

from deepspeech_tf.data.batch_sizes import BatchSizes, BySeconds

# Lengths are jittered by this share before sorting, so that batches differ between epochs
# while their rows stay about equally long.
_LENGTH_JITTER = 0.03
# Speeds are whole hundredths: a simple ratio of rates resamples faster.
SPEED_UNITS = 100
SCORING_SECONDS_PER_ROW = 15.0


def sizes_by_seconds(
    durations: NDArray[np.floating], seconds: float, speed_reach: float
) -> BatchSizes:
    """With room for the slowest speed and for the jitter, so that no epoch passes `seconds`."""
    slowest = 1 - _most_speed_units(speed_reach) / SPEED_UNITS
    stretch = (1 + _LENGTH_JITTER) / (1 - _LENGTH_JITTER) / slowest
    return BySeconds(np.sort(durations) * stretch, seconds)


def scoring_plan(durations: NDArray[np.floating], batch_size: int) -> list[NDArray[np.intp]]:
    """Every utterance once, shortest first. Long ones come fewer at a time, to bound memory."""
    order, batches = np.argsort(durations, kind="stable"), []
    while len(order):
        widths = durations[order[:batch_size]]
        fits = widths * np.arange(1, len(widths) + 1) <= batch_size * SCORING_SECONDS_PER_ROW
        batch, order = np.split(order, [max(int(fits.sum()), 1)])
        batches.append(batch)
    return batches


def plan_speeds(count: int, seed: int, epoch: int, reach: float) -> NDArray[np.floating]:
    """How fast each utterance is played in an epoch: from 1 - `reach` to 1 + `reach`."""
    most = _most_speed_units(reach)
    return (
        1 + np.random.default_rng([seed, epoch, 1]).integers(-most, most + 1, count) / SPEED_UNITS
    )


def _most_speed_units(reach: float) -> int:
    return math.ceil(round(reach * SPEED_UNITS, 6))


def plan_epoch(
    durations: NDArray[np.floating],
    seed: int,
    epoch: int,
    sizes: BatchSizes,
    speed_reach: float = 0,
) -> list[NDArray[np.intp]]:
    """The batches of an epoch, counted from 0. The first runs from short clips to long ones.

    Later ones are shuffled, and hold clips that are equally long once their speed has changed.
    """
    if epoch == 0:
        return np.split(np.argsort(durations, kind="stable"), np.cumsum(sizes.ordered)[:-1])
    count, random = len(durations), np.random.default_rng([seed, epoch])
    lengths = durations / plan_speeds(count, seed, epoch, speed_reach)
    order = np.argsort(lengths * random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, count))
    batches = np.split(order, np.cumsum(sizes.drawn(random))[:-1])
    return [batches[index] for index in random.permutation(len(batches))]
