"""The `tf.data` pipeline. Each worker decodes only its own replicas' rows."""

import atexit
import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from deepspeech_tf.loading.batches import Batch, BatchLoader, BatchSampler, Labels, Rows
from deepspeech_tf.loading.processes import loaded_by_processes


def distributed_batches(
    strategy: tf.distribute.Strategy,
    loader: BatchLoader,
    front_end: Callable[..., tuple[tf.Tensor, tf.Tensor]],
    rows_at: Callable[[int], Rows],
    steps: range,
    batch_size: int | None,
    parts: int = 1,
    trials: Sequence[Rows] = (),
    processes: int = 0,
) -> Any:
    """For each of `steps`, the global batch `rows_at(step)` as `parts` per-replica Batches.
    The batches of `trials` come before them. With no `processes`, this one's threads load them.

    Rows are dealt out like cards, first to parts and then to replicas, so that all get about
    the same lengths. Whatever a short or uneven batch leaves empty is filler. Without a
    `batch_size`, each batch has just the rows that it needs.

    Filler follows the last step for ever: with a dataset that can end, the workers would confer
    at every batch about whether it has.
    """
    replicas = strategy.num_replicas_in_sync
    local_replicas = len(strategy.extended.worker_devices)
    fixed_rows = batch_size and -(-batch_size // (parts * replicas))
    signature = _signature(loader, fixed_rows)
    specs = tf.nest.flatten(signature)
    dtypes = tuple(spec.dtype for spec in specs)

    def with_features(*tensors: tf.Tensor) -> Batch:
        shaped = [tf.ensure_shape(t, spec.shape) for t, spec in zip(tensors, specs, strict=True)]
        batch: Batch = tf.nest.pack_sequence_as(signature, shaped)
        features, lengths = front_end(batch.inputs, batch.lengths)
        return batch._replace(inputs=features, lengths=lengths)

    def dataset_for(context: tf.distribute.InputContext) -> tf.data.Dataset:
        first = context.input_pipeline_id * local_replicas
        own = range(first, first + local_replicas)
        sampler = BatchSampler(loader, rows_at, steps, trials, parts, replicas, own, fixed_rows)
        if processes:
            dataset = _mapped(_from_processes(sampler, processes, dtypes), with_features)
        else:
            numbers = tf.data.Dataset.counter()
            dataset = _mapped(numbers, lambda n: with_features(*_load(sampler, n, dtypes)))
        return dataset.prefetch(2 * parts * local_replicas)

    return strategy.distribute_datasets_from_function(dataset_for)


def _signature(loader: BatchLoader, rows: int | None) -> Batch:
    def spec(dtype: tf.DType, *more: int | None) -> tf.TensorSpec:
        return tf.TensorSpec([rows, *more], dtype)

    labels = {kind: Labels(spec(tf.int32, None), spec(tf.int32)) for kind in loader.label_kinds}
    masks = (spec(tf.float32, None), spec(tf.float32, loader.spec.model.mask_grid.channels))
    ints, floats = spec(tf.int32), spec(tf.float32)
    inputs = spec(tf.as_dtype(loader.inputs.empty.dtype), None, *loader.inputs.empty.shape[1:])
    return Batch(inputs, ints, labels, floats, ints, floats, masks * loader.views)


def _load(sampler: BatchSampler, number: tf.Tensor, dtypes: Sequence[tf.DType]) -> Any:
    # Under --deterministic, a stateful function would be run on one thread.
    return tf.numpy_function(
        lambda number: tf.nest.flatten(sampler(number)), [number], dtypes, stateful=False
    )


def _from_processes(
    sampler: BatchSampler, processes: int, dtypes: Sequence[tf.DType]
) -> tf.data.Dataset:
    def flat_batches() -> Iterator[tuple[Any, ...]]:
        with contextlib.closing(loaded_by_processes(sampler, processes)) as batches:
            yield from (tuple(tf.nest.flatten(batch)) for batch in batches)

    endless = tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
    # With `output_signature`, every array would be copied under the GIL.
    return tf.data.Dataset.from_generator(flat_batches, dtypes).apply(endless)


def _mapped(dataset: tf.data.Dataset, function: Callable[..., Batch]) -> tf.data.Dataset:
    function = tf.autograph.experimental.do_not_convert(function)
    return dataset.map(function, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)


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
