"""What the pretrained encoders share: a front end, a stem and a stack of layers."""

import abc
import functools
from collections.abc import Sequence

import keras
import tensorflow as tf

from deepspeech_tf.config.architectures import Architecture
from deepspeech_tf.model.layers.gradients import recomputed
from deepspeech_tf.model.layers.transformer.blocks import Block, Masks
from deepspeech_tf.model.mode import Mode


class TransformerEncoder(keras.layers.Layer, abc.ABC):
    """`blocks` holds the stem and then the layers. Set one's `trainable` to False to freeze it.

    A stem takes (features, lengths) and gives packed frames with their `Packing`.
    """

    def __init__(self, architecture: Architecture, blocks: list[Block], recompute: bool) -> None:
        super().__init__(name=architecture.family, dtype="float32", autocast=False)
        self.architecture, self.blocks, self._recompute = architecture, blocks, recompute
        self.built = True

    @abc.abstractmethod
    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Audio [batch, samples], zero past `lengths`, to features [batch, time, size] and their
        lengths. It has no weights, and the features are zero past their lengths.
        """

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            f"{block.name}/{name}": weight
            for block in self.blocks
            for name, weight in block.named_weights().items()
        }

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
