"""w2v-BERT 2.0: a projection of filter banks, and Conformer layers."""

import tensorflow as tf

from deepspeech_tf.config.architectures.w2v_bert import W2vBert
from deepspeech_tf.model.encoders.transformer import TransformerEncoder
from deepspeech_tf.model.front_ends.kaldi import stacked_filter_banks
from deepspeech_tf.model.layers.transformer.attention import RelativeKeyAttention
from deepspeech_tf.model.layers.transformer.blocks import Block, Masks, apply_masks
from deepspeech_tf.model.layers.transformer.conformer import ConformerLayer, ConvolutionModule
from deepspeech_tf.model.layers.transformer.packing import Packing
from deepspeech_tf.model.layers.transformer.parts import (
    PRECISIONS,
    Dense,
    LayerNorm,
    Precision,
    read,
)
from deepspeech_tf.model.mode import Mode


class W2vBertEncoder(TransformerEncoder):
    architecture: W2vBert

    def __init__(
        self, model: W2vBert, depth: int, precision: Precision, dropout_rate: float, recompute: bool
    ) -> None:
        layers = [_layer(model, n + 1, precision, dropout_rate) for n in range(depth)]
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


def _layer(model: W2vBert, number: int, precision: Precision, dropout_rate: float) -> Block:
    width, epsilon = model.width, model.norm_epsilon
    back, ahead = model.max_distance_back, model.max_distance_ahead
    return ConformerLayer(
        f"layer_{number}",
        RelativeKeyAttention(width, model.attention_heads, back, ahead, precision),
        ConvolutionModule(width, model.depthwise_kernel, 0, epsilon, precision),
        (width, model.feed_forward_size),
        epsilon,
        precision,
        dropout_rate,
    )
