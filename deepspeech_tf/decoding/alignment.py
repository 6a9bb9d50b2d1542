"""Forced alignment: the likeliest way for the frames to spell a given text."""

from dataclasses import dataclass

import numpy as np

from deepspeech_tf.decoding.greedy import best_path
from deepspeech_tf.decoding.transcript import Word
from deepspeech_tf.decoding.words import labels_as_heard, read_path
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.tokenizer import Tokenizer, frames_needed

MAX_CELLS = 10**9
"""The search keeps a byte for each frame and state, and a character has two states."""

_LOG_PROB_FLOOR = -1e4  # Keeps every legal path above the illegal ones, which score -inf.


@dataclass(frozen=True)
class Alignment:
    """The words of a text with their times, and how well the text fits the audio.

    `score` is the log-probability that the model gives up, per character, to say this text in
    place of what it hears. It is 0 when they are the same, and lower for a worse fit.
    """

    words: tuple[Word, ...]
    score: float


def align(
    log_probs: np.ndarray, text: str, tokenizer: Tokenizer, frame_seconds: float
) -> Alignment:
    """Align normalised `text` to `log_probs` [frames, classes]."""
    log_probs = np.maximum(log_probs, _LOG_PROB_FLOOR)
    _require_spellable(text, tokenizer)
    heard = best_path(log_probs, tokenizer.blank)
    labels = labels_as_heard(text, heard, tokenizer)
    if frames_needed(labels) > len(log_probs):
        labels = tokenizer.encode(text)
    path = forced_path(log_probs, labels, tokenizer)
    _, words = read_path(path, log_probs, tokenizer, frame_seconds)
    given_up = log_probs[np.arange(len(path)), path] - log_probs.max(axis=-1)
    characters = max(len(text), len(tokenizer.decode(heard)), 1)
    return Alignment(words, float(given_up.sum(dtype=np.float64)) / characters)


def forced_path(log_probs: np.ndarray, spelling: list[int], tokenizer: Tokenizer) -> np.ndarray:
    """The label of each frame on the best path that says `spelling`, spare spaces aside."""
    _require_alignable(len(log_probs), spelling)
    if not len(log_probs):
        return np.zeros(0, np.intp)
    # One more class, the pause, is the better of blank and space. It fills the gaps between
    # words, where a further space would not change the text.
    blank, pause = tokenizer.blank, tokenizer.num_classes
    space = blank if tokenizer.space is None else tokenizer.space
    pause_labels = np.where(log_probs[:, space] > log_probs[:, blank], space, blank)
    emissions = np.column_stack([log_probs, log_probs[np.arange(len(log_probs)), pause_labels]])

    labels = np.array(spelling, np.intp)
    is_boundary = np.concatenate([[True], labels == space, [True]])
    states = np.empty(2 * len(labels) + 1, np.intp)
    states[0::2] = np.where(is_boundary[:-1] | is_boundary[1:], pause, blank)
    states[1::2] = labels
    path = states[_viterbi(np.maximum(emissions, _LOG_PROB_FLOOR), states)]
    return np.where(path == pause, pause_labels, path)


def _require_spellable(text: str, tokenizer: Tokenizer) -> None:
    if unknown := tokenizer.unknown(text):
        raise UserError(
            f"the model's alphabet lacks {', '.join(map(repr, unknown[:10]))}: spell the "
            "transcript as the training text was spelt"
        )


def _require_alignable(frames: int, labels: list[int]) -> None:
    if (needed := frames_needed(labels)) > frames:
        raise UserError(
            f"the transcript needs {needed} frames and the audio gives {frames}: check that "
            "they belong together"
        )
    if frames * (2 * len(labels) + 1) > MAX_CELLS:
        raise UserError(
            f"{frames} frames and {len(labels)} characters are too many to align at once (their "
            f"product may reach {MAX_CELLS // 2:,}): split the recording"
        )


def _viterbi(emissions: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The index into `states` (gap, label, gap, ..., gap) that the best path has at each frame."""
    skip_cost = np.full(len(states), -np.inf)
    skip_cost[3::2] = np.where(states[3::2] != states[1:-2:2], 0, -np.inf)
    padded = np.full(len(states) + 2, -np.inf)
    stay, step, skip = padded[2:], padded[1:-1], padded[:-2]
    stay[:2] = emissions[0, states[:2]]
    moves = np.zeros((len(emissions), len(states)), np.uint8)
    for frame_moves, frame_emissions in zip(moves[1:], emissions[1:], strict=True):
        near, far = np.maximum(stay, step), skip + skip_cost
        np.greater(step, stay, out=frame_moves)
        frame_moves[far > near] = 2
        np.add(np.maximum(near, far), frame_emissions[states], out=stay)

    state = len(states) - 1 - int(padded[-2] > padded[-1])
    visited = np.empty(len(emissions), np.intp)
    for frame in range(len(emissions) - 1, -1, -1):
        visited[frame] = state
        state -= moves.item(frame, state)
    return visited
