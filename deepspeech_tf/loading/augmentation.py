"""Speed, as the plan says; and gain, noise and SpecAugment, drawn from (seed, step, position)."""

import dataclasses

import numpy as np

from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.config.recipe import AugmentationConfig
from deepspeech_tf.data.audio import resample
from deepspeech_tf.data.plan import SPEED_UNITS
from deepspeech_tf.loading.noise import NoiseFolder


def change_speed(clip: np.ndarray, speed: float) -> np.ndarray:
    """Samples played at `speed`; or states [frames, size] with some frames dropped or doubled."""
    if speed == 1:
        return clip
    if clip.ndim == 2:
        return clip[np.arange(0, len(clip) - 1e-6, speed).astype(int)]
    return resample(clip, 100 * round(speed * SPEED_UNITS), 100 * SPEED_UNITS)


@dataclasses.dataclass(frozen=True)
class Augmenter:
    config: AugmentationConfig
    encoder: EncoderConfig
    seed: int
    noise: NoiseFolder | None = None

    @property
    def views(self) -> int:
        return 2 if self.config.consistency_weight else 1

    def __call__(
        self, clip: np.ndarray, step: int, position: int, samples_per_item: int = 1
    ) -> tuple[np.ndarray, ...]:
        """The changed clip, and a time mask and a frequency mask for each view of it."""
        config, grid = self.config, self.encoder.mask_grid
        random = np.random.default_rng([self.seed, step, position])
        if self.noise is not None and random.random() < config.noise_probability:
            clip = _mix(
                clip,
                self.noise.draw(len(clip), random),
                random.uniform(config.noise_snr_db[0], config.noise_snr_db[1]),
            )
        if config.gain_db:
            gain = 10 ** (random.uniform(-config.gain_db, config.gain_db) / 20)
            clip = np.clip(clip * np.float32(gain), -1, 1)

        samples, rate = len(clip) * samples_per_item, self.encoder.audio_sample_rate
        steps = -(-samples // grid.samples)
        longest = min(-(-config.time_mask_ms // grid.milliseconds), steps // 5)
        widest = round(config.frequency_mask_share * grid.channels)
        masks = []
        for _ in range(self.views):
            spans = int(config.time_masks_per_second * samples / rate + random.random())
            masks.append(_with_gaps(steps, spans, longest, random))
            masks.append(_with_gaps(grid.channels, config.frequency_masks, widest, random))
        return clip, *masks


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
