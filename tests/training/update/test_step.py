import itertools

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf import export
from deepspeech_tf.cluster.devices import mirrored_strategy
from deepspeech_tf.loading.batches import Rows
from deepspeech_tf.loading.pipeline import distributed_batches
from deepspeech_tf.model.mode import Draws, Mode
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.run_data import read_run_data
from deepspeech_tf.training.training_model import TrainingModel
from deepspeech_tf.training.update.step import TRIAL
from tests.support import runs
from tests.support.models import op_types, pretend_a_gpu


class Rig:
    """A step, and batches of which the nth holds the first n + 4 utterances, ever faster."""

    def __init__(self, corpus, folder, replicas=1, on_gpu=False, **settings):
        config = runs.config(corpus, folder, **settings)
        inputs = read_run_data(Origins(config), is_chief=False)
        self.strategy = mirrored_strategy(*(f"/CPU:{n}" for n in range(replicas)))
        assembly = TrainingModel(self.strategy, inputs.spec, config, on_gpu)
        self.variables, self.model = assembly.variables, assembly.objective.model
        self.dataset = distributed_batches(
            self.strategy,
            inputs.train,
            assembly.encoder.front_end,
            lambda step: Rows(np.arange(step + 4), np.full(8, step / 4 + 0.5)),
            range(1, 4),
            8,
        )
        self.batches = list(itertools.islice(self.dataset, 3))
        self.step = assembly.train_step(self.dataset.element_spec)

    def spoil_last_replica(self, batch, change):
        local = list(self.strategy.experimental_local_results(batch))
        local[-1] = local[-1]._replace(inputs=change(local[-1].inputs))
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: local[context.replica_id_in_sync_group]
        )

    def copies(self):
        variables = self.variables.weights | self.variables.optimizer.slots
        local = self.strategy.experimental_local_results
        return {
            name: np.stack([v.numpy() for v in local(each)]) for name, each in variables.items()
        }


def test_the_gradient_path_matches_a_plain_computation(tone_corpus, tmp_path):
    settings = {"l2_weight": 0.1, "max_grad_norm": 2, "larc_eta": 0.01, "optimizer": "sgd"}
    settings |= {"extra_heads": ("characters@1",), "extra_head_weights": (0.5,)}
    alone, rig = (Rig(tone_corpus, tmp_path, replicas, **settings) for replicas in (1, 2))
    batch, variables = alone.batches[0], alone.variables.trainable
    mode = Mode(
        draws=Draws(1, tf.constant(1, tf.int64), batch.positions, 8),
        row_weights=batch.weights,
        masks=batch.masks,
    )
    with tf.GradientTape() as tape:
        logits, frames = alone.model(batch.inputs, batch.lengths, mode=mode)
        ids, lengths = (part[:5] for part in batch.labels["characters"])
        sparse = tf.RaggedTensor.from_tensor(ids, lengths).to_sparse()
        text, extra = (
            tf.nn.ctc_loss(sparse, logits[head][:, :5], None, frames[:5], blank_index=6)
            for head in ("text", "characters_1")
        )
        l2 = 0.05 * tf.add_n([tf.reduce_sum(v**2) for n, v in variables.items() if "kernel" in n])
        loss = tf.reduce_sum(text + 0.5 * extra) / 5 + l2
    gradients = {name: g.numpy() for name, g in tape.gradient(loss, variables).items()}
    norm = np.sqrt(sum(np.sum(g**2) for g in gradients.values()))

    report = rig.step([rig.batches[0]], 1, 0.1)
    assert report.losses["loss"] == pytest.approx(float(loss), rel=1e-5)
    assert report.losses["l2_loss"] == pytest.approx(float(l2), rel=1e-5)
    assert (report.gradient_norm, report.clipped_gradient_norm) == pytest.approx(
        (norm, 2), rel=1e-4
    )
    after = rig.copies()
    for name, variable in variables.items():
        before, clipped = variable.numpy(), gradients[name] * 2 / norm
        trust = 0.01 * np.linalg.norm(before) / (np.linalg.norm(clipped) + 1e-7)
        factor = min(trust / 0.1, 1) if before.any() else 1
        np.testing.assert_array_equal(after[name][0], after[name][1])
        np.testing.assert_allclose(after[name][0], before - 0.1 * factor * clipped, atol=2e-6)


