import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.model.layers.normalization import BatchNorm
from deepspeech_tf.model.mode import Draws, Mode
from deepspeech_tf.settings import part
from tests.support.models import (
    SMALL,
    TWO_D,
    assert_streams_as_offline,
    random_network,
    run,
    training_mode,
)
from tests.support.tones import STREAMING


@pytest.mark.parametrize(
    "settings",
    [
        {"conv_strides": ("2", "2"), "initial_state": "learned"},
        TWO_D | {"rnn_type": "gru", "normalization": "layer", "features": "spectrogram"},
        STREAMING | {"rnn_type": "rnn_relu", "features": "mfcc", "mfcc_coefficients": 8},
    ],
)
def test_results_do_not_depend_on_padding_or_neighbours(settings):
    network = random_network(**settings)
    lengths = [2400, 1, 1761, 1600]
    audio = np.random.default_rng(0).normal(0, 0.1, (4, 2750))
    together = run(network, audio, lengths)
    for row, length in enumerate(lengths):
        assert len(together[row]) == network.encoder.settings.output_frames(length)
        (alone,) = run(network, audio[row : row + 1, :length], [length])
        np.testing.assert_allclose(together[row], alone, atol=2e-5)


def test_training_results_do_not_depend_on_padding_or_filler_rows():
    network, lengths = random_network(**TWO_D), [9, 14]
    features = np.random.default_rng(0).normal(size=(3, 21, SMALL["mel_bins"])).astype(np.float32)
    features *= tf.sequence_mask([*lengths, 1], 21, tf.float32)[:, :, None].numpy()
    draws = Draws(0, tf.constant(1, tf.int64), tf.constant([0, 1, 0]), 2)
    with_filler = Mode(draws=draws, row_weights=tf.constant([1.0, 1, 0]))
    padded, _ = network(features, tf.constant([*lengths, 1]), mode=with_filler)
    tight, _ = network(features[:2, :14], tf.constant(lengths), mode=training_mode(2))
    np.testing.assert_allclose(padded["text"][:5, :2], tight["text"][:5], atol=2e-5)


def test_batch_norm_matches_numpy_on_the_real_frames_and_stores_only_when_told():
    values = np.random.default_rng(0).normal(2, 3, (6, 2, 4)).astype(np.float32)
    is_real = np.arange(6)[:, None] < [6, 2]
    norm, mode = BatchNorm(4), training_mode(2)
    outputs = norm(values, tf.constant(is_real, tf.float32), mode=mode).numpy()
    real = values[is_real]
    np.testing.assert_allclose(outputs[is_real], (real - real.mean(0)) / real.std(0), atol=1e-4)
    assert not norm.mean.numpy().any()
    norm.store(mode.moments[0][1])
    np.testing.assert_allclose(norm.mean.numpy(), 0.1 * real.mean(0), rtol=1e-5)
    np.testing.assert_allclose(norm.variance.numpy(), 0.9 + 0.1 * real.var(0), rtol=1e-5)


def test_dropout_follows_the_row_and_the_step_and_not_the_replica():
    def mask(step, positions):
        draws = Draws(0, tf.constant(step, tf.int64), tf.constant(positions), 4)
        return draws.drop_frames(tf.ones([50, len(positions), 64]), 0.2, "layer").numpy()

    whole, first, second = mask(1, [0, 1, 2, 3]), mask(1, [0, 2]), mask(1, [1, 3])
    assert set(np.unique(whole)) == {0, 1.25} and whole.mean() == pytest.approx(1, abs=0.03)
    np.testing.assert_array_equal(whole[:, 0::2], first)
    np.testing.assert_array_equal(whole[:, 1::2], second)
    assert (first != second).mean() > 0.25 and (whole != mask(2, [0, 1, 2, 3])).mean() > 0.25


def test_every_weight_has_a_name():
    network = random_network(**STREAMING, initial_state="learned", extra_heads=("phonemes@1",))
    assert {id(w) for w in network.weights} == {id(w) for w in network.named_weights().values()}


@pytest.mark.parametrize(
    "settings",
    [
        {"initial_state": "learned", "features": "mfcc", "mfcc_coefficients": 8},
        TWO_D | {"rnn_type": "gru", "normalization": "layer", "lookahead_frames": 0},
    ],
)
def test_streaming_equals_offline_for_any_chunks(settings):
    assert_streams_as_offline(random_network(**STREAMING | settings))


def test_ds2_streaming_hears_no_further_ahead_than_it_states():
    flags = ["--flagfile=ds2_streaming", "--n_hidden=4", "--conv_channels=2", "--rnn_layers=2"]
    config, _ = COMMAND.parse([*flags, "--train_files=x", "--checkpoint_dir=x"])
    network = random_network(**vars(part(DeepSpeech2Config, config)))
    audio = np.random.default_rng(0).normal(0, 0.1, (3, 9600))
    frame, per_ms = 5, 16
    start = frame * part(DeepSpeech2Config, config).frame_samples
    audio[1, : start + 370 * per_ms] = audio[0, : start + 370 * per_ms]
    audio[2, : start + 300 * per_ms] = audio[0, : start + 300 * per_ms]
    first, same_for_370_ms, same_for_300_ms = run(network, audio, [9600] * 3)
    np.testing.assert_allclose(first[: frame + 1], same_for_370_ms[: frame + 1], atol=1e-6)
    assert np.abs(first[frame] - same_for_300_ms[frame]).max() > 1e-5
