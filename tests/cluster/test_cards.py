"""Which cards are accepted. These need no GPU."""

import tomllib
from pathlib import Path

import pytest
import tensorflow as tf
from packaging.requirements import Requirement

from deepspeech_tf import TrainConfig, train
from deepspeech_tf.cluster.devices import configure_devices, explained_failures, visible_devices
from deepspeech_tf.cluster.settings import DeviceConfig
from deepspeech_tf.errors import UserError
from tests.support.cards import pretend_cards

ROOT = Path(__file__).parents[2]


def test_the_extra_and_the_lock_keep_a_cudnn_with_kernels_for_pascal_and_volta():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra = {r.name: r.specifier for r in map(Requirement, project["optional-dependencies"]["gpu"])}
    allowed = extra["nvidia-cudnn-cu12"]
    locked = (ROOT / "requirements.lock").read_text().split("nvidia-cudnn-cu12==")[1].split()[0]
    assert locked in allowed and "9.11.0.98" not in allowed


@pytest.mark.parametrize(
    ("card", "cudnn", "reason"),
    [
        ("V100", 92900, r"7\.0\).* cuDNN 9\.29 has no kernels.* cuDNN 9\.10"),
        ("GTX 1080", 91100, r"6\.1\).* cuDNN 9\.11 has no kernels"),
        ("GTX 980", 91002, r"5\.2\).* TensorFlow has no kernels"),
    ],
)
def test_an_unsupported_card_is_named_and_can_be_left_out(monkeypatch, card, cudnn, reason):
    pretend_cards(monkeypatch, ["T4", card], cudnn)
    for choose in (lambda: configure_devices(DeviceConfig()), visible_devices):
        with pytest.raises(UserError, match=rf"GPU 1 \({card}, compute capability {reason}"):
            choose()
    assert configure_devices(DeviceConfig(gpu_ids=(0,))) == ["/GPU:0"]
    assert configure_devices(DeviceConfig(num_gpus=0)) == ["/CPU:0"]


def test_the_locked_cudnn_takes_pascal_and_volta(monkeypatch):
    pretend_cards(monkeypatch, ["P100", "GTX 1080", "V100"], 91002)
    assert configure_devices(DeviceConfig()) == ["/GPU:0", "/GPU:1", "/GPU:2"]


def test_train_names_the_card_and_not_memory(monkeypatch, tone_corpus, tmp_path):
    pretend_cards(monkeypatch, ["V100"], 92900)
    with pytest.raises(UserError, match="V100") as caught:
        train(TrainConfig(train_files=tone_corpus, checkpoint_dir=tmp_path, max_steps=1))
    assert "memory" not in str(caught.value)


@pytest.mark.parametrize(
    "message",
    [
        "Failed to call DoRnnForward: CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH",
        "no kernel image is available for execution on the device",
    ],
)
def test_a_kernel_missing_at_run_time_is_not_blamed_on_memory(monkeypatch, message):
    pretend_cards(monkeypatch, ["T4"], 91002)
    with pytest.raises(UserError, match=r"for GPU 0 \(T4") as caught, explained_failures("Less."):
        raise tf.errors.InternalError(None, None, message)
    assert "memory" not in str(caught.value)
