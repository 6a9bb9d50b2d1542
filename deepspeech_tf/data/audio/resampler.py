"""The only place that resamples."""

import math

import numpy as np
import soxr


class Resampler:
    """Resamples mono audio as it comes. How it is cut into blocks does not change the result."""

    def __init__(self, from_rate: float, to_rate: float) -> None:
        self._from_rate, self._to_rate = from_rate, to_rate
        self._stream = None if from_rate == to_rate else soxr.ResampleStream(from_rate, to_rate, 1)
        self._taken = self._given = 0

    def feed(self, block: np.ndarray) -> np.ndarray:
        """The float32 samples that are ready, which may be none."""
        ready = np.ascontiguousarray(block, np.float32)
        self._taken += len(ready)
        if self._stream is not None:
            ready = self._stream.resample_chunk(ready)
        self._given += len(ready)
        return ready

    def finish(self) -> np.ndarray:
        """The rest, so that s seconds give round(s * to_rate) samples in all."""
        owed = round(self._taken / self._from_rate * self._to_rate) - self._given
        if self._stream is None or owed <= 0:
            return np.zeros(0, np.float32)
        # soxr rounds the length its own way, and batches are planned from durations. Silence is
        # what it assumes after the end, so a little more of it changes no sample.
        silence = np.zeros(math.ceil(self._from_rate / self._to_rate) + 1, np.float32)
        self._given += owed
        return self._stream.resample_chunk(silence, last=True)[:owed]
