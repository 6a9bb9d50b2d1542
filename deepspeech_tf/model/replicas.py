"""Running a function on the replicas of a strategy, and adding tensors up over them."""

import contextlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def sum_over_replicas(structure: Any) -> Any:
    """All-reduce float32 tensors as one vector: one message, however many tensors there are."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return structure
    tensors = tf.nest.flatten(structure)
    vector = tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)
    vector = context.all_reduce(tf.distribute.ReduceOp.SUM, vector)
    pieces = tf.split(vector, [tensor.shape.num_elements() for tensor in tensors])
    shaped = [tf.reshape(piece, like.shape) for piece, like in zip(pieces, tensors, strict=True)]
    return tf.nest.pack_sequence_as(structure, shaped)


def on_replicas(
    strategy: tf.distribute.Strategy,
    function: Callable[..., Any],
    *signature: Any,
    first_only: bool = False,
) -> Callable[..., Any]:
    """`function`, compiled to run on every replica, and to return all their results or the first's.

    Give a dataset's `element_spec` as `signature`, or each batch shape gets a trace of its own.
    """

    def run(*arguments: Any) -> Any:
        results = strategy.run(function, arguments)
        return strategy.experimental_local_results(results)[0] if first_only else results

    compiled: Callable[..., Any] = tf.function(run, signature or None, autograph=False)
    return compiled


def on_host() -> contextlib.AbstractContextManager[Any]:
    """For arithmetic on lengths and labels. A GPU runs some int32 ops and leaves the rest to the
    host, which would wait for the GPU at each change. A bare "CPU" would keep the GPU's number.
    """
    scope: contextlib.AbstractContextManager[Any] = tf.device("/CPU:0")
    return scope
