"""A stored model, to run: a training run's best checkpoint, or an export of either format.

Opening one reads only its description and imports no TensorFlow, so bad flags fail early.
"""

import abc
import collections
import importlib.metadata
import logging
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from deepspeech_tf.acoustic.batching import BATCHES_AT_ONCE
from deepspeech_tf.acoustic.onnx import OnnxRuntime
from deepspeech_tf.artifacts import checkpoints, export_folder, run_folder
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.data.audio import AudioError
from deepspeech_tf.data.plan import scoring_plan
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.cached_states import CachedStates
from deepspeech_tf.loading.encoder_inputs import AudioInputs, EncoderInputs
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.parallel import map_ahead
from deepspeech_tf.progress import Progress
from deepspeech_tf.settings import part
from deepspeech_tf.startup import import_tensorflow_quietly, use_onednn
from deepspeech_tf.storage.cache import digest, stamp_of

log = logging.getLogger(__name__)


class Runtime(Protocol):
    """A loaded model, with NumPy arrays in and out. Threads may share one."""

    devices: int

    def log_probs(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """[frames, classes] for each input."""


class ExportRuntime(Runtime, Protocol):
    rounds_shapes: bool
    """Whether each new shape of input costs time, so that callers should offer few."""

    def continue_stream(
        self, samples: np.ndarray, state: np.ndarray, *, last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The [frames, classes] that `samples` complete, and the next state."""


class AcousticModel(abc.ABC):
    spec: ModelSpec
    step: int
    decoder: DecoderConfig
    """The decoder flags that were stored with it."""

    @abc.abstractmethod
    def trained_on(self) -> TrainingRecord: ...

    @abc.abstractmethod
    def _prepared(
        self, rows: Sequence[Utterance], encoder_cache_dir: str | None
    ) -> tuple[Runtime, EncoderInputs]: ...

    def over_rows(
        self, rows: Sequence[Utterance], batch_size: int, encoder_cache_dir: str | None = None
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each row's index and log-probabilities, shortest first. Every row goes through whole.

        A clip that has become unreadable is logged and left out.
        """
        runtime, inputs = self._prepared(rows, encoder_cache_dir)

        def run(indices: np.ndarray) -> list[tuple[int, np.ndarray]]:
            batch = {}
            for index in indices.tolist():
                try:
                    batch[index] = inputs.read(rows[index])
                except AudioError as error:
                    log.warning("%s:%d is left out: %s", rows[index].file, rows[index].line, error)
            return [*zip(batch, runtime.log_probs([*batch.values()]), strict=True)] if batch else []

        plan, done = scoring_plan(np.array([row.duration for row in rows]), batch_size), 0
        with Progress("Scoring", len(rows), "clip") as progress:
            for results in map_ahead(run, plan, max(runtime.devices, BATCHES_AT_ONCE)):
                yield from results
                done += len(results)
                progress.advance(len(results))
        if not done:
            raise UserError("None of the audio can be read any more: has it been moved?")


class BestCheckpoint(AcousticModel):
    """It runs on every visible device. A frozen encoder's states come from its cache."""

    def __init__(self, checkpoint_dir: str | Path) -> None:
        self._checkpoint = checkpoints.read_best(checkpoint_dir)
        self.spec, self.step = self._checkpoint.spec, self._checkpoint.step
        self.decoder = DecoderConfig()

    def trained_on(self) -> TrainingRecord:
        return self._checkpoint.trained_on

    def fingerprint(self) -> str:
        """Differs whenever its results could."""
        checkpoint = self._checkpoint
        (arrays,) = checkpoint.arrays.values()
        hashes = [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays.values()]
        return digest(
            self.spec.to_json(), hashes, checkpoint.frozen and checkpoint.frozen.path.name
        )

    def _prepared(
        self, rows: Sequence[Utterance], encoder_cache_dir: str | None
    ) -> tuple[Runtime, EncoderInputs]:
        if self.spec.model.gains_from_onednn:
            use_onednn(True)
        import_tensorflow_quietly()
        from deepspeech_tf.acoustic.checkpoint import CheckpointRuntime

        inputs = self._inputs(rows, encoder_cache_dir)
        return CheckpointRuntime(
            self.spec, self._checkpoint.inference_weights, inputs.empty
        ), inputs

    def _inputs(self, rows: Sequence[Utterance], encoder_cache_dir: str | None) -> EncoderInputs:
        model, frozen = self.spec.model, self._checkpoint.frozen
        if not (model.is_cached and frozen):
            if encoder_cache_dir:
                log.warning(
                    "--encoder_cache_dir has no effect, as this model has no frozen encoder."
                )
            return AudioInputs(model)
        used = run_folder.read_settings(frozen.path.parent).get("encoder_cache_dir")
        folder = encoder_cache_dir or (used if used and os.path.isdir(used) else None)
        encoder = FrozenEncoder(model, frozen)
        states = CachedStates(folder, encoder, frozen.digests())
        collections.deque(states.fill(rows, encoder, verify=True), maxlen=0)
        return states


class Export(AcousticModel):
    """The newest version in `export_dir`."""

    def __init__(self, export_dir: str | Path) -> None:
        self.folder = export_folder.find_version(export_dir)
        self._description = description = export_folder.read_description(self.folder)
        self.spec, self.step, self.decoder = description.spec, description.step, description.decoder
        self.speech_detector = description.speech_detector

    def trained_on(self) -> TrainingRecord:
        return export_folder.read_record(self._description)

    def fingerprint(self, decoder: DecoderConfig | None = None) -> str:
        """Differs whenever its results could, with this `decoder` too."""
        files = sorted(self.folder.rglob("*"))
        files += [Path(decoder.lm_path)] if decoder and decoder.lm_path else []
        stamps = [stamp_of(file) for file in files if os.path.isfile(file)]
        release = importlib.metadata.version("deepspeech-tf")
        return digest(release, stamps, decoder and vars(part(DecoderConfig, decoder)))

    def load(self, device: str = "auto", *, owns_process: bool = False) -> ExportRuntime:
        """A caller that `owns_process` allows choices that last as long as the process."""
        try:
            if export_folder.format_of(self.folder) == "onnx":
                return OnnxRuntime(self.folder, self.spec.model, device)
            if owns_process:
                use_onednn(self.spec.model.gains_from_onednn)
            import_tensorflow_quietly()
            from deepspeech_tf.acoustic.saved_model import SavedModelRuntime

            return SavedModelRuntime(self.folder, device, owns_process=owns_process)
        except (UserError, MemoryError, ImportError):
            raise
        except Exception as error:  # A damaged file raises any of a dozen kinds.
            reason = str(error).partition("\n")[0][:200]
            raise UserError(
                f"{self.folder} cannot be loaded ({reason}): copy the whole export folder, or "
                "export again."
            ) from error

    def _prepared(
        self, rows: Sequence[Utterance], encoder_cache_dir: str | None
    ) -> tuple[Runtime, EncoderInputs]:
        if encoder_cache_dir:
            log.warning("--encoder_cache_dir has no effect, as an export runs its whole encoder.")
        return self.load(), AudioInputs(self.spec.model)


def open_model(checkpoint_dir: str | None, export_dir: str | None) -> AcousticModel:
    """The model of whichever flag was given."""
    return Export(export_dir) if export_dir else BestCheckpoint(checkpoint_dir or "")
