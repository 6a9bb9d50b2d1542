"""What `segment` kept and dropped, for people."""

import bisect
import collections
import heapq
import itertools
from collections.abc import Iterator, Mapping

from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.words import word_spans
from deepspeech_tf.inference.segmenting.recordings import has_transcript
from deepspeech_tf.inference.segmenting.spans import TextSpan
from deepspeech_tf.text.printable import printable

_SCORE_EDGES = (0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 1)
_BAR_WIDTH = 40
_DROPS_SHOWN, _TEXT_SHOWN = 5, 80
_KEPT, _MODEL_LABELLED = "with the transcript's text", "model-labelled"


class Summary:
    def __init__(self, seconds_read: float, limits: Mapping[bool, float]) -> None:
        """`limits` has the lowest score kept, under whether the rows have a transcript."""
        self._seconds_read, self._limits = seconds_read, limits
        self._seconds: dict[str, float] = collections.defaultdict(float)
        self._words: collections.Counter[str] = collections.Counter()
        self._score_seconds = [0.0] * (len(_SCORE_EDGES) - 1)
        self._score_rows = [0] * (len(_SCORE_EDGES) - 1)
        self._longest: list[tuple[int, str]] = []
        self.rows = 0

    def add(self, source: Utterance, span: TextSpan) -> None:
        kind = span.fault or (_KEPT if has_transcript(source) else _MODEL_LABELLED)
        self._seconds[kind] += span.end - span.start
        self._words[kind] += sum(1 for _ in word_spans(span.text, range(len(span.text))))
        if span.score is not None:
            index = bisect.bisect_right(_SCORE_EDGES[1:-1], span.score)
            self._score_seconds[index] += span.end - span.start
            self._score_rows[index] += 1
        if span.fault:
            text = max(span.text, span.heard, key=len)
            line = f"{source.audio} at {span.start:.1f} s, {span.fault}: {text[:_TEXT_SHOWN]}"
            self._longest = heapq.nlargest(_DROPS_SHOWN, [*self._longest, (len(text), line)])
        else:
            self.rows += 1

    def lines(self) -> Iterator[str]:
        if any(self._score_rows):
            yield "Score            rows    hours"
            tallest = max(self._score_seconds) or 1
            bins = zip(
                itertools.pairwise(_SCORE_EDGES), self._score_rows, self._score_seconds, strict=True
            )
            for (low, high), rows, seconds in bins:
                bar = "#" * max(round(_BAR_WIDTH * seconds / tallest), rows > 0)
                yield f"  {low:.2f}-{high:.2f} {rows:9,} {seconds / 3600:8.3f}  {bar}".rstrip()
            for transcribed, limit in sorted(self._limits.items()):
                kind = "with a transcript" if transcribed else "without a transcript"
                yield f"  Rows {kind} were kept from --min_score={limit:g} up."
        if self._longest:
            yield "The longest dropped stretches"
            yield from (f"  {printable(line)}" for _, line in self._longest)
        kept = [kind for kind in (_KEPT, _MODEL_LABELLED) if kind in self._seconds]
        kept_seconds = sum(self._seconds[kind] for kind in kept)
        yield f"Kept {_hours(kept_seconds)} in {self.rows:,} rows"
        yield from map(self._line, kept)
        yield f"Dropped {_hours(max(self._seconds_read - kept_seconds, 0))}"
        yield from map(self._line, sorted(self._seconds.keys() - kept))
        rest = max(self._seconds_read - sum(self._seconds.values()), 0)
        yield f"  {'pauses, and sound with no words':32}{rest / 3600:8.3f} hours"

    def _line(self, kind: str) -> str:
        return f"  {kind:32}{self._seconds[kind] / 3600:8.3f} hours {self._words[kind]:10,} words"


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:,.2f} hours ({seconds:,.0f} s)"
