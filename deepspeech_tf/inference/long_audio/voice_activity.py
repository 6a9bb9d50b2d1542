"""Voice activity detection: telling sound from pauses and silence, by level alone."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

STEPS_PER_SECOND = 100

ZEROS_DB = -105.0
DITHER_DB = -90.0  # The last bit of 16-bit audio flickering.
_FAINT_DB = -30.0
STEADY_RANGE_DB = 6.0
_PAUSE_ABOVE_FLOOR_DB = 15.0
_PAUSE_BELOW_PEAK_DB = 10.0
_FLOOR_REACH_STEPS, _PEAK_REACH_STEPS = 50, 200
_CLICK_STEPS = 3  # A sound this brief does not end a pause.


@dataclass(frozen=True)
class Pause:
    """Steps `start` to `end` hold no speech.

    Those from `dead_start` to `dead_end` hold digital silence; without any, the two are
    `end` and `start`, so that they limit nothing.
    """

    start: int
    end: int
    dead_start: int
    dead_end: int

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / STEPS_PER_SECOND

    @property
    def dead_seconds(self) -> float:
        return max(self.dead_end - self.dead_start, 0) / STEPS_PER_SECOND


def step_samples(sample_rate: int) -> int:
    return sample_rate // STEPS_PER_SECOND


def is_silent(samples: np.ndarray, sample_rate: int) -> bool:
    """Whether `samples` hold only digital silence and faint, steady noise.

    A model that removes the mean gets such noise at the level of speech, and finds words in it.
    """
    power = treble_power(samples, sample_rate)
    live = power[decibels(power) > ZEROS_DB]
    if not len(live):
        return True
    level = decibels(around(live, 4).mean(axis=1))
    is_steady = level.max() - np.percentile(level, 10) < STEADY_RANGE_DB
    return bool(is_steady and decibels(samples.var() * len(power) / len(live)) < _FAINT_DB)


def find_pauses(samples: np.ndarray, sample_rate: int) -> list[Pause]:
    """Every run of steps near the noise floor around it, however short, in order."""
    power = treble_power(samples, sample_rate)
    level, peak = _level_and_peak(power)
    # In a very quiet recording, real sound may lie below the level of digital silence.
    dead = decibels(power) < np.clip(peak - 50, ZEROS_DB, DITHER_DB)
    # Digital silence says nothing about the room, and neither do the steps that fade into it.
    room = np.where(around(dead, 2).any(axis=1), peak, level)
    floor = around(room, _FLOOR_REACH_STEPS).min(axis=1)
    # A distant voice is only a little above the floor, and a steady sound has no pauses.
    margin = np.minimum(_PAUSE_ABOVE_FLOOR_DB, (peak - floor - STEADY_RANGE_DB) / 2)
    # A nasal or a low vowel has little treble, so a pause must be quiet over the whole band too.
    full_level, full_peak = _level_and_peak(whole_band_power(samples, sample_rate))
    quiet = dead | ((level < floor + margin) & (full_level < full_peak - _PAUSE_BELOW_PEAK_DB))
    pauses = []
    for start, end in runs(quiet):
        inside = start + np.flatnonzero(dead[start:end])
        dead_span = (int(inside[0]), int(inside[-1]) + 1) if len(inside) else (end, start)
        pauses.append(Pause(start, end, *dead_span))
    return pauses


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The start and end of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _steps(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    step = min(step_samples(sample_rate), max(len(samples), 1))
    return samples[: len(samples) // step * step].reshape(-1, step)


def treble_power(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Power of each step. Differencing removes offset, hum and rumble, and lifts fricatives."""
    steps = _steps(samples, sample_rate)
    differences = np.diff(steps, axis=1)
    return np.einsum("ij,ij->i", differences, differences) / steps.shape[1]


def whole_band_power(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    return _steps(samples, sample_rate).var(axis=1)


def _level_and_peak(power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The running median of `power` in decibels, and its highest value nearby."""
    level = decibels(np.sort(around(power, _CLICK_STEPS))[:, _CLICK_STEPS])
    return level, around(level, _PEAK_REACH_STEPS).max(axis=1)


def around(values: np.ndarray, reach: int) -> np.ndarray:
    """Each value with its neighbours: [len(values), 2 * reach + 1]."""
    return sliding_window_view(np.pad(values, reach, mode="symmetric"), 2 * reach + 1)


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-14)
