"""Deep Speech 2's network: convolutions, recurrent layers and, in a one-way model, a lookahead."""

import logging
from typing import Any

import keras
import tensorflow as tf

from deepspeech_tf.model.encoder import Tap, weights_of
from deepspeech_tf.model.layers.convolution import Lookahead, Subsampling
from deepspeech_tf.model.layers.normalization import NORMALIZATIONS
from deepspeech_tf.model.layers.rnn import CUDNN_TYPES, Recurrent
from deepspeech_tf.model.layers.rnn_cells import Tensors
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.settings import ConvRnnConfig, LayerConfig

log = logging.getLogger(__name__)


class RecurrentBlock(keras.layers.Layer):
    """A recurrent layer, normalisation and dropout, with the input added where it fits."""

    def __init__(
        self, model: ConvRnnConfig, layers: LayerConfig, input_size: int, seed: int, **options: Any
    ) -> None:
        super().__init__(**options)
        self.recurrent = Recurrent(
            model, layers, input_size, seed, name=f"{self.name}_cell", dtype=self.dtype_policy
        )
        self.norm = NORMALIZATIONS[model.normalization](self.recurrent.output_size)
        self._is_residual = model.residual and input_size == self.recurrent.output_size
        self._dropout_rate = layers.dropout_rate
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return {**self.recurrent.named_weights(), **self.norm.named_weights()}

    def call(
        self,
        inputs: tf.Tensor,
        lengths: tf.Tensor,
        *,
        mode: Mode,
        states: list[Tensors] | None = None,
    ) -> tuple[tf.Tensor, list[Tensors]]:
        """[time, batch, features] to the same, and the final states."""
        outputs, states = self.recurrent(inputs, lengths, mode=mode, states=states)
        is_real = _time_mask(outputs, lengths, tf.float32)
        if mode.row_weights is not None:
            is_real *= mode.row_weights
        outputs = self.norm(outputs, is_real, mode=mode)
        if mode.draws and self._dropout_rate:
            outputs = mode.draws.drop_frames(outputs, self._dropout_rate, self.name)
        return (inputs + outputs if self._is_residual else outputs), states


class ConvRnn(keras.layers.Layer):
    """Its methods are those of an `Encoder`."""

    def __init__(
        self, model: ConvRnnConfig, layers: LayerConfig, input_size: int, seed: int, precision: str
    ) -> None:
        super().__init__(name="conv_rnn", dtype=precision)
        self._rnn_type, self._dropout_rate = model.rnn_type, layers.dropout_rate

        self.subsampling = Subsampling(model, input_size, seed, precision)
        size = self.subsampling.width
        self.recurrent_blocks = []
        for number in range(1, model.rnn_layers + 1):
            block = RecurrentBlock(model, layers, size, seed, name=f"rnn_{number}", dtype=precision)
            self.recurrent_blocks.append(block)
            size = block.recurrent.output_size

        self.lookahead = None
        if model.lookahead_frames:
            self.lookahead = Lookahead(
                model.lookahead_frames, size, name="lookahead", dtype=precision
            )
        self.width, self.blocks = size, [*self.subsampling.blocks, *self.recurrent_blocks]
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return weights_of(*self.blocks, self.lookahead)

    def describe(self, on_gpu: bool) -> str:
        cell = self._rnn_type
        if on_gpu and cell not in CUDNN_TYPES:
            log.warning("Keras has no cuDNN path for %s: lstm and gru are faster.", cell)
        return f"the {'cuDNN' if on_gpu and cell in CUDNN_TYPES else 'portable'} {cell} kernel"

    def call(self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, tap: Tap) -> Tensors:
        values, lengths = self.subsampling(features, lengths, mode=mode)
        values = tf.transpose(values, [1, 0, 2])
        if mode.draws and self._dropout_rate:
            values = mode.draws.drop_frames(values, self._dropout_rate, "convolutions")

        for depth, block in enumerate(self.recurrent_blocks, 1):
            values, _ = block(values, lengths, mode=mode)
            tap(depth, values)

        if self.lookahead is not None:
            values *= _time_mask(values, lengths, values.dtype)[:, :, None]
            values = self.lookahead(tf.pad(values, [[0, self.lookahead.frames], [0, 0], [0, 0]]))
        return values, lengths


def _time_mask(values: tf.Tensor, lengths: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """[time, batch]: 1 within each row's length."""
    return tf.cast(tf.range(tf.shape(values)[0])[:, None] < lengths, dtype)
