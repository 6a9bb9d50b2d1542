"""Loading batches in other processes, with Grain, where one Python process cannot keep up."""

import contextlib
import importlib.util
import itertools
import logging
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from multiprocessing import resource_tracker

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.batches import Batch, BatchSampler

log = logging.getLogger(__name__)

_TENSOR_ALIGNMENT = 64


def require_grain() -> None:
    if not importlib.util.find_spec("grain"):
        raise UserError(
            "--loader_processes needs Grain: install the extra deepspeech-tf[loader], or give 0."
        )


def loaded_by_processes(sampler: BatchSampler, processes: int) -> Generator[Batch, None, None]:
    """The sampler's batches, in order and for ever. The processes end when this is closed."""
    import grain

    blocks = (
        grain.MapDataset.range(sys.maxsize)
        .map(sampler)
        .map(_packed)
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        .mp_prefetch(grain.MultiprocessingOptions(processes), worker_init_fn=_end_with_the_trainer)
    )
    done = 0
    try:
        with contextlib.closing(iter(blocks)) as coming:
            batches = map(_unpacked, coming)
            with _stop_signals_blocked():  # The first batch starts every process.
                first = [next(batches)]
            for batch in itertools.chain(first, batches):
                yield batch
                done += 1
    except (RuntimeError, OSError) as error:
        log.warning(
            "A loader process failed, so this one loads alone, which may be slow. Check the free "
            "memory and the size of /dev/shm, or lower --loader_processes. (%s)",
            error,
        )
    yield from map(sampler, itertools.count(done))


@contextlib.contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """In this thread, and for good in the threads and processes that it starts meanwhile.

    A signal reaches a whole job, and the trainer then needs batches to finish its step.
    """
    if sys.platform == "win32":  # It has no masks, so each process ignores Ctrl-C as it starts.
        yield
        return
    resource_tracker.ensure_running()  # Starting it would unblock them.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _packed(batch: Batch) -> np.ndarray:
    """One array, which Grain puts in shared memory.

    That leaves its pipe a message short enough to be written at once. The trainer would wait for
    ever for the rest of a long one whose writer was killed.
    """
    inputs = batch.inputs
    rest = pickle.dumps(batch._replace(inputs=(inputs.shape, inputs.dtype)))
    return np.concatenate([np.frombuffer(rest, np.uint8), inputs.reshape(-1).view(np.uint8)])


def _unpacked(block: np.ndarray) -> Batch:
    """The inputs are aligned: NumPy copies without the GIL, and TensorFlow then need not copy."""
    batch: Batch = pickle.loads(block.data)
    shape, dtype = batch.inputs
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + _TENSOR_ALIGNMENT, np.uint8)
    aligned = room[-room.ctypes.data % _TENSOR_ALIGNMENT :][:size]
    aligned[:] = block[len(block) - size :]
    return batch._replace(inputs=aligned.view(dtype).reshape(shape))


def _end_with_the_trainer(*_: int) -> None:
    def wait_for_its_end() -> None:
        if trainer := multiprocessing.parent_process():
            trainer.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_for_its_end, daemon=True).start()
