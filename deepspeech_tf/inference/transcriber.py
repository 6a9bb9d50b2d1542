"""An export and a decoder, joined. Recognizer, the commands and the server all work through it."""

import copy
import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import numpy as np

from deepspeech_tf.acoustic import Export
from deepspeech_tf.acoustic.batching import BATCH_SECONDS, Batcher
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.decoding.words import Transcript, joined, placed
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import Emissions, Segments, emissions_of
from deepspeech_tf.inference.long_audio.endpointing import Endpointer
from deepspeech_tf.inference.settings import ExportedModelConfig
from deepspeech_tf.speech.activity import Watcher, detect
from deepspeech_tf.speech.choice import BY_LEVEL, open_detector
from deepspeech_tf.speech.cutter import SpeechSegment, cut

SampleBlocks = Iterable[np.ndarray]
"""Blocks of mono samples at the model's rate. Reading them may raise a UserError."""

# Beam search holds the GIL. More at once would be no faster, and would starve a server's replies.
_DECODING_THREADS = 2
_PROMPT_POOL_SECONDS = 15
_Step = TypeVar("_Step")


class Cancelled(Exception):
    """The transcriber was cancelled before this work was done."""


class Transcriber:
    """Threads may share one, and their clips are then batched together."""

    def __init__(
        self,
        config: ExportedModelConfig,
        decoder: DecoderConfig | None = None,
        *,
        owns_process: bool = True,
        on_batch: Callable[[int], None] = lambda clips: None,
        without_pyannote: str = BY_LEVEL,
    ) -> None:
        """If pyannote cannot be downloaded, the error says what to do `without_pyannote`."""
        export = Export(config.export_dir)
        self.spec = spec = export.spec
        self.sample_rate = spec.model.audio_sample_rate
        # Before the model, so that a bad language model is reported without waiting for it.
        decoder = (decoder or DecoderConfig()).over(export.decoder)
        self._decoder = spec.decoder(decoder)
        self.detector = open_detector(
            config.speech_detector, export.speech_detector, without_pyannote
        )
        self.model = export.load(config.device, owns_process=owns_process)
        self._decoding = ThreadPoolExecutor(_DECODING_THREADS, thread_name_prefix="decoder")
        self._cancelled = threading.Event()

        def run_batch(clips: Sequence[np.ndarray]) -> list[np.ndarray]:
            self._stop_if_cancelled()
            on_batch(len(clips))
            return self.model.log_probs(clips)

        self.batcher = Batcher(run_batch, config.batch_size, BATCH_SECONDS * self.sample_rate)

    def cancel(self) -> None:
        """Make the work of every thread, now and later, raise `Cancelled` at its next step."""
        self._cancelled.set()

    def with_keywords(self, keywords: Sequence[str]) -> Self:
        """One that shares this one's model and threads, and favours these words."""
        other = copy.copy(self)
        other._decoder = self._decoder.with_keywords(keywords)
        return other

    def segments(
        self,
        recording: SampleBlocks,
        watcher: Watcher | None = None,
        *,
        may_stay_whole: bool = True,
    ) -> Iterator[SpeechSegment]:
        detected = self._cancellable(
            detect(self._cancellable(recording), self.detector, self.sample_rate)
        )
        watched = watcher.watch(detected) if watcher else detected
        return cut(watched, self.spec.model, may_stay_whole=may_stay_whole)

    def transcribe(self, recording: Segments, n_best: int = 1) -> Transcript:
        return self.read(next(self.emissions([recording])), n_best)

    def transcribe_in_parts(self, recording: Segments) -> Iterator[Transcript]:
        """What `transcribe` would join, each part as soon as it is known."""
        pools = emissions_of([recording], self.batcher, self.spec.model, _PROMPT_POOL_SECONDS)
        return self._parts(next(pools), 1)

    def transcribe_each(
        self, recordings: Iterable[Segments], n_best: int = 1
    ) -> Iterator[Transcript | UserError]:
        """In order, each recording's transcript or why it could not be read."""
        for emissions in self.emissions(recordings):
            try:
                yield self.read(emissions, n_best)
            except UserError as error:
                yield error

    def emissions(self, recordings: Iterable[Segments]) -> Iterator[Iterator[Emissions]]:
        return emissions_of(recordings, self.batcher, self.spec.model)

    def decode(self, part: Emissions, n_best: int = 1) -> Transcript:
        self._stop_if_cancelled()
        transcript = self._decoder.decode(part.log_probs, n_best)
        words = placed(transcript.words, part.start, part.end)
        return dataclasses.replace(transcript, words=words)

    def _cancellable(self, work: Iterable[_Step]) -> Iterator[_Step]:
        for step in work:
            self._stop_if_cancelled()
            yield step

    def _stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def read(self, emissions: Iterator[Emissions], n_best: int) -> Transcript:
        return joined([*self._parts(emissions, n_best)], n_best)

    def _parts(self, emissions: Iterator[Emissions], n_best: int) -> Iterator[Transcript]:
        for part in self.endpointed(emissions):
            yield self._decoding.submit(self.decode, part, n_best).result()

    def endpointed(self, emissions: Iterator[Emissions]) -> Iterator[Emissions]:
        """The same frames, with speech that ran on across segments cut again between words."""
        frame_seconds = self.spec.model.frame_seconds
        endpointer, run_start = None, 0.0
        for part in emissions:
            if endpointer is None:
                if not part.runs_on:
                    yield part
                    continue
                endpointer, run_start = Endpointer(self.spec), part.start
            spans = endpointer.add(part.log_probs)
            if not part.runs_on:
                spans.append(endpointer.close())
                endpointer = None
            for span in spans:
                start = run_start + span.start * frame_seconds
                yield Emissions(start, part.end, span.log_probs)
