"""`align`: a JSON line for each row of a corpus, and a summary of the worst."""

import contextlib
import dataclasses
import heapq
import logging
from typing import Any

from deepspeech_tf.config.decoding import DecoderConfig
from deepspeech_tf.config.inference.alignment import AlignConfig
from deepspeech_tf.data.corpus import read_corpus, without_left_out
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.files import atomic_file
from deepspeech_tf.inference.jobs.row_alignment import AlignedRow, align_rows
from deepspeech_tf.inference.output.formats import json_line, one_line, print_result, word_rows
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.progress import Progress

log = logging.getLogger(__name__)

_ROWS_SHOWN = 10


def align_corpus(config: AlignConfig) -> int:
    """Write every row's result, and return how many could not be aligned."""
    rows = without_left_out(read_corpus(config.files, config))
    failures = 0
    worst: list[tuple[float, str]] = []
    output = atomic_file(config.output_file) if config.output_file else contextlib.nullcontext()
    with output as file, Progress("align", len(rows), "row") as progress:
        write = file.write if file else print_result
        # Aligning needs no language model, even if the export has one.
        transcriber = Transcriber(config, DecoderConfig(lm_path=None, hot_words=()))
        for row in align_rows(rows, transcriber):
            progress.advance()
            write(json_line(_as_json(row)))
            place = f"{row.source.file}:{row.source.line}"
            if row.score is not None:
                worst = heapq.nsmallest(_ROWS_SHOWN, [*worst, (row.score, f"{place}: {row.text}")])
            elif (failures := failures + 1) <= _ROWS_SHOWN:
                log.error("%s", one_line(f"{place}: {row.error}"))
    log.info("Aligned %d of %d rows.", len(rows) - failures, len(rows))
    if failures:
        log.error("%d could not be aligned: their lines have an error and no score.", failures)
    if doubtful := [
        f"{score:8.2f}  {one_line(row)[:200]}" for score, row in worst if score < -0.005
    ]:
        log.info("The lowest scores:\n%s", "\n".join(doubtful))
    return failures


def _as_json(row: AlignedRow) -> dict[str, Any]:
    """The keys of a NeMo manifest come first, so that the good rows can be trained on."""
    source = row.source
    if not isinstance(source, Utterance):
        source = Utterance(source.audio, "", source.file, source.line)
    heard = dataclasses.replace(source, duration=row.duration, offset=source.offset or None)
    return {
        **heard.to_json(),
        "text": row.text,
        "score": None if row.score is None else round(row.score, 4),
        "words": word_rows(row.words),
        "file": source.file,
        "line": source.line,
        **({"error": row.error} if row.error else {}),
    }
