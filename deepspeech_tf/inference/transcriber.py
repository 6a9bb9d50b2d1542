"""An export and a decoder, joined. Recognizer, the commands and the server all work through it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from deepspeech_tf.artifacts.export_folder import find_version, read_spec
from deepspeech_tf.config.decoding import DecoderConfig
from deepspeech_tf.config.inference import DEFAULT_BATCH_SIZE
from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.decoding.transcript import Transcript
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.batcher import Batcher
from deepspeech_tf.inference.exported_model import ExportedModel
from deepspeech_tf.inference.joining import joined, placed
from deepspeech_tf.inference.phrases import PhraseCutter
from deepspeech_tf.inference.stretches import Recording, Stretch, stretches_of

_BATCH_SECONDS = 60


class Transcriber:
    """Threads may share one, and their clips are then batched together."""

    def __init__(
        self,
        export_dir: str | Path,
        decoder: DecoderConfig | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        on_batch: Callable[[int], None] = lambda clips: None,
    ) -> None:
        version = find_version(export_dir)
        self.spec = spec = read_spec(version)
        self.sample_rate = spec.model.audio_sample_rate
        # Before the model, so that a bad language model is reported without waiting for it.
        self._decoder = Decoder(
            spec.alphabet, spec.model.frame_seconds, decoder or DecoderConfig(), spec.text
        )
        self.model = model = ExportedModel(version)

        def run_batch(clips: Sequence[np.ndarray]) -> list[np.ndarray]:
            on_batch(len(clips))
            return model.log_probs(clips)

        self._batcher = Batcher(run_batch, batch_size, _BATCH_SECONDS * self.sample_rate)

    def transcribe(self, recording: Recording, n_best: int = 1) -> Transcript:
        return self._read(next(self.stretches([recording])), n_best)

    def transcribe_each(
        self, recordings: Iterable[Recording], n_best: int = 1
    ) -> Iterator[Transcript | UserError]:
        """In order, each recording's transcript or why it could not be read."""
        for stretches in self.stretches(recordings):
            try:
                yield self._read(stretches, n_best)
            except UserError as error:
                yield error

    def stretches(self, recordings: Iterable[Recording]) -> Iterator[Iterator[Stretch]]:
        return stretches_of(recordings, self._batcher, self.spec.model)

    def decode(self, stretch: Stretch, n_best: int = 1) -> Transcript:
        transcript = self._decoder.decode(stretch.log_probs, n_best)
        words = placed(transcript.words, stretch.start, stretch.end)
        return dataclasses.replace(transcript, words=words)

    def _read(self, stretches: Iterator[Stretch], n_best: int) -> Transcript:
        return joined([self.decode(part, n_best) for part in self._phrases(stretches)], n_best)

    def _phrases(self, stretches: Iterator[Stretch]) -> Iterator[Stretch]:
        """The same frames, with speech that ran on across pieces cut again between words."""
        frame_seconds = self.spec.model.frame_seconds
        cutter, run_start = None, 0.0
        for stretch in stretches:
            if cutter is None:
                if not stretch.runs_on:
                    yield stretch
                    continue
                cutter, run_start = PhraseCutter(self.spec), stretch.start
            phrases = cutter.add(stretch.log_probs)
            if not stretch.runs_on:
                phrases.append(cutter.close())
                cutter = None
            for phrase in phrases:
                start = run_start + phrase.start * frame_seconds
                yield Stretch(start, stretch.end, phrase.log_probs)
