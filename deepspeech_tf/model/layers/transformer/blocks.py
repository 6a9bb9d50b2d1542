"""What stems and layers have in common, and the plain transformer layer."""

import tensorflow as tf

from deepspeech_tf.config.architectures import Architecture
from deepspeech_tf.model.layers.transformer.activations import gelu, relu
from deepspeech_tf.model.layers.transformer.attention import SelfAttention
from deepspeech_tf.model.layers.transformer.packing import Packing
from deepspeech_tf.model.layers.transformer.parts import FeedForward, LayerNorm, Part, Precision

Masks = tuple[tf.Tensor, tf.Tensor]
"""Kept frames [batch, at least the frames] and kept channels [batch, width]: 0 where masked."""


class Block(Part):
    """A stem or a layer: the unit of freezing."""

    def __init__(self, name: str, dropout_rate: float) -> None:
        super().__init__(name)
        self._dropout_rate = dropout_rate

    def drop(self, values: tf.Tensor, packing: Packing, place: str) -> tf.Tensor:
        """Dropout on [rows, width], on the way into the float32 residual stream."""
        return packing.drop(tf.cast(values, tf.float32), self._dropout_rate, f"{self.name}/{place}")


def apply_masks(
    values: tf.Tensor, packing: Packing, masks: Masks | None, embedding: tf.Tensor | float = 0.0
) -> tf.Tensor:
    """On [rows, width], put `embedding` in the masked frames, then zero the masked channels."""
    values = tf.cast(values, tf.float32)
    if masks is None:
        # The embedding stays in the graph, so that its gradient is zero and not None.
        return values + 0.0 * embedding
    frames, channels = (tf.cast(mask, tf.float32) for mask in masks)
    is_kept = tf.gather_nd(frames, tf.stack([packing.clips, packing.times], 1))[:, None]
    return (values * is_kept + embedding * (1 - is_kept)) * tf.gather(channels, packing.clips)


class TransformerLayer(Block):
    """Attention, feed-forward and maybe an adapter, on [rows, width]."""

    def __init__(
        self,
        model: Architecture,
        number: int,
        precision: Precision,
        dropout_rate: float,
        norm_first: bool = True,
        adapter_size: int | None = None,
    ) -> None:
        super().__init__(f"layer_{number}", dropout_rate)
        width, epsilon = model.width, model.norm_epsilon
        self._norm_first = norm_first
        self.attention_norm = LayerNorm(width, epsilon)
        self.attention = SelfAttention(width, model.attention_heads, precision)
        self.feed_forward_norm = LayerNorm(width, epsilon)
        self.feed_forward = FeedForward(width, model.feed_forward_size, gelu, precision)
        self.adapter = None
        if adapter_size:
            self.adapter_norm = LayerNorm(width)
            self.adapter = FeedForward(width, adapter_size, relu, precision)
        is_last = number == model.layers
        self.final_norm = LayerNorm(width, epsilon) if norm_first and is_last else None

    def call(self, values: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        mode = packing.mode

        def attend(inputs: tf.Tensor) -> tf.Tensor:
            return self.drop(self.attention(inputs, packing=packing), packing, "attention")

        def feed(inputs: tf.Tensor) -> tf.Tensor:
            return self.drop(self.feed_forward(inputs, mode=mode), packing, "feed_forward")

        if self._norm_first:
            values += attend(self.attention_norm(values, mode=mode))
            values += feed(self.feed_forward_norm(values, mode=mode))
        else:
            values = self.attention_norm(values + attend(values), mode=mode)
            values = self.feed_forward_norm(values + feed(values), mode=mode)
        if self.adapter is not None:
            adapted = self.adapter(self.adapter_norm(values, mode=mode), mode=mode)
            values += tf.cast(adapted, tf.float32)
        return values if self.final_norm is None else self.final_norm(values, mode=mode)
