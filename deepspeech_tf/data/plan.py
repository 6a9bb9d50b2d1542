"""Which utterances make each batch: a pure function that knows nothing of devices."""

import numpy as np
from numpy.typing import NDArray

# Lengths are jittered by this share before sorting, so that batches differ between epochs
# while their rows stay about equally long.
_LENGTH_JITTER = 0.08


def batches_per_epoch(utterances: int, batch_size: int) -> int:
    return -(-utterances // batch_size)


def sorted_batches(lengths: NDArray[np.floating], batch_size: int) -> list[NDArray[np.intp]]:
    """Indices of every utterance once, shortest first. Only the last batch may be short."""
    order = np.argsort(lengths, kind="stable")
    return [order[start : start + batch_size] for start in range(0, len(order), batch_size)]


def plan_epoch(
    durations: NDArray[np.floating], seed: int, epoch: int, batch_size: int
) -> list[NDArray[np.intp]]:
    """The batches of an epoch, counted from 0. The first runs from short clips to long ones."""
    if epoch == 0:
        return sorted_batches(durations, batch_size)
    random = np.random.default_rng([seed, epoch])
    jitter = random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(durations))
    batches = sorted_batches(durations * jitter, batch_size)
    return [batches[index] for index in random.permutation(len(batches))]
