"""Transcribing audio while it arrives."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from deepspeech_tf.acoustic.batching import rounded_stream_frames
from deepspeech_tf.data.audio import Resampler
from deepspeech_tf.data.audio.loading import concatenated
from deepspeech_tf.decoding.words import Transcript, join_phrases, joined, placed
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import Emissions
from deepspeech_tf.inference.long_audio.endpointing import EndpointedSpan, Endpointer, greedy_text
from deepspeech_tf.inference.samples import checked_samples
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.speech.level import LevelDetector
from deepspeech_tf.speech.turns import PauseRule, TurnEnd, TurnFinder, TurnPart, TurnStart

_SECONDS_PER_CALL = 10
# A turn that follows at once is heard after the end of the last, which mends a tenth of its errors.
_CONTEXT_SECONDS, _FOLLOWS_WITHIN_SECONDS, _CONTEXT_MARGIN_SECONDS = 3.0, 0.7, 0.2


class EmissionStream:
    """Takes samples at the model's rate, and gives each span that holds sound as it closes."""

    def __init__(self, transcriber: Transcriber) -> None:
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
            self._open_span_has_sound = self._has_sound(self._open_audio)
        return text if self._open_span_has_sound else ""

    def _has_sound(self, audio: np.ndarray) -> bool:
        """A model that removes the mean hears faint noise as loud as speech, and finds words."""
        return LevelDetector().activity(audio, self._model.audio_sample_rate).may_hold_speech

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
            if self._has_sound(audio):
                end = self._samples_sent / model.audio_sample_rate
                kept.append(Emissions(span.start * model.frame_seconds, end, span.log_probs))
        return kept


@dataclass(frozen=True)
class StreamUpdate:
    """`final` holds the words that this chunk settled. They are given once and never change.

    `partial` is a greedy guess at the words since then, which the next update replaces.
    """

    final: Transcript
    partial: str


@dataclass(frozen=True)
class Delta:
    """More text of the open turn. With greedy decoding, the deltas add up to its transcript."""

    text: str


@dataclass(frozen=True)
class Settled:
    """Words of the open turn that have been through the decoder."""

    transcript: Transcript


Caption = TurnStart | Delta | Settled | TurnEnd | Transcript


