"""The encoder cache: a frozen encoder runs over each clip once, and its states are kept on disk.

An entry is one layer of one clip, in float16. Its key holds the content of the audio and of the
weights, and the precision, so any run may use it.
"""

import functools
import hashlib
import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from deepspeech_tf.data.audio import AudioError
from deepspeech_tf.data.audio.sources import source_of, split_reference
from deepspeech_tf.data.plan import scoring_plan
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.augmentation import Augmenter
from deepspeech_tf.loading.encoder_inputs import AudioInputs
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.parallel import map_ahead
from deepspeech_tf.progress import Progress
from deepspeech_tf.storage.cache import Cache, cache_folder, digest

log = logging.getLogger(__name__)

# Part of every key. Raise it when decoding, a front end or a network changes what it computes.
_VERSION = 4
_MOST_CLIPS_PER_BATCH = 256
# While the encoder runs on one batch, others are being decoded and written.
_BATCHES_IN_HAND = 4


class _Hash(NamedTuple):
    digest: str | None
    stamp: tuple[int, ...]
    """Of the file, just before it was hashed."""


class CachedStates:
    """The `EncoderInputs` of a head. `digests` has one for each weight of the encoder below it."""

    def __init__(
        self, folder: str | None, encoder: FrozenEncoder, digests: Mapping[str, str]
    ) -> None:
        self._root, self._model = cache_root(folder), encoder.model
        self.empty = np.zeros((0, self._model.state_size), np.float16)
        self._layers = [
            Cache(self._root / _layer_name(self._model, layer, digests, encoder.precision))
            for layer in self._model.layers
        ]
        self._hashes: dict[str, _Hash] = {}

    def read(self, utterance: Utterance) -> np.ndarray:
        key, layers = self._key(utterance), []
        for cache in self._layers:
            if not (entry := cache.get(key)):
                reason, cure = f"has no states in {self._root}", "the next start makes them"
                raise AudioError(utterance.audio, reason, cure)
            layers.append(entry["states"])
        return np.concatenate(layers, axis=1)

    def samples(self, length: int) -> int:
        return length * self._model.architecture.frame_samples

    def at_speed(self, inputs: np.ndarray, speed: float) -> np.ndarray:
        """Some frames are dropped or doubled, and the channels are standardised again."""
        changed = inputs[np.arange(0, len(inputs) - 1e-6, speed).astype(int)]
        if not self._model.standardizes:
            return changed
        # The encoder's epsilon is what keeps a channel's variance below 1.
        epsilon = np.maximum(1 - inputs.var(axis=0, dtype=np.float32), 1e-6)
        centred = changed - changed.mean(axis=0, dtype=np.float32)
        return np.asarray(centred / np.sqrt(centred.var(axis=0) + epsilon), inputs.dtype)

    def augmented(
        self, inputs: np.ndarray, augmenter: Augmenter, step: int, position: int
    ) -> tuple[np.ndarray, ...]:
        """Gain and noise belong to audio, so states are only masked."""
        random = augmenter.generator(step, position)
        return inputs, *augmenter.masks(self.samples(len(inputs)), random)

    def fill(
        self,
        utterances: Sequence[Utterance],
        encoder: FrozenEncoder,
        start_share: float = 0.0,
        *,
        verify: bool = False,
    ) -> Iterator[None]:
        """Compute the missing states, yielding often so that the caller can stop.

        Workers that share the folder share the work if each has its own `start_share` of it.
        Entries are only looked for, unless `verify` asks that each be read.
        """
        missing: dict[object, Utterance] = {}
        with Progress("Checking the encoder cache", len(utterances), "clip") as progress:
            for number, row in enumerate(utterances):
                if not self._holds(row, verify):
                    missing[self._key(row)] = row
                progress.advance()
                if number % 256 == 0:
                    yield
        if not missing:
            log.info("The encoder's states for all clips are in %s.", self._root)
            return
        rows = list(missing.values())
        durations = np.array([row.duration for row in rows])
        self._require_room(len(rows), durations.sum())
        depth = self._model.pretrained_depth
        log.info("Running the encoder's first %d layers in %s.", depth, encoder.precision)
        plan = scoring_plan(durations, _MOST_CLIPS_PER_BATCH, encoder.batch_seconds)
        first, whole_seconds = int(start_share * len(plan)), np.ceil(durations).astype(int)

        def encode(batch: np.ndarray) -> int:
            self._encode([rows[i] for i in batch if not self._holds(rows[i])], encoder)
            return int(whole_seconds[batch].sum())

        with Progress("Encoding", int(whole_seconds.sum()), "second") as progress:
            for seconds in map_ahead(encode, plan[first:] + plan[:first], _BATCHES_IN_HAND):
                progress.advance(seconds)
                yield

    def _encode(self, rows: list[Utterance], encoder: FrozenEncoder) -> None:
        clips = {}
        for row in rows:
            try:
                if self._hashes[row.audio].digest:
                    clips[row] = self._read_as_hashed(row)
            except AudioError as error:
                log.warning("%s:%d is not encoded: %s", row.file, row.line, error)
        for row, states in zip(clips, encoder([*clips.values()]) if clips else [], strict=True):
            layers = np.split(states.astype(self.empty.dtype), len(self._layers), axis=1)
            for cache, layer in zip(self._layers, layers, strict=True):
                cache.put(self._key(row), states=layer)

    def _holds(self, row: Utterance, verify: bool = False) -> bool:
        key = self._key(row)
        return all(cache.get(key) if verify else key in cache for cache in self._layers)

    def _key(self, row: Utterance) -> object:
        if row.audio not in self._hashes:
            self._hashes[row.audio] = _hash(row.audio)
        return self._hashes[row.audio].digest, *row.part

    def _require_room(self, clips: int, seconds: float) -> None:
        size = seconds * bytes_per_second(self._model) / 1e9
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

    def _read_as_hashed(self, row: Utterance) -> np.ndarray:
        """Hours can pass after the hash, and other audio would spoil its entry for good."""
        for _ in range(2):
            known = self._hashes[row.audio]
            clip = AudioInputs(self._model).read(row)
            if _stamp(row.audio) == known.stamp:
                return clip
            if (current := _hash(row.audio)).digest != known.digest:
                break
            self._hashes[row.audio] = current  # It was only touched, or has been put back.
        raise AudioError(row.audio, "has changed since the start", "the next start encodes it")


def cache_root(folder: str | None) -> Path:
    return Path(folder or cache_folder("encoder"))


def bytes_per_second(model: PretrainedEncoderConfig) -> float:
    frames = model.audio_sample_rate / model.architecture.frame_samples
    return frames * model.state_size * np.dtype(np.float16).itemsize


def seem_cached(
    rows: Sequence[Utterance], model: PretrainedEncoderConfig, folder: str | None
) -> list[bool]:
    """For planning, before the weights are at hand: any model of the family may have made them."""
    top = f"{model.architecture.name}-layer-{model.pretrained_depth}-*"
    caches = [Cache(path) for path in cache_root(folder).glob(top)]
    content = functools.cache(lambda audio: _hash(audio).digest)
    return [any((content(row.audio), *row.part) in cache for cache in caches) for row in rows]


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
    identity = digest(_VERSION, model.architecture.to_json(), model.standardizes, below)
    return f"{model.architecture.name}-layer-{layer}-{precision}-{identity}"
