"""What the pretrained encoders share: a front end, a stem and a stack of layers."""

import abc
import functools
from collections.abc import Sequence

import keras
import tensorflow as tf

from deepspeech_tf.encoders.pretrained.architecture import Architecture
from deepspeech_tf.model.encoder import weights_of
from deepspeech_tf.model.layers.attention import SelfAttention
from deepspeech_tf.model.layers.gradients import recomputed
from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import Block, FeedForward, LayerNorm, Precision, gelu, relu
from deepspeech_tf.model.mode import Mode

Masks = tuple[tf.Tensor, tf.Tensor]
"""Kept frames [batch, at least the frames] and kept channels [batch, width]: 0 where masked."""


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


class TransformerEncoder(keras.layers.Layer, abc.ABC):
    """`blocks` holds the stem and then the layers. Set one's `trainable` to False to freeze it.

    A stem takes (features, lengths) and gives packed frames with their `Packing`.
    """

    def __init__(self, architecture: Architecture, blocks: list[Block], recompute: bool) -> None:
        super().__init__(name=architecture.name, dtype="float32", autocast=False)
        self.architecture, self.blocks, self._recompute = architecture, blocks, recompute
        self.built = True

    @abc.abstractmethod
    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Audio [batch, samples], zero past `lengths`, to features [batch, time, size] and their
        lengths. It has no weights, and the features are zero past their lengths.
        """

    def named_weights(self) -> dict[str, keras.Variable]:
        return weights_of(*self.blocks)

    def call(
        self,
        features: tf.Tensor,
        lengths: tf.Tensor,
        *,
        mode: Mode,
        taps: Sequence[int],
        masks: Masks | None = None,
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """The float32 output [batch, frames, width] of each layer in `taps`, counted from 1, and
        the clips' lengths in frames, past which the outputs are zero.

        Layers above the highest tap do not run. No clip may pass `architecture.max_samples`.
        """
        stem, *layers = self.blocks
        if not taps or not all(1 <= tap <= len(layers) for tap in taps):
            raise ValueError(f"taps must be from 1 to {len(layers)}, not {taps}")
        values, packing = stem(features, lengths, mode=mode, masks=masks)
        is_learning, outputs = stem.trainable, {}
        for number, layer in enumerate(layers[: max(taps)], 1):
            if not is_learning:
                values = tf.stop_gradient(values)
            is_learning = is_learning or layer.trainable
            run = functools.partial(layer.__call__, packing=packing)
            if self._recompute and mode.training and is_learning:
                values = recomputed(run, values, [w.value for w in layer.trainable_weights])
            else:
                values = run(values)
            if number in taps:
                outputs[number] = packing.unpack(values)
        return [outputs[tap] for tap in taps], packing.frames
