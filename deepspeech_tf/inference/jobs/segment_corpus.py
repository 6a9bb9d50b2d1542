"""`segment`: a manifest of rows cut from long recordings, and a list of all that was dropped."""

import contextlib
import dataclasses
import itertools
import logging
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from deepspeech_tf.config.inference.alignment import SegmentConfig
from deepspeech_tf.data.audio import open_audio
from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import atomic_file, explain_write_errors, require_safe_outputs, write_csv
from deepspeech_tf.inference.output.formats import json_line, one_line
from deepspeech_tf.inference.segmenting.activity import speech_detector
from deepspeech_tf.inference.segmenting.journal import Journal, JournaledRunner, open_journal
from deepspeech_tf.inference.segmenting.recordings import has_transcript, segment_each
from deepspeech_tf.inference.segmenting.spans import LOW_SCORE, TextSpan
from deepspeech_tf.inference.segmenting.summary import Summary
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.progress import Progress

log = logging.getLogger(__name__)

# No reader takes these for a manifest's columns, so the list can lie in a corpus's folder.
_DROPPED_COLUMNS = ("recording", "start", "end", "reason", "written", "heard", "score", "listed_at")
_FAILURES_SHOWN = 10

_Row = Utterance | Rejection


def segment_corpus(config: SegmentConfig) -> int:
    """Write all that can be kept, and return how many recordings could not be read."""
    rows = _read_rows(config)
    with open_journal(f"{config.output_file}.progress", config) as journal:
        keys = {row: journal.key(row) for row in rows if isinstance(row, Utterance)}
        errors: dict[_Row, str] = {}

        def fail(row: _Row, error: str) -> None:
            errors[row] = error
            if len(errors) <= _FAILURES_SHOWN:
                log.error("%s", one_line(f"{row.file}:{row.line}: {error}"))

        for row in rows:
            if isinstance(row, Rejection):
                fail(row, f"{row.reason}; {row.cure}")
        left = {row: key for row, key in keys.items() if journal.get(key) is None}
        if done := len(keys) - len(left):
            log.info("Continuing: %d of %d recordings were done before.", done, len(keys))
        if left:
            _segment(left, journal, config, fail)

        summary, dropped_file = Summary(), Path(config.output_file).with_suffix(".dropped.csv")
        dropped: list[tuple[Any, ...]] = []
        with atomic_file(config.output_file) as manifest:
            for row in rows:
                place = f"{row.file}:{row.line}"
                if not isinstance(row, Utterance) or not (result := journal.get(keys[row])):
                    dropped.append((row.audio, None, None, errors[row], "", "", None, place))
                    continue
                summary.seconds_read += result.seconds
                for span in _finished(result.spans, row, config.min_score):
                    summary.add(row, span)
                    if span.fault:
                        texts = (span.text, span.heard) if has_transcript(row) else ("", span.text)
                        times = span.start, span.end
                        dropped.append((row.audio, *times, span.fault, *texts, span.score, place))
                    else:
                        manifest.write(json_line(_as_json(row, span)))
        write_csv(dropped_file, _DROPPED_COLUMNS, dropped)
    log.info("%s", "\n".join(summary.lines()))
    log.info("Wrote the rows to %s, and what was dropped to %s.", config.output_file, dropped_file)
    if errors:
        log.error("%d of %d recordings could not be read.", len(errors), len(rows))
    elif not summary.rows:
        log.warning("No row was kept: check that the model knows this language.")
    return len(errors)


def _read_rows(config: SegmentConfig) -> list[_Row]:
    """The rows, once all that could end the job hours later has been tried."""
    output = Path(config.output_file)
    require_safe_outputs(vars(config), ["output_file"], ["files", "lm_path"])
    if output.exists() and not output.is_file():
        raise UserError(f"--output_file={output} is not a regular file: name one.")
    rows = list(read_corpus(config.files, config))
    sources = {path for row in rows for path in (row.file, row.audio)}
    if output.exists() and output.resolve() in {Path(os.path.realpath(path)) for path in sources}:
        raise UserError(f"--output_file={output} is read as part of --files: write it elsewhere.")
    if any(isinstance(row, Utterance) and not has_transcript(row) for row in rows):
        if config.speech_only:
            speech_detector()
    elif config.searches:
        log.warning("The decoding flags have no effect, since every recording has a transcript.")
    with explain_write_errors(output):
        output.parent.mkdir(parents=True, exist_ok=True)
    return rows


def _segment(
    keys: dict[Utterance, bytes],
    journal: Journal,
    config: SegmentConfig,
    fail: Callable[[Utterance, str], None],
) -> None:
    lengths = [math.ceil(row.duration or _stated_seconds(row)) for row in keys]
    transcriber = Transcriber(config, config)
    runner = JournaledRunner(transcriber.batcher, journal, transcriber.spec.alphabet.num_classes)
    edges, number, shown = [0, *itertools.accumulate(lengths)], 0, 0

    def on_heard(seconds: float) -> None:
        nonlocal shown
        in_order = min(edges[number] + seconds, edges[number + 1])
        # The model takes clips by length, so at first it is far ahead of their order.
        ahead = min(transcriber.batcher.samples_done / transcriber.sample_rate, edges[-1])
        reached = int(max(shown, in_order, ahead))
        progress.advance(reached - shown, f"recording {number + 1}/{len(keys)}")
        shown = reached

    with Progress("segment", edges[-1], "second") as progress, contextlib.ExitStack() as stack:
        stack.callback(transcriber.cancel)  # Or Ctrl-C would wait for minutes of queued audio.
        results = segment_each(keys, transcriber, runner, config, on_heard)
        for row, result in zip(keys, results, strict=True):
            if isinstance(result, UserError):
                fail(row, str(result))
            else:
                journal.put(keys[row], result)
            on_heard(math.inf)
            number += 1


def _stated_seconds(row: Utterance) -> float:
    """For the progress alone. A fault of the audio is reported when it is read."""
    with contextlib.suppress(UserError), open_audio(row.audio) as recording:
        return max(recording.stated_seconds - (row.offset or 0), 0)
    return 0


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
    return row.to_json() | {"score": span.score}
