"""Telling speech from music and noise by the signal alone, in any language and at any level.

A voice has harmonics, which noise lacks. They glide, where a note holds them. Its formants and its
level change with every syllable. The limits are loose, so that doubt falls on the side of speech.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deepspeech_tf.data.audio import resample
from deepspeech_tf.inference.long_audio.voice_activity import around, runs

_RATE, _WINDOW, _HOP = 8000, 512, 160
_BINS = slice(3, 224)  # 50 to 3,500 Hz, which a telephone passes too.
_LOW_BINS = 70  # Vibrato hardly moves the partials down here.
_BAND_STARTS = (0, 20, 40, 65, 95, 130, 170)
_SMOOTHING_BINS = 10
_REACH_FRAMES, _HOLD_FRAMES = 50, 5  # A second either way, and a tenth of one.
_LOUD_WITHIN_DB = 15

_LEAST_RIPPLE = 0.33
_LEAST_FORMANT_CHANGE_DB = 2.5
# A clear, level voice can seem as held and as pure as an instrument, but it keeps falling silent.
_MOST_HELD, _MOST_HELD_IF_BROKEN = 0.77, 0.86
_MOST_RIPPLE_IF_UNBROKEN, _MOST_RIPPLE_IF_HELD = 0.85, 1.1
_BROKEN_DB = 8.0


def find_speech(samples: np.ndarray, sample_rate: int) -> list[tuple[float, float]]:
    """The start and end in seconds of each stretch that sounds like speech."""
    padded = np.pad(resample(samples, sample_rate, _RATE), _WINDOW // 2)
    frames = sliding_window_view(padded, _WINDOW)[::_HOP] * np.hanning(_WINDOW)
    power = np.abs(np.fft.rfft(frames)[:, _BINS]) ** 2 + 1e-14
    total = power.sum(axis=1, keepdims=True)
    level = 10 * np.log10(total[:, 0])
    is_loud = level > around(level, _REACH_FRAMES).max(axis=1) - _LOUD_WITHIN_DB
    loud_frames = np.maximum(around(is_loud, _REACH_FRAMES).sum(axis=1), 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return around(values * is_loud, _REACH_FRAMES).sum(axis=1) / loud_frames

    harmonics, ripple = _fine_structure(power**0.25)
    bands = 10 * np.log10(np.add.reduceat(power, _BAND_STARTS, axis=1) / total + 1e-4)
    smooth_bands = [around(band, 1).mean(axis=1) for band in bands.T]
    formant_variance = np.mean([mean(band**2) - mean(band) ** 2 for band in smooth_bands], axis=0)
    is_broken = around(level, _REACH_FRAMES).std(axis=1) > _BROKEN_DB
    held, ripple = mean(_held(harmonics[:, :_LOW_BINS])), mean(ripple)
    is_level_voice = is_broken & (held < _MOST_HELD_IF_BROKEN) & (ripple < _MOST_RIPPLE_IF_HELD)
    is_speech = (
        ((held < _MOST_HELD) | is_level_voice)
        & (ripple > _LEAST_RIPPLE)
        & (formant_variance > _LEAST_FORMANT_CHANGE_DB**2)
        & (is_broken | (ripple < _MOST_RIPPLE_IF_UNBROKEN))
    )
    return [(start * _HOP / _RATE, end * _HOP / _RATE) for start, end in runs(is_speech)]


def _fine_structure(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `spectra` [frames, bins] hold beyond their envelope, and how large that is beside it."""
    padded = np.pad(spectra, [(0, 0), (_SMOOTHING_BINS, _SMOOTHING_BINS)], mode="symmetric")
    envelope = sliding_window_view(padded, 2 * _SMOOTHING_BINS + 1, axis=1).mean(axis=2)
    fine = spectra - envelope
    return fine, np.linalg.norm(fine, axis=1) / np.linalg.norm(envelope, axis=1)


def _held(harmonics: np.ndarray) -> np.ndarray:
    """Each frame's likeness to one a little before or after it. A note lasts on one side."""
    unit = harmonics / (np.linalg.norm(harmonics, axis=1, keepdims=True) + 1e-12)
    padded = np.pad(unit, [(_HOLD_FRAMES, _HOLD_FRAMES), (0, 0)])
    likeness = (padded[_HOLD_FRAMES:] * padded[:-_HOLD_FRAMES]).sum(axis=1)
    return np.maximum(likeness[_HOLD_FRAMES:], likeness[:-_HOLD_FRAMES])
