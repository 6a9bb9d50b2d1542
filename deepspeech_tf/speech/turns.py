"""Ending the turns of live audio: by level at a clear pause, or by the detector in a long turn."""

from dataclasses import dataclass

import numpy as np

from deepspeech_tf.speech.activity import STEPS_PER_SECOND, SpeechDetector, step_samples
from deepspeech_tf.speech.cutter import LEAST_MARGIN, last_cut
from deepspeech_tf.speech.level import Levels, band_powers, levels_of

# All in steps. Audio moves on in ticks, so tiny chunks cost no more calls of the model.
_TICK = 10
_LEVELS_HELD = 200
_HINDSIGHT = 100  # The first sound stands out only once something quieter has followed it.
_SOFT_ONSET = 8  # A word has begun this long before it is loud enough to notice.
# Noise can hide pauses from the level. From when, how often and how much the detector hears.
_DETECTOR_AFTER, _DETECTOR_EVERY, _DETECTOR_HEARS = 400, 100, 1000
# Someone who never pauses still gets an answer: at a breath, or failing that anywhere.
_LONG_TURN, _BREATH, _LONGEST_TURN = 1500, 20, 3000

_VOWEL_RANGE_DB = 12
_MOST_UNHEARD = 20  # In ticks.


@dataclass(frozen=True)
class PauseRule:
    """`threshold` runs from 0 to 1, and a higher one needs louder speech."""

    pause_seconds: float
    lead_seconds: float = 0.3
    threshold: float = 0.5


@dataclass(frozen=True)
class TurnStart:
    """Times count from the first sample. `is_detected` is false where the caller set the edge."""

    seconds: float
    is_detected: bool


@dataclass(frozen=True)
class TurnEnd:
    """The last `later_samples` that were given lie after the end, and begin the next turn."""

    seconds: float
    is_detected: bool
    later_samples: int = 0


TurnPart = TurnStart | np.ndarray | TurnEnd


