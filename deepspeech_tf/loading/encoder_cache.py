"""A frozen encoder's states on disk, so that it runs over each clip once.

An entry is named by the content of its audio and of the weights, and by the precision, so it is
never stale and any run may use it. Each is one layer of one clip, in float16, and appears whole
with a checksum.
"""

import hashlib
import logging
import os
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from deepspeech_tf.artifacts.frozen_weights import Weights, joint_digest
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.config.pretrained import PretrainedEncoderConfig
from deepspeech_tf.data.audio import AudioError
from deepspeech_tf.data.audio.sources import source_of, split_reference
from deepspeech_tf.data.plan import scoring_plan
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import atomic_file, cache_folder
from deepspeech_tf.loading.clips import AudioClips
from deepspeech_tf.progress import Progress

log = logging.getLogger(__name__)

# Part of every name. Raise it when decoding, a front end or a network changes what it computes.
_VERSION = 2
_CLIPS_PER_BATCH = 4


class _Hash(NamedTuple):
    digest: str | None
    stamp: tuple[int, ...]
    """Of the file, just before it was hashed."""


class EncoderCache:
    """The `Clips` of a frozen encoder. `digests` has one for each weight of its network."""

    def __init__(
        self, folder: str | None, model: EncoderConfig, digests: Mapping[str, str]
    ) -> None:
        # A loader process only reads the cache, and is spared TensorFlow.
        from deepspeech_tf.loading.frozen_pass import fastest_precision

        assert isinstance(model, PretrainedEncoderConfig)
        self._root = Path(folder or cache_folder("encoder"))
        self._model: PretrainedEncoderConfig = model
        self.empty = np.zeros((0, model.state_size), np.float16)
        self.samples_per_item = model.architecture.frame_samples
        self._precision = fastest_precision()
        self._folders = [
            self._root / _layer_name(model, layer, digests, self._precision)
            for layer in model.layers
        ]
        self._hashes: dict[str, _Hash] = {}

    def read(self, utterance: Utterance) -> np.ndarray:
        layers = []
        for path in self._paths(utterance):
            try:
                with np.load(path) as entry:
                    layers.append(entry["states"])
            except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
                reason, cure = f"has no states in {self._root}", "the next start makes them"
                raise AudioError(utterance.audio, reason, cure) from None
        return np.concatenate(layers, axis=1)

    def fill(
        self, utterances: Sequence[Utterance], weights: Weights, start_share: float = 0.0
    ) -> Iterator[None]:
        """Compute the missing states, yielding often so that the caller can stop.

        Workers that share the folder share the work if each has its own `start_share` of it.
        """
        missing: dict[Path, Utterance] = {}
        with Progress("Checking the encoder cache", len(utterances), "clip") as progress:
            for number, row in enumerate(utterances):
                if not self._holds(row):
                    missing[self._paths(row)[0]] = row
                progress.advance()
                if number % 256 == 0:
                    yield
        if not missing:
            log.info("The encoder's states for all clips are in %s.", self._root)
            return
        rows = list(missing.values())
        durations = np.array([row.duration for row in rows])
        self._require_room(len(rows), durations.sum())
        from deepspeech_tf.loading.frozen_pass import FrozenPass

        run = FrozenPass(self._model, weights, self._precision)
        plan = scoring_plan(durations, _CLIPS_PER_BATCH)
        first, whole_seconds = int(start_share * len(plan)), np.ceil(durations).astype(int)
        with Progress("Encoding", int(whole_seconds.sum()), "second") as progress:
            for batch in plan[first:] + plan[:first]:
                self._encode([rows[i] for i in batch if not self._holds(rows[i])], run)
                progress.advance(int(whole_seconds[batch].sum()))
                yield

    def _holds(self, row: Utterance) -> bool:
        try:
            self.read(row)
        except AudioError:
            return False
        return True

    def _paths(self, row: Utterance) -> list[Path]:
        if row.audio not in self._hashes:
            self._hashes[row.audio] = _hash(row.audio)
        name = joint_digest(self._hashes[row.audio].digest, *row.part)
        return [folder / name[:2] / f"{name}.npz" for folder in self._folders]

    def _require_room(self, clips: int, seconds: float) -> None:
        frames = seconds * self._model.audio_sample_rate / self.samples_per_item
        size = frames * self._model.state_size * self.empty.itemsize / 1e9
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            free = shutil.disk_usage(self._root).free / 1e9
        except OSError as error:
            raise UserError(
                f"Cannot write {self._root}: {error.strerror}. Choose another --encoder_cache_dir."
            ) from error
        needs = f"The states of {clips:,} clips ({seconds / 3600:.2f} hours) take {size:.2f} GB"
        if size > free:
            raise UserError(
                f"{needs}, and {self._root} has {free:.2f} GB free: free some, choose another "
                "--encoder_cache_dir, or use --tune_encoder, which caches nothing."
            )
        log.info("%s in %s. They are computed once.", needs, self._root)

    def _encode(self, rows: list[Utterance], run: Callable[..., list[np.ndarray]]) -> None:
        clips = {}
        for row in rows:
            try:
                if self._hashes[row.audio].digest:
                    clips[row] = self._read_as_hashed(row)
            except AudioError as error:
                log.warning("%s:%d is not encoded: %s", row.file, row.line, error)
        for row, states in zip(clips, run(list(clips.values())) if clips else [], strict=True):
            layers = np.split(states.astype(self.empty.dtype), len(self._folders), axis=1)
            for path, layer in zip(self._paths(row), layers, strict=True):
                with atomic_file(path, binary=True) as file:
                    np.savez(file, states=layer)

    def _read_as_hashed(self, row: Utterance) -> np.ndarray:
        """Hours can pass after the hash, and other audio would spoil its entry for good."""
        for _ in range(2):
            known = self._hashes[row.audio]
            clip = AudioClips(self._model).read(row)
            if _stamp(row.audio) == known.stamp:
                return clip
            if (current := _hash(row.audio)).digest != known.digest:
                break
            self._hashes[row.audio] = current  # It was only touched, or has been put back.
        raise AudioError(row.audio, "has changed since the start", "the next start encodes it")


def _hash(audio: str) -> _Hash:
    stamp = _stamp(audio)
    try:
        with source_of(audio).open() as file:
            return _Hash(hashlib.file_digest(cast(Any, file), "sha256").hexdigest(), stamp)
    except (OSError, AudioError):
        return _Hash(None, stamp)


def _stamp(audio: str) -> tuple[int, ...]:
    """It has the time of change too, which a copy cannot set back as it can that of writing."""
    try:
        status = os.stat((split_reference(audio) or [audio])[0])
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _layer_name(
    model: PretrainedEncoderConfig, layer: int, digests: Mapping[str, str], precision: str
) -> str:
    """Depends on the layers below it alone, so that a deeper or shallower run reuses it."""
    above = tuple(f"layer_{number}/" for number in range(layer + 1, max(model.layers) + 1))
    below = sorted(item for item in digests.items() if not item[0].startswith(above))
    identity = joint_digest(_VERSION, model.architecture.to_json(), model.standardizes, below)
    return f"{model.architecture.family}-layer-{layer}-{precision}-{identity}"
