"""Log-mel, spectrogram and MFCC features, and the filter banks that pretrained encoders use too."""

import functools
import importlib.util
import math
import warnings

import numpy as np
import tensorflow as tf

from deepspeech_tf.model.settings import FeatureConfig

CAUSAL_WINDOWS = 300
# A little above the power of 16-bit rounding noise.
_POWER_FLOOR = 1e-6
# Brings log power to about unit variance. Dividing by each clip's own would amplify silence.
_SCALE = 0.25
_LOWEST_HERTZ = 20


def extract(
    audio: tf.Tensor, lengths: tf.Tensor, config: FeatureConfig, *, fft: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """Zero-padded [batch, samples > 0] to [batch, time, feature], and each row's window count."""
    windows = tf.maximum(-(-lengths // config.hop_samples), 1)
    spectra = log_spectra(audio, config, fft=fft)
    mask = tf.sequence_mask(windows, tf.shape(spectra)[1], tf.float32)[:, :, None]
    return centre(spectra, config, fft=fft) * mask, windows


def log_spectra(audio: tf.Tensor, config: FeatureConfig, *, fft: bool = True) -> tf.Tensor:
    """[batch, samples] to [batch, time, bins], 0 in silence. Window i starts at sample i * hop."""
    window, hop = config.window_samples, config.hop_samples
    filters = None
    if config.features != "spectrogram":
        filters = _mel_filters(window, config.audio_sample_rate, config.mel_bins)
    if fft:
        spectrum = tf.signal.stft(audio, window, hop, window, pad_end=True)
        # A magnitude's square root would cost as much as the transform.
        power = tf.square(tf.math.real(spectrum)) + tf.square(tf.math.imag(spectrum))
        power = power if filters is None else tf.tensordot(power, filters, 1)
    else:
        # TensorFlow's Hann window is periodic only at an even length.
        basis = fourier_basis(np.hanning(window | 1)[:window], window)
        filters = np.eye(window // 2 + 1, dtype=np.float32) if filters is None else filters
        count = (tf.shape(audio)[1] + hop - 1) // hop
        power = filter_energies(audio, count, hop, basis.astype(np.float32), filters)
    spectra = tf.math.log(power / _POWER_FLOOR + 1) * _SCALE
    bins = config.feature_size if config.features == "spectrogram" else config.mel_bins
    return tf.ensure_shape(spectra, [None, None, bins])


@functools.cache
def _mel_filters(window: int, rate: int, bins: int) -> np.ndarray:
    """[frequencies, bins]. As a constant, it spares every pipeline the tracing of its ops."""
    with tf.init_scope(), tf.device("/CPU:0"):  # A GPU would round the product to TF32.
        frequencies, band = window // 2 + 1, (_LOWEST_HERTZ, rate / 2)
        if not importlib.util.find_spec("tensorflow_io"):  # It has no wheel for this platform.
            return np.asarray(tf.signal.linear_to_mel_weight_matrix(bins, frequencies, rate, *band))
        with warnings.catch_warnings():
            # Its native library fits only TensorFlow 2.16. The function used here is plain ops.
            warnings.simplefilter("ignore")
            import tensorflow_io as tfio
        return np.asarray(tfio.audio.melscale(tf.eye(frequencies), rate, bins, *band))


def centre(spectra: tf.Tensor, config: FeatureConfig, *, fft: bool = True) -> tf.Tensor:
    """Log spectra to features, by removing each bin's mean.

    Digital silence, whether padding or part of the clip, is left out of the mean.
    """
    is_sound = tf.reduce_max(spectra, axis=2, keepdims=True) > math.log(2) * _SCALE
    weights = tf.cast(is_sound, tf.float32)
    total = _sum_over_past if config.feature_normalization == "causal" else _sum_over_time
    features = spectra - total(spectra * weights) / tf.maximum(total(weights), 1.0)
    if config.features == "mfcc":
        features = _cepstra(features, fft)[:, :, : config.mfcc_coefficients]
    return tf.ensure_shape(features, [None, None, config.feature_size])


def _cepstra(features: tf.Tensor, fft: bool) -> tf.Tensor:
    if fft:
        return tf.signal.mfccs_from_log_mel_spectrograms(features)
    with tf.init_scope():
        matrix = tf.signal.mfccs_from_log_mel_spectrograms(tf.eye(features.shape[-1])).numpy()
    return features @ matrix


def _sum_over_time(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, axis=1, keepdims=True)


def _sum_over_past(values: tf.Tensor) -> tf.Tensor:
    # In float32 the difference of two long sums would lose its digits.
    sums = tf.cumsum(tf.cast(values, tf.float64), axis=1)
    earlier = tf.pad(sums, [[0, 0], [CAUSAL_WINDOWS, 0], [0, 0]])[:, : tf.shape(values)[1]]
    return tf.cast(sums - earlier, tf.float32)


def fourier_basis(window: np.ndarray, points: int) -> np.ndarray:
    """[window, 2 * bins]: the cosines and then the sines of a windowed DFT of `points`."""
    angles = np.outer(np.arange(len(window)), np.arange(points // 2 + 1)) * (2 * np.pi / points)
    return window[:, None] * np.concatenate([np.cos(angles), np.sin(angles)], axis=1)


def triangular_filters(bins: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """[bins, corners - 2]: filter i rises from corner i to 1 at the next, and falls again."""
    triples = np.lib.stride_tricks.sliding_window_view(corners, 3)
    return np.stack([np.interp(bins, triple, [0, 1, 0]) for triple in triples], axis=1)


def filter_energies(
    audio: tf.Tensor, windows: tf.Tensor, hop: int, basis: np.ndarray, filters: np.ndarray
) -> tf.Tensor:
    """[batch, samples] to [batch, windows, filters]. Window i starts at sample i * hop.

    The transform is computed in the type of `basis`.
    """
    hops_per_window = -(-len(basis) // hop)
    hops = windows + hops_per_window - 1
    audio = tf.pad(audio, [[0, 0], [0, tf.maximum(hops * hop - tf.shape(audio)[1], 0)]])
    pieces = tf.reshape(audio[:, : hops * hop], [-1, hops, hop])
    framed = tf.concat([pieces[:, n : n + windows] for n in range(hops_per_window)], 2)
    framed = tf.reshape(framed[:, :, : len(basis)], [-1, len(basis)])
    # A product rounds worse than an FFT. In float32, and more so in a GPU's TensorFloat-32, the
    # error from loud frequencies shows in quiet ones that no floor hides.
    spectra = tf.cast(tf.cast(framed, basis.dtype) @ tf.constant(basis), tf.float32)
    real, imaginary = tf.split(tf.square(spectra), 2, axis=1)
    energies = (real + imaginary) @ tf.constant(filters, tf.float32)
    return tf.reshape(energies, [-1, windows, filters.shape[1]])
