"""`tf.nn.ctc_loss` in its three forms, behind one contract."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from deepspeech_tf.model.replicas import on_host

_CUDNN_MAX_LABELS = 255
_Targets = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
_Form = Callable[[tf.Tensor, _Targets], tf.Tensor]
_LossesAndGradient = tuple[tf.Tensor, tf.Tensor]


class CtcResult(NamedTuple):
    losses: tf.Tensor
    """[batch]: each row's negative log-likelihood."""
    is_scored: tf.Tensor
    """[batch]: false where a row has no labels, or too few frames. Its loss and gradient are 0."""
    gradient: tf.Tensor
    """[time, batch, classes]: of each row's loss, by its logits. It is 0 on padding."""


def ctc_loss(
    logits: tf.Tensor,
    frame_lengths: tf.Tensor,
    labels: tf.Tensor,
    label_lengths: tf.Tensor,
    *,
    blank: int,
    form: str = "auto",
    on_gpu: bool = False,
) -> CtcResult:
    """CTC of logits [time, batch, classes] and labels [batch, width]. A length of -1 skips a row.

    Call it outside any gradient tape, and go on from the gradient that it returns.
    """
    # The forms share no default place for the blank, so it moves last.
    classes = logits.shape[-1]
    order = np.array([*range(blank), *range(blank + 1, classes), blank])
    logits = _reordered(tf.cast(logits, tf.float32), order)

    with on_host():
        labels = tf.pad(labels, [[0, 0], [0, 1]])
        is_label = tf.sequence_mask(label_lengths, tf.shape(labels)[1])
        repeats = tf.cast((labels[:, 1:] == labels[:, :-1]) & is_label[:, 1:], tf.int32)
        # On labels that do not fit, the forms raise, or give infinity, or a wrong finite loss.
        fits = frame_lengths >= label_lengths + tf.reduce_sum(repeats, axis=1)
        is_ordinary, is_empty = fits & (label_lengths > 0), label_lengths == 0
        has_empty = tf.reduce_any(is_empty)

        # Rows that are not ordinary stand in with one harmless label.
        labels -= tf.cast(labels > blank, labels.dtype)
        lengths = tf.where(is_ordinary, label_lengths, 1)
        labels = tf.where(is_label & is_ordinary[:, None], labels, 0)[:, : tf.reduce_max(lengths)]
        targets = (tf.maximum(frame_lengths, 1), labels, lengths)
    losses, gradient = _chosen_form(form, on_gpu, logits, targets)

    is_frame = tf.range(tf.shape(logits)[0])[:, None] < frame_lengths
    empty_losses, empty_gradient = tf.cond(
        has_empty,
        lambda: _all_blanks(logits, is_frame & is_empty),
        lambda: (tf.zeros([1]), tf.zeros([1, 1, classes])),
    )
    # cuDNN leaves the gradient of padding unwritten. A product with a mask would keep its NaNs.
    gradient = tf.where((is_frame & is_ordinary)[:, :, None], gradient, empty_gradient)
    return CtcResult(
        tf.where(is_ordinary, losses, empty_losses),
        is_ordinary | is_empty,
        _reordered(gradient, np.argsort(order)),
    )


def _all_blanks(logits: tf.Tensor, is_counted: tf.Tensor) -> _LossesAndGradient:
    """An empty label, on which the sparse form raises, has this one alignment."""
    log_probs, classes = tf.nn.log_softmax(logits), logits.shape[-1]
    losses = -tf.reduce_sum(tf.where(is_counted, log_probs[..., -1], 0.0), axis=0)
    gradient = tf.exp(log_probs) - tf.one_hot(classes - 1, classes)
    return losses, tf.where(is_counted[:, :, None], gradient, 0.0)


def _reordered(values: tf.Tensor, order: np.ndarray) -> tf.Tensor:
    return values if (np.diff(order) > 0).all() else tf.gather(values, order, axis=2)


def _chosen_form(
    form: str, on_gpu: bool, logits: tf.Tensor, targets: _Targets
) -> _LossesAndGradient:
    if on_gpu and _FORMS[form] is _sparse:
        return _sparse_for_gpu(logits, targets)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = _FORMS[form](logits, targets)
    return losses, tape.gradient(losses, logits)


def _sparse_labels(labels: tf.Tensor, lengths: tf.Tensor) -> tf.SparseTensor:
    with on_host():
        indices = tf.where(tf.sequence_mask(lengths, tf.shape(labels)[1]))
        return tf.SparseTensor(indices, tf.gather_nd(labels, indices), tf.shape(labels, tf.int64))


def _sparse(logits: tf.Tensor, targets: _Targets) -> tf.Tensor:
    frame_lengths, labels, lengths = targets
    sparse = _sparse_labels(labels, lengths)
    return tf.nn.ctc_loss(sparse, logits, None, frame_lengths, blank_index=logits.shape[-1] - 1)


def _sparse_for_gpu(logits: tf.Tensor, targets: _Targets) -> _LossesAndGradient:
    """The sparse form's two kernels: cuDNN's, or the CPU's for labels too long for cuDNN.

    Each gives its own gradient. Through `tf.nn.ctc_loss`, TensorFlow would pick the forward and
    the backward kernel apart, each by its device, and a mixed pair crashes.
    """
    frame_lengths, labels, lengths = targets
    sparse = _sparse_labels(labels, lengths)
    shared = {"labels_indices": sparse.indices, "sequence_length": frame_lengths}

    def with_cudnn() -> _LossesAndGradient:
        blank_first = tf.concat([logits[..., -1:], logits[..., :-1]], axis=2)
        losses, gradient = tf.raw_ops.CTCLossV2(
            inputs=blank_first, labels_values=sparse.values + 1, **shared
        )
        return losses, tf.concat([gradient[..., 1:], gradient[..., :1]], axis=2)

    def on_cpu() -> _LossesAndGradient:
        with on_host():
            return tuple(tf.raw_ops.CTCLoss(inputs=logits, labels_values=sparse.values, **shared))

    return tf.cond(tf.shape(labels)[1] <= _CUDNN_MAX_LABELS, with_cudnn, on_cpu)


def _dense(logits: tf.Tensor, targets: _Targets, unique: bool = False) -> tf.Tensor:
    frame_lengths, labels, lengths = targets
    # With the blank first, the 0 that pads the labels and their unique values is no label.
    logits = tf.concat([logits[..., -1:], logits[..., :-1]], axis=2)
    labels = tf.where(tf.sequence_mask(lengths, tf.shape(labels)[1]), labels + 1, 0)
    uniques = tf.nn.ctc_unique_labels(labels) if unique else None
    return tf.nn.ctc_loss(labels, logits, lengths, frame_lengths, unique=uniques, blank_index=0)


_FORMS: dict[str, _Form] = {
    "auto": _sparse,
    "sparse": _sparse,
    "dense": _dense,
    "dense_unique": lambda logits, targets: _dense(logits, targets, unique=True),
}
