"""How one pass through the network runs, and the random numbers that it draws."""

import dataclasses
import zlib
from typing import Any

import tensorflow as tf

# Each frame takes one of this many fresh masks, which costs far less than one mask per frame.
_MASKS_PER_STEP = 256


def seed_for(seed: int, name: str) -> int:
    return zlib.crc32(f"{seed}/{name}".encode()) >> 1


@dataclasses.dataclass(frozen=True)
class Draws:
    """The random numbers of one step. `positions` [batch] places each row in the global batch."""

    seed: int
    step: tf.Tensor
    positions: tf.Tensor
    global_batch_size: int

    def drop_weights(self, weights: tf.Tensor, rate: float, name: str) -> tf.Tensor:
        return weights * self._mask(weights.shape, rate, name, weights.dtype)

    def drop_frames(self, values: tf.Tensor, rate: float, name: str) -> tf.Tensor:
        """Dropout on [time, batch, features]."""
        return self.drop_chosen(values, self.choices(tf.shape(values)[0], name), rate, name)

    def choices(self, time: tf.Tensor, name: str) -> tf.Tensor:
        """[time, batch]: which mask each frame takes."""
        # With time first, a frame's draw does not depend on how far the batch is padded.
        shape, key = [time, self.global_batch_size], self._key(f"{name}/choice")
        choices = tf.random.stateless_uniform(shape, key, 0, _MASKS_PER_STEP, tf.int32)
        # As int32, a GPU would hand them back to the host for every reshape.
        return tf.gather(tf.cast(choices, tf.int64), self.positions, axis=1)

    def drop_chosen(
        self, values: tf.Tensor, choices: tf.Tensor, rate: float, name: str
    ) -> tf.Tensor:
        """Dropout on [..., features], with `choices` [...] in the same layout."""
        masks = self._mask([_MASKS_PER_STEP, values.shape[-1]], rate, name, values.dtype)
        return values * tf.gather(masks, choices)

    def _key(self, name: str) -> tf.Tensor:
        return tf.stack([tf.constant(seed_for(self.seed, name), self.step.dtype), self.step])

    def _mask(self, shape: list[int], rate: float, name: str, dtype: tf.DType) -> tf.Tensor:
        is_kept = tf.random.stateless_uniform(shape, self._key(name)) >= rate
        return tf.cast(is_kept, dtype) * (1 / (1 - rate))


@dataclasses.dataclass(frozen=True)
class Mode:
    """The default is inference on the portable kernel, which is what an export holds."""

    use_cudnn: bool = False
    draws: Draws | None = None
    """Given for a training pass, as is `row_weights`."""
    row_weights: tf.Tensor | None = None
    """[batch]: 0 keeps a filler row out of the batch statistics."""
    masks: tuple[tf.Tensor, ...] = ()
    """SpecAugment's [batch, steps] and [batch, channels] on the mask grid: 0 where masked."""
    moments: list[tuple[Any, tf.Tensor]] = dataclasses.field(default_factory=list)
    """Each batch norm adds itself and its sums here. Only a finite step goes on to store them."""

    @property
    def training(self) -> bool:
        return self.draws is not None

    def masked(self, values: tf.Tensor) -> tf.Tensor:
        """SpecAugment on [batch, steps, channels]."""
        if not self.masks:
            return values
        steps, channels = (tf.cast(mask, values.dtype) for mask in self.masks)
        return values * (steps[:, :, None] * channels[:, None])
