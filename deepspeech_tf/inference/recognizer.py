"""The Python interface to an export."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, cast

import numpy as np

from deepspeech_tf.data.audio import resample, stream_audio
from deepspeech_tf.data.audio.opening import AudioOrFile
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.decoding.words import Transcript
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.live.stream import Stream
from deepspeech_tf.inference.samples import checked_rate, checked_samples
from deepspeech_tf.inference.settings import ExportedModelConfig
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.speech.turns import PauseRule

Audio = str | Path | IO[bytes] | np.ndarray
_PAUSE_SECONDS = 1.0


class Recognizer:
    """Turns speech into text with the newest version in `export_dir`. Threads may share one.

    Audio is a path, an open binary file, or mono samples: floats from -1 to 1, or int16.
    `sample_rate` is the rate of such samples, if it is not the model's; files carry their own.
    `device` is "cpu", "gpu", "gpu:N" or "auto", which is the first GPU if there is one.
    `speech_detector` is "pyannote" or "level", if not the one that the export stores.
    """

    def __init__(
        self,
        export_dir: str | Path,
        decoder: DecoderConfig | None = None,
        *,
        device: str = "auto",
        speech_detector: str | None = None,
    ) -> None:
        config = ExportedModelConfig(
            export_dir=os.fspath(export_dir) or ".", device=device, speech_detector=speech_detector
        )
        self._transcriber = Transcriber(config, decoder, owns_process=False)

    @property
    def sample_rate(self) -> int:
        """The model's rate in Hz."""
        return self._transcriber.sample_rate

    def transcribe(
        self, audio: Audio, *, sample_rate: int | None = None, n_best: int = 1
    ) -> Transcript:
        """Transcribe a recording of any length. `n_best` above 1 fills `alternatives`."""
        return next(self.transcribe_many([audio], sample_rate=sample_rate, n_best=n_best))

    def transcribe_many(
        self, recordings: Iterable[Audio], *, sample_rate: int | None = None, n_best: int = 1
    ) -> Iterator[Transcript]:
        """Transcripts in order, made in batches. A bad recording raises when its turn comes."""
        if _is_file(recordings):
            raise UserError("transcribe_many takes a list of recordings: for one, use transcribe.")
        if n_best < 1:
            raise UserError(f"n_best={n_best} is out of range: it must be at least 1.")
        rate = checked_rate(sample_rate, self.sample_rate)
        segments = (self._transcriber.segments(self._blocks(audio, rate)) for audio in recordings)
        for result in self._transcriber.transcribe_each(segments, n_best):
            if isinstance(result, UserError):
                raise result
            yield result

    def stream(self, *, sample_rate: int | None = None) -> Stream:
        """Start a live transcript. Only a streaming model gives words before a pause."""
        rule = None if self._transcriber.spec.model.can_stream else PauseRule(_PAUSE_SECONDS)
        return Stream(self._transcriber, rule, checked_rate(sample_rate, self.sample_rate))

    def _blocks(self, audio: Audio, rate: int) -> Iterator[np.ndarray]:
        if _is_file(audio):
            yield from stream_audio(cast(AudioOrFile, audio), self.sample_rate)
        else:
            # A copy, as the caller may refill its array before the batch runs.
            yield resample(checked_samples(np.asarray(audio)).copy(), rate, self.sample_rate)


def _is_file(audio: object) -> bool:
    return isinstance(audio, str | os.PathLike) or hasattr(audio, "read")
