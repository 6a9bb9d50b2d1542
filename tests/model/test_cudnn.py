"""The GPU's path through the network and CTC, on an emulation of cuDNN."""

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.model.ctc import ctc_loss
from deepspeech_tf.model.mode import Mode
from tests.support.cudnn import emulate_cudnn
from tests.support.models import op_types, random_network, training_mode

MODELS = [
    {"rnn_type": "lstm", "rnn_layers": 2, "initial_state": "learned"},
    {"rnn_type": "gru", "normalization": "layer", "bidirectional": False, "lookahead_frames": 2},
]
CTC_SIGNATURE = [
    tf.TensorSpec([None, None, 5]),
    *(tf.TensorSpec(shape, tf.int32) for shape in ([None], [None, None], [None])),
]


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-5, rtol=1e-3, equal_nan=False)


def traced_ctc(device="/CPU:0", **options):
    def run(*batch):
        with tf.device(device):
            return ctc_loss(*batch, **options)

    return tf.function(run, CTC_SIGNATURE, autograph=False).get_concrete_function()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("settings", MODELS)
def test_nothing_that_cudnn_leaves_in_padding_reaches_a_result(monkeypatch, settings, training):
    network, lengths = random_network(**settings), tf.constant([17, 9, 1])
    features = tf.random.stateless_normal([3, 20, 12], [1, 2])
    features *= tf.sequence_mask(lengths, 20, tf.float32)[:, :, None]
    labels = tf.constant([[0, 3, 3], [4, 1, 0], [2, 0, 0]]), tf.constant([3, 2, 1])

    def results(on_gpu):
        mode = training_mode(3, use_cudnn=on_gpu) if training else Mode(on_gpu)
        with tf.GradientTape() as tape:
            heads, frames = network(features, lengths, mode=mode)
        logits = heads["text"]
        ctc = ctc_loss(logits, frames, *labels, blank=5, on_gpu=on_gpu)
        assert np.isfinite(logits).all() and np.all(ctc.is_scored)
        found = [logits[tf.range(len(logits))[:, None] < frames], ctc.losses, ctc.gradient]
        if training:
            weights = [weight.value for weight in network.trainable_weights]
            found += map(tf.convert_to_tensor, tape.gradient(logits, weights, ctc.gradient))
        return found + [sums for _, sums in mode.moments]

    expected = results(on_gpu=False)
    emulate_cudnn(monkeypatch)
    assert_close(results(on_gpu=True), expected)


@pytest.mark.parametrize(("form", "blank"), [("auto", 4), ("sparse", 0), ("auto", 2)])
def test_one_graph_gives_the_cpus_ctc_on_both_sides_of_cudnns_limit(monkeypatch, form, blank):
    on_cpu = traced_ctc(blank=blank)
    emulate_cudnn(monkeypatch)
    on_gpu = traced_ctc("/CPU:1", blank=blank, form=form, on_gpu=True)
    random = np.random.default_rng(blank)
    for width in (3, 255, 256, 400):
        # The widest row, a padded one, an empty one, one that does not fit, and a skipped one.
        frames, lengths = np.int32([[2 * width, 5, 4, 2, 1], [width, 2, 0, 3, -1]])
        labels = random.choice(np.delete(np.arange(5, dtype=np.int32), blank), (5, width))
        logits = random.standard_normal((2 * width + 1, 5, 5), np.float32)
        batch = list(map(tf.constant, (logits, frames, labels, lengths)))
        assert_close(on_gpu(*batch), on_cpu(*batch))


@pytest.mark.parametrize("form", ["auto", "sparse"])
def test_a_gpus_graph_holds_no_dense_ctc_and_no_kernel_to_swap(form):
    graph = traced_ctc("/GPU:1", blank=4, form=form, on_gpu=True).graph.as_graph_def()
    functions = graph.library.function
    assert not any("While" in op for op in op_types(graph))
    assert not any("api_implements" in function.attr for function in functions)
    kernels = {n.op: n.device for f in functions for n in f.node_def if "CTC" in n.op}
    assert kernels.keys() == {"CTCLoss", "CTCLossV2"}
    assert kernels["CTCLoss"] == "/device:CPU:0"
