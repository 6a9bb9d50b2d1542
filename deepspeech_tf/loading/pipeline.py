"""The `tf.data` pipeline. Each worker decodes only its own replicas' rows."""

import atexit
import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from deepspeech_tf.loading.batches import Batch, BatchLoader, Rows


def distributed_batches(
    strategy: tf.distribute.Strategy,
    loader: BatchLoader,
    front_end: Callable[..., tuple[tf.Tensor, tf.Tensor]],
    rows_at: Callable[[int], Rows],
    steps: range,
    batch_size: int | None,
    parts: int = 1,
    trials: Sequence[Rows] = (),
) -> Any:
    """For each of `steps`, the global batch `rows_at(step)` as `parts` per-replica Batches.
    The batches of `trials` come before them.

    Rows are dealt out like cards, first to parts and then to replicas, so that all get about
    the same lengths. Whatever a short or uneven batch leaves empty is filler. Without a
    `batch_size`, each batch has just the rows that it needs.

    Filler follows the last step for ever: with a dataset that can end, the workers would confer
    at every batch about whether it has.
    """
    replicas = strategy.num_replicas_in_sync
    local_replicas = len(strategy.extended.worker_devices)
    fixed_rows = batch_size and -(-batch_size // (parts * replicas))
    signature = loader.signature(fixed_rows)
    specs = tf.nest.flatten(signature)

    def dataset_for(context: tf.distribute.InputContext) -> tf.data.Dataset:
        def load(number: np.ndarray) -> list[np.ndarray]:
            index, part = divmod(int(number) // local_replicas, parts)
            replica = context.input_pipeline_id * local_replicas + int(number) % local_replicas
            step = steps.start + max(index - len(trials), 0)
            if index < len(trials):
                batch = trials[index]
            else:
                batch = rows_at(step) if step in steps else Rows(np.zeros(0, int))
            rows = fixed_rows or max(-(-len(batch.indices) // (parts * replicas)), 1)
            loaded = loader.load(step, batch, part + parts * (replica + replicas * np.arange(rows)))
            return list(tf.nest.flatten(loaded))

        def to_batch(number: tf.Tensor) -> Any:
            # Under --deterministic, a stateful function would be run on one thread.
            dtypes = [spec.dtype for spec in specs]
            tensors = tf.numpy_function(load, [number], dtypes, stateful=False)
            shaped = [
                tf.ensure_shape(t, spec.shape) for t, spec in zip(tensors, specs, strict=True)
            ]
            loaded: Batch = tf.nest.pack_sequence_as(signature, shaped)
            features, lengths = front_end(loaded.inputs, loaded.lengths)
            return loaded._replace(inputs=features, lengths=lengths)

        dataset = tf.data.Dataset.counter().map(
            tf.autograph.experimental.do_not_convert(to_batch),
            num_parallel_calls=tf.data.AUTOTUNE,
            deterministic=True,
        )
        return dataset.prefetch(2 * parts * local_replicas)

    return strategy.distribute_datasets_from_function(dataset_for)


@contextlib.contextmanager
def reading(dataset: Any) -> Iterator[Iterator[Any]]:
    """The dataset's batches, each fetched while the devices work on the one before.

    Its threads end with the block, whatever still holds the iterator. Threads that are loading when
    Python shuts down never return, and the process hangs.
    """
    held = [iter(dataset)]

    def take() -> Any:
        try:
            return next(held[0])
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)
            raise

    def one_ahead(fetcher: ThreadPoolExecutor) -> Iterator[Any]:
        coming = fetcher.submit(take)
        while True:
            batch, coming = coming.result(), fetcher.submit(take)
            yield batch

    atexit.register(held.clear)  # For a block in a generator that is never closed.
    try:
        with ThreadPoolExecutor(1, thread_name_prefix="batches") as fetcher:
            yield one_ahead(fetcher)
    finally:
        held.clear()
        atexit.unregister(held.clear)
