"""The likeliest path through the frames that says given labels.

Its states are gap, label, gap, ..., gap. The search keeps a byte for each frame and state, so a
long one is pinned at anchors and done a piece at a time.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from deepspeech_tf.decoding.alignment.anchors import find_anchors
from deepspeech_tf.decoding.words import label_runs
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.tokenizer import Tokenizer, frames_needed

_WHOLE_CELLS = 10**7  # About a minute of speech is searched whole.
_MOST_CELLS = 10**8
_CELLS_AT_ONCE = 1 << 15  # Their scores fit the processor's cache.

_Pin = tuple[int, int]
"""A frame, and the state that the path must have there."""
_BLOCK_FRAMES = 1024
_LOG_PROB_FLOOR = -1e4  # Keeps every legal path above the illegal ones, which score -inf.


class Frames(Protocol):
    """An array [frames, classes], or anything that can be sliced into such arrays."""

    def __len__(self) -> int: ...

    def __getitem__(self, frames: slice, /) -> np.ndarray: ...


def blocks(log_probs: Frames, start: int, stop: int) -> Iterator[np.ndarray]:
    for first in range(start, stop, _BLOCK_FRAMES):
        yield np.maximum(log_probs[first : min(first + _BLOCK_FRAMES, stop)], _LOG_PROB_FLOOR)


def greedy_path(log_probs: Frames) -> np.ndarray:
    """The likeliest label of each frame."""
    found = [block.argmax(axis=1) for block in blocks(log_probs, 0, len(log_probs))]
    return np.concatenate([np.zeros(0, np.intp), *found])


def along(log_probs: Frames, paths: np.ndarray) -> np.ndarray:
    """The log-probability of each label in `paths` [frames, paths]."""
    found, done = np.empty(paths.shape, np.float32), 0
    for block in blocks(log_probs, 0, len(paths)):
        here = slice(done, done := done + len(block))
        found[here] = np.take_along_axis(block, paths[here], axis=1)
    return found


def forced_path(log_probs: Frames, spelling: Sequence[int], tokenizer: Tokenizer) -> np.ndarray:
    """The label of each frame on the best path that says `spelling`, spare spaces aside."""
    frames, blank = len(log_probs), tokenizer.blank
    if (needed := frames_needed(spelling)) > frames:
        raise UserError(
            f"the transcript needs {needed} frames and the audio gives {frames}: check that "
            "they belong together"
        )
    # One more class, the pause, is the better of blank and space. It fills the gaps between
    # words, where a further space would not change the text.
    pause, space = tokenizer.num_classes, blank if tokenizer.space is None else tokenizer.space
    labels = np.array(spelling, np.intp)
    is_boundary = np.concatenate([[True], labels == space, [True]])
    states = np.empty(2 * len(labels) + 1, np.intp)
    states[0::2] = np.where(is_boundary[:-1] | is_boundary[1:], pause, blank)
    states[1::2] = labels
    path, pause_labels = np.empty(frames, np.intp), np.empty(frames, np.intp)

    def emissions(start: int, stop: int) -> Iterator[np.ndarray]:
        for block in blocks(log_probs, start, stop):
            here = slice(start, start := start + len(block))
            pause_labels[here] = np.where(block[:, space] > block[:, blank], space, blank)
            yield np.column_stack([block, np.maximum(block[:, space], block[:, blank])])

    # The ends are pins too: the first gap before the first frame, and the last gap at the last.
    pins = _pins(log_probs, labels, blank) if frames * 2 * len(labels) > _WHOLE_CELLS else []
    ends = [(-1, 0), *pins, (frames - 1, len(states) - 1)]
    for (before, low), (last, high) in itertools.pairwise(ends):
        piece = states[low : high + 1]
        found = _viterbi(emissions(before + 1, last + 1), last - before, piece, low % 2, high % 2)
        path[before + 1 : last + 1] = piece[found]
    return np.where(path == pause, pause_labels, path)


def _pins(log_probs: Frames, labels: np.ndarray, blank: int) -> list[_Pin]:
    """Pins at anchors, each of which leaves enough frames for the labels on both sides."""
    decoded, starts, _ = label_runs(greedy_path(log_probs), blank)
    texts = ("".join(map(chr, each.tolist())) for each in (labels, decoded))
    anchors = find_anchors(next(texts), next(texts), range(0, len(labels), 4))
    earliest = np.arange(len(labels)) + np.cumsum(np.diff(labels, prepend=-1) == 0)
    # A label's slack is how many frames it comes after its earliest. No path can lower it.
    most_slack = len(log_probs) - 1 - int(earliest[-1])
    slacks = [(-1, 0)]
    for label, heard_label in anchors:
        if slacks[-1][1] <= (slack := int(starts[heard_label] - earliest[label])) <= most_slack:
            slacks.append((label, slack))
    pins: list[_Pin] = []
    for (a, low), (b, high) in itertools.pairwise([*slacks, (len(labels), most_slack)]):
        # Where a long text fits the audio nowhere, it is spread evenly.
        cells = 2 * (b - a) * (high - low + 2 * (b - a))
        parts = min(math.isqrt(cells // _WHOLE_CELLS), b - a) if cells > _MOST_CELLS else 1
        for part in range(1, parts + (b < len(labels))):
            label = a + (b - a) * part // parts
            pins.append((int(earliest[label]) + low + (high - low) * part // parts, 2 * label + 1))
    return pins


def _viterbi(
    emissions: Iterator[np.ndarray],
    frames: int,
    states: np.ndarray,
    begins_on_label: int,
    ends_on_label: int,
) -> np.ndarray:
    """The index into `states` at each frame, for a path that was in the first state just before.

    `emissions` come in blocks [frames, classes].
    """
    first = 3 - begins_on_label
    skip_cost = np.full(len(states), -np.inf)
    skip_cost[first::2] = np.where(states[first::2] != states[first - 2 : -2 : 2], 0, -np.inf)
    # Row 0 holds the scores before a run of frames. Two more columns in front are never reached.
    run = max(_CELLS_AT_ONCE // len(states), 1)
    scores = np.full((min(run, frames) + 1, len(states) + 2), -np.inf)
    scores[0, 2] = 0
    stays, steps, skips = scores[:, 2:], scores[:, 1:-1], scores[:, :-2]
    moves, done = np.empty((frames, len(states)), np.uint8), 0
    for block in (each[at : at + run] for each in emissions for at in range(0, len(each), run)):
        count, gains = len(block), block[:, states].astype(np.float64)
        stay = stays[0]
        for step, skip, gain, after in zip(steps, skips, gains, stays[1:], strict=False):
            stay = np.add(np.maximum(np.maximum(stay, step), skip + skip_cost), gain, after)
        stay, step, skip = stays[:count], steps[:count], skips[:count] + skip_cost
        moves[done : done + count] = np.where(skip > np.maximum(stay, step), 2, step > stay)
        scores[0], done = scores[count], done + count

    # A last gap may be empty.
    state = len(states) - 1 - int(not ends_on_label and scores[0, -2] > scores[0, -1])
    visited = np.empty(frames, np.intp)
    for frame in range(frames - 1, -1, -1):
        visited[frame] = state
        state -= moves.item(frame, state)
    return visited
