"""`align`: a JSON line for each row of a corpus, and a summary of the worst."""

import contextlib
import dataclasses
import heapq
import itertools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.data.audio import stream_row
from deepspeech_tf.data.corpus import read_corpus, without_left_out
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.decoding.alignment import align
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.decoding.words import Word, placed
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.output.formats import json_line, one_line, print_result, word_rows
from deepspeech_tf.inference.settings import ExportedModelConfig
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.progress import Progress
from deepspeech_tf.segmenting.frames import RecordingFrames
from deepspeech_tf.settings import setting
from deepspeech_tf.storage.atomic import atomic_file
from deepspeech_tf.text.normalizer import normalize

log = logging.getLogger(__name__)

_ROWS_SHOWN = 10


@dataclass
class AlignedRow:
    """A row of a corpus with its words and score, or with the `error` that left it without."""

    source: Utterance | Rejection
    text: str | None = None
    duration: float | None = None
    score: float | None = None
    words: tuple[Word, ...] = ()
    error: str | None = None


def align_rows(
    rows: Iterable[Utterance | Rejection], transcriber: Transcriber
) -> Iterator[AlignedRow]:
    """One result for each row, in order."""
    spec = transcriber.spec
    results, to_read = itertools.tee(map(AlignedRow, rows))
    recordings = transcriber.emissions(transcriber.segments(_read(row, spec)) for row in to_read)
    for emissions, row in zip(recordings, results, strict=True):
        try:
            emitted = RecordingFrames(spec)
            for part in emissions:
                emitted.add(part)
            assert row.text is not None and row.duration is not None
            emitted.end_at(round(row.duration * transcriber.sample_rate))
            alignment = align(emitted, row.text, spec.alphabet, spec.model.frame_seconds)
            row.score, row.words = alignment.score, placed(alignment.words, 0, row.duration)
        except UserError as error:
            row.error = str(error)
        yield row


def _read(row: AlignedRow, spec: ModelSpec) -> Iterator[np.ndarray]:
    """The row's audio. Fills in its text and duration on the way."""
    source, rate = row.source, spec.model.audio_sample_rate
    if isinstance(source, Rejection):
        raise UserError(f"{source.reason}; {source.cure}")
    row.text, samples = normalize(source.text, spec.text), 0
    for block in stream_row(source, rate):
        samples += len(block)
        yield block
    row.duration = samples / rate


@dataclass(frozen=True, kw_only=True)
class AlignConfig(ExportedModelConfig, ReadingConfig):
    """Input and output."""

    files: tuple[str, ...] = setting(
        (), "Corpora whose transcripts to align with their audio.", required=True, is_path=True
    )
    output_file: str | None = setting(
        None, "Where to write a JSON line per utterance, if not to standard output.", is_output=True
    )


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
    whole = dataclasses.replace(source, duration=row.duration, offset=source.offset or None)
    return {
        **whole.to_json(),
        "text": row.text,
        "score": None if row.score is None else round(row.score, 4),
        "words": word_rows(row.words),
        "file": source.file,
        "line": source.line,
        **({"error": row.error} if row.error else {}),
    }
