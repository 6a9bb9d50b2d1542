"""What a model is given for an utterance: its audio, or the states of a frozen encoder."""

from typing import Protocol

import numpy as np

from deepspeech_tf.data.audio import AudioError, load_row, resample
from deepspeech_tf.data.plan import SPEED_UNITS
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.loading.augmentation import Augmenter
from deepspeech_tf.model.encoder_config import EncoderConfig


class EncoderInputs(Protocol):
    """An input is an array whose first axis is time."""

    empty: np.ndarray
    """An input of no length, in the type and shape of any other."""

    def read(self, utterance: Utterance) -> np.ndarray:
        """Raises AudioError."""

    def samples(self, length: int) -> int:
        """How much audio an input of this length stands for."""

    def at_speed(self, inputs: np.ndarray, speed: float) -> np.ndarray: ...

    def augmented(
        self, inputs: np.ndarray, augmenter: Augmenter, step: int, position: int
    ) -> tuple[np.ndarray, ...]:
        """The changed input, and then its masks."""


class AudioInputs:
    """If it `keeps` them, each clip is read once and stays in memory."""

    empty = np.zeros(0, np.float32)

    def __init__(self, encoder: EncoderConfig, *, keeps: bool = False) -> None:
        self._encoder, self._keeps = encoder, keeps
        self._kept: dict[Utterance, np.ndarray] = {}

    def read(self, utterance: Utterance) -> np.ndarray:
        if utterance in self._kept:
            return self._kept[utterance]
        rate = self._encoder.audio_sample_rate
        audio = load_row(utterance, rate)
        if len(audio) < round((utterance.duration or 0) * rate) - self._encoder.mask_grid.samples:
            raise AudioError(utterance.audio, "has become shorter", "restore it")
        if self._keeps:  # A view would keep other channels, or more of the recording.
            self._kept[utterance] = audio.copy()
        return audio

    def samples(self, length: int) -> int:
        return length

    def at_speed(self, inputs: np.ndarray, speed: float) -> np.ndarray:
        return resample(inputs, 100 * round(speed * SPEED_UNITS), 100 * SPEED_UNITS)

    def augmented(
        self, inputs: np.ndarray, augmenter: Augmenter, step: int, position: int
    ) -> tuple[np.ndarray, ...]:
        return augmenter(inputs, step, position)
