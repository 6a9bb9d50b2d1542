"""Gathering clips, from any number of threads, into batches of similar length and few shapes."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

_LEAST_SAMPLES = 1 << 14
RunBatch = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
_Jobs = dict[Future[np.ndarray], np.ndarray]  # Each clip under its result, oldest first.

BATCH_SECONDS = 60
# A recurrent loop cannot fill the cores by itself, so two batches run side by side.
BATCHES_AT_ONCE = 2
_LEAST_FILLED = 0.7


class Batcher:
    """Never waits for a batch to fill: clips gather by themselves while the model is busy."""

    def __init__(self, run_batch: RunBatch, max_clips: int, max_samples: int) -> None:
        """`max_samples` bounds a batch with its padding, and so the model's memory."""
        self._run_batch, self._max_clips, self._max_samples = run_batch, max_clips, max_samples
        self.samples_done = 0
        self._waiting: _Jobs = {}
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(BATCHES_AT_ONCE, thread_name_prefix="model")

    def submit(self, clips: Sequence[np.ndarray]) -> list[Future[np.ndarray]]:
        jobs: _Jobs = {Future(): clip for clip in clips}
        with self._lock:
            self._waiting |= jobs
        for _ in clips[:BATCHES_AT_ONCE]:
            self._workers.submit(self._work)
        return list(jobs)

    def _work(self) -> None:
        while batch := self._take_batch():
            try:
                results = self._run_batch(list(batch.values()))
            except Exception as error:
                for future in batch:
                    future.set_exception(error)
            else:
                self.samples_done += sum(map(len, batch.values()))
                for future, result in zip(batch, results, strict=True):
                    future.set_result(result)

    def _take_batch(self) -> _Jobs:
        """The oldest clip, so that none starves, and those nearest to it in length."""
        with self._lock:
            oldest = next(map(len, self._waiting.values()), 0)
            nearest = sorted(self._waiting.items(), key=lambda job: abs(len(job[1]) - oldest))
            batch: _Jobs = {}
            width = filled = 0
            for future, clip in nearest[: self._max_clips]:
                width, filled = max(width, len(clip)), filled + len(clip)
                padded = width * (len(batch) + 1)
                if batch and (padded > self._max_samples or filled < _LEAST_FILLED * padded):
                    break
                batch[future] = self._waiting.pop(future)
            return batch


def padded_batch(clips: Sequence[np.ndarray], *, rounded: bool) -> dict[str, np.ndarray]:
    shape = len(clips), max(map(len, clips))
    audio = np.zeros(rounded_batch_shape(*shape) if rounded else shape, np.float32)
    lengths = np.zeros(len(audio), np.int32)
    for row, clip in enumerate(clips):
        audio[row, : len(clip)], lengths[row] = clip, len(clip)
    return {"audio": audio, "lengths": lengths}


def rounded_batch_shape(rows: int, samples: int) -> tuple[int, int]:
    """Rows go up to a power of two, and samples to one or to three quarters of one."""
    width = _power_of_two_from(max(samples, _LEAST_SAMPLES))
    if _LEAST_SAMPLES < samples <= width * 3 // 4:
        width = width * 3 // 4
    return _power_of_two_from(rows), width


def rounded_stream_frames(frames: int) -> int:
    """A stream cannot be padded, so it goes down to a power of two, and the rest follows."""
    return 1 << (frames.bit_length() - 1)


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()
