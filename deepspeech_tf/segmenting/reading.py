"""A recording's words with their times: a transcript's where it fits, or else the model's own."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.decoding.alignment import align, letter_runs
from deepspeech_tf.decoding.alignment.matching import Match, find_matches
from deepspeech_tf.decoding.alignment.viterbi import greedy_path
from deepspeech_tf.decoding.words import (
    is_mostly_unspaced,
    join_phrases,
    label_runs,
    spelling_test,
    word_spans,
)
from deepspeech_tf.errors import UserError
from deepspeech_tf.segmenting.frames import RecordingFrames

UNWRITTEN = "not in the transcript"
UNSPOKEN = "not spoken"
DIFFERENT = "transcript and speech differ"
UNSPELLABLE = "symbols that the model lacks"
NOT_SPEECH = "music or noise"
NO_PAUSE = "no pause to cut at"
LOW_SCORE = "low score"


class TextSpan(NamedTuple):
    """Seconds from the start of the audio that was read. With a `fault`, it is dropped.

    `text` begins with a space if one parts it from the text before.
    """

    start: float
    end: float
    text: str
    fault: str = ""
    decoded: str = ""
    """The model's own reading, where the transcript does not match it."""
    score: float | None = None


def merged(spans: Sequence[TextSpan], start: float, end: float, fault: str = "") -> TextSpan:
    decoded = " ".join(span.decoded for span in spans if span.decoded)
    return TextSpan(start, end, "".join(span.text for span in spans), fault, decoded)


class Reading:
    """`words` lists the words in order, and between them each stretch that has a fault."""

    def __init__(self, emitted: RecordingFrames, spec: ModelSpec) -> None:
        self._emitted, self._alphabet = emitted, spec.alphabet
        self._frame_seconds = spec.model.frame_seconds
        self._agreement = np.full(len(emitted), np.nan, np.float32)
        self._space = "" if spec.alphabet.unknown(" ") else " "
        self.words: list[TextSpan] = []

    def score(self, start: float, end: float) -> float:
        """The model's mean probability for the letters between two times."""
        first, stop = (round(seconds / self._frame_seconds) for seconds in (start, end))
        return float(np.nanmean(self._agreement[first:stop]))

    def add_own(self, texts: Iterable[tuple[str, range]]) -> None:
        """Take what the decoder made of each range of frames."""
        for text, frames in texts:
            if text:
                before = self.words[-1].text[-1] if self.words else ""
                self._add_words(join_phrases([before, text])[len(before) :], frames)

    def add_transcript(self, text: str) -> None:
        """Take the stretches of normalised `text` that were spoken, and mark all else."""
        path = greedy_path(self._emitted)
        decoded, starts, ends = self._letters(path)
        places = list(word_spans(text, range(len(text))))
        can_spell = spelling_test(self._alphabet, is_mostly_unspaced([text]))
        words = [text[a:b] if can_spell(text[a:b]) else None for a, b in places]
        gaps = np.concatenate([[np.inf], starts[1:] - ends[:-1], [np.inf]])[: len(decoded) + 1]
        matches = find_matches(words, decoded, gaps * self._frame_seconds)
        # Where the text before each word ends, and the frame halfway to each letter.
        text_edges = [0, *(stop for _, stop in places)]
        frame_edges = [0, *((ends[:-1] + starts[1:]) // 2).tolist(), len(path)]

        def text_of(numbers: range) -> str:
            return text[text_edges[numbers.start] : text_edges[numbers.stop]]

        for is_match, (written, letters) in _alternating(matches, len(words), len(decoded)):
            first, stop = frame_edges[letters.start], frame_edges[letters.stop]
            if is_match and letters:
                self._add_words(text_of(written), range(first, stop))
            elif written or letters:
                fault = DIFFERENT if written else UNWRITTEN
                fault = fault if letters else UNSPOKEN
                if letters:
                    first, stop = starts[letters.start], ends[letters.stop - 1]
                # One symbol in a page that nobody spoke is not the cause.
                if None in words[written.start : written.stop] and (letters or len(written) < 4):
                    fault = UNSPELLABLE
                said = label_runs(path[first:stop], self._alphabet.blank)[0].tolist()
                said_text = " ".join(self._alphabet.decode(said).split())
                self.words.append(
                    TextSpan(*self._times(first, stop), text_of(written), fault, said_text)
                )

    def _letters(self, path: np.ndarray) -> tuple[str, np.ndarray, np.ndarray]:
        """The letters of `path`, and the frames where each starts and ends."""
        labels, starts, ends = letter_runs(path, self._alphabet)
        written = [symbol.replace(" ", "") for symbol in self._alphabet.symbols]
        sizes = np.array([*map(len, written)], np.intp)[labels]
        letters = "".join(written[label] for label in labels.tolist())
        return letters, np.repeat(starts, sizes), np.repeat(ends, sizes)

    def _times(self, first: int, stop: int) -> tuple[float, float]:
        return float(first * self._frame_seconds), float(stop * self._frame_seconds)

    def _add_words(self, text: str, frames: range) -> None:
        text = text.replace(" ", self._space)
        start, end = self._times(frames.start, frames.stop)
        try:
            view = self._emitted.within(frames)
            alignment = align(view, text.strip(), self._alphabet, self._frame_seconds)
        except UserError:  # The frames are too few.
            self.words.append(TextSpan(start, end, text, DIFFERENT))
            return
        self._agreement[frames.start : frames.stop] = alignment.agreement
        done = 0
        for word in alignment.words:
            spelt = text[done : (done := text.index(word.word, done) + len(word.word))]
            self.words.append(TextSpan(start + word.start, start + word.end, spelt))


def _alternating(matches: list[Match], words: int, letters: int) -> Iterator[tuple[bool, Match]]:
    """The matches, and what is skipped before, between and after them."""
    first, last = Match(range(0), range(0)), Match(range(words, words), range(letters, letters))
    for a, b in itertools.pairwise([first, *matches, last]):
        letters_between = range(a.decoded.stop, b.decoded.start)
        yield False, Match(range(a.words.stop, b.words.start), letters_between)
        yield True, b