class TurnFinder:
    """Gives each turn as its start, its audio in blocks, and its end.

    The turns do not depend on the sizes of the chunks. While `rule` is None all audio belongs to a
    turn, and only `commit` ends it. Only if it `may_take_back` audio does a turn end in the past.
    """

    def __init__(
        self, rate: int, rule: PauseRule | None, detector: SpeechDetector, *, may_take_back: bool
    ) -> None:
        self.rule = rule
        self._rate, self._step = rate, step_samples(rate)
        self._detector, self._may_take_back = detector, may_take_back
        self._audio = np.zeros(0, np.float32)
        self._powers = band_powers(self._audio, rate)
        # The end and the audio of each tick whose level has not been needed yet.
        self._unheard: list[tuple[int, np.ndarray]] = []
        # These are positions, in samples from the first.
        self._audio_from = self._given = self._judged = self._speech_end = self._detector_due = 0
        self._turn_start: int | None = None

    @property
    def is_in_turn(self) -> bool:
        return self._turn_start is not None

    @property
    def uncommitted_samples(self) -> int:
        return self._received - (self._given if self._turn_start is None else self._turn_start)

    @property
    def _received(self) -> int:
        return self._audio_from + len(self._audio)

    def feed(self, samples: np.ndarray) -> list[TurnPart]:
        self._audio = np.concatenate([self._audio, samples])
        parts: list[TurnPart] = []
        tick = _TICK * self._step
        if self._received - self._judged < tick:
            return parts
        while self._received - self._judged >= tick:
            self._judged += tick
            if self.rule:
                parts += self._judge(self.rule)
                continue
            if not self.is_in_turn:
                parts.append(self._start(self._given, is_detected=False))
            self._speech_end = self._judged
        if self.is_in_turn:
            # It cannot end before the next tick, so what is not yet judged need not wait.
            parts.append(self._take_until(self._received))
        needed = min(self._given, self._judged)
        if self._turn_start is not None:
            needed = max(self._turn_start, self._judged - _DETECTOR_HEARS * self._step)
        self._audio, self._audio_from = self._between(needed, self._received), needed
        return parts

    def commit(self) -> list[TurnPart]:
        """End the turn here. Without one, the audio that is still held becomes a turn."""
        parts: list[TurnPart] = []
        self._judged = self._received
        if not self.is_in_turn:
            parts.append(self._start(self._given, is_detected=False))
        return parts + self._end(self._judged, is_detected=False)

    def _judge(self, rule: PauseRule) -> list[TurnPart]:
        latest = self._between(self._judged - _TICK * self._step, self._judged)
        self._unheard.append((self._judged, latest.copy()))
        if self.is_in_turn:
            return self._end_if_due(rule)
        levels, starts, speech = self._heard(*self._measured()[-1], rule)
        if not len(speech := speech[speech >= self._given]):
            reach = _HINDSIGHT * self._step + round(rule.lead_seconds * self._rate)
            self._given = max(self._judged - reach, self._given)
            return []
        self._speech_end = max(self._speech_end, int(speech[-1]) + self._step)
        start = self._lead_start(int(speech[0]), starts, levels, rule)
        return [self._start(start, is_detected=True), *self._end_if_due(rule)]

    def _measured(self) -> list[tuple[int, np.ndarray]]:
        """The end of each unheard tick, and the band powers that lead up to it."""
        ends, audio = zip(*self._unheard, strict=True)
        powers = np.hstack([self._powers, band_powers(np.concatenate(audio), self._rate)])
        stops = range(self._powers.shape[1] + _TICK, powers.shape[1] + 1, _TICK)
        self._powers, self._unheard = powers[:, -_LEVELS_HELD:], []
        return [*zip(ends, (powers[:, :stop][:, -_LEVELS_HELD:] for stop in stops), strict=True)]

    def _heard(
        self, end: int, powers: np.ndarray, rule: PauseRule
    ) -> tuple[Levels, np.ndarray, np.ndarray]:
        """The levels of the steps before `end`, where each starts, and where those of speech do."""
        levels = levels_of(powers)
        starts = end - self._step * np.arange(len(levels.rise), 0, -1)
        is_loud = levels.is_loud(0.5 + rule.threshold)
        if is_loud.any() and np.count_nonzero(~levels.is_digital_silence) < _HINDSIGHT:
            # All the sound so far may be speech, and then the floor is only its quietest moment.
            is_loud |= levels.power > levels.power[is_loud].max() - _VOWEL_RANGE_DB
        return levels, starts, starts[is_loud]

    def _has_paused(self, steps: int, rule: PauseRule) -> bool:
        """Levels are costly, so they are worked out only once they could end the turn."""
        since = self._judged - steps * self._step
        if self._unheard and (self._speech_end <= since or len(self._unheard) >= _MOST_UNHEARD):
            for end, powers in reversed(self._measured()):
                if end > self._speech_end and len(speech := self._heard(end, powers, rule)[-1]):
                    self._speech_end = max(self._speech_end, int(speech[-1]) + self._step)
        return self._speech_end <= since

    def _lead_start(self, speech: int, starts: np.ndarray, levels: Levels, rule: PauseRule) -> int:
        """Digital silence stays outside if it can: a model trained on recordings never met it."""
        silent = starts[levels.is_digital_silence & (starts < speech)]
        after_silence = int(silent.max(initial=-self._step)) + self._step
        earliest = min(after_silence, speech - (_SOFT_ONSET + LEAST_MARGIN) * self._step)
        return max(speech - round(rule.lead_seconds * self._rate), earliest, self._given)

    def _end_if_due(self, rule: PauseRule) -> list[TurnPart]:
        steps = (self._judged - (self._turn_start or 0)) // self._step
        pause = max(round(rule.pause_seconds * STEPS_PER_SECOND), 1)
        if steps >= _LONG_TURN:
            pause = min(pause, _BREATH)
        if self._has_paused(pause, rule) or steps >= _LONGEST_TURN:
            return self._end(self._judged, is_detected=True)
        if self._judged < self._detector_due:
            return []
        self._detector_due = self._judged + _DETECTOR_EVERY * self._step
        if (end := self._detected_end(min(steps, _DETECTOR_HEARS), pause)) is None:
            return []
        return [*self._end(end, is_detected=True), self._start(end, is_detected=True)]

    def _detected_end(self, steps: int, pause: int) -> int | None:
        """The last place among the latest `steps` where the cutter would end an utterance."""
        first = self._judged - steps * self._step
        activity = self._detector.activity(self._between(first, self._judged), self._rate)
        if (at := last_cut(activity, pause)) is None:
            return None
        if at == steps and self._may_take_back:
            at -= min(pause // 2, _BREATH)  # The pause may hold the start of a word.
        return first + at * self._step if at == steps or self._may_take_back else None

    def _start(self, position: int, *, is_detected: bool) -> TurnStart:
        self._turn_start = self._given = position
        self._speech_end = max(self._speech_end, position)
        # A streaming model sends letters meanwhile, so it can wait.
        after = _DETECTOR_AFTER if self._may_take_back else _LONG_TURN
        self._detector_due = position + after * self._step
        return TurnStart(position / self._rate, is_detected)

    def _end(self, position: int, *, is_detected: bool) -> list[TurnPart]:
        self._turn_start = None
        audio = self._take_until(self._judged)
        return [audio, TurnEnd(position / self._rate, is_detected, self._judged - position)]

    def _take_until(self, position: int) -> np.ndarray:
        start, self._given = self._given, position
        return self._between(start, position)

    def _between(self, start: int, end: int) -> np.ndarray:
        return self._audio[start - self._audio_from : end - self._audio_from]
