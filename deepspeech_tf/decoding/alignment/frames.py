"""Log-probabilities that are read a block at a time, since hours of them may not fit in memory."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

_BLOCK_FRAMES = 1024
_LOG_PROB_FLOOR = -1e4  # Keeps every legal path above the illegal ones, which score -inf.


class Frames(Protocol):
    """An array [frames, classes], or anything that can be sliced into such arrays."""

    def __len__(self) -> int: ...

    def __getitem__(self, frames: slice, /) -> np.ndarray: ...


def blocks(log_probs: Frames, start: int, stop: int) -> Iterator[np.ndarray]:
    for first in range(start, stop, _BLOCK_FRAMES):
        yield np.maximum(log_probs[first : min(first + _BLOCK_FRAMES, stop)], _LOG_PROB_FLOOR)


def greedy_path(log_probs: Frames) -> np.ndarray:
    """The likeliest label of each frame."""
    found = [block.argmax(axis=1) for block in blocks(log_probs, 0, len(log_probs))]
    return np.concatenate([np.zeros(0, np.intp), *found])


def along(log_probs: Frames, paths: np.ndarray) -> np.ndarray:
    """The log-probability of each label in `paths` [frames, paths]."""
    found, done = np.empty(paths.shape, np.float32), 0
    for block in blocks(log_probs, 0, len(paths)):
        here = slice(done, done := done + len(block))
        found[here] = np.take_along_axis(block, paths[here], axis=1)
    return found
