"""Placing a known text in the model's output, in time and memory that grow linearly."""

from dataclasses import dataclass

import numpy as np

from deepspeech_tf.decoding.alignment.viterbi import Frames, along, forced_path, greedy_path
from deepspeech_tf.decoding.words import Word, label_runs, labels_as_decoded, read_path
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.tokenizer import Tokenizer, frames_needed


@dataclass(frozen=True)
class Alignment:
    """The words of a text with their times, and how well the text fits the audio.

    `score` is the log-probability that the model gives up, per character, to say this text in
    place of its own reading. It is 0 when they are the same, and lower for a worse fit.

    `agreement` [frames] has the probability of each label of the text where it starts, 0 where the
    model writes a label that the text leaves out, and NaN elsewhere. Spaces do not count.
    """

    words: tuple[Word, ...]
    score: float
    agreement: np.ndarray


def align(log_probs: Frames, text: str, tokenizer: Tokenizer, frame_seconds: float) -> Alignment:
    """Align normalised `text` to `log_probs` [frames, classes]."""
    if unknown := tokenizer.unknown(text):
        raise UserError(
            f"the model's alphabet lacks {', '.join(map(repr, unknown[:10]))}: spell the "
            "transcript as the training text was spelt"
        )
    greedy = greedy_path(log_probs)
    decoded = label_runs(greedy, tokenizer.blank)[0].tolist()
    labels = labels_as_decoded(text, decoded, tokenizer)
    if frames_needed(labels) > len(log_probs):
        labels = tokenizer.encode(text)
    path = forced_path(log_probs, labels, tokenizer)
    chosen, best = along(log_probs, np.column_stack([path, greedy])).T
    # Only the labels on the path are read, so one column can stand for all.
    on_path = np.broadcast_to(chosen[:, None], (len(path), tokenizer.num_classes))
    _, words = read_path(path, on_path, tokenizer, frame_seconds)
    characters = max(len(text), len(tokenizer.decode(decoded)), 1)
    score = float((chosen - best).sum(dtype=np.float64)) / characters
    return Alignment(words, score, _agreement(path, chosen, greedy, tokenizer))


def letter_runs(path: np.ndarray, tokenizer: Tokenizer) -> tuple[np.ndarray, ...]:
    """`label_runs` without the spaces."""
    return label_runs(np.where(path == tokenizer.space, tokenizer.blank, path), tokenizer.blank)


def _agreement(
    path: np.ndarray, chosen: np.ndarray, greedy: np.ndarray, tokenizer: Tokenizer
) -> np.ndarray:
    is_letter = (path != tokenizer.blank) & (path != tokenizer.space)
    agreement = np.full(len(path), np.nan, np.float32)
    _, starts, ends = letter_runs(greedy, tokenizer)
    letters_before = np.concatenate([[0], np.cumsum(is_letter)])
    agreement[starts[letters_before[starts] == letters_before[ends]]] = 0
    _, starts, _ = letter_runs(path, tokenizer)
    if len(starts):
        agreement[starts] = np.maximum.reduceat(np.exp(np.minimum(chosen, 0)) * is_letter, starts)
    return agreement
