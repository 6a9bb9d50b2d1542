"""Running a streaming model on audio as it arrives."""

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import Emissions
from deepspeech_tf.inference.long_audio.endpointing import EndpointedSpan, Endpointer
from deepspeech_tf.inference.long_audio.voice_activity import is_silent
from deepspeech_tf.inference.runtimes.shapes import rounded_stream_frames
from deepspeech_tf.inference.transcriber import Transcriber

_SECONDS_PER_CALL = 10


class EmissionStream:
    """Takes samples at the model's rate, and gives each span that holds sound as it closes."""

    def __init__(self, transcriber: Transcriber) -> None:
        if not transcriber.spec.model.can_stream:
            raise UserError(
                "This model reads ahead, so it cannot stream: transcribe whole recordings, or "
                "train with --flagfile=conformer_streaming, or with --nobidirectional "
                "--feature_normalization=causal."
            )
        self._transcriber, self._model = transcriber, transcriber.spec.model
        self._state = self._unsent = self._open_audio = np.zeros(0, np.float32)
        self._samples_sent = 0
        self._endpointer = Endpointer(transcriber.spec)
        self._open_span_has_sound = False

    def feed(self, samples: np.ndarray) -> list[Emissions]:
        self._unsent = np.concatenate([self._unsent, samples])
        closed = []
        while len(self._unsent) >= self._model.frame_samples:
            closed += self._send(self._next_call_samples(), last=False)
        return closed

    def finish(self) -> list[Emissions]:
        closed = self._send(len(self._unsent), last=True)
        return closed + self._with_sound([self._endpointer.close()])

    def open_text(self) -> str:
        """The greedy reading of the span that is still open."""
        text = self._endpointer.open_text()
        if text and not self._open_span_has_sound:
            rate = self._model.audio_sample_rate
            self._open_span_has_sound = not is_silent(self._open_audio, rate)
        return text if self._open_span_has_sound else ""

    def _next_call_samples(self) -> int:
        count = min(len(self._unsent), _SECONDS_PER_CALL * self._model.audio_sample_rate)
        if not self._transcriber.model.rounds_shapes:
            return count
        return rounded_stream_frames(count // self._model.frame_samples) * self._model.frame_samples

    def _send(self, count: int, *, last: bool) -> list[Emissions]:
        samples, self._unsent = np.split(self._unsent, [count])
        log_probs, self._state = self._transcriber.model.continue_stream(
            samples, self._state, last=last
        )
        self._samples_sent += len(samples)
        self._open_audio = np.concatenate([self._open_audio, samples])
        return self._with_sound(self._endpointer.add(log_probs))

    def _with_sound(self, spans: list[EndpointedSpan]) -> list[Emissions]:
        model, kept = self._model, []
        for span in spans:
            length = len(span.log_probs) * model.frame_samples
            audio, self._open_audio = np.split(self._open_audio, [length])
            self._open_span_has_sound = False
            if not is_silent(audio, model.audio_sample_rate):
                end = self._samples_sent / model.audio_sample_rate
                kept.append(Emissions(span.start * model.frame_seconds, end, span.log_probs))
        return kept
