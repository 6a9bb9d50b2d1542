"""Aligning each transcript of a corpus with its audio."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.data.audio import stream_row
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.decoding.alignment import align
from deepspeech_tf.decoding.transcript import Word
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.joining import placed
from deepspeech_tf.inference.long_audio.timeline import Timeline
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.text.normalizer import normalize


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
    recordings = transcriber.emissions(_read(row, spec) for row in to_read)
    for emissions, row in zip(recordings, results, strict=True):
        try:
            timeline = Timeline(spec)
            for part in emissions:
                timeline.add(part)
            assert row.text is not None and row.duration is not None
            timeline.end_at(round(row.duration * transcriber.sample_rate))
            alignment = align(timeline, row.text, spec.alphabet, spec.model.frame_seconds)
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
