"""Random stretches of the recordings in a noise folder, read by seeking."""

import logging
import os
from pathlib import Path

import numpy as np

from deepspeech_tf.data.audio import AudioError, load_audio, stream_audio
from deepspeech_tf.data.duration_cache import DurationCache
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)


class NoiseFolder:
    def __init__(self, folder: str, rate: int, cache: DurationCache) -> None:
        self._rate = rate
        self._files: list[tuple[Path, int]] = []
        paths = [path for path in sorted(Path(folder).rglob("*")) if path.is_file()]
        for path in paths:
            key = cache.key(Utterance(os.path.abspath(path), "", folder, 0)) or 0
            if (seconds := cache.get(key)) is None:
                try:
                    seconds = sum(map(len, stream_audio(path, rate))) / rate
                except AudioError:
                    continue
                cache.put(key, seconds)
            self._files.append((path, round(seconds * rate)))
        cache.save()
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
