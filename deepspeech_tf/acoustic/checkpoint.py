"""A checkpoint's model under TensorFlow, with a copy on each visible device."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.frozen_weights import Weights
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.cluster.devices import explained_failures, visible_devices
from deepspeech_tf.encoders import build_model
from deepspeech_tf.loading.batches import rounded_up, stack
from deepspeech_tf.model.ctc_model import TEXT_HEAD
from deepspeech_tf.model.mode import Mode

_explained = functools.partial(explained_failures, "Lower --batch_size.")


class CheckpointRuntime:
    """The devices take batches in turn. Above a frozen encoder, the inputs are its states."""

    def __init__(self, spec: ModelSpec, weights: Weights, empty: np.ndarray) -> None:
        """`empty` is that of the `EncoderInputs` that it will be given."""
        with _explained():
            copies = [_copy_on(device, spec, weights, empty) for device in visible_devices()]
        self.devices, self._copies = len(copies), itertools.cycle(copies)

    def log_probs(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        lengths = np.array([len(each) for each in inputs], np.int32)
        padded = stack(inputs, inputs[0].dtype, 0, rounded_up(int(lengths.max())))
        with _explained():
            log_probs, frames = map(np.asarray, next(self._copies)(padded, lengths))
        return [log_probs[:count, row].copy() for row, count in enumerate(frames)]


def _copy_on(device: str, spec: ModelSpec, weights: Weights, empty: np.ndarray) -> Any:
    with tf.device(device):
        model = build_model(spec.model, spec.classes, over_states=spec.model.is_cached)
        model.with_weights(weights)

    def run(inputs: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.device(device):
            logits, frames = model(
                *model.encoder.front_end(inputs, lengths), mode=Mode("GPU" in device)
            )
            return tf.nn.log_softmax(logits[TEXT_HEAD]), frames

    inputs = tf.TensorSpec([None, None, *empty.shape[1:]], empty.dtype)
    return tf.function(run, [inputs, tf.TensorSpec([None], tf.int32)], autograph=False)
