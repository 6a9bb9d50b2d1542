"""How one pass through the network runs."""

import dataclasses
from typing import Any

import tensorflow as tf

from deepspeech_tf.model.randomness import Draws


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
