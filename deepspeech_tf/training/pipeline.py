"""The `tf.data` pipeline. Each worker decodes only its own replicas' rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from deepspeech_tf.data.plan import sorted_batches
from deepspeech_tf.training.batches import BatchLoader, LoadedRows, Rows


def distributed_batches(
    strategy: tf.distribute.Strategy,
    loader: BatchLoader,
    rows_at: Callable[[int], Rows],
    steps: range,
    batch_size: int,
    parts: int = 1,
) -> Any:
    """For each of `steps`, the global batch `rows_at(step)` as `parts` per-replica Batches.

    Rows are dealt out like cards, first to parts and then to replicas, so that all get about
    the same lengths. Whatever a short or uneven batch leaves empty is filler.

    Filler follows the last step for ever: with a dataset that can end, the workers would confer
    at every batch about whether it has.
    """
    replicas = strategy.num_replicas_in_sync
    local_replicas = len(strategy.extended.worker_devices)
    rows = -(-batch_size // (parts * replicas))
    signature = loader.signature(rows)
    specs = tf.nest.flatten(signature)

    def dataset_for(context: tf.distribute.InputContext) -> tf.data.Dataset:
        def load(number: np.ndarray) -> list[np.ndarray]:
            index, part = divmod(int(number) // local_replicas, parts)
            replica = context.input_pipeline_id * local_replicas + int(number) % local_replicas
            step = steps.start + index
            batch = rows_at(step) if step in steps else Rows(np.zeros(0, int))
            loaded = loader.load(step, batch, part + parts * (replica + replicas * np.arange(rows)))
            return list(tf.nest.flatten(loaded))

        def to_batch(number: tf.Tensor) -> Any:
            tensors = tf.numpy_function(load, [number], [spec.dtype for spec in specs])
            shaped = [
                tf.ensure_shape(t, spec.shape) for t, spec in zip(tensors, specs, strict=True)
            ]
            loaded: LoadedRows = tf.nest.pack_sequence_as(signature, shaped)
            return loader.featurize(loaded)

        dataset = tf.data.Dataset.counter().map(
            tf.autograph.experimental.do_not_convert(to_batch),
            num_parallel_calls=tf.data.AUTOTUNE,
            deterministic=True,
        )
        return dataset.prefetch(2 * parts * local_replicas)

    return strategy.distribute_datasets_from_function(dataset_for)


def scoring_batches(
    strategy: tf.distribute.Strategy, loader: BatchLoader, batch_size: int
) -> tuple[list[np.ndarray], Any]:
    """Every utterance as it is, shortest first: each batch's indices, and the dataset."""
    batches = sorted_batches(np.array([row.duration for row in loader.utterances]), batch_size)
    steps = range(len(batches))
    return batches, distributed_batches(
        strategy, loader, lambda n: Rows(batches[n]), steps, batch_size
    )


def on_replicas(
    strategy: tf.distribute.Strategy, function: Callable[..., Any], *signature: Any
) -> Any:
    """`function`, compiled to run on every replica.

    Give a dataset's `element_spec` as `signature`, or each batch shape gets a trace of its own.
    """
    return tf.function(
        lambda *arguments: strategy.run(function, arguments),
        input_signature=signature or None,
        autograph=False,
    )
