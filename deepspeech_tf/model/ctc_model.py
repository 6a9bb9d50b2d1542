"""A CTC model: an encoder with its front end, and a projection for each head."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deepspeech_tf.errors import UserError
from deepspeech_tf.model.encoder import Encoder, weights_of
from deepspeech_tf.model.encoder_config import HeadShape
from deepspeech_tf.model.mode import Mode, seed_for

TEXT_HEAD = "text"
_OWN_SHARE = 0.3

Arrays = dict[str, np.ndarray]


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
        logits = tf.nn.bias_add(tf.reshape(inputs, [-1, size]) @ self._matrix(), self.bias)
        return tf.reshape(logits, [tf.shape(inputs)[0], tf.shape(inputs)[1], classes])

    def to_stored(self, arrays: Arrays) -> Arrays:
        """The arrays of a whole model as a checkpoint holds them, and `from_stored` the inverse."""
        return arrays

    def from_stored(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        return arrays

    def _matrix(self) -> tf.Tensor:
        return self.kernel.value


class SharingProjection(Projection):
    """A label's vector is a little of its own, plus one for each part that it shares with others.

    A rare letter then learns from its relatives. A checkpoint also holds the sum as a plain kernel,
    which is all that scoring and exports know.
    """

    def __init__(
        self, input_size: int, classes: int, seed: int, parts: Sequence[list[int]], **options: Any
    ) -> None:
        super().__init__(input_size, classes, seed, **options)
        self._has_part = np.zeros((len(parts), classes), np.float32)
        for row, labels in zip(self._has_part, parts, strict=True):
            row[labels] = 1
        self._own_share = np.where(self._has_part.any(axis=0), _OWN_SHARE, 1).astype(np.float32)
        self._sum, self._own, self._parts = (
            f"{self.name}/{name}kernel" for name in ("", "own_", "part_")
        )
        self.part_kernel = self.add_weight((input_size, len(parts)), "zeros", name="part_kernel")

    def named_weights(self) -> dict[str, keras.Variable]:
        return {"own_kernel": self.kernel, "part_kernel": self.part_kernel, "bias": self.bias}

    def to_stored(self, arrays: Arrays) -> Arrays:
        total = arrays[self._own] * self._own_share + arrays[self._parts] @ self._has_part
        return arrays | {self._sum: total}

    def from_stored(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        if self._own in arrays or self._sum not in arrays:
            return arrays
        parts = np.zeros(self.part_kernel.shape, np.float32)
        split = {self._own: arrays[self._sum] / self._own_share, self._parts: parts}
        return collections.ChainMap(split, arrays)  # type: ignore[arg-type]

    def _matrix(self) -> tf.Tensor:
        return self.kernel.value * self._own_share + self.part_kernel.value @ self._has_part


class CtcModel(keras.Model):
    """`classes` gives the size of each kind of label: "characters" and maybe "phonemes".

    For training, `parts` lists the labels of the transcript's head that share each part.
    """

    def __init__(
        self,
        encoder: Encoder,
        extra_heads: tuple[HeadShape, ...],
        classes: dict[str, int],
        seed: int,
        precision: str,
        parts: Sequence[list[int]] = (),
    ) -> None:
        super().__init__(name="ctc_model", dtype=precision, autocast=False)
        self.encoder, self._extra = encoder, extra_heads
        text, name = (encoder.width, classes["characters"], seed), f"head_{TEXT_HEAD}"
        output = (
            SharingProjection(*text, parts, name=name) if parts else Projection(*text, name=name)
        )
        self.heads = {TEXT_HEAD: output} | {
            head.name: Projection(
                encoder.width, classes[head.labels], seed, name=f"head_{head.name}"
            )
            for head in extra_heads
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
