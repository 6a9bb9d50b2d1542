"""cuDNN's ops on a CPU, with NaN in all the padding that they need not write."""

import numpy as np
import tensorflow as tf

from tests.support.models import pretend_a_gpu


def emulate_cudnn(monkeypatch):
    pretend_a_gpu(monkeypatch)
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNV3", _rnn)
    monkeypatch.setattr(tf.raw_ops, "CTCLossV2", _ctc)
    real_ctc_loss = tf.nn.ctc_loss

    def ctc_loss(labels, logits, label_length, logit_length, **options):
        if isinstance(labels, tf.SparseTensor):  # On a GPU, this form becomes cuDNN's.
            logits = _with_stale_gradient(logits, _is_real(logits, logit_length))
        return real_ctc_loss(labels, logits, label_length, logit_length, **options)

    monkeypatch.setattr(tf.nn, "ctc_loss", ctc_loss)


def _is_real(values, lengths):
    return (tf.range(tf.shape(values)[0])[:, None] < lengths)[:, :, None]


def _stale(values, is_real):
    return tf.where(is_real, values, tf.constant(np.nan, values.dtype))


def _with_stale_gradient(values, is_real):
    return tf.custom_gradient(lambda x: (tf.identity(x), lambda g: _stale(g, is_real)))(values)


def _ctc(inputs, labels_indices, labels_values, sequence_length):
    """The blank is class 0, and a row has at most 255 labels."""
    tf.debugging.assert_less(labels_indices[:, 1], tf.constant(255, tf.int64))
    losses, gradient = tf.raw_ops.CTCLoss(
        inputs=tf.roll(inputs, -1, 2),
        labels_indices=labels_indices,
        labels_values=labels_values - 1,
        sequence_length=sequence_length,
    )
    return losses, _stale(tf.roll(gradient, 1, 2), _is_real(inputs, sequence_length))


def _rnn(input, input_h, input_c, params, rnn_mode, sequence_lengths, time_major, is_training):
    """cuDNN's equations on its flat weights, for Keras's batch-major call."""
    assert not time_major
    gates, features, units = {"lstm": 4, "gru": 3}[rnn_mode], input.shape[-1], input_h.shape[-1]
    rows = gates * units
    w, r, w_bias, r_bias = tf.split(params, [rows * features, rows * units, rows, rows])
    w, r = tf.reshape(w, [rows, features]), tf.reshape(r, [rows, units])
    frames = tf.transpose(input, [1, 0, 2])
    is_real = _is_real(frames, sequence_lengths)

    def step(state, frame):
        (h, c), (x, is_live) = state, frame
        a = tf.split(tf.matmul(x, w, transpose_b=True) + w_bias, gates, 1)
        b = tf.split(tf.matmul(h, r, transpose_b=True) + r_bias, gates, 1)
        first, second = tf.sigmoid(a[0] + b[0]), tf.sigmoid(a[1] + b[1])
        if rnn_mode == "gru":
            new_h = new_c = (1 - second) * tf.tanh(a[2] + first * b[2]) + second * h
        else:
            new_c = second * c + first * tf.tanh(a[2] + b[2])
            new_h = tf.sigmoid(a[3] + b[3]) * tf.tanh(new_c)
        return tf.where(is_live, new_h, h), tf.where(is_live, new_c, c)

    start = (input_h[:, 0], (input_c if rnn_mode == "lstm" else input_h)[:, 0])
    h, c = tf.scan(step, (_with_stale_gradient(frames, is_real), is_real), start)
    outputs = tf.transpose(_stale(h, is_real), [1, 0, 2])
    return outputs, h[-1][:, None], c[-1][:, None], None, None
