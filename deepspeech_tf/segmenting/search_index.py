"""What the model heard in each recording, kept in the cache in pieces of a few minutes."""

import functools
import itertools
import json
import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from deepspeech_tf.acoustic import Export
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.data.measuring import row_key
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.decoding.words import Transcript, Word, joined
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import Emissions
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.storage.cache import Cache, cache_folder

log = logging.getLogger(__name__)

_VERSION = 1  # Raise it when the same inputs come to give other frames.
_PIECE_FRAMES = 30_000
_LIKELIEST = 16
_UNLIKELY = 30.0


@dataclass(frozen=True)
class Piece:
    """Frames without the pauses between them, and their transcript.

    Each frame has its time, its likeliest labels, and the log-probability that each falls short of
    the best. Any other label costs a little more than the last.
    """

    times: np.ndarray
    labels: np.ndarray
    costs: np.ndarray
    words: tuple[Word, ...]

    def costs_of(self, labels: Collection[int]) -> dict[int, np.ndarray]:
        rows = np.full(1 + max(int(self.labels.max()), *labels), len(labels))
        rows[list(labels)] = np.arange(len(labels))
        costs = np.tile(self.costs.max(axis=1).astype(np.float32) + 2, (len(labels) + 1, 1))
        costs[rows[self.labels], np.arange(len(self.times))[:, None]] = self.costs
        return dict(zip(labels, costs, strict=False))


class SearchIndex:
    def __init__(self, export: Export, decoder: DecoderConfig, detector: str | None) -> None:
        self._cache = Cache(cache_folder("frames"))
        self._model = _VERSION, export.fingerprint(decoder), detector

    def pieces(self, row: Utterance) -> Iterator[Piece | None]:
        """Those in the cache, in order. None comes last if the rest are missing."""
        key = row_key(row)
        for number in itertools.count():
            if not (entry := self._cache.get((self._model, key, number))):
                yield None
                return
            words = tuple(Word(*fields) for fields in json.loads(entry["words"].item()))
            yield Piece(entry["times"], entry["labels"], entry["costs"], words)
            if entry["is_last"]:
                return

    def add(self, row: Utterance, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Passes them on. If the cache cannot be written, the next search is only slower."""
        key = row_key(row)
        following = itertools.pairwise(itertools.chain(pieces, [None]))
        for number, (piece, later) in enumerate(following):
            assert piece
            words = json.dumps([list(vars(word).values()) for word in piece.words]).encode()
            try:
                arrays = vars(piece) | {"words": words, "is_last": later is None}
                self._cache.put((self._model, key, number), **arrays)
            except UserError as error:
                _warn_once(f"The next search will be as slow as this one. {error}")
            yield piece


def pieces_of(emissions: Iterator[Emissions], transcriber: Transcriber) -> Iterator[Piece]:
    """At least one, even of a silent recording."""
    parts: list[tuple[Emissions, Transcript]] = []
    frames = 0
    for part in transcriber.endpointed(emissions):
        if frames >= _PIECE_FRAMES:
            yield _piece(parts, transcriber.spec)
            parts, frames = [], 0
        parts.append((part, transcriber.decode(part)))
        frames += len(part.log_probs)
    yield _piece(parts, transcriber.spec)


def _piece(parts: list[tuple[Emissions, Transcript]], spec: ModelSpec) -> Piece:
    alphabet = spec.alphabet
    # A cut parts two words, though neither segment holds the space.
    cut = np.full((1, alphabet.num_classes), _UNLIKELY, np.float32)
    cut[0, alphabet.blank if alphabet.space is None else alphabet.space] = 0
    times, frames = [np.zeros(1)], [cut]
    for part, _ in parts:
        times.append(part.start + spec.model.frame_seconds * np.arange(len(part.log_probs) + 1))
        frames += part.log_probs.max(axis=1, keepdims=True) - part.log_probs, cut
    costs = np.concatenate(frames).clip(max=_UNLIKELY)
    count = min(_LIKELIEST, alphabet.num_classes)
    labels = np.argpartition(costs, count - 1)[:, :count]
    return Piece(
        np.concatenate(times),
        labels.astype(np.min_scalar_type(alphabet.num_classes)),
        np.take_along_axis(costs, labels, axis=1).astype(np.float16),
        joined([transcript for _, transcript in parts]).words,
    )


_warn_once = functools.cache(log.warning)
