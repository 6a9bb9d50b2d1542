"""Mel filter banks from products alone, which every runtime has, unlike complex numbers."""

import numpy as np
import tensorflow as tf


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
