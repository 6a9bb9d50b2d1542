"""Telling sound from pauses and silence, by level alone."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

STEPS_PER_SECOND = 100

_DIGITAL_SILENCE_DB = -90.0  # Zeros, or the last bit of 16-bit audio flickering.
_FAINT_DB = -30.0
_STEADY_RANGE_DB = 6.0
_PAUSE_ABOVE_FLOOR_DB = 10.0
_FLOOR_REACH_STEPS = 100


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


def step_samples(sample_rate: int) -> int:
    return sample_rate // STEPS_PER_SECOND


def is_silent(samples: np.ndarray, sample_rate: int) -> bool:
    """Whether `samples` hold only digital silence and faint, steady noise.

    A model that removes the mean hears such noise at the level of speech, and finds words in it.
    """
    power = _power(samples, sample_rate)
    live = power[_decibels(power) > _DIGITAL_SILENCE_DB - 15]
    if not len(live):
        return True
    level = _decibels(_around(live, 4).mean(axis=1))
    is_steady = level.max() - np.percentile(level, 10) < _STEADY_RANGE_DB
    return bool(is_steady and _decibels(samples.var() * len(power) / len(live)) < _FAINT_DB)


def find_pauses(samples: np.ndarray, sample_rate: int) -> list[Pause]:
    """Every run of steps near the noise floor around it, however short, in order."""
    power = _power(samples, sample_rate)
    level = _decibels(_around(power, 1).mean(axis=1))
    peak = level.max()
    dead = _decibels(power) < min(_DIGITAL_SILENCE_DB, max(peak - 50, _DIGITAL_SILENCE_DB - 20))
    # Digital silence says nothing about the room, and neither do the steps that fade into it.
    room = np.where(_around(dead, 2).any(axis=1), peak, level)
    floor = _around(room, _FLOOR_REACH_STEPS).min(axis=1)
    # In heavy noise speech is only a little above the floor, and a steady sound has no pauses.
    margin = np.minimum(_PAUSE_ABOVE_FLOOR_DB, (peak - floor - _STEADY_RANGE_DB) / 2)
    quiet = dead | (level < floor + margin)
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


def _power(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Power of each step. Differencing removes offset, hum and rumble, and lifts fricatives."""
    step = min(step_samples(sample_rate), max(len(samples), 1))
    steps = np.diff(samples[: len(samples) // step * step].reshape(-1, step), axis=1)
    return np.einsum("ij,ij->i", steps, steps) / step


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    """Each value with its neighbours: [len(values), 2 * reach + 1]."""
    return sliding_window_view(np.pad(values, reach, mode="symmetric"), 2 * reach + 1)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-14)
