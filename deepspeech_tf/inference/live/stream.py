"""Transcribing audio while it arrives."""

from dataclasses import dataclass

import numpy as np

from deepspeech_tf.data.audio import Resampler
from deepspeech_tf.decoding.transcript import Transcript
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import Emissions
from deepspeech_tf.inference.long_audio.endpointing import EndpointedSpan, Endpointer
from deepspeech_tf.inference.long_audio.joining import joined
from deepspeech_tf.inference.long_audio.voice_activity import is_silent
from deepspeech_tf.inference.runtimes.shapes import rounded_stream_frames
from deepspeech_tf.inference.samples import checked_samples
from deepspeech_tf.inference.transcriber import Transcriber

_SECONDS_PER_CALL = 10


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
        if not transcriber.spec.model.can_stream:
            raise UserError(
                "This model reads ahead, so it cannot stream: train one with --nobidirectional "
                "--feature_normalization=causal, or transcribe whole recordings."
            )
        self._transcriber, self._model = transcriber, transcriber.spec.model
        self._resampler = Resampler(sample_rate, transcriber.sample_rate)
        self._state = self._unsent = self._open_audio = np.zeros(0, np.float32)
        self._samples_sent = 0
        self._endpointer = Endpointer(transcriber.spec)
        self._settled: list[Transcript] = []
        self._finished = False

    def feed(self, samples: np.ndarray) -> StreamUpdate:
        """Take the next chunk, of any size: mono floats from -1 to 1, or int16."""
        if self._finished:
            raise UserError("This stream is finished: start another with Recognizer.stream().")
        settled_before = len(self._settled)
        resampled = self._resampler.feed(checked_samples(samples))
        self._unsent = np.concatenate([self._unsent, resampled])
        while len(self._unsent) >= self._model.frame_samples:
            self._send(self._next_call_samples(), last=False)
        partial = self._endpointer.open_text()
        if partial and is_silent(self._open_audio, self._model.audio_sample_rate):
            partial = ""
        return StreamUpdate(joined(self._settled[settled_before:]), partial)

    def finish(self) -> Transcript:
        """End the stream, and give the transcript of all of it."""
        if not self._finished:
            self._finished = True
            self._unsent = np.concatenate([self._unsent, self._resampler.finish()])
            self._send(len(self._unsent), last=True)
            self._settle(self._endpointer.close())
        return joined(self._settled)

    def _next_call_samples(self) -> int:
        count = min(len(self._unsent), _SECONDS_PER_CALL * self._model.audio_sample_rate)
        if not self._transcriber.model.rounds_shapes:
            return count
        return rounded_stream_frames(count // self._model.frame_samples) * self._model.frame_samples

    def _send(self, count: int, *, last: bool) -> None:
        samples, self._unsent = np.split(self._unsent, [count])
        log_probs, self._state = self._transcriber.model.continue_stream(
            samples, self._state, last=last
        )
        self._samples_sent += len(samples)
        self._open_audio = np.concatenate([self._open_audio, samples])
        for span in self._endpointer.add(log_probs):
            self._settle(span)

    def _settle(self, span: EndpointedSpan) -> None:
        model = self._model
        length = len(span.log_probs) * model.frame_samples
        audio, self._open_audio = np.split(self._open_audio, [length])
        if not is_silent(audio, model.audio_sample_rate):
            start = span.start * model.frame_seconds
            end = self._samples_sent / model.audio_sample_rate
            self._settled.append(self._transcriber.decode(Emissions(start, end, span.log_probs)))
