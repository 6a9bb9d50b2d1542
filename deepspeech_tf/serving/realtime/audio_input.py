"""From the bytes that a client appends to samples at the model's rate."""

import functools
import io
from dataclasses import dataclass

import numpy as np
import soundfile

from deepspeech_tf.data.audio import Resampler
from deepspeech_tf.inference.samples import checked_samples

PCM = "audio/pcm"
USUAL_RATES = {PCM: 24000, "audio/pcmu": 8000, "audio/pcma": 8000}
_G711_SUBTYPES = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}


@dataclass(frozen=True)
class AudioFormat:
    type: str = PCM
    rate: int = USUAL_RATES[PCM]

    @property
    def bytes_per_second(self) -> int:
        return self.rate * (2 if self.type == PCM else 1)


class AudioInput:
    """The bytes may be cut anywhere, even inside a sample."""

    def __init__(self, audio_format: AudioFormat, model_rate: int) -> None:
        self._type = audio_format.type
        self._resampler = Resampler(audio_format.rate, model_rate)
        self._odd_byte = b""

    def feed(self, data: bytes) -> np.ndarray:
        if self._type != PCM:
            return self._resampler.feed(_g711_table(self._type)[np.frombuffer(data, np.uint8)])
        data = self._odd_byte + data
        whole = len(data) // 2
        self._odd_byte = data[2 * whole :]
        return self._resampler.feed(checked_samples(np.frombuffer(data, "<i2", whole)))

    def finish(self) -> np.ndarray:
        return self._resampler.finish()


@functools.cache
def _g711_table(format_type: str) -> np.ndarray:
    """The sample that each byte stands for."""
    raw = {"format": "RAW", "subtype": _G711_SUBTYPES[format_type], "channels": 1}
    return soundfile.read(io.BytesIO(bytes(range(256))), dtype="float32", samplerate=8000, **raw)[0]
