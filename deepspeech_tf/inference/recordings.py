"""From audio files to transcripts, by track, channel and speaker, and of some stretches only."""

import bisect
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deepspeech_tf.data.audio import open_audio
from deepspeech_tf.data.audio.loading import resampled
from deepspeech_tf.data.layouts.annotations.draft_tiers import channel_label
from deepspeech_tf.decoding.words import Transcript, joined, text_of
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import Segments
from deepspeech_tf.inference.output.phrases import between_pauses
from deepspeech_tf.inference.output.tiers import BREAKING_PAUSE_SECONDS
from deepspeech_tf.inference.settings import TranscribeConfig
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.speech.crosstalk import channel_levels, crosstalk
from deepspeech_tf.speech.voices import Voices

Spans = Sequence[tuple[float, float]]
"""In seconds and in order."""


class Transcribed(NamedTuple):
    transcript: Transcript
    seconds: float


def transcribe_recordings(
    files: Iterable[tuple[str, Spans]], transcriber: Transcriber, config: TranscribeConfig
) -> Iterator[Transcribed | UserError]:
    """In order, the result of each file without its spans, or why there is none."""
    readings, to_run = itertools.tee(_Reading(*each, transcriber, config) for each in files)
    passes = itertools.chain.from_iterable(reading.passes for reading in to_run)
    results = transcriber.transcribe_each(passes, config.n_best)
    for reading in readings:
        try:
            yield reading.finished(list(itertools.islice(results, len(reading.passes))))
        except UserError as error:
            yield error


class _Reading:
    """One file. The model makes one pass over it, or one over each of its channels."""

    def __init__(
        self, file: str, skipped: Spans, transcriber: Transcriber, config: TranscribeConfig
    ) -> None:
        self._file, self._transcriber, self._config = file, transcriber, config
        self._seconds, self._errors = 0.0, list[UserError]()
        self._voices = Voices(transcriber.sample_rate) if config.speakers else None
        self.passes: list[Segments] = []
        if config.channel == "each":
            try:
                self.passes = list(self._each_channel(skipped))
            except UserError as error:
                self._errors.append(error)
        else:
            self.passes = [self._segments(config.one_channel, skipped)]

    def finished(self, results: Sequence[Transcript | UserError]) -> Transcribed:
        transcripts = []
        for result in [*self._errors, *results]:
            if isinstance(result, UserError):
                raise result
            transcripts.append(result)
        transcript = _interleaved(transcripts) if self._config.channel == "each" else transcripts[0]
        if self._voices:
            transcript = self._voices.labelled(transcript, self._config.speakers)
        return Transcribed(transcript, self._seconds)

    def _each_channel(self, skipped: Spans) -> Iterator[Segments]:
        with open_audio(self._file, track=self._config.audio_track) as recording:
            levels = channel_levels(recording.unmixed(), recording.rate)
        for channel in range(recording.channels):
            yield self._segments(channel, skipped, crosstalk(levels, channel, recording.rate))

    def _segments(self, channel: int | None, *skipped: Spans) -> Segments:
        blocks = self._samples(channel)
        for spans in filter(None, skipped):
            blocks = _muted(blocks, spans, self._transcriber.sample_rate)
        return self._transcriber.segments(blocks, self._voices, may_stay_whole=not any(skipped))

    def _samples(self, channel: int | None) -> Iterator[np.ndarray]:
        with open_audio(self._file, track=self._config.audio_track) as recording:

            def measured() -> Iterator[np.ndarray]:
                # Praat counts a sound's own samples, and resampling rounds their number.
                frames = 0
                for block in recording.blocks(channel=channel):
                    frames += len(block)
                    yield block
                self._seconds = frames / recording.rate

            yield from resampled(measured(), recording.rate, self._transcriber.sample_rate)


def _muted(blocks: Iterable[np.ndarray], spans: Spans, rate: int) -> Iterator[np.ndarray]:
    """As digital silence, the spans never reach the model."""
    done = 0
    for block in blocks:
        block = block.copy()
        first = bisect.bisect(spans, done / rate, key=lambda span: span[1])
        stop = bisect.bisect(spans, (done + len(block)) / rate, key=lambda span: span[0])
        for span in spans[first:stop]:
            start, end = (round(min(max(at * rate - done, 0), len(block))) for at in span)
            block[start:end] = 0
        done += len(block)
        yield block


def _interleaved(channels: Sequence[Transcript]) -> Transcript:
    """Phrase by phrase, so that the text can be read where two people speak at once."""
    phrases = [
        tuple(dataclasses.replace(word, speaker=channel_label(channel)) for word in phrase)
        for channel, transcript in enumerate(channels)
        for phrase in between_pauses(transcript.words, BREAKING_PAUSE_SECONDS)
    ]
    phrases.sort(key=lambda words: words[0].start)
    return joined([Transcript(text_of(words), words) for words in phrases])
