"""Greedy decoding: the likeliest label of each frame."""

import numpy as np


def best_path(log_probs: np.ndarray, blank: int) -> list[int]:
    """The labels that `log_probs` [frames, classes] spell once repeats and blanks are dropped."""
    labels, _, _ = label_runs(np.argmax(log_probs, axis=-1), blank)
    return labels.tolist()


def label_runs(path: np.ndarray, blank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each label of `path` [frames], the frame where it starts, and the frame after its last."""
    padded = np.concatenate([[-1], path, [-1]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    starts, ends = edges[:-1], edges[1:]
    spoken = path[starts] != blank
    return path[starts][spoken], starts[spoken], ends[spoken]
