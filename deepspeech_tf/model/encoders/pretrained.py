"""A pretrained network of any family, under a recurrent head or none."""

import dataclasses

import keras
import tensorflow as tf

from deepspeech_tf.config.pretrained import PretrainedEncoderConfig
from deepspeech_tf.config.recipe import LayerConfig
from deepspeech_tf.model.encoders.base import Encoder, Tap
from deepspeech_tf.model.encoders.conv_rnn import ConvRnn
from deepspeech_tf.model.encoders.windowed import WindowedNetwork
from deepspeech_tf.model.layers.rnn_cells import Tensors
from deepspeech_tf.model.mode import Mode


class OverStates(Encoder):
    """The part above the pretrained network. Alone, it trains on states from the encoder cache."""

    def __init__(
        self, model: PretrainedEncoderConfig, layers: LayerConfig, seed: int, precision: str
    ) -> None:
        super().__init__(name="pretrained", dtype="float32", autocast=False)
        self.settings, self._dropout_rate = model, layers.dropout_rate
        self.head = model.head and ConvRnn(model.head, layers, model.state_size, seed, precision)
        self.width = self.head.width if self.head else model.state_size
        self.blocks = [*self.head.blocks] if self.head else []
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return self.head.named_weights() if self.head else {}

    def describe(self, on_gpu: bool) -> str:
        head = self.head.describe(on_gpu) if self.head else "a linear head"
        layers = ", ".join(map(str, self.settings.layers))
        return f"{head} over {'tuned' if self.settings.is_tuned else 'frozen'} layers {layers}"

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Here `audio` is the cached states already. A filler row gets one frame."""
        return tf.cast(audio, tf.float32), tf.maximum(lengths, 1)

    def call(self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, tap: Tap) -> Tensors:
        if self.settings.standardizes:
            features = _standardized(features, lengths)
        if self.head:
            outputs: Tensors = self.head(features, lengths, mode=mode, tap=tap)
            return outputs
        values = tf.transpose(mode.masked(features), [1, 0, 2])
        if mode.draws and self._dropout_rate:
            values = mode.draws.drop_frames(values, self._dropout_rate, "states")
        return values, lengths


class PretrainedEncoder(OverStates):
    def __init__(
        self, model: PretrainedEncoderConfig, layers: LayerConfig, seed: int, precision: str
    ) -> None:
        super().__init__(model, layers, seed, precision)
        self.lower = WindowedNetwork(
            model,
            precision=precision,
            dropout_rate=layers.encoder_dropout_rate,
            recompute=layers.recompute_activations,
        )
        self.blocks = [*self.lower.network.blocks, *self.blocks]

    def named_weights(self) -> dict[str, keras.Variable]:
        return self.lower.network.named_weights() | super().named_weights()

    def is_pretrained(self, name: str) -> bool:
        return any(name.startswith(f"{block.name}/") for block in self.lower.network.blocks)

    def has_wide_product(self, name: str) -> bool:
        return any(name.startswith(f"{layer.name}/") for layer in self.lower.network.blocks[1:])

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.lower.front_end(audio, lengths)

    def call(self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, tap: Tap) -> Tensors:
        states, frames = self.lower(features, lengths, mode=mode)
        return super().call(states, frames, mode=dataclasses.replace(mode, masks=()), tap=tap)


def _standardized(states: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
    """Each channel of [batch, time, size] over its own clip, which removes much of the speaker."""
    is_real = tf.sequence_mask(frames, tf.shape(states)[1], tf.float32)
    shares = (is_real / tf.cast(frames, tf.float32)[:, None])[:, None, :]
    centred = (states - shares @ states) * is_real[:, :, None]
    return centred * tf.math.rsqrt(shares @ tf.square(centred) + 1e-3)