def test_consistency_matches_two_plain_passes(tone_corpus, tmp_path):
    settings = {"consistency_weight": 0.7, "normalization": "layer", "dropout_rate": 0.3}
    settings |= {"time_masks_per_second": 9, "histogram_steps": 1}
    alone, rig = (Rig(tone_corpus, tmp_path, replicas, **settings) for replicas in (1, 2))
    batch, variables = alone.batches[0], alone.variables.trainable
    assert not np.array_equal(batch.masks[0], batch.masks[2])
    sparse = tf.RaggedTensor.from_tensor(*(p[:5] for p in batch.labels["characters"])).to_sparse()
    with tf.GradientTape() as tape:
        views, ctc = [], 0
        for view in (0, 1):
            draws = Draws(1, tf.constant(1, tf.int64), batch.positions + 8 * view, 16)
            mode = Mode(draws=draws, masks=batch.masks[2 * view : 2 * view + 2])
            logits, frames = alone.model(batch.inputs, batch.lengths, mode=mode)
            logits, frames = logits["text"][:, :5], frames[:5]
            views.append(tf.nn.softmax(logits))
            ctc += tf.reduce_sum(tf.nn.ctc_loss(sparse, logits, None, frames, blank_index=6))
        is_real = tf.transpose(tf.sequence_mask(frames, len(logits), tf.float32))
        divergence = sum(
            tf.reduce_sum(is_real * tf.keras.losses.KLD(tf.stop_gradient(target), own))
            for own, target in (views, views[::-1])
        )
        loss = (ctc + 0.7 * divergence) / 10

    report = rig.step([rig.batches[0]], 1, 0.1)
    assert report.utterances == 5
    assert report.losses["loss"] == pytest.approx(float(loss), rel=1e-5)
    assert report.losses["consistency_loss"] == pytest.approx(float(divergence) / 10, rel=1e-3)
    assert report.losses["consistency_loss"] > 0.01
    for name, gradient in tape.gradient(loss, variables).items():
        np.testing.assert_allclose(report.gradients[name], gradient, 1e-3, 1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("precision", "change"),
    [("float32", lambda x: x * np.nan), ("mixed_float16", lambda x: x * 1e6)],
)
def test_a_fault_on_one_replica_skips_the_update_on_all(tone_corpus, tmp_path, precision, change):
    rig = Rig(tone_corpus, tmp_path, 2, precision=precision)
    spoilt, *sound = rig.batches
    before = rig.copies()
    report = rig.step([rig.spoil_last_replica(spoilt, change)], 1, 0.1)
    assert not report.is_finite
    for name, copies in rig.copies().items():
        np.testing.assert_array_equal(copies, before[name], name)
    if rig.variables.loss_scale:
        scales = rig.strategy.experimental_local_results(rig.variables.loss_scale.scale)
        assert [float(scale) for scale in scales] == [report.loss_scale / 2] * 2
        rig.variables.loss_scale.scale.assign(8.0)
    assert all(rig.step([batch], 2, 0.1).is_finite for batch in sound)
    assert not np.array_equal(rig.copies()["conv_1/norm/mean"], before["conv_1/norm/mean"])


@pytest.mark.parametrize("parts", [1, 2])
def test_a_trial_changes_no_variable(tone_corpus, tmp_path, parts):
    settings = {"precision": "mixed_float16", "ema_decay": 0.5, "accumulation_steps": parts}
    rig = Rig(tone_corpus, tmp_path, **settings)
    rig.variables.loss_scale.scale.assign(1.0)
    before = rig.variables.arrays()
    assert rig.step(rig.batches[:parts], TRIAL, 0.1).is_finite
    np.testing.assert_equal(rig.variables.arrays(), before)


def test_one_trace_serves_every_batch_shape(tone_corpus, tmp_path):
    rig = Rig(tone_corpus, tmp_path)
    batches = rig.batches
    assert len({tuple(batch.inputs.shape) for batch in batches}) > 1
    assert [rig.step([batch], 1, 0.1).utterances for batch in batches] == [5, 6, 7]
    assert rig.step._compiled(False).experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"rnn_type": "lstm", "weight_drop_rate": 0.3, "initial_state": "learned"},
        {"rnn_type": "gru", "precision": "mixed_float16", "dropout_rate": 0.1},
    ],
)
def test_a_step_traced_for_a_gpu_holds_cudnn(tone_corpus, tmp_path, monkeypatch, settings):
    rig = Rig(tone_corpus, tmp_path, on_gpu=True, histogram_steps=1, **settings)
    pretend_a_gpu(monkeypatch)
    graph = rig.step._compiled(False).get_concrete_function().graph
    assert {"CudnnRNNV3", "CudnnRNNBackpropV3", "CTCLossV2"} <= op_types(graph.as_graph_def())
    assert graph.structured_outputs.gradients.keys() == rig.variables.trainable.keys()
    if "weight_drop_rate" in settings:
        waiting = [
            next(op for op in graph.get_operations() if op.type == "CudnnRNNV3").inputs[3].op
        ]
        ancestors = set()
        while waiting:
            ancestors.add(op := waiting.pop())
            waiting += {tensor.op for tensor in op.inputs} - ancestors
        assert any(op.type.startswith("StatelessRandomUniform") for op in ancestors)


def test_an_export_made_beside_a_gpu_holds_no_cudnn(tone_checkpoint, tmp_path, monkeypatch):
    pretend_a_gpu(monkeypatch)
    stored = (export(tone_checkpoint, tmp_path) / "saved_model.pb").read_bytes()
    assert b"TensorListStack" in stored and b"Cudnn" not in stored
