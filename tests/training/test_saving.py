"""Checkpoints are written while training goes on, and read no further than they are needed."""

import threading
import zipfile

import numpy as np
import pytest

from deepspeech_tf import UserError, train
from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.artifacts.checkpoints import BackgroundSaver
from deepspeech_tf.training.update.step import TrainStep
from tests.support import runs


def test_steps_go_on_during_a_save_and_do_not_reach_it(tone_corpus, tmp_path, monkeypatch):
    step, write, later, weights = TrainStep.__call__, checkpoints.write, threading.Event(), {}

    def noting_step(self, parts, number, *rest):
        report = step(self, parts, number, *rest)
        weights[number] = self._variables.weights["head_text/kernel"].numpy()
        if number == 3:
            later.set()
        return report

    def slow_write(*arguments):
        assert later.wait(runs.PATIENCE_SECONDS)
        write(*arguments)

    monkeypatch.setattr(TrainStep, "__call__", noting_step)
    monkeypatch.setattr(checkpoints, "write", slow_write)
    train(runs.config(tone_corpus, tmp_path, max_steps=4, checkpoint_steps=2))
    for number in (2, 4):
        saved = checkpoints.read_step(tmp_path, number)
        np.testing.assert_array_equal(saved.arrays["model"]["head_text/kernel"], weights[number])
        assert saved.state["step"] == number


def test_a_failed_save_is_raised_even_if_it_is_the_last(tone_checkpoint, tmp_path):
    (tmp_path / "file").touch()
    checkpoint = checkpoints.read_latest(tone_checkpoint)
    with pytest.raises(UserError, match="Cannot write"), BackgroundSaver(tmp_path / "file", 1) as s:
        s.start(checkpoint)


def test_inference_reads_no_optimizer_and_each_array_once(tone_checkpoint, monkeypatch):
    names, read = [], zipfile.ZipFile.open
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda z, n, *a: names.append(n) or read(z, n, *a))
    weights = checkpoints.read_best(tone_checkpoint).inference_weights
    arrays = [name for name in names if name.endswith(".npy") and "/" in name]
    assert sorted(arrays) == sorted(f"model/{name}.npy" for name in weights)
