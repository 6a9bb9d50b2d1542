"""A CTC model: an encoder with its front end, and a projection for each head."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deepspeech_tf.errors import UserError
from deepspeech_tf.model.encoder import Encoder, weights_of
from deepspeech_tf.model.encoder_config import HeadShape
from deepspeech_tf.model.mode import Mode, seed_for

TEXT_HEAD = "text"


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


class CtcModel(keras.Model):
    """`classes` gives the size of each kind of label: "characters" and maybe "phonemes"."""

    def __init__(
        self,
        encoder: Encoder,
        extra_heads: tuple[HeadShape, ...],
        classes: dict[str, int],
        seed: int,
        precision: str,
    ) -> None:
        super().__init__(name="ctc_model", dtype=precision, autocast=False)
        self.encoder, self._extra = encoder, extra_heads
        labels = {TEXT_HEAD: "characters", **{head.name: head.labels for head in extra_heads}}
        self.heads = {
            name: Projection(self.encoder.width, classes[kind], seed, name=f"head_{name}")
            for name, kind in labels.items()
        }
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return self.encoder.named_weights() | weights_of(*self.heads.values())

    def with_weights(self, weights: Mapping[str, np.ndarray]) -> "CtcModel":
        for name, variable in self.named_weights().items():
            variable.assign(weights[name])
        return self

    def freeze(self, count: int, *, only_pretrained: bool) -> None:
        """Fix the encoder's lowest `count` blocks, batch statistics included."""
        blocks = self.encoder.blocks
        if only_pretrained:
            blocks = [block for block in blocks if self.encoder.is_pretrained(f"{block.name}/")]
        if blocks and count > len(blocks):
            raise UserError(f"--frozen_layers is out of range: {len(blocks)} layers can be frozen.")
        for block in blocks[:count]:
            block.trainable = False

    def call(
        self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """The front end's features to each head's logits [time, batch, classes], and lengths."""
        logits = {}

        def tap(depth: int, values: tf.Tensor) -> None:
            for head in self._extra:
                if head.depth == depth:
                    logits[head.name] = self.heads[head.name](values)

        outputs, frames = self.encoder(features, lengths, mode=mode, tap=tap)
        return {TEXT_HEAD: self.heads[TEXT_HEAD](outputs), **logits}, frames

    def log_probabilities(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """[batch, samples] to [batch, frames, classes], zero past the lengths also returned."""
        samples = tf.shape(audio)[1]
        lengths = tf.clip_by_value(lengths, 0, samples)
        audio = tf.pad(tf.where(tf.sequence_mask(lengths, samples), audio, 0.0), [[0, 0], [0, 1]])
        logits, frames = self(*self.encoder.front_end(audio, lengths), mode=Mode())
        log_probs = tf.nn.log_softmax(tf.transpose(logits[TEXT_HEAD], [1, 0, 2]))
        log_probs = log_probs[:, : tf.reduce_max(frames)]
        return tf.where(tf.sequence_mask(frames)[:, :, None], log_probs, 0.0), frames

    def stream(self, audio: tf.Tensor, state: tf.Tensor, last: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """More samples to the log-probabilities [frames, classes] that they complete, and state."""
        outputs, frames, state = self.encoder.stream(audio, state, last)
        return tf.nn.log_softmax(self.heads[TEXT_HEAD](outputs)[:frames, 0]), state
