"""Voice activity detection that cannot look ahead."""

import numpy as np

from deepspeech_tf.inference.long_audio.voice_activity import (
    DITHER_DB,
    STEADY_RANGE_DB,
    ZEROS_DB,
    decibels,
    treble_power,
    whole_band_power,
)

# The first sound of a recording stands out only once something quieter has followed it.
HINDSIGHT_STEPS = 100
# A peak that is kept for longer hides a quiet voice that answers a loud one.
_FLOOR_STEPS, _PEAK_STEPS = 150, 200
_MEDIAN_STEPS = 7  # A sound of less than half of these is a click.
_MARGIN_DB, _LEAST_MARGINS_DB = 15.0, (6.0, 11.0)
_VOWEL_RANGE_DB, _LOUD_RANGE_DB = 20.0, 12.0


class SpeechGate:
    """Tells speech from the noise floor of the last moments, in steps of 10 ms."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        # Both are [2, steps] in decibels: the treble, and the whole band.
        self._raw = np.full((2, _MEDIAN_STEPS - 1), -np.inf)
        self._levels = np.zeros((2, 0))
        self._dead = self._is_room = np.zeros(0, bool)

    def classify(self, samples: np.ndarray, strictness: float) -> tuple[np.ndarray, np.ndarray]:
        """Take whole steps. Of the latest steps, which hold speech and which digital silence.

        `strictness` multiplies the margin by which speech must exceed the floor.
        """
        self._remember(samples)
        dead = self._dead[-HINDSIGHT_STEPS:]
        room = self._levels[:, -len(self._is_room) :][:, self._is_room]
        if not room.size:
            return np.zeros_like(dead), dead
        floors, peaks = room.min(axis=1), self._levels.max(axis=1)
        # A distant voice is only a little above the floor.
        margins = ((peaks - floors - STEADY_RANGE_DB) / 2).clip(_LEAST_MARGINS_DB, _MARGIN_DB)
        limits = floors + strictness * margins
        # The whole band finds the vowels under hiss, but faint rumble comes and goes in it.
        limits[1] = max(limits[1], peaks[1] - _VOWEL_RANGE_DB)
        levels = self._levels[:, -HINDSIGHT_STEPS:]
        is_loud = (levels > limits[:, None]).any(axis=0)
        if is_loud.any() and room.shape[1] < HINDSIGHT_STEPS:
            # All the sound so far may be speech, and then the floor is only its quietest moment.
            is_loud |= levels[1] > peaks[1] - _LOUD_RANGE_DB
        return is_loud & ~dead, dead

    def _remember(self, samples: np.ndarray) -> None:
        powers = [treble_power(samples, self._rate), whole_band_power(samples, self._rate)]
        new = decibels(np.array(powers))
        raw = np.concatenate([self._raw, new], axis=1)
        self._raw = raw[:, 1 - _MEDIAN_STEPS :]
        windows = np.sort(raw[:, np.arange(new.shape[1])[:, None] + np.arange(_MEDIAN_STEPS)])
        levels = windows[..., _MEDIAN_STEPS // 2]
        self._levels = np.concatenate([self._levels, levels], axis=1)[:, -_PEAK_STEPS:]
        # In a very quiet recording, real sound may lie below the level of digital silence.
        dead_limit = min(max(self._levels[0].max() - 50, ZEROS_DB), DITHER_DB)
        self._dead = np.append(self._dead, new[0] < dead_limit)[-HINDSIGHT_STEPS:]
        # Digital silence says nothing about the room, and neither do the steps that fade into it.
        self._is_room = np.append(self._is_room, windows[0, :, 0] >= dead_limit)[-_FLOOR_STEPS:]