class Stream:
    """One live recording, for one thread. `Recognizer.stream` makes it.

    The audio is cut into turns. A model that cannot stream transcribes each turn when it ends. A
    streaming model starts each from a fresh state, as in training, which gives fewer errors.
    Word times count from the start of the recording.
    """

    def __init__(
        self,
        transcriber: Transcriber,
        rule: PauseRule | None,
        sample_rate: int = 0,
        n_best: int = 1,
    ) -> None:
        self._transcriber, self._n_best, rate = transcriber, n_best, transcriber.sample_rate
        # A streaming model has given its letters for all that it was fed.
        may_take_back = not transcriber.spec.model.can_stream
        self.turns = TurnFinder(rate, rule, transcriber.detector, may_take_back=may_take_back)
        self._resampler = Resampler(sample_rate or rate, rate)
        self._final: list[Transcript] = []
        self._is_finished = False
        self._context, self._context_end = np.zeros(0, np.float32), 0.0
        self._clear_turn()

    def feed(self, samples: np.ndarray) -> StreamUpdate:
        """Take the next chunk, of any size: mono floats from -1 to 1, or int16."""
        if self._is_finished:
            raise UserError("This stream is finished: start another with Recognizer.stream().")
        final = self._finalised(self.turns.feed(self._resampler.feed(checked_samples(samples))))
        return StreamUpdate(joined(final), self._emissions.open_text() if self._emissions else "")

    def finish(self) -> Transcript:
        """End the stream, and give the transcript of all of it."""
        if not self._is_finished:
            self._is_finished = True
            self._finalised(self.turns.feed(self._resampler.finish()))
            if self.turns.is_in_turn or not self.turns.rule:
                self._finalised(self.turns.commit())
        return joined(self._final)

    def follow(self, samples: np.ndarray) -> Iterator[Caption]:
        """The captions that these samples, at the model's rate, cause. They are not stored."""
        return self._captions(self.turns.feed(samples))

    def commit(self) -> Iterator[Caption]:
        """End the turn here."""
        return self._captions(self.turns.commit())

    def decode_with(self, transcriber: Transcriber) -> None:
        """Another decoder for the same model, from the next words on."""
        self._transcriber = transcriber

    def drop_turn(self) -> None:
        self.turns.commit()
        self._context_end = -math.inf
        self._clear_turn()

    def _finalised(self, parts: list[TurnPart]) -> list[Transcript]:
        captions = self._captions(parts, with_deltas=False)  # They cost more as a turn grows.
        final = [caption.transcript for caption in captions if isinstance(caption, Settled)]
        self._final += final
        return final

    def _clear_turn(self) -> None:
        can_stream = self._transcriber.spec.model.can_stream
        self._emissions = EmissionStream(self._transcriber) if can_stream else None
        self._blocks: list[np.ndarray] = []
        self._settled: list[Transcript] = []
        self._greedy_texts: list[str] = []
        self._start, self.open_text = 0.0, ""

    def _captions(self, parts: list[TurnPart], *, with_deltas: bool = True) -> Iterator[Caption]:
        """A turn's end is given before the work on its transcript, which comes last."""
        for part in parts:
            if isinstance(part, TurnStart):
                self._start = part.seconds
                yield part
            elif isinstance(part, TurnEnd):
                yield part
                yield from self._end_turn(part)
            elif self._emissions:
                yield from self._decoded(self._emissions.feed(part))
                if with_deltas:
                    yield from self._say(
                        join_phrases([*self._greedy_texts, self._emissions.open_text()])
                    )
            else:
                self._blocks.append(part)

    def _end_turn(self, end: TurnEnd) -> Iterator[Caption]:
        if self._emissions:  # The model needed the pause to emit the last letters.
            yield from self._decoded(self._emissions.finish())
        else:
            yield self._settle(self._transcribed(end))
        transcript = joined(self._settled, self._n_best)
        yield from self._say(transcript.text)
        self._clear_turn()
        yield transcript

    def _transcribed(self, end: TurnEnd) -> Transcript:
        transcriber, rate = self._transcriber, self._transcriber.sample_rate
        follows = self._start - self._context_end <= _FOLLOWS_WITHIN_SECONDS
        context = self._context if follows and end.is_detected else self._context[:0]
        audio = concatenated([context, *self._blocks])
        audio = audio[: len(audio) - end.later_samples]
        self._context = audio[-round(_CONTEXT_SECONDS * rate) :].copy()
        self._context_end = end.seconds if end.is_detected else -math.inf
        # A turn that the caller ended is a clip. The cutter parts any other from its context,
        # unless it knows that the same speaker goes on.
        segments = transcriber.segments([audio], may_stay_whole=not end.is_detected)
        first = len(context) + _CONTEXT_MARGIN_SECONDS * rate if len(context) else 0
        own = (each for each in segments if each.start + len(each.samples) > first)
        frame_seconds = transcriber.spec.model.frame_seconds
        emissions = next(transcriber.emissions([own]))
        parts = (part.after(len(context) / rate, frame_seconds) for part in emissions)
        return transcriber.read(parts, self._n_best)

    def _decoded(self, spans: list[Emissions]) -> Iterator[Settled]:
        for span in spans:
            text = greedy_text(span.log_probs.argmax(axis=-1), self._transcriber.spec.alphabet)
            self._greedy_texts.append(text)
            yield self._settle(self._transcriber.decode(span, self._n_best))

    def _settle(self, transcript: Transcript) -> Settled:
        words = placed(transcript.words, self._start, math.inf)
        self._settled.append(dataclasses.replace(transcript, words=words))
        return Settled(self._settled[-1])

    def _say(self, text: str) -> Iterator[Delta]:
        # A delta cannot be taken back, so a correction waits for the transcript.
        if text.startswith(self.open_text) and (more := text[len(self.open_text) :]):
            self.open_text = text
            yield Delta(more)
