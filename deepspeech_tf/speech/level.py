"""The level detector: how far the sound rises above the noise floor, in a few bands.

It needs no model and no look-ahead. It cannot tell speech from other sounds, or one voice from
another, so it calls silence only what surely is.
"""

import functools
from typing import NamedTuple

import numpy as np

from deepspeech_tf.speech.activity import (
    NO_ACTIVITY,
    Activity,
    Sound,
    around,
    dilated,
    step_samples,
)

# In bins of 100 Hz. Hum lies below them all, and under hiss the vowels stand out in the first.
_BAND_STARTS = (2, 9, 20, 40)
_ZEROS_DB, _DITHER_DB = -105.0, -90.0  # Dither is the last bit of 16-bit audio flickering.
_FAINT_DB = -30.0
_STEADY_DB = 7.0  # Steady noise rises this far above its own floor.
_PAUSE_DB, _NEAR_PEAK_DB = 15.0, 10.0
_CLICK_STEPS = 3
_LEAKAGE = 1e-3  # What a band holds of a loud tone in another.
_BLOCK_STEPS, _REACH_BLOCKS = 10, 20


class Levels(NamedTuple):
    """For each step, in decibels: its rise above the floor, the highest nearby, and its power."""

    rise: np.ndarray
    peak: np.ndarray
    power: np.ndarray
    is_digital_silence: np.ndarray

    def is_loud(self, strictness: float = 1.0) -> np.ndarray:
        """A distant voice is only a little above the floor, and beside a near one a breath is."""
        margin = ((self.peak - _STEADY_DB) / 2).clip(_STEADY_DB, _PAUSE_DB)
        # Amid unbroken speech the floor is only its quietest moment, and says little.
        is_near_peak = self.power > _nearby(np.maximum, self.power) - _NEAR_PEAK_DB
        return self.rise > strictness * np.where(is_near_peak, _STEADY_DB, margin)

    @property
    def is_steady(self) -> np.ndarray:
        return self.rise <= _STEADY_DB


class LevelDetector:
    def activity(self, samples: np.ndarray, rate: int) -> Activity:
        return activity_of(band_powers(samples, rate))


def activity_of(powers: np.ndarray) -> Activity:
    """From `band_powers`."""
    if not powers.size:
        return NO_ACTIVITY
    levels = levels_of(powers)
    # A loud, steady sound may be a held note, or speech under heavy noise.
    is_faint = decibels(around(powers[0], _CLICK_STEPS).mean(axis=-1)) < _FAINT_DB
    kinds = {
        Sound.DIGITAL_SILENCE: levels.is_digital_silence,
        Sound.SILENCE: levels.is_steady & is_faint,
        Sound.PAUSE: ~levels.is_loud() & (levels.peak > _STEADY_DB),
    }
    sounds = np.select([*kinds.values()], [*kinds], Sound.SPEECH).astype(np.int8)
    return Activity(sounds, np.zeros(len(sounds), bool))


def band_powers(samples: np.ndarray, rate: int) -> np.ndarray:
    """[1 + bands, steps]: the power of each whole step, and then its power in each band."""
    size = step_samples(rate)
    steps = samples[: len(samples) // size * size].reshape(-1, size)
    steps = steps - steps.mean(axis=1, keepdims=True)
    window, bands = _filters(size)
    in_bands = np.abs(np.fft.rfft(steps * window)) ** 2 @ bands
    return np.vstack([(steps * steps).mean(axis=1), in_bands.T])


@functools.cache
def _filters(size: int) -> tuple[np.ndarray, np.ndarray]:
    """A window, and [bins, bands] weights that grow with frequency, so rumble rules no band."""
    bins = np.arange(size // 2 + 1)
    starts = [start for start in _BAND_STARTS if start < bins[-1]]
    is_in_band = np.digitize(bins, starts)[:, None] == np.arange(1, len(starts) + 1)
    weights = is_in_band * bins[:, None] / size
    return np.hanning(size).astype(np.float32), weights.astype(np.float32)


def levels_of(powers: np.ndarray) -> Levels:
    """From `band_powers`. The floor is the quietest moment within two seconds."""
    steps, power = powers.shape[1], decibels(powers[0])
    # In a very quiet recording, real sound may lie below the level of dither.
    is_dead = power < (_nearby(np.maximum, power) - 50).clip(_ZEROS_DB, _DITHER_DB)
    bands = np.maximum(powers[1:], _LEAKAGE * powers[0])
    levels = decibels(np.sort(around(bands, _CLICK_STEPS))[..., _CLICK_STEPS])
    # Digital silence says nothing about the room, and neither do the steps that fade into it.
    room = np.where(dilated(is_dead, _CLICK_STEPS, _CLICK_STEPS), np.inf, levels)
    smoothed = _blocks(room).mean(axis=-1).repeat(_BLOCK_STEPS, axis=-1)
    floors = _nearby(np.minimum, smoothed)[:, :steps]
    # A sound amid digital silence that has ended, and was too brief to have a floor, is loud.
    floors[np.isinf(floors) & dilated(is_dead, steps, 0)] = _ZEROS_DB
    rise = np.where(is_dead, 0, (levels - floors).max(axis=0).clip(min=0))
    return Levels(rise, _nearby(np.maximum, rise), power, is_dead)


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-14)


def _blocks(values: np.ndarray) -> np.ndarray:
    """[..., blocks, steps of a block]. The last block reaches back to be whole."""
    steps = values.shape[-1]
    starts = np.minimum(np.arange(0, steps, _BLOCK_STEPS), max(steps - _BLOCK_STEPS, 0))
    return values[..., starts[:, None] + np.arange(min(_BLOCK_STEPS, steps))]


def _nearby(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    steps = values.shape[-1]
    if steps <= _REACH_BLOCKS * _BLOCK_STEPS:  # As in live audio, which must be quick.
        return extreme.reduce(values, -1, keepdims=True).repeat(steps, axis=-1)
    of_blocks = extreme.reduce(around(extreme.reduce(_blocks(values), -1), _REACH_BLOCKS), -1)
    return of_blocks.repeat(_BLOCK_STEPS, axis=-1)[..., :steps]
