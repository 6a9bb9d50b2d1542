"""What a new run takes from its corpus, and what it says when it is not learning."""

import logging

import numpy as np
import pytest

from deepspeech_tf import TrainConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.training.health import PlateauWatch
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.run_data import read_run_data
from deepspeech_tf.training.settings import OptimizerConfig
from deepspeech_tf.training.state import RunState
from deepspeech_tf.training.update.optimizer import encoder_share
from tests.support import tones


@pytest.mark.parametrize(
    ("texts", "settings", "strides"),
    [
        (["ab" * 6] * 3, {}, ("2", "2")),
        (["ab" * 7] * 3, {}, ("2", "1")),
        (["a"] * 5 + ["ab" * 14], {}, ("2", "1")),
        (["ab"], {"bidirectional": False}, ("2", "1")),
        (["ab"], {"conv_strides": ("2", "1")}, ("2", "1")),
    ],
)
def test_the_frame_rate_halves_only_where_the_labels_leave_room(tmp_path, texts, settings, strides):
    corpus = tones.write_corpus(tmp_path, texts, seconds=1)
    config = TrainConfig(train_files=corpus, checkpoint_dir=tmp_path, **settings)
    inputs = read_run_data(Origins(config), is_chief=False)
    assert inputs.spec.model.conv_strides == strides and len(inputs.train.utterances) == len(texts)


def test_a_small_corpus_is_pointed_to_a_pretrained_encoder(tone_corpus, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    read_run_data(
        Origins(TrainConfig(train_files=tone_corpus, checkpoint_dir=tmp_path)), is_chief=False
    )
    assert "--flagfile=pretrained_cpu" in caplog.text


@pytest.mark.parametrize(
    ("share", "total", "warned_at"), [(0.95, 5000, [1000]), (0.95, 300, [300]), (0.6, 5000, [])]
)
def test_a_loss_that_stays_near_the_labels_entropy_is_named_once(caplog, share, total, warned_at):
    watch = PlateauWatch([Utterance("a.wav", "abcd" * 3, "f", 1)], total, 100, False)
    for step in range(1, total + 1):
        watch.observe(step, share * 12 * np.log(4), np.zeros(2, int))
    assert [record.args[0] for record in caplog.records] == warned_at


@pytest.mark.parametrize(
    ("scores", "best"),
    [
        ([(0.96, 0.9), (1.0, 0.8), (1.2, 0.6), (0.97, 0.7)], 3),
        ([(0.5, 0.2), (0.5, 0.3)], 1),
        ([(0.6, 0.1), (0.5, 0.3), (0.95, 0.05)], 2),
    ],
)
def test_cer_chooses_where_wer_cannot(scores, best):
    state = RunState(None, "")
    for state.step, (wer, cer) in enumerate(scores, 1):
        scored = {"dev_wer": wer, "dev_cer": cer}
        state.record_evaluation(scored, "wer", OptimizerConfig(warmup_steps=0))
    assert (state.best_step, state.best_score) == (best, scores[best - 1][0])
    assert state.evaluations_since_best == len(scores) - best


def test_patience_starts_when_the_model_writes_or_warm_up_ends():
    def waited(cer, steps):
        state, config = RunState(None, ""), OptimizerConfig(warmup_steps=10)
        for state.step in range(1, steps + 1):
            state.record_evaluation({"dev_cer": cer}, "cer", config)
        return state.evaluations_since_best

    assert (waited(0.8, 10), waited(0.8, 13), waited(0.5, 10)) == (0, 3, 9)


def test_the_encoder_waits_and_then_warms_up():
    config = OptimizerConfig(head_only_steps=2, warmup_steps=2, encoder_lr_ratio=0.5)
    assert [encoder_share(config, step) for step in range(1, 6)] == [0, 0, 0.25, 0.5, 0.5]
