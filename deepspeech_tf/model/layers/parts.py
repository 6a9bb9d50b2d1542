"""The parts of transformer and Conformer layers: dense, norm, activation and feed-forward."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from deepspeech_tf.model.layers import gradients
from deepspeech_tf.model.layers.packing import Packing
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


@dataclasses.dataclass(frozen=True)
class Precision:
    """Norms, attention scores and the residual stream are float32 in every precision."""

    products: str
    matrices: str


PRECISIONS = {
    "float32": Precision("float32", "float32"),
    "mixed_float16": Precision("float16", "float32"),
    "mixed_bfloat16": Precision("bfloat16", "float32"),
    "float16": Precision("float16", "float16"),
}


class Part(keras.layers.Layer):
    """A layer that does its own casts, and names its weights after its public attributes."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self.built = True

    def zeros(self, *shape: int, dtype: str = "float32", trainable: bool = True) -> keras.Variable:
        return self.add_weight(shape, "zeros", dtype, trainable=trainable, autocast=False)

    def named_weights(self) -> dict[str, keras.Variable]:
        members: dict[str, Any] = {}
        for name, member in vars(self).items():
            if isinstance(member, list) and not name.startswith("_"):
                members |= {f"{name}_{number}": item for number, item in enumerate(member, 1)}
            elif not name.startswith("_"):
                members[name] = member
        named = {}
        for name, member in members.items():
            if isinstance(member, keras.Variable):
                named[name] = member
            elif isinstance(member, Part):
                named |= {f"{name}/{key}": value for key, value in member.named_weights().items()}
        return named


def read(weight: keras.Variable, dtype: Any = tf.float32) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(weight.value), dtype)


class Dense(Part):
    """[rows, inputs] to [rows, outputs], in the products' type."""

    def __init__(self, inputs: int, outputs: int, precision: Precision, bias: bool = True) -> None:
        super().__init__()
        self._type = precision.products
        self.kernel = self.zeros(inputs, outputs, dtype=precision.matrices)
        self.bias = self.zeros(outputs) if bias else None

    def call(self, values: tf.Tensor) -> tf.Tensor:
        values = tf.cast(values, self._type) @ read(self.kernel, self._type)
        return values if self.bias is None else tf.nn.bias_add(values, read(self.bias, self._type))


class FeedForward(Part):
    def __init__(self, width: int, size: int, activation: Activation, precision: Precision) -> None:
        super().__init__()
        self._activation = activation
        self.expand = Dense(width, size, precision)
        self.contract = Dense(size, width, precision)

    def call(self, values: tf.Tensor, *, mode: Mode) -> tf.Tensor:
        return self.contract(self._activation(self.expand(values), mode))


class LayerNorm(Part):
    """[rows, size] to the same, in float32."""

    def __init__(self, size: int, epsilon: float = 1e-5, trainable: bool = True) -> None:
        super().__init__()
        self._epsilon = epsilon
        self.scale = self.zeros(size, trainable=trainable)
        self.offset = self.zeros(size, trainable=trainable)

    def call(self, values: tf.Tensor, *, mode: Mode) -> tf.Tensor:
        values = tf.cast(values, tf.float32)
        return gradients.apply(self._normalize, mode, values, read(self.scale), read(self.offset))

    def _normalize(
        self, values: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor
    ) -> gradients.WithGradient:
        centred = values - _row_means(values)
        factors = tf.math.rsqrt(_row_means(tf.square(centred)) + self._epsilon)
        normalized = centred * factors

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            scaled = upstream * scale
            along = normalized * _row_means(scaled * normalized)
            return (
                (scaled - _row_means(scaled) - along) * factors,
                tf.reduce_sum(upstream * normalized, 0),
                tf.reduce_sum(upstream, 0),
            )

        return normalized * scale + offset, gradient


def _row_means(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, 1, keepdims=True)


class Block(Part):
    """A stem or a layer: the unit of freezing."""

    def __init__(self, name: str, dropout_rate: float) -> None:
        super().__init__(name)
        self._dropout_rate = dropout_rate

    def drop(self, values: tf.Tensor, packing: Packing, place: str) -> tf.Tensor:
        """Dropout on [rows, width], on the way into the float32 residual stream."""
        return packing.drop(tf.cast(values, tf.float32), self._dropout_rate, f"{self.name}/{place}")
