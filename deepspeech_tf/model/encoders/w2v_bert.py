"""w2v-BERT 2.0: a projection of filter banks, and Conformer layers."""

import tensorflow as tf

from deepspeech_tf.config.architectures.w2v_bert import W2vBert
from deepspeech_tf.model.encoders.transformer import TransformerEncoder
from deepspeech_tf.model.front_ends.kaldi import stacked_filter_banks
from deepspeech_tf.model.layers.transformer.activations import swish
from deepspeech_tf.model.layers.transformer.attention import RelativeKeyAttention
from deepspeech_tf.model.layers.transformer.blocks import Block, Masks, apply_masks
from deepspeech_tf.model.layers.transformer.packing import Packing
from deepspeech_tf.model.layers.transformer.parts import (
    PRECISIONS,
    Dense,
    FeedForward,
    LayerNorm,
    Part,
    Precision,
    read,
)
from deepspeech_tf.model.mode import Mode


class W2vBertEncoder(TransformerEncoder):
    architecture: W2vBert

    def __init__(
        self, model: W2vBert, depth: int, precision: Precision, dropout_rate: float, recompute: bool
    ) -> None:
        layers = [ConformerLayer(model, n + 1, precision, dropout_rate) for n in range(depth)]
        super().__init__(model, [Stem(model, dropout_rate), *layers], recompute)

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return stacked_filter_banks(audio, lengths, self.architecture)


class Stem(Block):
    def __init__(self, model: W2vBert, dropout_rate: float) -> None:
        super().__init__("stem", dropout_rate)
        self.norm = LayerNorm(model.feature_size, model.norm_epsilon)
        # In bfloat16, this small product would cause a third of the whole encoder's error.
        self.projection = Dense(model.feature_size, model.width, PRECISIONS["float32"])
        self.mask_embedding = self.zeros(model.width)

    def call(
        self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, masks: Masks | None
    ) -> tuple[tf.Tensor, Packing]:
        packing = Packing(tf.maximum(lengths, 1), tf.shape(features)[1], mode)
        values = self.projection(self.norm(packing.pack(features), mode=mode))
        values = apply_masks(values, packing, masks, read(self.mask_embedding))
        return self.drop(values, packing, "output"), packing


class ConformerLayer(Block):
    def __init__(
        self, model: W2vBert, number: int, precision: Precision, dropout_rate: float
    ) -> None:
        super().__init__(f"layer_{number}", dropout_rate)
        width, size, epsilon = model.width, model.feed_forward_size, model.norm_epsilon
        back, ahead = model.max_distance_back, model.max_distance_ahead
        self.first_norm = LayerNorm(width, epsilon)
        self.first_feed_forward = FeedForward(width, size, swish, precision)
        self.attention_norm = LayerNorm(width, epsilon)
        self.attention = RelativeKeyAttention(width, model.attention_heads, back, ahead, precision)
        self.convolution_norm = LayerNorm(width, epsilon)
        self.convolution = CausalConvolution(model, precision)
        self.second_norm = LayerNorm(width, epsilon)
        self.second_feed_forward = FeedForward(width, size, swish, precision)
        self.final_norm = LayerNorm(width, epsilon)

    def call(self, values: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        """[rows, width] to the same."""
        mode = packing.mode
        change = self.first_feed_forward(self.first_norm(values, mode=mode), mode=mode)
        values += 0.5 * self.drop(change, packing, "first_feed_forward")
        change = self.attention(self.attention_norm(values, mode=mode), packing=packing)
        values += self.drop(change, packing, "attention")
        change = self.convolution(self.convolution_norm(values, mode=mode), packing=packing)
        values += self.drop(change, packing, "convolution")
        change = self.second_feed_forward(self.second_norm(values, mode=mode), mode=mode)
        values += 0.5 * self.drop(change, packing, "second_feed_forward")
        return self.final_norm(values, mode=mode)


class CausalConvolution(Part):
    """A gate, then a depthwise convolution over each frame's past."""

    def __init__(self, model: W2vBert, precision: Precision) -> None:
        super().__init__()
        self.expand = Dense(model.width, 2 * model.width, precision, bias=False)
        self.kernel = self.zeros(model.depthwise_kernel, model.width)
        self.norm = LayerNorm(model.width, model.norm_epsilon)
        self.contract = Dense(model.width, model.width, precision, bias=False)

    def call(self, values: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        size, width = self.kernel.shape
        values, gates = tf.split(tf.cast(self.expand(values), tf.float32), 2, axis=1)
        padded = tf.pad(packing.unpack(values * tf.sigmoid(gates)), [[0, 0], [size - 1, 0], [0, 0]])
        # With time as the width of the image, oneDNN's gradient is ten times slower.
        kernel = tf.reshape(read(self.kernel), [size, 1, width, 1])
        padded = tf.nn.depthwise_conv2d(tf.expand_dims(padded, 2), kernel, [1] * 4, "VALID")
        values = self.norm(packing.pack(tf.squeeze(padded, 2)), mode=packing.mode)
        return self.contract(swish(values, packing.mode))
