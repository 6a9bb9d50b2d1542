"""Cutting live audio into turns: stretches of speech that a pause or the caller ends."""

from dataclasses import dataclass

import numpy as np

from deepspeech_tf.inference.live.speech_gate import HINDSIGHT_STEPS, SpeechGate
from deepspeech_tf.inference.long_audio.segmentation import LEAD, LEAST_MARGIN, TAIL
from deepspeech_tf.inference.long_audio.voice_activity import step_samples

# Audio moves on in ticks, so tiny chunks cost no more calls of the model than these do.
_TICK_STEPS = 10
_SOFT_ONSET_SECONDS = 0.08  # A word has begun this long before it is loud enough to notice.
# Someone who never pauses still gets an answer: at a breath, or failing that anywhere.
_LONG_TURN_SECONDS, _BREATH_SECONDS, _LONGEST_TURN_SECONDS = 15.0, 0.2, 30.0


@dataclass(frozen=True)
class PauseRule:
    """`threshold` runs from 0 to 1, and a higher one needs louder speech."""

    pause_seconds: float
    lead_seconds: float = LEAD
    threshold: float = 0.5


@dataclass(frozen=True)
class TurnStart:
    """Times count from the first sample. `is_detected` is false where the caller set the edge."""

    seconds: float
    is_detected: bool


@dataclass(frozen=True)
class TurnEnd:
    """The last `quiet_samples` of the turn's audio are only the pause that ended it."""

    seconds: float
    is_detected: bool
    quiet_samples: int = 0


TurnPart = TurnStart | np.ndarray | TurnEnd


class TurnFinder:
    """Gives each turn as its start, its audio in blocks, and its end.

    The turns do not depend on the sizes of the chunks. While `rule` is None all audio belongs to a
    turn, and only `commit` ends it.
    """

    def __init__(self, sample_rate: int, rule: PauseRule | None) -> None:
        self.rule = rule
        self._rate, self._step = sample_rate, step_samples(sample_rate)
        self._gate = SpeechGate(sample_rate)
        self._held = self._unjudged = np.zeros(0, np.float32)
        # These are positions, in samples from the start.
        self._held_from = self._judged = self._speech_end = self._tail_end = 0
        self._turn_start: int | None = None

    @property
    def is_in_turn(self) -> bool:
        return self._turn_start is not None

    @property
    def uncommitted_samples(self) -> int:
        start = self._held_from if self._turn_start is None else self._turn_start
        return self._held_from + len(self._held) - start

    def feed(self, samples: np.ndarray) -> list[TurnPart]:
        self._held = np.concatenate([self._held, samples])
        self._unjudged = np.concatenate([self._unjudged, samples])
        parts: list[TurnPart] = []
        tick = _TICK_STEPS * self._step
        if len(self._unjudged) < tick:
            return parts
        while len(self._unjudged) >= tick:
            latest, self._unjudged = self._unjudged[:tick], self._unjudged[tick:]
            self._judged += tick
            if self.rule:
                parts += self._judge(latest, self.rule)
                continue
            if not self.is_in_turn:
                parts.append(self._start(self._held_from, is_detected=False))
            self._speech_end = self._tail_end = self._judged
        if self.is_in_turn:
            # It cannot end before the next tick, so what is not yet judged need not wait.
            parts.append(self._take_until(self._held_from + len(self._held)))
        return parts

    def commit(self) -> list[TurnPart]:
        """End the turn here. Without one, the audio that is still held becomes a turn."""
        parts: list[TurnPart] = []
        end = self._judged = self._held_from + len(self._held)
        self._unjudged = self._unjudged[:0]
        if not self.is_in_turn:
            parts.append(self._start(self._held_from, is_detected=False))
        elif self._seconds(end - self._speech_end) > LEAD:
            return self._end(end, self._tail_end, is_detected=False)
        return parts + self._end(end, end, is_detected=False)

    def _judge(self, latest: np.ndarray, rule: PauseRule) -> list[TurnPart]:
        is_speech, is_dead = self._gate.classify(latest, strictness=0.5 + rule.threshold)
        starts = self._judged - self._step * np.arange(len(is_speech), 0, -1)
        speech, dead = starts[is_speech], starts[is_dead]
        parts: list[TurnPart] = []
        if not self.is_in_turn:
            speech = speech[speech >= self._held_from]
            if not len(speech):
                reach = HINDSIGHT_STEPS * self._step + self._samples(rule.lead_seconds)
                self._take_until(max(self._judged - reach, self._held_from))
                return []
            parts.append(
                self._start(self._lead_start(int(speech[0]), dead, rule), is_detected=True)
            )
        if len(speech) and speech[-1] >= self._speech_end:
            self._speech_end = int(speech[-1]) + self._step
            self._tail_end = self._speech_end + self._samples(TAIL)
        if len(dead := dead[dead >= self._speech_end]):
            least = self._speech_end + self._samples(LEAST_MARGIN)
            self._tail_end = min(self._tail_end, max(int(dead[0]), least))
        return parts + self._end_if_due(rule)

    def _lead_start(self, speech: int, dead: np.ndarray, rule: PauseRule) -> int:
        """Digital silence stays outside if it can: a model trained on recordings never met it."""
        after_dead = int(dead[dead < speech].max(initial=-self._step)) + self._step
        earliest = min(after_dead, speech - self._samples(_SOFT_ONSET_SECONDS + LEAST_MARGIN))
        return max(speech - self._samples(rule.lead_seconds), earliest, self._held_from)

    def _end_if_due(self, rule: PauseRule) -> list[TurnPart]:
        seconds = self._seconds(self._judged - (self._turn_start or 0))
        pause = rule.pause_seconds
        if seconds >= _LONG_TURN_SECONDS:
            pause = min(pause, _BREATH_SECONDS)
        is_pause = self._judged - self._speech_end >= max(self._samples(pause), 1)
        if is_pause or seconds >= _LONGEST_TURN_SECONDS:
            return self._end(self._judged, self._tail_end, is_detected=True)
        return []

    def _start(self, position: int, *, is_detected: bool) -> TurnStart:
        self._take_until(position)
        self._turn_start = self._speech_end = position
        return TurnStart(self._seconds(position), is_detected)

    def _end(self, position: int, sound_end: int, *, is_detected: bool) -> list[TurnPart]:
        self._turn_start = None
        end = TurnEnd(self._seconds(position), is_detected, max(position - sound_end, 0))
        return [self._take_until(position), end]

    def _take_until(self, position: int) -> np.ndarray:
        count, self._held_from = position - self._held_from, position
        taken, self._held = self._held[:count], self._held[count:]
        return taken

    def _samples(self, seconds: float) -> int:
        return round(seconds * self._rate)

    def _seconds(self, samples: int) -> float:
        return samples / self._rate
