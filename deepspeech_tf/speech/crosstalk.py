"""Where each microphone of a recording holds only what the others hear better."""

import math
from collections.abc import Iterable

import numpy as np

from deepspeech_tf.speech.activity import around, runs, step_samples
from deepspeech_tf.speech.level import band_powers, decibels

_STEPS_PER_FRAME, _REACH_FRAMES = 5, 2
_ABOVE_FLOOR_DB = 10
# Microphones that favour their owners by less than this, together, cannot show that both speak.
_WELL_APART_DB = 12
_LEAST_APART_DB = 4
_SHORTEST_TURN_FRAMES = 4


def channel_levels(blocks: Iterable[np.ndarray], rate: int) -> np.ndarray:
    """[channels, frames] in decibels, of blocks [samples, channels]."""
    size, rest, powers = _STEPS_PER_FRAME * step_samples(rate), None, []
    for block in blocks:
        audio = block if rest is None else np.concatenate([rest, block])
        whole, rest = np.split(audio, [len(audio) // size * size])
        if len(whole):
            # The lower bands hold most of a voice, and little of the hiss.
            steps = np.array([band_powers(each, rate)[1:3].sum(axis=0) for each in whole.T])
            powers.append(steps.reshape(len(steps), -1, _STEPS_PER_FRAME).mean(axis=2))
    if not powers:
        return np.zeros((0 if rest is None else rest.shape[1], 0))
    smoothed = [around(each, _REACH_FRAMES).mean(axis=-1) for each in np.hstack(powers)]
    return decibels(np.array(smoothed))


def crosstalk(levels: np.ndarray, channel: int, rate: int) -> list[tuple[float, float]]:
    """The spans, in seconds, in which the owner of `channel` is silent and another speaks."""
    if not levels.size:
        return []
    is_loud = levels > np.percentile(levels, 5, axis=1, keepdims=True) + _ABOVE_FLOOR_DB
    is_others = np.zeros(levels.shape[1], bool)
    for other in set(range(len(levels))) - {channel}:
        if (speaks := is_loud[channel] | is_loud[other]).any():
            lead = levels[other] - levels[channel]
            limit = _limit(lead[speaks], wins_ties=other < channel)
            is_others |= is_loud[other] & (lead > limit)
    is_own = is_loud[channel] & ~is_others
    for mask in (is_own, is_others):
        for start, end in runs(mask):
            mask[start:end] = end - start >= _SHORTEST_TURN_FRAMES
    if not is_others.any():
        return []
    # A frame that is nobody's goes with the nearest that is somebody's.
    decided = np.flatnonzero(is_own | is_others)
    nearest = np.interp(np.arange(len(is_own)), decided, is_others[decided]) > 0.5
    seconds = _STEPS_PER_FRAME * step_samples(rate) / rate
    return [(a * seconds, b * seconds if b < len(nearest) else math.inf) for a, b in runs(nearest)]


def _limit(lead: np.ndarray, *, wins_ties: bool) -> float:
    """By how many decibels another channel must lead for its owner to be the only one speaking.

    Its lead has one value while its owner speaks, and one while ours does. Gains shift both alike.
    """
    low, high = np.percentile(lead, [1, 99])
    if high - low < _LEAST_APART_DB:  # There is one speaker, or one microphone.
        return -_LEAST_APART_DB / 2 if wins_ties else _LEAST_APART_DB / 2
    if low > 0 or high < 0:
        low, high = (-high, high) if low > 0 else (low, -low)
    return (low + high) / 2 + (high - low > _WELL_APART_DB) * (high - low) / 6
