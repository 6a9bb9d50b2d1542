"""Gain, noise and SpecAugment, drawn from (seed, step, position)."""

import dataclasses
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deepspeech_tf.data.audio import AudioError, AudioTooLong, load_audio
from deepspeech_tf.data.measuring import Clip, measure_all
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.settings import Needs, Settings, setting
from deepspeech_tf.storage.cache import Cache

log = logging.getLogger(__name__)


_READS_AUDIO = Needs("--tune_encoder, if there is a --pretrained", lambda c: not c.caches_states)


class NoiseFolder:
    def __init__(self, folder: str, rate: int, cache: Cache | None = None) -> None:
        self._rate = rate
        self._files: list[tuple[Path, int]] = []
        paths = [path for path in sorted(Path(folder).rglob("*")) if path.is_file()]
        rows = [Utterance(os.path.abspath(path), "", folder, 0) for path in paths]
        for index, clip in measure_all(rows, cache, f"{folder}/noise"):
            if isinstance(clip, Clip | AudioTooLong):
                self._files.append((paths[index], round(clip.seconds * rate)))
        if not self._files:
            raise UserError(f"--noise_dir={folder} holds no audio: give a folder of recordings.")
        log.info("Noise: %d of the %d files in %s are audio.", len(self._files), len(paths), folder)

    def draw(self, samples: int, random: np.random.Generator) -> np.ndarray:
        """So many samples from one recording, repeated if it is too short."""
        path, available = self._files[random.integers(len(self._files))]
        taken = min(samples, available)
        start = random.integers(available - taken + 1)
        try:
            noise = load_audio(path, self._rate, start / self._rate, taken / self._rate)
        except AudioError as error:
            log.warning("No noise is added: %s", error)
            noise = np.zeros(1, np.float32)
        return np.resize(noise, samples)


@dataclass(frozen=True, kw_only=True)
class AugmentationConfig(Settings):
    """Augmentation."""

    speed_perturbation: float = setting(
        0.1, "Play each clip up to this share faster or slower.", at_least=0, at_most=0.5
    )
    gain_db: float = setting(
        0.0,
        "Change each clip's level by up to this many decibels.",
        at_least=0,
        at_most=60,
        needs=_READS_AUDIO,
    )
    noise_dir: str | None = setting(
        None, "Folder of noise recordings to mix in.", is_path=True, needs=_READS_AUDIO
    )
    noise_probability: float = setting(
        0.5,
        "Share of clips that get noise.",
        above=0,
        at_most=1,
        needs=Needs("--noise_dir", lambda c: c.noise_dir),
    )
    noise_snr_db: tuple[float, ...] = setting(
        (5.0, 25.0),
        "Lowest and highest signal-to-noise ratio, in decibels.",
        at_least=-40,
        at_most=100,
        needs=Needs("--noise_dir", lambda c: c.noise_dir),
    )
    frequency_masks: int = setting(
        2, "SpecAugment: masked bands per clip.", at_least=0, at_most=100
    )
    frequency_mask_share: float = setting(
        0.15,
        "Widest band, as a share of the features.",
        above=0,
        at_most=1,
        needs=Needs("--frequency_masks", lambda c: c.frequency_masks),
    )
    time_masks_per_second: float = setting(
        1.0, "SpecAugment: masked spans per second of audio.", at_least=0, at_most=100
    )
    time_mask_ms: int = setting(
        100,
        "Longest span in milliseconds; never more than a fifth of the clip.",
        at_least=1,
        needs=Needs("--time_masks_per_second", lambda c: c.time_masks_per_second),
    )
    consistency_weight: float = setting(
        0.0,
        "CR-CTC: run each clip twice, with other masks and dropout, and add this times the "
        "divergence of the two outputs to the loss. It doubles a step's time and memory; 0 is off.",
        at_least=0,
        needs=Needs(
            "SpecAugment or --dropout_rate",
            lambda c: c.frequency_masks or c.time_masks_per_second or c.dropout_rate,
        ),
    )

    def _check(self) -> None:
        if len(self.noise_snr_db) != 2 or self.noise_snr_db[0] > self.noise_snr_db[1]:
            raise UserError("--noise_snr_db takes a lowest and a highest ratio, as in 5,25.")


@dataclasses.dataclass(frozen=True)
class Augmenter:
    config: AugmentationConfig
    encoder: EncoderConfig
    seed: int
    noise: NoiseFolder | None = None

    @property
    def views(self) -> int:
        return 2 if self.config.consistency_weight else 1

    def generator(self, step: int, position: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, step, position])

    def __call__(self, clip: np.ndarray, step: int, position: int) -> tuple[np.ndarray, ...]:
        """The changed audio, and then its masks."""
        config, random = self.config, self.generator(step, position)
        if self.noise is not None and random.random() < config.noise_probability:
            clip = _mix(
                clip,
                self.noise.draw(len(clip), random),
                random.uniform(config.noise_snr_db[0], config.noise_snr_db[1]),
            )
        if config.gain_db:
            gain = 10 ** (random.uniform(-config.gain_db, config.gain_db) / 20)
            clip = np.clip(clip * np.float32(gain), -1, 1)
        return clip, *self.masks(len(clip), random)

    def masks(self, samples: int, random: np.random.Generator) -> list[np.ndarray]:
        """A time mask and a frequency mask for each view of so much audio."""
        config, grid, rate = self.config, self.encoder.mask_grid, self.encoder.audio_sample_rate
        steps = -(-samples // grid.samples)
        longest = min(-(-config.time_mask_ms // grid.milliseconds), steps // 5)
        widest = round(config.frequency_mask_share * grid.channels)
        masks = []
        for _ in range(self.views):
            spans = int(config.time_masks_per_second * samples / rate + random.random())
            masks.append(_with_gaps(steps, spans, longest, random))
            masks.append(_with_gaps(grid.channels, config.frequency_masks, widest, random))
        return masks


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
