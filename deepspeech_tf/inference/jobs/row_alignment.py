"""Aligning each transcript of a corpus with its audio."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.data.audio import load_row
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.decoding.alignment import align
from deepspeech_tf.decoding.transcript import Word
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import Emissions
from deepspeech_tf.inference.long_audio.joining import placed
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.text.normalizer import normalize

_LABEL_IN_SILENCE = -20.0  # Log-probability. Finite, so that words over silence score badly.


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
            heard = list(emissions)
            assert row.text is not None and row.duration is not None
            log_probs = _timeline(heard, row.duration, spec)
            alignment = align(log_probs, row.text, spec.alphabet, spec.model.frame_seconds)
            row.score, row.words = alignment.score, placed(alignment.words, 0, row.duration)
        except UserError as error:
            row.error = str(error)
        yield row


def _read(row: AlignedRow, spec: ModelSpec) -> Iterator[np.ndarray]:
    """The row's audio. Fills in its text and duration on the way."""
    source, rate = row.source, spec.model.audio_sample_rate
    if isinstance(source, Rejection):
        raise UserError(f"{source.reason}; {source.cure}")
    row.text = normalize(source.text, spec.text)
    samples = load_row(source, rate)
    row.duration = len(samples) / rate
    yield samples


def _timeline(emissions: Iterable[Emissions], duration: float, spec: ModelSpec) -> np.ndarray:
    """[frames, classes] for the whole recording, with blanks where it is silent."""
    model = spec.model
    frames = model.output_frames(round(duration * model.audio_sample_rate))
    timeline = np.full((frames, spec.alphabet.num_classes), _LABEL_IN_SILENCE, np.float32)
    timeline[:, spec.alphabet.blank] = 0
    follows_speech = False
    for part in emissions:
        start = round(part.start / model.frame_seconds)
        target = timeline[start : start + len(part.log_probs)]
        target[:] = part.log_probs[: len(target)]
        if start and not follows_speech and spec.alphabet.space is not None:
            # A cut in a pause parts two words, though neither segment holds the space.
            timeline[start - 1, spec.alphabet.space] = 0
        follows_speech = part.runs_on
    return timeline
