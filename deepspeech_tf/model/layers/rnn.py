"""A recurrent layer: one set of weights, run by cuDNN or by the portable kernel."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deepspeech_tf.model.layers import rnn_kernel
from deepspeech_tf.model.layers.rnn_cells import Cell, GruCell, LstmCell, PlainCell, Tensors
from deepspeech_tf.model.mode import Mode, seed_for
from deepspeech_tf.model.settings import ConvRnnConfig, LayerConfig

CUDNN_TYPES = ("lstm", "gru")


class Direction(keras.layers.Layer):
    """One direction of a layer. A stock Keras layer owns the weights and reaches cuDNN."""

    def __init__(
        self, model: ConvRnnConfig, layers: LayerConfig, input_size: int, seed: int, **options: Any
    ) -> None:
        super().__init__(**options)
        self._units, self._drop_rate = model.n_hidden, layers.weight_drop_rate
        self._has_cudnn = model.rnn_type in CUDNN_TYPES
        self._cell, self.stock = _cell_and_stock_layer(
            model, layers, seed_for(seed, self.name), self.dtype_policy
        )
        self.stock.build((None, None, input_size))
        self._state_names = ("output", "memory") if model.rnn_type == "lstm" else ("output",)
        self.learned_state = [
            self.add_weight((self._units,), "zeros", name=f"initial_{name}")
            for name in self._state_names
            if model.initial_state == "learned"
        ]
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return {weight.name: weight for weight in [*self.stock.cell.weights, *self.learned_state]}

    def initial_state(self, batch: tf.Tensor | int) -> Tensors:
        rows = self.learned_state or [tf.zeros([self._units]) for _ in self._state_names]
        return tuple(tf.tile(tf.cast(row, self.compute_dtype)[None], [batch, 1]) for row in rows)

    def call(
        self, inputs: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, state: Tensors | None = None
    ) -> tuple[tf.Tensor, Tensors]:
        """[time, batch, features] to [time, batch, units], and each row's final state."""
        state = state or self.initial_state(tf.shape(inputs)[1])
        cell = self.stock.cell
        stored = (cell.kernel, cell.recurrent_kernel, cell.bias)
        weights = rnn_kernel.Weights(*(tf.convert_to_tensor(w.value) for w in stored))
        if mode.draws and self._drop_rate:
            dropped = mode.draws.drop_weights(weights.recurrent_kernel, self._drop_rate, self.name)
            weights = weights._replace(recurrent_kernel=dropped)
        if not (mode.use_cudnn and self._has_cudnn):
            return rnn_kernel.run(
                self._cell,
                weights,
                inputs,
                lengths,
                state,
                differentiable=mode.training,
                on_cpu=not mode.use_cudnn,
            )
        # cuDNN need not write padding, in its outputs or in its inputs' gradient. Selecting on
        # both sides clears both, where a product with a mask would keep NaNs.
        is_real = tf.sequence_mask(lengths, tf.shape(inputs)[0])
        zero = tf.zeros([], inputs.dtype)
        inputs = tf.where(is_real[:, :, None], tf.transpose(inputs, [1, 0, 2]), zero)
        # Keras's own recurrent dropout would leave cuDNN, so it is handed the dropped weights.
        with keras.StatelessScope([(cell.recurrent_kernel, weights.recurrent_kernel)]):
            outputs, *final = self.stock.call(inputs, initial_state=list(state), mask=is_real)
        outputs = tf.ensure_shape(outputs, [None, None, self._units])
        return tf.transpose(tf.where(is_real[:, :, None], outputs, zero), [1, 0, 2]), tuple(final)


class Recurrent(keras.layers.Layer):
    """One or two directions, their outputs side by side."""

    def __init__(
        self, model: ConvRnnConfig, layers: LayerConfig, input_size: int, seed: int, **options: Any
    ) -> None:
        super().__init__(**options)
        self._ways = ("forward", "backward") if model.bidirectional else ("forward",)
        self.directions = [
            Direction(
                model, layers, input_size, seed, name=f"{self.name}_{way}", dtype=self.dtype_policy
            )
            for way in self._ways
        ]
        self.output_size = model.n_hidden * len(self._ways)
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            f"{way}/{name}": weight
            for way, direction in zip(self._ways, self.directions, strict=True)
            for name, weight in direction.named_weights().items()
        }

    def call(
        self,
        inputs: tf.Tensor,
        lengths: tf.Tensor,
        *,
        mode: Mode,
        states: list[Tensors] | None = None,
    ) -> tuple[tf.Tensor, list[Tensors]]:
        """[time, batch, features] to [time, batch, output_size], and each direction's final state.

        `states` replaces the zero or learned initial ones. Outputs on padding are finite, and
        mean nothing.
        """
        first, last = (states[0], states[-1]) if states else (None, None)
        ahead, ahead_final = self.directions[0](inputs, lengths, mode=mode, state=first)
        if len(self.directions) == 1:
            return ahead, [ahead_final]
        reversed_inputs = rnn_kernel.reverse_by_length(inputs, lengths, mode)
        back, back_final = self.directions[1](reversed_inputs, lengths, mode=mode, state=last)
        back = rnn_kernel.reverse_by_length(back, lengths, mode)
        return tf.concat([ahead, back], axis=2), [ahead_final, back_final]


def _cell_and_stock_layer(
    model: ConvRnnConfig, layers: LayerConfig, seed: int, policy: keras.DTypePolicy
) -> tuple[Cell, keras.layers.RNN]:
    def initializer(kind: str, name: str) -> keras.Initializer:
        return type(keras.initializers.get(kind))(seed=seed_for(seed, name))

    options = {
        "units": model.n_hidden,
        "return_sequences": True,
        "return_state": True,
        "kernel_initializer": initializer(layers.input_initializer, "kernel"),
        "recurrent_initializer": initializer(layers.recurrent_initializer, "recurrent_kernel"),
        "dtype": policy,
    }
    # With use_cudnn=True, Keras raises where it would otherwise leave cuDNN silently.
    if model.rnn_type == "lstm":
        bias = np.repeat([0.0, layers.forget_bias, 0.0, 0.0], model.n_hidden)
        return LstmCell(), keras.layers.LSTM(
            **options,
            use_cudnn=True,
            unit_forget_bias=False,
            bias_initializer=lambda shape, dtype: tf.cast(bias, dtype),
        )
    if model.rnn_type == "gru":
        return GruCell(), keras.layers.GRU(**options, use_cudnn=True)
    cell = PlainCell(model.relu_clip if model.rnn_type == "rnn_relu" else None)
    return cell, keras.layers.SimpleRNN(**options, activation=cell.activation)
