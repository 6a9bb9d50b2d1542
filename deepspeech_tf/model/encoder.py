"""What the CTC model, the data loader and the export ask of an encoder."""

import abc
from collections.abc import Callable

import keras
import tensorflow as tf

from deepspeech_tf.model.layers.rnn_cells import Tensors
from deepspeech_tf.model.mode import Mode

Tap = Callable[[int, tf.Tensor], None]


class Encoder(keras.layers.Layer, abc.ABC):
    width: int
    blocks: list[keras.layers.Layer]
    """What can be frozen, from the input up. Each starts the names of its weights."""
    may_use_fft = True
    """Turned off for a runtime without complex numbers, which gets the same from products."""

    @abc.abstractmethod
    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Audio [batch, samples > 0] to features [batch, time, size] and their lengths.

        Both are zero past their lengths. It has no weights, as the data loader runs it.
        """

    @abc.abstractmethod
    def call(self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, tap: Tap) -> Tensors:
        """Outputs [time, batch, width] and lengths. `tap` gets each depth's on the way up."""

    @abc.abstractmethod
    def named_weights(self) -> dict[str, keras.Variable]:
        """Every weight, under the name that checkpoints store it by."""

    @abc.abstractmethod
    def describe(self, on_gpu: bool) -> str:
        """What runs, for the log. It may warn of a slow path."""

    def decays(self, name: str) -> bool:
        """Whether weight decay and L2 apply: to matrices, and not to biases, norms or states."""
        return name.endswith("kernel")

    def is_pretrained(self, name: str) -> bool:
        """Such a weight learns at a rate of its own or, if it is frozen, is stored once a run."""
        return False

    def has_wide_product(self, name: str) -> bool:
        """Whether an int8 export gains speed, at little loss, by rounding this matrix's inputs."""
        return False

    def stream(self, audio: tf.Tensor, state: tf.Tensor, is_last: tf.Tensor) -> Tensors:
        """If the config `can_stream`: more samples and a state vector, empty at first, to outputs
        [time >= frames, 1, width], the count of frames that are complete, and the next state.
        """
        raise NotImplementedError


def weights_of(*parts: keras.layers.Layer | None) -> dict[str, keras.Variable]:
    return {
        f"{part.name}/{name}": weight
        for part in parts
        if part is not None
        for name, weight in part.named_weights().items()
    }
