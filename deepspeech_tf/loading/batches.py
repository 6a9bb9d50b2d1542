"""From rows of the batch plan to one replica's arrays."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.data.audio import AudioError
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.loading.augmentation import Augmenter
from deepspeech_tf.loading.encoder_inputs import EncoderInputs
from deepspeech_tf.text.lexicon import Lexicon
from deepspeech_tf.text.tokenizer import frames_needed

log = logging.getLogger(__name__)

# CTC takes 16 bytes for each pair of a frame and a label. This is three minutes of fast speech.
_MAX_SCORED_PAIRS = 25_000_000


class Rows(NamedTuple):
    """A global batch: indices of utterances, and the speed to play each at, if not its own."""

    indices: np.ndarray
    speeds: np.ndarray | None = None


class Labels(NamedTuple):
    """Ids [rows, width] and lengths [rows]. A length of -1 marks a row that has no labels."""

    ids: Any
    lengths: Any


class Batch(NamedTuple):
    """One replica's rows. Filler rows have weight 0, one frame of silence and no labels."""

    inputs: Any
    """`EncoderInputs` as loaded, and features [rows, time, size] after the front end."""
    lengths: Any
    labels: dict[str, Labels]
    weights: Any
    positions: Any
    """Each row's place in the global batch."""
    unreadable: Any
    masks: tuple[Any, ...] = ()
    """As in `Mode`, for one view after another."""


@dataclasses.dataclass(frozen=True)
class BatchLoader:
    utterances: Sequence[Utterance]
    spec: ModelSpec
    inputs: EncoderInputs
    lexicon: Lexicon | None = None
    augmenter: Augmenter | None = None

    @property
    def label_kinds(self) -> tuple[str, ...]:
        return ("characters",) if self.lexicon is None else ("characters", "phonemes")

    @property
    def views(self) -> int:
        """How many pairs of masks a batch has."""
        return self.augmenter.views if self.augmenter else 0

    def label_ids(self, text: str, kind: str) -> list[int] | None:
        if self.lexicon and kind == "phonemes":
            phonemes = self.lexicon.pronounce(text)
            return None if phonemes is None else [self.spec.phonemes.ids[p] for p in phonemes]
        tokenizer = self.spec.alphabet
        return None if tokenizer.unknown(text) else tokenizer.encode(text)

    def load(self, step: int, batch: Rows, positions: np.ndarray) -> Batch:
        """Decode and augment the rows of `batch` at `positions`. Those past its end are filler."""
        grid, rows = self.spec.model.mask_grid, len(positions)
        is_real = positions < len(batch.indices)
        clips = [self.inputs.empty] * rows
        masks = [[np.ones(0, np.float32)] * 2 * self.views] * rows
        ids: dict[str, list[Any]] = {kind: [None] * rows for kind in self.label_kinds}
        weights, unreadable = np.zeros((2, rows), np.float32)
        for row in np.flatnonzero(is_real):
            position = int(positions[row])
            utterance = self.utterances[batch.indices[position]]
            clip = self._read(utterance)
            if clip is None:
                unreadable[row] = 1
                continue
            for kind in ids:
                ids[kind][row] = self.label_ids(utterance.text, kind)
            if self.augmenter is not None:
                if batch.speeds is not None and batch.speeds[position] != 1:
                    needed = max(frames_needed(labels[row] or []) for labels in ids.values())
                    changed = self.inputs.at_speed(clip, batch.speeds[position])
                    if len(changed) >= len(clip) or self._frames(changed) >= needed:
                        clip = changed
                clip, *masks[row] = self.inputs.augmented(clip, self.augmenter, step, position)
            else:
                for labels in ids.values():
                    if len(labels[row] or []) * self._frames(clip) > _MAX_SCORED_PAIRS:
                        labels[row] = None
            clips[row], weights[row] = clip, 1
        steps = rounded_up(-(-self.inputs.samples(max(map(len, clips))) // grid.samples))
        width = steps * grid.samples // self.inputs.samples(1)
        return Batch(
            inputs=stack(clips, self.inputs.empty.dtype, 0, width),
            lengths=np.array([len(clip) for clip in clips], np.int32),
            labels={kind: _labels(sequences) for kind, sequences in ids.items()},
            weights=weights,
            positions=np.where(is_real, positions, 0).astype(np.int32),
            unreadable=unreadable,
            masks=tuple(
                stack([row[index] for row in masks], np.float32, 1, size)
                for index, size in enumerate((steps, grid.channels) * self.views)
            ),
        )

    def _frames(self, clip: np.ndarray) -> int:
        return self.spec.model.output_frames(self.inputs.samples(len(clip)))

    def _read(self, utterance: Utterance) -> np.ndarray | None:
        try:
            return self.inputs.read(utterance)
        except AudioError as error:
            log.warning("%s:%d is left out of its batch: %s", utterance.file, utterance.line, error)
            return None


def rounded_up(length: int) -> int:
    """One of 16 lengths per doubling: cuDNN and oneDNN tune their kernels anew for each shape."""
    unit = 1 << max(length.bit_length() - 5, 0)
    return max(-(-length // unit) * unit, 1)


def stack(rows: Sequence[Any], dtype: Any, fill: float = 0, width: int = 1) -> np.ndarray:
    shape = (len(rows), max(width, *map(len, rows)), *np.shape(rows[0])[1:])
    stacked: np.ndarray = np.full(shape, fill, dtype)
    for target, row in zip(stacked, rows, strict=True):
        target[: len(row)] = row
    return stacked


def _labels(sequences: Sequence[list[int] | None]) -> Labels:
    lengths = np.array([-1 if ids is None else len(ids) for ids in sequences], np.int32)
    return Labels(stack([ids or [] for ids in sequences], np.int32), lengths)


@dataclasses.dataclass(frozen=True)
class BatchSampler:
    """One worker's batches by their number: for each step, each part, and each of its replicas.

    It keeps no state, so any thread or process can load any number.
    """

    loader: BatchLoader
    rows_at: Callable[[int], Rows]
    steps: range
    trials: Sequence[Rows]
    parts: int
    replicas: int
    own_replicas: range
    fixed_rows: int | None

    def __call__(self, number: int) -> Batch:
        turn, own = divmod(int(number), len(self.own_replicas))
        index, part = divmod(turn, self.parts)
        step = self.steps.start + max(index - len(self.trials), 0)
        if index < len(self.trials):
            batch = self.trials[index]
        else:
            batch = self.rows_at(step) if step in self.steps else Rows(np.zeros(0, int))
        rows = self.fixed_rows or max(-(-len(batch.indices) // (self.parts * self.replicas)), 1)
        places = self.own_replicas[own] + self.replicas * np.arange(rows)
        return self.loader.load(step, batch, part + self.parts * places)
