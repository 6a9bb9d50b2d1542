"""Activation functions."""

import math
from collections.abc import Callable

import tensorflow as tf

from deepspeech_tf.model.layers import gradients
from deepspeech_tf.model.mode import Mode

Activation = Callable[[tf.Tensor, Mode], tf.Tensor]


def gelu(values: tf.Tensor, mode: Mode) -> tf.Tensor:
    """The exact form. TensorFlow's own uses Erfc, which ONNX lacks."""
    return gradients.apply(_gelu, mode, values)


def swish(values: tf.Tensor, mode: Mode) -> tf.Tensor:
    return values * tf.sigmoid(values)


def relu(values: tf.Tensor, mode: Mode) -> tf.Tensor:
    return tf.nn.relu(values)


def _gelu(values: tf.Tensor) -> gradients.WithGradient:
    share = (tf.math.erf(values * math.sqrt(0.5)) + 1.0) * 0.5

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        # Left free, the executor would work the slope out in the forward pass, and keep it.
        with tf.control_dependencies([upstream]):
            density = tf.exp(tf.square(values) * -0.5 - 0.5 * math.log(2 * math.pi))
        return upstream * (density * values + share)

    return share * values, gradient
