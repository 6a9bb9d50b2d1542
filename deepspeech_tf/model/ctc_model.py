"""Deep Speech 2: convolutions, recurrent layers and a projection for each CTC head."""

from typing import Any

import keras
import tensorflow as tf

from deepspeech_tf.config.model import DeepSpeech2Config
from deepspeech_tf.config.recipe import LayerConfig
from deepspeech_tf.model.layers.rnn_cells import Tensors
from deepspeech_tf.model.layers.convolution import ConvBlock, Lookahead
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.layers.normalization import NORMALIZATIONS
from deepspeech_tf.model.randomness import seed_for
from deepspeech_tf.model.layers.rnn import Recurrent

TEXT_HEAD = "text"


class RecurrentBlock(keras.layers.Layer):
    """A recurrent layer, normalisation and dropout, with the input added where it fits."""

    def __init__(
        self, model: DeepSpeech2Config, layers: LayerConfig, input_size: int, seed: int, **options: Any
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


class Projection(keras.layers.Layer):
    """[time, batch, features] to float32 logits."""

    def __init__(self, input_size: int, classes: int, seed: int, **options: Any) -> None:
        super().__init__(**options, dtype="float32")
        initializer = keras.initializers.GlorotUniform(seed_for(seed, self.name))
        self.kernel = self.add_weight((input_size, classes), initializer, name="kernel")
        self.bias = self.add_weight((classes,), "zeros", name="bias")
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return {"kernel": self.kernel, "bias": self.bias}

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        size, classes = self.kernel.shape
        logits = tf.nn.bias_add(tf.reshape(inputs, [-1, size]) @ self.kernel.value, self.bias)
        return tf.reshape(logits, [tf.shape(inputs)[0], tf.shape(inputs)[1], classes])


class Network(keras.Model):
    """`classes` gives the size of each kind of label: "characters" and maybe "phonemes"."""

    def __init__(
        self,
        model: DeepSpeech2Config,
        classes: dict[str, int],
        layers: LayerConfig | None = None,
        seed: int = 0,
        precision: str = "float32",
    ) -> None:
        super().__init__(name="deep_speech_2", dtype=precision)
        layers = layers or LayerConfig()
        self.model_config, self._dropout_rate = model, layers.dropout_rate

        is_2d = model.convolutions[0].frequency_kernel is not None
        frequencies, channels = (model.feature_size, 1) if is_2d else (1, model.feature_size)
        self.conv_blocks = []
        for number, shape in enumerate(model.convolutions, 1):
            self.conv_blocks.append(
                ConvBlock(model, shape, channels, seed, name=f"conv_{number}", dtype=precision)
            )
            frequencies, channels = -(-frequencies // shape.frequency_stride), model.conv_channels

        size = self._convolved_size = frequencies * channels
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
        labels = {TEXT_HEAD: "characters", **{head.name: head.labels for head in model.heads}}
        self.heads = {
            name: Projection(size, classes[kind], seed, name=f"head_{name}")
            for name, kind in labels.items()
        }
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        """Every weight, under the name that checkpoints store it by."""
        parts = [*self.conv_blocks, *self.recurrent_blocks, self.lookahead, *self.heads.values()]
        return {
            f"{part.name}/{name}": weight
            for part in parts
            if part is not None
            for name, weight in part.named_weights().items()
        }

    def freeze(self, count: int) -> list[str]:
        """Fix the lowest `count` blocks, batch statistics included, and return their names."""
        blocks: list[keras.layers.Layer] = [*self.conv_blocks, *self.recurrent_blocks][:count]
        for block in blocks:
            block.trainable = False
        return [block.name for block in blocks]

    def call(
        self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Features [batch, time, feature], zero past `lengths`, to each head's logits
        [time, batch, classes] and the rows' lengths in output frames.
        """
        values = self.to_conv_layout(features)
        for block in self.conv_blocks:
            values, lengths = block(values, lengths, mode=mode)
        values = self.to_time_major(values)
        if mode.draws and self._dropout_rate:
            values = mode.draws.drop_frames(values, self._dropout_rate, "convolutions")

        logits = {}
        for depth, block in enumerate(self.recurrent_blocks, 1):
            values, _ = block(values, lengths, mode=mode)
            for head in self.model_config.heads:
                if head.depth == depth:
                    logits[head.name] = self.heads[head.name](values)

        if self.lookahead is not None:
            values *= _time_mask(values, lengths, values.dtype)[:, :, None]
            values = self.lookahead(tf.pad(values, [[0, self.lookahead.frames], [0, 0], [0, 0]]))
        return {TEXT_HEAD: self.heads[TEXT_HEAD](values), **logits}, lengths

    def to_conv_layout(self, features: tf.Tensor) -> tf.Tensor:
        return (
            tf.transpose(features, [0, 2, 1])[..., None] if self.conv_blocks[0].is_2d else features
        )

    def to_time_major(self, convolved: tf.Tensor) -> tf.Tensor:
        values = tf.transpose(convolved, [2, 0, 1, 3] if convolved.shape.rank == 4 else [1, 0, 2])
        return tf.reshape(values, [tf.shape(values)[0], tf.shape(values)[1], self._convolved_size])


def _time_mask(values: tf.Tensor, lengths: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """[time, batch]: 1 within each row's length."""
    return tf.cast(tf.range(tf.shape(values)[0])[:, None] < lengths, dtype)
