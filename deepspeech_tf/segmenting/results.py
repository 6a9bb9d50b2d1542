"""Writing the rows that score well enough, the list of all else, and the summary."""

import bisect
import collections
import dataclasses
import heapq
import itertools
import logging
import math
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.decoding.words import word_spans
from deepspeech_tf.errors import printable
from deepspeech_tf.inference.output.formats import json_line
from deepspeech_tf.segmenting.reading import LOW_SCORE, TextSpan
from deepspeech_tf.segmenting.recordings import Segmented, has_transcript
from deepspeech_tf.segmenting.settings import SegmentConfig
from deepspeech_tf.storage.atomic import atomic_file
from deepspeech_tf.storage.tables import write_csv

log = logging.getLogger(__name__)

# No reader takes these for a manifest's columns, so the list can lie in a corpus's folder.
_DROPPED_COLUMNS = ("source", "from", "to", "reason", "written", "heard", "score", "listed_at")

# Right transcripts score near 1 with a strong model and under 0.5 with a weak one, so no fixed
# limit serves both. A model's own text always scores high, and a small fall there says more.
_SHARE_OF_MEDIAN, _SHARE_IF_MODEL_LABELLED = 0.65, 0.9
_LOWEST_DEFAULT = 0.2
_SCORE_EDGES = (0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 1)
_BAR_WIDTH = 40
_DROPS_SHOWN, _TEXT_SHOWN = 5, 80
_KEPT, _MODEL_LABELLED = "with the transcript's text", "model-labelled"


def write_results(
    results: Mapping[Utterance, Segmented],
    errors: Mapping[Utterance | Rejection, str],
    config: SegmentConfig,
) -> None:
    limits = {
        kind: _default_limit(results, kind) if config.min_score is None else config.min_score
        for kind in set(map(has_transcript, results))
    }
    summary = Summary(sum(result.seconds for result in results.values()), limits)
    dropped: list[tuple[Any, ...]] = [
        (row.audio, None, None, error, "", "", None, f"{row.file}:{row.line}")
        for row, error in errors.items()
    ]
    with atomic_file(config.output_file) as manifest:
        for row, result in results.items():
            for span in _finished(result.spans, row, limits[has_transcript(row)]):
                summary.add(row, span)
                if span.fault:
                    texts = (span.text, span.decoded) if has_transcript(row) else ("", span.text)
                    what = span.start, span.end, span.fault, *texts, span.score
                    dropped.append((row.audio, *what, f"{row.file}:{row.line}"))
                else:
                    manifest.write(json_line(_as_json(row, span)))
    dropped_file = config.dropped_file
    write_csv(dropped_file, _DROPPED_COLUMNS, dropped)
    log.info("%s", "\n".join(summary.lines()))
    log.info("Wrote the rows to %s, and what was dropped to %s.", config.output_file, dropped_file)
    if results and not summary.rows:
        log.warning("No row was kept: the list of what was dropped gives the reasons.")


def _default_limit(results: Mapping[Utterance, Segmented], transcribed: bool) -> float:
    scores = [
        span.score
        for row, result in results.items()
        if has_transcript(row) == transcribed
        for span in result.spans
        if span.score is not None
    ]
    share = _SHARE_OF_MEDIAN if transcribed else _SHARE_IF_MODEL_LABELLED
    return round(max(share * statistics.median(scores or [0]), _LOWEST_DEFAULT), 2)


def _finished(spans: list[TextSpan], row: Utterance, min_score: float) -> Iterator[TextSpan]:
    """Timed from the recording's start, and rounded inwards to the millisecond."""
    for span in spans:
        first, last = (round((time + (row.offset or 0)) * 1000, 3) for time in span[:2])
        first = math.ceil(first)
        span = span._replace(start=first / 1000, end=max(first, math.floor(last)) / 1000)
        if span.score is not None:
            score = round(span.score, 4)
            span = span._replace(score=score, fault=LOW_SCORE if score < min_score else "")
        yield span._replace(text=span.text.strip())


def _as_json(source: Utterance, span: TextSpan) -> dict[str, Any]:
    duration = round(span.end - span.start, 3)
    row = dataclasses.replace(source, text=span.text, offset=span.start, duration=duration)
    if not has_transcript(source):
        row = dataclasses.replace(row, is_model_labelled=True)
    return row.to_json() | {"score": span.score}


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
            text = max(span.text, span.decoded, key=len)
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
