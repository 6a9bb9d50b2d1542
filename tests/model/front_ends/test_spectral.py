import importlib.util
import sys

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.model.features import CAUSAL_WINDOWS, _mel_filters, extract
from deepspeech_tf.model.settings import FeatureConfig


def features_of(audio, config):
    values, windows = extract(
        tf.constant(np.pad(audio, (0, 1))[None], tf.float32), tf.constant([len(audio)]), config
    )
    return values[0, : windows[0]].numpy()


def reference(audio, config):
    window, hop, rate = config.window_samples, config.hop_samples, config.audio_sample_rate
    padded = np.pad(audio, (0, window))
    frames = np.stack([padded[start : start + window] for start in range(0, len(audio), hop)])
    power = np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1])) ** 2
    if config.features != "spectrogram":
        mels = np.log1p(np.fft.rfftfreq(window, 1 / rate) / 700)
        edges = np.linspace(np.log1p(20 / 700), mels[-1], config.mel_bins + 2)
        triangles = [np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(config.mel_bins)]
        power = power @ np.transpose(triangles)
    logs = np.log(power + 1e-6) / 4
    if config.feature_normalization == "causal":
        logs -= [logs[max(t + 1 - CAUSAL_WINDOWS, 0) : t + 1].mean(0) for t in range(len(logs))]
    else:
        logs -= logs.mean(0)
    if config.features != "mfcc":
        return logs
    bins = config.mel_bins
    angles = np.pi / bins * np.outer(np.arange(bins) + 0.5, np.arange(config.mfcc_coefficients))
    return logs @ np.cos(angles) * np.sqrt(2 / bins)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"features": "spectrogram", "feature_win_len": 20},
        {"features": "mfcc"},
        {"feature_normalization": "causal"},
    ],
)
def test_matches_numpy(settings):
    config = FeatureConfig(**settings)
    audio = np.random.default_rng(0).normal(0, 0.1, 56_100)
    np.testing.assert_allclose(features_of(audio, config), reference(audio, config), atol=2e-3)


def test_digital_silence_does_not_shift_the_features_of_speech():
    audio = np.pad(np.random.default_rng(0).normal(0, 0.1, 8000), (480, 0))
    alone = features_of(audio, FeatureConfig())
    padded = features_of(np.pad(audio, 16000), FeatureConfig())
    np.testing.assert_allclose(padded[100 : 100 + len(alone)], alone, atol=1e-5)


@pytest.mark.parametrize("samples", [0, 1, 160])
def test_audio_shorter_than_a_window_gives_one_finite_frame(samples):
    values = features_of(np.full(samples, 0.1), FeatureConfig())
    assert values.shape == (1, 40) and np.isfinite(values).all()


@pytest.mark.parametrize("shape", [(400, 16000, 80), (200, 8000, 40), (1103, 44100, 128)])
def test_the_mel_matrix_is_the_same_with_and_without_tensorflow_io(shape, monkeypatch):
    if not importlib.util.find_spec("tensorflow_io"):
        pytest.skip("tensorflow-io has no wheel for this platform")
    with_it = _mel_filters.__wrapped__(*shape)
    assert "tensorflow_io" in sys.modules
    monkeypatch.setitem(sys.modules, "tensorflow_io", None)
    np.testing.assert_array_equal(_mel_filters.__wrapped__(*shape), with_it)
