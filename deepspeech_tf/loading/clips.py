"""What the data loader reads for an utterance: its audio, unless states are cached for it."""

import dataclasses
from typing import Protocol

import numpy as np

from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.data.audio import AudioError, load_row
from deepspeech_tf.data.utterance import Utterance


class Clips(Protocol):
    @property
    def empty(self) -> np.ndarray:
        """A clip of no items, in the type and shape of any other."""

    @property
    def samples_per_item(self) -> int: ...

    def read(self, utterance: Utterance) -> np.ndarray:
        """[items, ...]. Raises AudioError."""


@dataclasses.dataclass(frozen=True)
class AudioClips:
    encoder: EncoderConfig

    empty = np.zeros(0, np.float32)
    samples_per_item = 1

    def read(self, utterance: Utterance) -> np.ndarray:
        rate = self.encoder.audio_sample_rate
        clip = load_row(utterance, rate)
        if len(clip) < round((utterance.duration or 0) * rate) - self.encoder.mask_grid.samples:
            raise AudioError(utterance.audio, "has become shorter", "restore it")
        return clip
