"""Speed, gain, noise and SpecAugment, drawn from (seed, step, position in the batch) alone."""

import numpy as np

from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.data.audio import resample
from deepspeech_tf.training.noise import NoiseFolder

# Speeds are whole hundredths: a simple ratio of rates resamples several times faster.
_SPEED_UNITS = 100


class Augmenter:
    def __init__(self, config: TrainConfig) -> None:
        self._config = config
        self._noise = None
        if config.noise_dir:
            self._noise = NoiseFolder(config.noise_dir, config.audio_sample_rate)

    def __call__(
        self, clip: np.ndarray, shortest: int, step: int, position: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The changed clip, never under `shortest` samples, and its time and frequency masks."""
        config = self._config
        random = np.random.default_rng([config.random_seed, step, position])
        clip = self._change_speed(clip, shortest, random)
        if self._noise is not None and random.random() < config.noise_probability:
            clip = _mix(
                clip,
                self._noise.draw(len(clip), random),
                random.uniform(config.noise_snr_db[0], config.noise_snr_db[1]),
            )
        if config.gain_db:
            gain = 10 ** (random.uniform(-config.gain_db, config.gain_db) / 20)
            clip = np.clip(clip * np.float32(gain), -1, 1)

        windows = -(-len(clip) // config.hop_samples)
        spans = int(
            config.time_masks_per_second * len(clip) / config.audio_sample_rate + random.random()
        )
        longest = min(-(-config.time_mask_ms // config.feature_win_step), windows // 5)
        widest = round(config.frequency_mask_share * config.feature_size)
        kept_times = _with_gaps(windows, spans, longest, random)
        return (
            clip,
            kept_times,
            _with_gaps(config.feature_size, config.frequency_masks, widest, random),
        )

    def _change_speed(
        self, clip: np.ndarray, shortest: int, random: np.random.Generator
    ) -> np.ndarray:
        reach = int(np.ceil(self._config.speed_perturbation * _SPEED_UNITS - 1e-9))
        speed = _SPEED_UNITS + int(random.integers(-reach, reach + 1))
        if speed == _SPEED_UNITS:
            return clip
        changed = resample(clip, speed * _SPEED_UNITS, _SPEED_UNITS * _SPEED_UNITS)
        return changed if len(changed) >= min(shortest, len(clip)) else clip


def _mix(clip: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    noise_power = np.mean(np.square(noise))
    if not noise_power:
        return clip
    level = np.sqrt(np.mean(np.square(clip)) / noise_power / 10 ** (snr_db / 10))
    mixed: np.ndarray = clip + np.float32(level) * noise
    return mixed


def _with_gaps(size: int, count: int, widest: int, random: np.random.Generator) -> np.ndarray:
    kept = np.ones(size, np.float32)
    for width_draw, start_draw in random.random((count, 2)).tolist():
        width = int(width_draw * (widest + 1))
        start = int(start_draw * (size - width + 1))
        kept[start : start + width] = 0
    return kept
