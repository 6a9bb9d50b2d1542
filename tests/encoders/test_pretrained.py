import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf import TrainConfig
from deepspeech_tf.encoders import build_model
from deepspeech_tf.encoders.pretrained.published import reopen
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.settings import LayerConfig
from deepspeech_tf.training.resolver import choose_encoder
from tests.support.models import CLASSES, training_mode
from tests.support.pretrained import padded, tiny_model

WINDOW = 20 * 320


@pytest.fixture(params=["w2v_bert", "whisper", "wav2vec2"])
def model(request, monkeypatch):
    monkeypatch.setattr(PretrainedEncoderConfig, "window_frames", 20)
    settings = {"pretrained": str(tiny_model(request.param)), "pretrained_layers": (1, 2)}
    settings |= {"tune_encoder": True, "n_hidden": 4, "conv_channels": 4, "rnn_layers": 1}
    config = choose_encoder(TrainConfig(train_files="a", checkpoint_dir="b", **settings))
    built = build_model(config, CLASSES, LayerConfig(dropout_rate=0))
    for name, array in reopen(config.source).weights(2).items():
        built.named_weights()[name].assign(array)
    return built


def noise(*lengths):
    return [np.random.default_rng(n).normal(0, 0.1, n).astype(np.float32) for n in lengths]


def test_padding_and_neighbours_change_nothing_on_either_side_of_a_window(model):
    clips = noise(WINDOW, 0, WINDOW + 1, 2 * WINDOW + 999, 3001)
    together, frames = model.log_probabilities(*padded(clips, 77))
    for row, clip in enumerate(clips):
        (alone,), _ = model.log_probabilities(*padded([clip]))
        assert len(alone) == frames[row] == model.encoder.settings.output_frames(len(clip))
        np.testing.assert_allclose(together[row, : len(alone)], alone, atol=2e-3)


def z_scores(states):
    return (states - np.mean(states, axis=0)) / np.std(states, axis=0)


def test_a_long_clip_is_its_windows_end_to_end_in_training_too(model):
    lower, (clip,) = model.encoder.lower, noise(WINDOW + 3000)

    def states(clips, mode):
        return lower(*lower.front_end(*map(tf.constant, padded(clips))), mode=mode)

    (first, second), (full, rest) = states(np.split(clip, [WINDOW]), Mode())
    for mode in (Mode(), training_mode(1)):
        (whole,), (total,) = states([clip], mode)
        assert total == 20 + rest
        # Each channel is standardised over its clip, which only shifts and scales it.
        for found, alone in ((whole[:full], first[:full]), (whole[20:total], second[:rest])):
            np.testing.assert_allclose(z_scores(found), z_scores(alone), atol=1e-3)


def test_the_heads_dropout_stays_out_of_the_encoder(model):
    built = build_model(model.encoder.settings, CLASSES, LayerConfig(dropout_rate=0.5))
    lower = built.encoder.lower
    inputs = lower.front_end(*map(tf.constant, padded(noise(3000))))
    for name, weight in built.named_weights().items():
        weight.assign(model.named_weights()[name])
    trained, _ = lower(*inputs, mode=training_mode(1))
    np.testing.assert_allclose(trained, lower(*inputs, mode=Mode())[0], atol=1e-4)
