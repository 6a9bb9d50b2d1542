"""The CTC loss of one utterance, for scoring an export without TensorFlow."""

from collections.abc import Sequence

import numpy as np

from deepspeech_tf.text.tokenizer import frames_needed

_MOST_CELLS = 25_000_000


def ctc_loss(log_probs: np.ndarray, labels: Sequence[int], blank: int) -> float | None:
    """Of [frames, classes]. None if the labels do not fit, or if it would take over a second."""
    if frames_needed(labels) > len(log_probs) or len(labels) * len(log_probs) > _MOST_CELLS:
        return None
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    skip_costs = np.where(np.r_[False, False, states[2:] != states[:-2]][: len(states)], 0, -np.inf)
    # Two entries that nothing reaches stand before the first state.
    totals = np.full(len(states) + 2, -np.inf)
    totals[2:4] = log_probs[0, states[:2]]
    for frame in log_probs[1:]:
        reached = np.logaddexp(np.logaddexp(totals[2:], totals[1:-1]), totals[:-2] + skip_costs)
        totals[2:] = reached + frame[states]
    return -float(np.logaddexp(*totals[-2:]))
