"""Cutting timed words into rows that begin and end in pauses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deepspeech_tf.segmenting import reading as spans
from deepspeech_tf.segmenting.pauses import Pauses
from deepspeech_tf.segmenting.reading import Reading, TextSpan, merged

# All in seconds.
_SHORTEST_PAUSE = 0.1  # Shorter gaps occur inside words.
_LETTER_SLIP = 0.1  # A CTC model may put a letter this far into the pause beside its word.
_LONGEST_LETTER = 0.35  # Over noise no level falls, and only a longer gap shows a pause.
_MARGIN, _FARTHEST_MARGIN = 0.2, 0.8
_GOOD_PAUSE = 0.5  # A longer pause is cut unless that leaves a short row.
_LONGEST_PAUSE = 2.0
_SHORT_ROW = 4.0


@dataclass(frozen=True)
class _Pause:
    """A row before it ends at `closes`, and a row after it begins at `opens`."""

    closes: float
    opens: float
    seconds: float


@dataclass(frozen=True)
class _Phrase:
    """The words from one pause to the next. Text that takes no time may stand in the first."""

    words: list[TextSpan]
    before: _Pause
    after: _Pause
    unspoken: list[TextSpan]


def cut_rows(reading: Reading, pauses: Pauses, longest: float) -> Iterator[TextSpan]:
    """Rows and dropped stretches, in order. A fault drops all between the pauses around it."""
    run: list[_Phrase] = []
    for phrase in _phrases(reading.words, pauses):
        fault = _fault(phrase, longest)
        if fault or phrase.unspoken or phrase.before.seconds > _LONGEST_PAUSE:
            yield from _best_rows(run, reading, longest)
            run = []
        yield from phrase.unspoken
        if fault:
            yield merged(phrase.words, phrase.before.opens, phrase.after.closes, fault)
        elif phrase.words:
            run.append(phrase)
    yield from _best_rows(run, reading, longest)


def noise_spans(pauses: Pauses) -> Iterator[TextSpan]:
    """The stretches that the model never heard, beyond the reach of any row's margin."""
    for start, end in pauses.touching(0, pauses.seconds):
        if end - start > 2 * _LONGEST_PAUSE and (noise := pauses.noises_within(start, end)):
            start = max(noise[0], start + _FARTHEST_MARGIN if start else 0)
            end = min(noise[1], end - _FARTHEST_MARGIN)
            if start < end:
                yield TextSpan(start, end, "", spans.NOT_SPEECH)


def _phrases(words: Sequence[TextSpan], pauses: Pauses) -> Iterator[_Phrase]:
    """The last has no words, and holds any text that follows the last sound."""
    held: list[TextSpan] = []
    leading: list[TextSpan] = []
    waiting: list[TextSpan] = []
    before = None
    for word in [*words, None]:
        if word and word.fault and word.start == word.end:
            waiting.append(word)
            continue
        if pause := _pause_between(held[-1] if held else None, word, pauses):
            if before:
                yield _Phrase(held, before, pause, leading)
            held, leading, waiting, before = [], waiting, [], pause
        held += [*waiting, word] if word else []
        waiting = []
    assert before
    yield _Phrase([], before, before, leading)


def _pause_between(a: TextSpan | None, b: TextSpan | None, pauses: Pauses) -> _Pause | None:
    """The pause between two words, if there is one. The recording's ends count as pauses."""
    start, end = a.end if a else 0.0, b.start if b else pauses.seconds
    # A pause belongs to these words only if its middle lies between theirs.
    low = (a.start + a.end) / 2 if a else 0.0
    high = (b.start + b.end) / 2 if b else end
    quiet = [
        (first, last)
        for first, last in pauses.touching(start, end)
        if last - first >= _SHORTEST_PAUSE - 1e-6
        and max(low, start - _LETTER_SLIP) <= (first + last) / 2 <= min(high, end + _LETTER_SLIP)
    ]
    if quiet:
        first, last = max(quiet, key=lambda pause: pause[1] - pause[0])
        cut, seconds = (first + last) / 2, sum(last - first for first, last in quiet)
        closes = min(max(quiet[0][0], start) + _MARGIN, start + _FARTHEST_MARGIN)
        opens = max(min(quiet[-1][1], end) - _MARGIN, end - _FARTHEST_MARGIN)
    else:
        cut, seconds = (start + end) / 2, end - start - _LONGEST_LETTER
        closes, opens = start + _LONGEST_LETTER + _MARGIN, end - _LONGEST_LETTER - _MARGIN
        if seconds <= 0 and a and b:
            return None
    cut = cut if a and b else pauses.seconds if a else 0.0
    seconds = max(seconds, end - start - 2 * _FARTHEST_MARGIN)
    return _Pause(min(closes, cut, pauses.seconds), max(opens, cut), seconds)


def _fault(phrase: _Phrase, longest: float) -> str:
    words = phrase.words
    if faults := [word for word in words if word.fault]:
        return max(faults, key=lambda word: word.end - word.start).fault
    return spans.NO_PAUSE if words and phrase.after.closes - phrase.before.opens > longest else ""


def _best_rows(run: list[_Phrase], reading: Reading, longest: float) -> list[TextSpan]:
    """Group phrases so that the cuts fall in the longest pauses, and few rows are short."""
    best = [(0.0, 0)]  # For each number of phrases: their worth, and where their last row begins.
    for stop, last in enumerate(run, 1):
        options = []
        for first in reversed(range(stop)):
            seconds = last.after.closes - run[first].before.opens
            if seconds > longest:
                break
            options.append((best[first][0] - max(0, 1 - seconds / _SHORT_ROW), first))
        worth, first = max(options)
        best.append((worth + min(last.after.seconds, _LONGEST_PAUSE) - _GOOD_PAUSE, first))
    rows, stop = [], len(run)
    while stop:
        phrases = run[best[stop][1] : stop]
        words = [word for phrase in phrases for word in phrase.words]
        row = merged(words, phrases[0].before.opens, phrases[-1].after.closes)
        rows.append(row._replace(score=reading.score(words[0].start, words[-1].end)))
        stop -= len(phrases)
    return rows[::-1]
