"""One frame of each recurrent cell, forwards and backwards, in Keras's gate order.

Every tensor is [batch, units], or [batch, gates * units] for `projected` (the input's share of
the gates) and `recurrent` (the state's share). A state is a tuple that starts with the output.
"""

import dataclasses
from typing import Protocol

import tensorflow as tf

Tensors = tuple[tf.Tensor, ...]
# Drives a sigmoid to exactly 0 or 1, and still fits float16.
_SATURATED = 1e4


class Cell(Protocol):
    @property
    def kept_count(self) -> int:
        """How many tensors `step` keeps."""

    @property
    def padding_bias(self) -> tuple[float, ...]:
        """What to add to each gate on padding so that the state's later parts stay as they are."""

    def step(
        self, projected: tf.Tensor, recurrent: tf.Tensor, state: Tensors
    ) -> tuple[Tensors, Tensors]:
        """The next state, and what `step_back` needs."""

    def step_back(self, d_state: Tensors, kept: Tensors) -> tuple[Tensors, Tensors]:
        """Gradients of `projected` and, where it differs, `recurrent`; then of the earlier state.

        The latter leaves out what flows through `recurrent`, and is None where nothing is left.
        """


def _through_sigmoid(output: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.SigmoidGrad(y=output, dy=gradient)


def _through_tanh(output: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TanhGrad(y=output, dy=gradient)


class LstmCell:
    kept_count = 6
    padding_bias = (-_SATURATED, _SATURATED, 0.0, 0.0)

    def step(
        self, projected: tf.Tensor, recurrent: tf.Tensor, state: Tensors
    ) -> tuple[Tensors, Tensors]:
        i, f, g, o = tf.split(projected + recurrent, 4, axis=1)
        i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        memory = f * state[1] + i * g
        squashed = tf.tanh(memory)
        return (o * squashed, memory), (i, f, g, o, state[1], squashed)

    def step_back(self, d_state: Tensors, kept: Tensors) -> tuple[Tensors, Tensors]:
        i, f, g, o, earlier_memory, squashed = kept
        d_output = d_state[0]
        d_memory = d_state[1] + _through_tanh(squashed, d_output * o)
        d_gates = [
            _through_sigmoid(i, d_memory * g),
            _through_sigmoid(f, d_memory * earlier_memory),
            _through_tanh(g, d_memory * i),
            _through_sigmoid(o, d_output * squashed),
        ]
        return (tf.concat(d_gates, axis=1),), (None, d_memory * f)


class GruCell:
    """cuDNN's variant, which applies the reset gate after the recurrent product."""

    kept_count = 5
    padding_bias = (0.0, 0.0, 0.0)

    def step(
        self, projected: tf.Tensor, recurrent: tf.Tensor, state: Tensors
    ) -> tuple[Tensors, Tensors]:
        input_z, input_r, input_n = tf.split(projected, 3, axis=1)
        state_z, state_r, state_n = tf.split(recurrent, 3, axis=1)
        z, r = tf.sigmoid(input_z + state_z), tf.sigmoid(input_r + state_r)
        n = tf.tanh(input_n + r * state_n)
        gap = state[0] - n
        return (n + z * gap,), (z, r, n, state_n, gap)

    def step_back(self, d_state: Tensors, kept: Tensors) -> tuple[Tensors, Tensors]:
        z, r, n, state_n, gap = kept
        d_earlier = d_state[0] * z
        d_z = _through_sigmoid(z, d_state[0] * gap)
        d_n = _through_tanh(n, d_state[0] - d_earlier)
        d_r = _through_sigmoid(r, d_n * state_n)
        return (tf.concat([d_z, d_r, d_n], 1), tf.concat([d_z, d_r, d_n * r], 1)), (d_earlier,)


@dataclasses.dataclass(frozen=True)
class PlainCell:
    """An ungated cell: tanh, or a ReLU clipped at `relu_clip`."""

    relu_clip: float | None = None
    kept_count = 1
    padding_bias = (0.0,)

    def activation(self, total: tf.Tensor) -> tf.Tensor:
        return tf.tanh(total) if self.relu_clip is None else clipped_relu(total, self.relu_clip)

    def step(
        self, projected: tf.Tensor, recurrent: tf.Tensor, state: Tensors
    ) -> tuple[Tensors, Tensors]:
        output = self.activation(projected + recurrent)
        return (output,), (output,)

    def step_back(self, d_state: Tensors, kept: Tensors) -> tuple[Tensors, Tensors]:
        (output,) = kept
        if self.relu_clip is None:
            return (_through_tanh(output, d_state[0]),), (None,)
        is_linear = (output > 0) & (output < self.relu_clip)
        return (d_state[0] * tf.cast(is_linear, output.dtype),), (None,)


def clipped_relu(values: tf.Tensor, ceiling: float) -> tf.Tensor:
    # ReLU6 and its gradient are one kernel each, where a minimum's gradient takes five.
    return tf.nn.relu6(values * (6 / ceiling)) * (ceiling / 6)
