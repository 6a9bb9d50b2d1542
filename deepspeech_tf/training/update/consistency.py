"""Consistency regularisation (CR-CTC): each of a clip's two views learns from the other's output.

The method is that of Yao and others, "CR-CTC: Consistency regularization on CTC for improved speech
recognition" (2024).
"""

import tensorflow as tf

from deepspeech_tf.loading.batches import Batch
from deepspeech_tf.model.ctc import CtcResult


def both_views(batch: Batch, global_batch_size: int) -> Batch:
    """Every row, and then every row again under its second masks and with dropout of its own."""
    times, bins, other_times, other_bins = batch.masks
    first = batch._replace(masks=(times, bins))
    second = batch._replace(
        masks=(other_times, other_bins), positions=batch.positions + global_batch_size
    )
    both: Batch = tf.nest.map_structure(lambda *views: tf.concat(views, 0), first, second)
    return both


def consistency_loss(logits: tf.Tensor, frames: tf.Tensor, is_scored: tf.Tensor) -> CtcResult:
    """For logits [time, rows, classes] of `both_views`: the KL divergence of each row from its
    other view, summed over its frames. The other view is a fixed target, and gets no gradient.
    """
    own = tf.nn.log_softmax(logits)
    other = tf.concat(tf.split(own, 2, axis=1)[::-1], axis=1)
    counts = ((tf.range(tf.shape(logits)[0])[:, None] < frames) & is_scored)[:, :, None]
    divergence = tf.where(counts, tf.exp(other) * (other - own), 0.0)
    gradient = tf.where(counts, tf.exp(own) - tf.exp(other), 0.0)
    return CtcResult(tf.reduce_sum(divergence, [0, 2]), is_scored, gradient)
