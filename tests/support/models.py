"""Small networks with random weights. Fresh zero biases would hide leaks from padding."""

import numpy as np
import tensorflow as tf

from deepspeech_tf.encoders import build_model
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.model.mode import Draws, Mode

CLASSES = {"characters": 6, "phonemes": 4}
SMALL = {"conv_channels": 6, "n_hidden": 5, "mel_bins": 12}
TWO_D = {"conv_kernels": ("5x4", "3x3"), "conv_strides": ("2x2", "2x1")}
CONFORMER = {"encoder": "conformer", "conv_channels": 6, "mel_bins": 12, "conformer_width": 8}
CONFORMER |= {"conformer_layers": 2, "conformer_kernel": 4, "attention_heads": 2}
CHUNKED = {"attention_chunk_frames": 3, "attention_past_chunks": 2}
CHUNKED |= {"feature_normalization": "causal"}


def randomize(weights, seed=0):
    random = np.random.default_rng(seed)
    for name, weight in weights.items():
        values = random.normal(0, 0.3, weight.shape).astype(np.float32)
        weight.assign(np.abs(values) + 0.5 if name.endswith("variance") else values)


def random_network(layers=None, **settings):
    network = build_model(DeepSpeech2Config(**SMALL | settings), CLASSES, layers)
    randomize(network.named_weights())
    return network


def run(network, audio, lengths):
    log_probs, frames = network.log_probabilities(np.float32(audio), tf.constant(lengths))
    return [row[:count] for row, count in zip(log_probs.numpy(), frames.numpy(), strict=True)]


def assert_streams_as_offline(network):
    vector, random = tf.TensorSpec([None]), np.random.default_rng(0)
    step = tf.function(
        network.stream, [vector, vector, tf.TensorSpec([], tf.bool)], autograph=False
    )
    for samples in (100, 3840, 52_345):
        audio = random.normal(0, 0.1, samples).astype(np.float32)
        # The last chunk is empty if the count of samples is odd.
        cuts = np.sort([0, 1, 1, samples, *random.integers(0, samples, 30)])[: 33 + samples % 2]
        chunks, state, pieces = np.split(audio, cuts), tf.zeros([0]), []
        for number, chunk in enumerate(chunks, 1):
            log_probs, state = step(chunk, state, number == len(chunks))
            pieces.append(log_probs)
        (offline,) = run(network, audio[None], [samples])
        np.testing.assert_allclose(np.concatenate(pieces), offline, atol=1e-4)


def training_mode(rows, step=1, **more):
    draws = Draws(0, tf.constant(step, tf.int64), tf.range(rows), rows)
    return Mode(draws=draws, row_weights=tf.ones(rows), **more)


def op_types(graph_def):
    functions = graph_def.library.function
    return {node.op for node in [*graph_def.node, *(n for f in functions for n in f.node_def)]}


def pretend_a_gpu(monkeypatch):
    """Keras chooses cuDNN while tracing, by asking for this list."""
    real = tf.config.list_logical_devices
    gpu = [tf.config.LogicalDevice("/device:GPU:0", "GPU")]
    monkeypatch.setattr(
        tf.config, "list_logical_devices", lambda kind=None: gpu if kind == "GPU" else real(kind)
    )
