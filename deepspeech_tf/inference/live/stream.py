"""Transcribing audio while it arrives."""

from dataclasses import dataclass

import numpy as np

from deepspeech_tf.data.audio import Resampler
from deepspeech_tf.decoding.transcript import Transcript
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.live.emission_stream import EmissionStream
from deepspeech_tf.inference.long_audio.joining import joined
from deepspeech_tf.inference.samples import checked_samples
from deepspeech_tf.inference.transcriber import Transcriber


@dataclass(frozen=True)
class StreamUpdate:
    """`final` holds the words that this chunk settled. They are given once and never change.

    `partial` is a greedy guess at the words since then, which the next update replaces.
    """

    final: Transcript
    partial: str


class Stream:
    """One live recording, for one thread. `Recognizer.stream` makes it."""

    def __init__(self, transcriber: Transcriber, sample_rate: int) -> None:
        self._transcriber = transcriber
        self._emissions = EmissionStream(transcriber)
        self._resampler = Resampler(sample_rate, transcriber.sample_rate)
        self._settled: list[Transcript] = []
        self._finished = False

    def feed(self, samples: np.ndarray) -> StreamUpdate:
        """Take the next chunk, of any size: mono floats from -1 to 1, or int16."""
        if self._finished:
            raise UserError("This stream is finished: start another with Recognizer.stream().")
        spans = self._emissions.feed(self._resampler.feed(checked_samples(samples)))
        final = [self._transcriber.decode(span) for span in spans]
        self._settled += final
        return StreamUpdate(joined(final), self._emissions.open_text())

    def finish(self) -> Transcript:
        """End the stream, and give the transcript of all of it."""
        if not self._finished:
            self._finished = True
            spans = self._emissions.feed(self._resampler.finish()) + self._emissions.finish()
            self._settled += map(self._transcriber.decode, spans)
        return joined(self._settled)
