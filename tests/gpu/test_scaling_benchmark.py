"""The benchmark of scaling, on CPU replicas that reduce through collectives as GPUs do."""

import functools
import importlib
import sys
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

from deepspeech_tf import TrainConfig
from deepspeech_tf.doctor import kernels
from tests.support import tones


@pytest.mark.slow
def test_it_runs_on_three_devices(monkeypatch, capsys):
    baselines = mock.Mock()
    baselines.KerasTrainer().parameters = baselines.PyTorchTrainer().parameters = mock.ANY
    for name in ("torch", "baselines.with_keras", "baselines.with_pytorch"):
        monkeypatch.setitem(sys.modules, name, baselines)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("train_step")
    monkeypatch.setattr(benchmark, "product_rate", lambda: 1.0)
    strategy = functools.cache(lambda *devices: tf.distribute.MirroredStrategy(list(devices)))
    monkeypatch.setattr(kernels, "mirrored_strategy", strategy)
    config = TrainConfig(train_files=("none",), checkpoint_dir="none", **tones.TINY_MODEL)
    benchmark.compare("tiny", config, 1, ["/CPU:0", "/CPU:1", "/CPU:2"])
    assert "3 GPUs: " in capsys.readouterr().out
