"""What the data loader reads for an utterance: its audio, unless states are cached for it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.data.audio import AudioError, load_row
from deepspeech_tf.data.utterance import Utterance

# 78 minutes at 16 kHz.
_MOST_KEPT_BYTES = 300_000_000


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


class KeptClips:
    """Reads each clip once, and keeps it in memory."""

    def __init__(self, clips: Clips) -> None:
        self.empty, self.samples_per_item = clips.empty, clips.samples_per_item
        # A clip can be a view, which would keep other channels or more of its recording.
        self._read = functools.cache(lambda utterance: clips.read(utterance).copy())

    def read(self, utterance: Utterance) -> np.ndarray:
        return self._read(utterance)


def kept_if_few(audio: AudioClips, utterances: Sequence[Utterance]) -> Clips:
    """A small corpus takes many epochs, on a machine whose cores are needed for the model."""
    samples = sum(row.duration or 0 for row in utterances) * audio.encoder.audio_sample_rate
    return KeptClips(audio) if samples * audio.empty.itemsize <= _MOST_KEPT_BYTES else audio
