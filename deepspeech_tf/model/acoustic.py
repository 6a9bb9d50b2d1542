"""A trained network as a function from waveforms to log-probabilities."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from deepspeech_tf.config.model import DeepSpeech2Config
from deepspeech_tf.model.front_ends import spectral
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.ctc_model import TEXT_HEAD, Network


def trained_network(
    model: DeepSpeech2Config, classes: dict[str, int], weights: Mapping[str, np.ndarray]
) -> Network:
    network = Network(model, classes)
    for name, variable in network.named_weights().items():
        variable.assign(weights[name])
    return network


def log_probabilities(
    network: Network, audio: tf.Tensor, lengths: tf.Tensor, use_cudnn: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """[batch, samples] to [batch, frames, classes], zero past the frame counts also returned."""
    inputs, windows = features.extract(audio, lengths, network.model_config)
    logits, frames = network(inputs, windows, mode=Mode(use_cudnn=use_cudnn))
    log_probs = tf.nn.log_softmax(tf.transpose(logits[TEXT_HEAD], [1, 0, 2]))
    log_probs = log_probs[:, : tf.reduce_max(frames)]
    return tf.where(tf.sequence_mask(frames)[:, :, None], log_probs, 0.0), frames
