import logging
import os
from pathlib import Path

import pytest

import deepspeech_tf
from deepspeech_tf.startup import import_tensorflow_quietly
from tests.support import tones

import_tensorflow_quietly()

import tensorflow as tf  # noqa: E402

# Devices are fixed when TensorFlow starts, so the most that any test asks for are made now.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 3
)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not tf.config.list_physical_devices("GPU"):
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True, scope="session")
def own_encoder_cache(tmp_path_factory):
    """Keeps the tests' states out of the user's cache, and the hub's models where they are."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    os.environ.setdefault("HF_HOME", f"{cache}/huggingface")
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def fresh_logger():
    """A command sends the package's log to stderr, which would hide it from later tests' caplog."""
    yield
    logger = logging.getLogger("deepspeech_tf")
    if not logger.propagate:
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)


def _real_corpus(name):
    """The folder of a corpus that is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared/data" / name
    if not (folder / "train.csv").exists():
        pytest.skip(f"needs the corpus in ../shared/data/{name}")
    return folder


@pytest.fixture(scope="session")
def an4():
    return _real_corpus("an4")


@pytest.fixture(scope="session")
def amharic():
    return _real_corpus("amharic")


@pytest.fixture(scope="session")
def tone_corpus(tmp_path_factory):
    return tones.write_corpus(tmp_path_factory.mktemp("tones"), tones.sentences(64))


def _trained(corpus, folder, **settings):
    settings = tones.TINY_MODEL | tones.QUICK_RECIPE | tones.NO_AUGMENTATION | settings
    config = deepspeech_tf.TrainConfig(
        train_files=corpus, checkpoint_dir=folder, max_steps=200, **settings
    )
    deepspeech_tf.train(config)
    return folder


@pytest.fixture(scope="session")
def tone_checkpoint(tone_corpus, tmp_path_factory):
    return _trained(tone_corpus, tmp_path_factory.mktemp("checkpoints"))


@pytest.fixture(scope="session")
def tone_export(tone_checkpoint, tmp_path_factory):
    return deepspeech_tf.export(tone_checkpoint, tmp_path_factory.mktemp("export")).parent


@pytest.fixture(scope="session")
def streaming_checkpoint(tone_corpus, tmp_path_factory):
    return _trained(tone_corpus, tmp_path_factory.mktemp("one_way"), **tones.STREAMING)


@pytest.fixture(scope="session")
def streaming_export(streaming_checkpoint, tmp_path_factory):
    return deepspeech_tf.export(streaming_checkpoint, tmp_path_factory.mktemp("streaming")).parent


@pytest.fixture(scope="session")
def onnx_export(tone_checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    return deepspeech_tf.export(tone_checkpoint, folder, export_format="onnx").parent


@pytest.fixture(scope="session")
def int8_export(streaming_checkpoint, tmp_path_factory):
    """Of the streaming model."""
    folder = tmp_path_factory.mktemp("int8")
    settings = {"export_format": "onnx", "quantize": "int8"}
    return deepspeech_tf.export(streaming_checkpoint, folder, **settings).parent
