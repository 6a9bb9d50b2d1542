"""Gathering clips, from any number of threads, into batches of similar length."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

RunBatch = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]

# A recurrent loop cannot fill the cores by itself, so two batches run side by side.
_WORKERS = 2
_LEAST_FILLED = 0.7


@dataclass(eq=False)
class _Job:
    clip: np.ndarray
    result: Future[np.ndarray] = field(default_factory=Future)


class Batcher:
    """Never waits for a batch to fill: clips gather by themselves while the model is busy."""

    def __init__(self, run_batch: RunBatch, max_clips: int, max_samples: int) -> None:
        """`max_samples` bounds a batch with its padding, and so the model's memory."""
        self._run_batch, self._max_clips, self._max_samples = run_batch, max_clips, max_samples
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="model")

    def submit(self, clips: Sequence[np.ndarray]) -> list[Future[np.ndarray]]:
        jobs = [_Job(clip) for clip in clips]
        with self._lock:
            self._waiting += jobs
        for _ in jobs[:_WORKERS]:
            self._workers.submit(self._work)
        return [job.result for job in jobs]

    def _work(self) -> None:
        while batch := self._take_batch():
            try:
                results = self._run_batch([job.clip for job in batch])
            except Exception as error:
                for job in batch:
                    job.result.set_exception(error)
            else:
                for job, result in zip(batch, results, strict=True):
                    job.result.set_result(result)

    def _take_batch(self) -> list[_Job]:
        """The oldest clip, so that none starves, and those nearest to it in length."""
        with self._lock:
            if not self._waiting:
                return []
            oldest = len(self._waiting[0].clip)
            nearest = sorted(self._waiting, key=lambda job: abs(len(job.clip) - oldest))
            batch: list[_Job] = []
            width = filled = 0
            for job in nearest[: self._max_clips]:
                width, filled = max(width, len(job.clip)), filled + len(job.clip)
                padded = width * (len(batch) + 1)
                if batch and (padded > self._max_samples or filled < _LEAST_FILLED * padded):
                    break
                batch.append(job)
            self._waiting = [job for job in self._waiting if job not in batch]
            return batch
