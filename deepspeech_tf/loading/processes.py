"""Loading batches in other processes, with Grain, where one Python process cannot keep up."""

import contextlib
import importlib.util
import itertools
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.batches import Batch
from deepspeech_tf.loading.dealing import Dealer

log = logging.getLogger(__name__)

# Audio goes through shared memory. For smaller arrays, a pipe costs less.
_MIN_SHARED_BYTES = 1 << 16
_TENSOR_ALIGNMENT = 64


def require_grain() -> None:
    if not importlib.util.find_spec("grain"):
        raise UserError(
            "--loader_processes needs Grain: install the extra deepspeech-tf[loader], or give 0."
        )


def loaded_by_processes(dealer: Dealer, processes: int) -> Generator[Batch, None, None]:
    """The dealer's batches, in order and for ever. The processes end when this is closed."""
    import grain

    batches = (
        grain.MapDataset.range(sys.maxsize)
        .map(dealer)
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    )
    options = grain.experimental.DatasetOptions(min_shm_size=_MIN_SHARED_BYTES)
    batches = grain.experimental.WithOptionsIterDataset(batches, options).mp_prefetch(
        grain.MultiprocessingOptions(processes), worker_init_fn=_end_only_with_the_trainer
    )
    done = 0
    try:
        with contextlib.closing(iter(batches)) as coming:
            for batch in coming:
                batch = batch._replace(inputs=_aligned_copy(batch.inputs))
                yield batch
                done += 1
    except (RuntimeError, OSError) as error:
        log.warning(
            "A loader process failed, so this one loads alone, which may be slow. Check the free "
            "memory and the size of /dev/shm, or lower --loader_processes. (%s)",
            error,
        )
    yield from map(dealer, itertools.count(done))


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    """Frees the shared memory. NumPy copies without the GIL, and TensorFlow then need not."""
    room = np.empty(array.nbytes + _TENSOR_ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % _TENSOR_ALIGNMENT)
    copy[...] = array
    return copy


def _end_only_with_the_trainer(*_: int) -> None:
    """A signal reaches a whole job, and the trainer then needs batches to finish its step."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def wait_for_its_end() -> None:
        if trainer := multiprocessing.parent_process():
            trainer.join()
            os._exit(1)

    threading.Thread(target=wait_for_its_end, daemon=True).start()
