"""Batch and layer normalisation that ignore padding. Statistics are always float32."""

from typing import Any

import keras
import tensorflow as tf

from deepspeech_tf.model.layers.gradients import custom_gradient
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.replicas import sum_over_replicas

_EPSILON = 1e-5
_MOMENTUM = 0.9


class Normalization(keras.layers.Layer):
    """Takes [..., channels] and a float mask that broadcasts to [...]: 1 on real frames."""

    def __init__(self, channels: int, **options: Any) -> None:
        super().__init__(**options, dtype="float32", autocast=False)
        self.scale = self.add_weight((channels,), "ones", name="scale")
        self.offset = self.add_weight((channels,), "zeros", name="offset")
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return {f"norm/{weight.name}": weight for weight in self.weights}


class PaddedLayerNorm(Normalization):
    def call(self, values: tf.Tensor, is_real: tf.Tensor, *, mode: Mode) -> tf.Tensor:
        # After a 2-D convolution, a frame spans frequencies as well as channels.
        axes = [1, 3] if values.shape.rank == 4 else [2]
        wide = tf.cast(values, tf.float32)
        centred = wide - tf.reduce_mean(wide, axes, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axes, keepdims=True)
        normalized = centred * tf.math.rsqrt(variance + _EPSILON)
        return tf.cast(tf.nn.bias_add(normalized * self.scale, self.offset), values.dtype)


class BatchNorm(Normalization):
    """Statistics span the real frames of every replica. Keras's own, given a mask, do not."""

    def __init__(self, channels: int, **options: Any) -> None:
        super().__init__(channels, **options)
        self.mean = self.add_weight((channels,), "zeros", name="mean", trainable=False)
        self.variance = self.add_weight((channels,), "ones", name="variance", trainable=False)

    def call(self, values: tf.Tensor, is_real: tf.Tensor, *, mode: Mode) -> tf.Tensor:
        wide = tf.cast(values, tf.float32)
        if mode.training and self.trainable:
            sums = sum_over_replicas(_sums(wide, is_real))
            mode.moments.append((self, sums))
            mean, variance = _moments(sums)
        else:
            mean, variance = self.mean.value, self.variance.value
        factor = tf.math.rsqrt(variance + _EPSILON) * self.scale
        return tf.cast(tf.nn.bias_add(wide * factor, self.offset - mean * factor), values.dtype)

    def store(self, sums: tf.Tensor) -> None:
        """Move this replica's running statistics towards those of a step's summed `sums`."""
        for running, seen in zip((self.mean, self.variance), _moments(sums), strict=True):
            running.value.assign(_MOMENTUM * running.value + (1 - _MOMENTUM) * seen)


def _sums(values: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
    """[3, channels]: the count, sum and sum of squares of the real frames."""
    frames = tf.reshape(values, [-1, values.shape[-1]])
    weights = tf.reshape(tf.broadcast_to(is_real, tf.shape(values)[:-1]), [-1, 1])

    @custom_gradient
    def moments(frames: tf.Tensor) -> tuple[Any, Any]:
        def backward(d_total: tf.Tensor, d_squares: tf.Tensor) -> tf.Tensor:
            # Half the passes over the frames that the automatic gradient takes.
            return tf.nn.bias_add(frames * (2 * d_squares), d_total) * weights

        real = frames * weights
        return (tf.reduce_sum(real, 0), tf.reduce_sum(tf.square(real), 0)), backward

    return tf.stack([tf.fill([values.shape[-1]], tf.reduce_sum(weights)), *moments(frames)])


def _moments(sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    count, total, squares = tf.unstack(sums, 3)
    count = tf.maximum(count, 1.0)
    mean = total / count
    return mean, tf.maximum(squares / count - tf.square(mean), 0.0)


NORMALIZATIONS: dict[str, type[Normalization]] = {"batch": BatchNorm, "layer": PaddedLayerNorm}
