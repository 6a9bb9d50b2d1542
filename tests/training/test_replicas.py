"""The number of devices, and of parts, is not part of the experiment."""

import shutil

import numpy as np
import pytest

from deepspeech_tf import TrainConfig, UserError, train
from deepspeech_tf.artifacts.checkpoints import read_latest
from tests.support import runs, tones
from tests.support.models import CHUNKED, CONFORMER


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Batches of 8, 8 and 1: the last leaves whole replicas with nothing but filler."""
    return tones.write_corpus(tmp_path_factory.mktemp("corpus"), tones.sentences(17))


@pytest.mark.slow
def test_one_and_three_replicas_learn_the_same_with_dropout_too(corpus, tmp_path):
    settings = {"epochs": 2, "dev_files": corpus, "dropout_rate": 0.2, "weight_drop_rate": 0.1}
    settings |= {"ema_decay": 0.9, "optimizer": "novograd"}
    for replicas in (1, 3):
        train(runs.config(corpus, tmp_path / f"{replicas}", cpu_replicas=replicas, **settings))
    assert runs.series(tmp_path / "3", "utterances")[:3] == [8, 8, 1]
    for name in ("loss", "gradient_norm", "dev_loss", "dev_cer"):
        one, three = (runs.series(tmp_path / folder, name) for folder in "13")
        np.testing.assert_allclose(three, one, atol=1e-3, rtol=1e-4 * (name == "gradient_norm"))
    one, three = (read_latest(tmp_path / folder).arrays["average"] for folder in "13")
    for name in one:
        np.testing.assert_allclose(three[name], one[name], atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_accumulation_gives_the_same_losses(corpus, tmp_path):
    for parts, replicas in ((1, 1), (2, 2), (3, 1)):
        settings = {"accumulation_steps": parts, "cpu_replicas": replicas, "normalization": "layer"}
        train(runs.config(corpus, tmp_path / f"{parts}", epochs=2, **settings))
        assert runs.steps(tmp_path / f"{parts}") == [1, 2, 3, 4, 5, 6]
        np.testing.assert_allclose(
            runs.series(tmp_path / f"{parts}"), runs.series(tmp_path / "1"), atol=1e-3
        )


def test_batches_by_seconds_hold_on_other_devices_and_across_a_resume(corpus, tmp_path):
    settings = {"batch_size": 16, "batch_seconds": 6, "normalization": "layer", "epochs": 2}
    settings |= {"dropout_rate": 0.2, "decay_steps": 9}
    whole, moved = tmp_path / "whole", tmp_path / "moved"
    train(runs.config(corpus, whole, **settings))
    train(runs.config(corpus, moved, **settings | {"epochs": None, "max_steps": 2}))
    train(TrainConfig(checkpoint_dir=moved, epochs=2, cpu_replicas=2, accumulation_steps=2))
    sizes = runs.series(whole, "utterances")
    assert sum(sizes) == 2 * 17 and len({*sizes}) > 1 and runs.series(moved, "utterances") == sizes
    np.testing.assert_allclose(runs.series(moved), runs.series(whole), atol=1e-3)


@pytest.mark.slow
def test_a_conformer_resumes_on_other_devices_with_the_same_losses(corpus, tmp_path):
    settings = CONFORMER | CHUNKED | {"conformer_layers": 1, "extra_heads": ("characters@1",)}
    settings |= {"train_files": corpus, "batch_size": 8, "decay_steps": 9, "log_steps": 1}
    whole, moved = tmp_path / "whole", tmp_path / "moved"
    train(
        TrainConfig(
            checkpoint_dir=whole, max_steps=4, checkpoint_steps=1, max_to_keep=4, **settings
        )
    )
    shutil.copytree(whole, moved, ignore=shutil.ignore_patterns("step-*[234].npz"))
    train(TrainConfig(checkpoint_dir=moved, cpu_replicas=2))
    assert runs.steps(moved) == [1, 2, 3, 4] and read_latest(moved).step == 4
    np.testing.assert_allclose(runs.series(moved), runs.series(whole), atol=1e-3)


@pytest.mark.parametrize("settings", [{"num_gpus": 99}, {"gpu_ids": (99,)}])
def test_a_missing_gpu_is_an_error(corpus, tmp_path, settings):
    with pytest.raises(UserError, match=f"--{next(iter(settings))} asks for GPU .* --gpus all"):
        train(runs.config(corpus, tmp_path, **settings))
