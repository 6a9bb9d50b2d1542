import itertools

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf import TrainConfig, UserError
from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.encoders import build_model
from deepspeech_tf.encoders.conformer import shape as conformer
from deepspeech_tf.model.layers.attention import ChunkedAttention
from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import PRECISIONS
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.training.resolver import choose_encoder
from tests.support.models import (
    CHUNKED,
    CLASSES,
    CONFORMER,
    TWO_D,
    assert_streams_as_offline,
    randomize,
    run,
    training_mode,
)


def random_network(**settings):
    config = TrainConfig(train_files="-", checkpoint_dir="-", **CONFORMER | settings)
    network = build_model(choose_encoder(config), CLASSES)
    randomize(network.named_weights())
    return network


def attention_by_loops(weights, clip, heads, chunk, past_chunks):
    joined = (
        clip.astype(float) @ weights["query_key_value/kernel"] + weights["query_key_value/bias"]
    )
    queries, keys, contents = joined.reshape(len(clip), 3, heads, -1).transpose(1, 2, 0, 3)
    mixed = np.zeros((len(clip), heads, queries.shape[-1]))
    for head, t in itertools.product(range(heads), range(len(clip))):
        seen = [s for s in range(len(clip)) if 0 <= t // chunk - s // chunk <= past_chunks]
        query, key = (each.view(complex) for each in (queries[head, t], keys[head, seen]))
        turns = np.exp(1j * np.outer(np.array(seen) - t, [1, 0.01]))
        scores = np.exp(((key * turns) @ query.conj()).real / queries.shape[-1] ** 0.5)
        mixed[t, head] = scores / scores.sum() @ contents[head, seen]
    return mixed.reshape(clip.shape) @ weights["combine/kernel"] + weights["combine/bias"]


@pytest.mark.parametrize("seed", range(8))
def test_chunked_attention_equals_plain_loops(seed):
    random = np.random.default_rng(seed)
    context = int(random.choice([1, 3, 5, 40])), seed % 3
    attention = ChunkedAttention(8, 2, *context, PRECISIONS["float32"])
    randomize(attention.named_weights(), seed)
    weights = {name: each.numpy() for name, each in attention.named_weights().items()}
    lengths, clips = random.integers(1, 18, 3), random.normal(size=(3, 19, 8)).astype(np.float32)
    packing = Packing(tf.constant(lengths, tf.int32), tf.constant(19), Mode())
    found = packing.unpack(attention(packing.pack(tf.constant(clips)), packing=packing)).numpy()
    for row, length in enumerate(lengths):
        expected = attention_by_loops(weights, clips[row, :length], 2, *context)
        np.testing.assert_allclose(found[row, :length], expected, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, TWO_D | CHUNKED])
def test_results_do_not_depend_on_padding_or_neighbours(settings, monkeypatch):
    monkeypatch.setattr(conformer, "_WINDOW_SECONDS", 0.12)
    network, lengths = random_network(**settings), [2400, 1, 1761, 5000]
    audio = np.random.default_rng(0).normal(0, 0.1, (4, 5750))
    for row, together in enumerate(run(network, audio, lengths)):
        assert len(together) == network.encoder.settings.output_frames(lengths[row])
        (alone,) = run(network, audio[row : row + 1, : lengths[row]], [lengths[row]])
        np.testing.assert_allclose(together, alone, atol=2e-5)


@pytest.mark.parametrize("settings", [{}, CHUNKED])
def test_the_gradient_equals_finite_differences(settings):
    network, random = random_network(**settings, normalization="layer"), np.random.default_rng(0)
    features, lengths = random.normal(size=(2, 21, 12)).astype(np.float32), tf.constant([21, 9])
    features[1, 9:] = 0
    variables = [weight.value for weight in network.named_weights().values()]
    target = random.normal(size=(11, 2, 6)).astype(np.float32)

    def loss():
        return tf.reduce_sum(network(features, lengths, mode=training_mode(2))[0]["text"] * target)

    with tf.GradientTape() as tape:
        before = loss()
    gradients = tape.gradient(before, variables)
    norm, size = tf.linalg.global_norm(gradients), 1e-3
    for variable, gradient in zip(variables, gradients, strict=True):
        variable.assign_add(size * gradient / norm)
    assert float(loss() - before) / size == pytest.approx(float(norm), rel=0.01)


@pytest.mark.parametrize(
    "settings", [TWO_D, {"attention_past_chunks": 0, "conformer_kernel": 1, "conformer_layers": 1}]
)
def test_streaming_equals_offline_for_any_chunks(settings):
    assert_streams_as_offline(random_network(**CHUNKED | settings))


def test_conformer_streaming_hears_no_further_ahead_than_it_states():
    small = ["--conformer_width=8", "--conformer_layers=3", "--conv_channels=2", "--extra_heads="]
    flags = ["--flagfile=conformer_streaming", *small, "--train_files=x", "--checkpoint_dir=x"]
    network = build_model(choose_encoder(COMMAND.parse(flags)[0]), CLASSES)
    randomize(network.named_weights())
    audio = np.random.default_rng(0).normal(0, 0.1, (3, 24_000))
    settings, per_ms = network.encoder.settings, 16
    frame = settings.chunk_frames  # The first of a chunk waits longest.
    start = frame * settings.frame_samples
    audio[1, : start + 380 * per_ms] = audio[0, : start + 380 * per_ms]
    audio[2, : start + 320 * per_ms] = audio[0, : start + 320 * per_ms]
    first, same_for_380_ms, same_for_320_ms = run(network, audio, [24_000] * 3)
    np.testing.assert_allclose(first[: frame + 1], same_for_380_ms[: frame + 1], atol=1e-6)
    assert np.abs(first[frame] - same_for_320_ms[frame]).max() > 1e-5


def test_every_weight_has_a_name():
    network = random_network(extra_heads=("characters@2",))
    assert {id(w) for w in network.weights} == {id(w) for w in network.named_weights().values()}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--encoder=conformer --attention_heads=5", "144 must be a multiple of twice"),
        ("--encoder=conformer --extra_heads=characters@7", r"1 to 6 \(--conformer_layers\)"),
        ("--encoder=conformer --n_hidden=64", "no effect without --encoder=deep_speech_2"),
        ("--encoder=conformer --attention_past_chunks=1", "without --attention_chunk_frames"),
        ("--conformer_layers=2", "no effect without --encoder=conformer"),
        ("--encoder=conformer --pretrained=x", "in place of --pretrained"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message):
    with pytest.raises(UserError, match=message):
        COMMAND.parse([*flags.split(), "--train_files=x", "--checkpoint_dir=x"])
