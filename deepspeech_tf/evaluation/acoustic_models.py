"""What is scored: a checkpoint or an export. Each hears every row whole."""

import collections
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Protocol

import numpy as np

from deepspeech_tf.artifacts.checkpoints import read_best
from deepspeech_tf.artifacts.export_folder import find_version, read_description, read_record
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.config.decoding import DecoderConfig
from deepspeech_tf.config.evaluation import EvaluateConfig, ScoringConfig
from deepspeech_tf.data.audio import AudioError, load_row
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.likelihood import ctc_loss
from deepspeech_tf.inference.batcher import BATCH_SECONDS, Batcher
from deepspeech_tf.inference.runtimes import load_runtime
from deepspeech_tf.startup import import_tensorflow_quietly, use_onednn

log = logging.getLogger(__name__)

Heard = tuple[int, np.ndarray, float | None]
"""An utterance's index, its log-probabilities [frames, classes] and its loss."""


class AcousticModel(Protocol):
    spec: ModelSpec
    step: int
    decoder: DecoderConfig
    """The decoder flags that were stored with it."""
    trained_on: TrainingRecord

    def hear(self, utterances: Sequence[Utterance]) -> Iterator[Heard]:
        """In any order. A clip that has become unreadable is logged and left out."""


class BestCheckpoint:
    def __init__(self, config: ScoringConfig) -> None:
        self._config, self._checkpoint = config, read_best(config.checkpoint_dir)
        self.spec, self.step = self._checkpoint.spec, self._checkpoint.step
        self.decoder, self.trained_on = DecoderConfig(), self._checkpoint.trained_on

    def hear(self, utterances: Sequence[Utterance]) -> Iterator[Heard]:
        if self.spec.model.gains_from_onednn:
            use_onednn(True)
        import_tensorflow_quietly()
        from deepspeech_tf.training.scoring import score_checkpoint

        for scored in score_checkpoint(self._checkpoint, utterances, self._config):
            yield scored.row, scored.log_probs, scored.loss


class NewestExport:
    def __init__(self, config: EvaluateConfig) -> None:
        if config.encoder_cache_dir:
            log.warning("--encoder_cache_dir has no effect, as an export runs its whole encoder.")
        self._version, self._batch_size = find_version(config.export_dir), config.batch_size
        description = read_description(self._version)
        self.spec, self.step, self.decoder = description.spec, description.step, description.decoder
        self.trained_on = read_record(description)

    def hear(self, utterances: Sequence[Utterance]) -> Iterator[Heard]:
        encoder, alphabet = self.spec.model, self.spec.alphabet
        runtime = load_runtime(self._version, encoder, "auto", owns_process=False)
        rate = encoder.audio_sample_rate
        batcher = Batcher(runtime.log_probs, self._batch_size, BATCH_SECONDS * rate)
        waiting: collections.deque[tuple[int, Future[np.ndarray]]] = collections.deque()

        def oldest() -> Heard:
            index, result = waiting.popleft()
            text, log_probs = utterances[index].text, result.result()
            if alphabet.unknown(text):
                return index, log_probs, None
            return index, log_probs, ctc_loss(log_probs, alphabet.encode(text), alphabet.blank)

        for index in sorted(range(len(utterances)), key=lambda n: utterances[n].duration or 0):
            try:
                waiting.append((index, batcher.submit([load_row(utterances[index], rate)])[0]))
            except AudioError as error:
                log.warning("%s", error)
            if len(waiting) > 3 * self._batch_size:
                yield oldest()
        while waiting:
            yield oldest()
