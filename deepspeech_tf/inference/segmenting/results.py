"""Writing the rows that score well enough, the list of all else, and the summary."""

import dataclasses
import logging
import math
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from deepspeech_tf.config.inference.alignment import SegmentConfig
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.files import atomic_file, write_csv
from deepspeech_tf.inference.output.formats import json_line
from deepspeech_tf.inference.segmenting.recordings import Segmented, has_transcript
from deepspeech_tf.inference.segmenting.spans import LOW_SCORE, TextSpan
from deepspeech_tf.inference.segmenting.summary import Summary

log = logging.getLogger(__name__)

# No reader takes these for a manifest's columns, so the list can lie in a corpus's folder.
_DROPPED_COLUMNS = ("source", "from", "to", "reason", "written", "heard", "score", "listed_at")

# Right transcripts score near 1 with a strong model and under 0.5 with a weak one, so no fixed
# limit serves both. A model's own text always scores high, and a small fall there says more.
_SHARE_OF_MEDIAN, _SHARE_IF_MODEL_LABELLED = 0.65, 0.9
_LOWEST_DEFAULT = 0.2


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
                    texts = (span.text, span.heard) if has_transcript(row) else ("", span.text)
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
