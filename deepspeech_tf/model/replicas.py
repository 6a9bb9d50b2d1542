"""Adding tensors up over the replicas of a strategy."""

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
