import itertools

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.model.ctc import ctc_loss

FORMS = ("sparse", "dense", "dense_unique")
CLASSES, FRAMES = 4, 5
# Indices into the three labels: empty, single, full-width, repeats, and two that cannot fit.
ROWS = [
    ([], 5),
    ([2], 5),
    ([0], 1),
    ([0, 1, 2, 0, 1], 5),
    ([1, 1], 3),
    ([0, 0, 2, 0], 5),
    ([2, 0], 4),
]
TOO_LONG = [([1, 1], 2), ([0, 1, 2], 2)]


def brute_force(logits, labels, blank):
    """The loss and its gradient, by listing every alignment."""
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    occupancy, times = np.zeros_like(logits), np.arange(len(logits))
    for path in itertools.product(range(CLASSES), repeat=len(logits)):
        if [label for label, _ in itertools.groupby(path) if label != blank] == labels:
            occupancy[times, path] += probabilities[times, path].prod()
    total = occupancy[0].sum()
    return -np.log(total), probabilities - occupancy / total


def run(logits, rows, **options):
    labels = np.full((len(rows), max(len(ids) for ids, _ in rows)), 99, np.int32)
    for target, (ids, _) in zip(labels, rows, strict=True):
        target[: len(ids)] = ids
    frames, lengths = np.int32([[count, len(ids)] for ids, count in rows]).T
    tensors = map(tf.constant, (np.float32(logits), frames, labels, lengths))
    return [part.numpy() for part in ctc_loss(*tensors, **options)]


@pytest.mark.parametrize("blank", [0, 2, 3])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_matches_a_sum_over_alignments(form, blank):
    ids = [index for index in range(CLASSES) if index != blank]
    rows = [([ids[index] for index in labels], frames) for labels, frames in ROWS + TOO_LONG]
    logits = np.random.default_rng(blank).normal(size=(FRAMES, len(rows), CLASSES))
    losses, fits, gradient = run(logits, rows, blank=blank, form=form)
    assert fits.tolist() == [True] * len(ROWS) + [False] * len(TOO_LONG)
    for row, (labels, frames) in enumerate(rows[: len(ROWS)]):
        loss, d_logits = brute_force(logits[:frames, row], labels, blank)
        assert losses[row] == pytest.approx(loss, abs=5e-6)
        np.testing.assert_allclose(gradient[:frames, row], d_logits, atol=5e-6)
        assert not gradient[frames:, row].any()
    assert not losses[len(ROWS) :].any() and not gradient[:, len(ROWS) :].any()


@pytest.mark.parametrize("form", FORMS)
def test_a_batch_of_empty_labels_works(form):
    losses, fits, _ = run(np.zeros((3, 2, CLASSES)), [([], 3), ([], 1)], blank=3, form=form)
    assert fits.all()
    np.testing.assert_allclose(losses, np.log(CLASSES) * np.array([3, 1]), rtol=1e-6)
