"""Segmenting each recording of a list, as the model's emissions arrive."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from deepspeech_tf.data.audio import stream_row
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import ClipRunner, Emissions, emissions_of
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.segmenting.cutting import cut_rows, noise_spans
from deepspeech_tf.segmenting.frames import RecordingFrames
from deepspeech_tf.segmenting.pauses import Pauses
from deepspeech_tf.segmenting.reading import Reading, TextSpan
from deepspeech_tf.segmenting.settings import SegmentConfig
from deepspeech_tf.text.normalizer import normalize


class Segmented(NamedTuple):
    """A recording's length, and its rows and dropped stretches in order."""

    seconds: float
    spans: list[TextSpan]


def has_transcript(row: Utterance) -> bool:
    return bool(row.text.strip())


def segment_each(
    rows: Iterable[Utterance],
    transcriber: Transcriber,
    runner: ClipRunner,
    config: SegmentConfig,
    on_progress: Callable[[float], None],
) -> Iterator[Segmented | UserError]:
    """In order, each row's result or why it has none. `on_progress` gets the seconds done."""
    spec, rate = transcriber.spec, transcriber.sample_rate
    watched, to_read = itertools.tee((row, Pauses(rate)) for row in rows)
    recordings = (transcriber.segments(stream_row(row, rate), pauses) for row, pauses in to_read)
    for emissions, (row, pauses) in zip(
        emissions_of(recordings, runner, spec.model), watched, strict=True
    ):
        emitted = RecordingFrames(spec)
        parts = _noted(emissions, emitted, on_progress)
        own_texts = []
        try:
            for part in parts if has_transcript(row) else transcriber.endpointed(parts):
                if not has_transcript(row):
                    start = round(part.start / spec.model.frame_seconds)
                    frames = range(start, start + len(part.log_probs))
                    own_texts.append((transcriber.decode(part).text, frames))
        except UserError as error:
            yield error
            continue
        emitted.end_at(pauses.samples)
        reading = Reading(emitted, spec)
        if has_transcript(row):
            reading.add_transcript(normalize(row.text, spec.text))
        else:
            reading.add_own(own_texts)
        found = cut_rows(reading, pauses, config.max_duration), noise_spans(pauses)
        yield Segmented(pauses.seconds, list(heapq.merge(*found, key=lambda span: span.start)))


def _noted(
    emissions: Iterator[Emissions], emitted: RecordingFrames, on_progress: Callable[[float], None]
) -> Iterator[Emissions]:
    for part in emissions:
        emitted.add(part)
        on_progress(part.end)
        yield part
