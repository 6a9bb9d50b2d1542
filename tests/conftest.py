import fcntl
import gc
import logging
import os
from functools import partial
from pathlib import Path

import pytest

import deepspeech_tf
from deepspeech_tf.startup import import_tensorflow_quietly
from tests.support import tones

import_tensorflow_quietly()

import tensorflow as tf  # noqa: E402
from tensorflow.python.framework.ops import _gradient_registry  # noqa: E402

gc.set_threshold(50_000)  # Tracing makes many objects, and few of them are garbage.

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


@pytest.fixture(autouse=True)
def released_graphs():
    """TensorFlow keeps each graph that has a custom gradient, and every new dataset copies them."""
    yield
    for name in [*_gradient_registry.list()]:
        if name.startswith("CustomGradient-"):
            del _gradient_registry._registry[name]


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
def made_once(tmp_path_factory):
    """Gives the folder that `make(folder)` fills, which all of xdist's workers share."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def made_once(name, make):
        folder, done = root / name, root / f"{name}.done"
        with (root / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                make(folder)
                done.touch()
        return folder

    return made_once


@pytest.fixture(scope="session")
def tone_corpus(tmp_path_factory):
    return tones.write_corpus(tmp_path_factory.mktemp("tones"), tones.sentences(64))


def _train(corpus, folder, **settings):
    settings = tones.TINY_MODEL | tones.QUICK_RECIPE | tones.NO_AUGMENTATION | settings
    config = deepspeech_tf.TrainConfig(
        train_files=corpus, checkpoint_dir=folder, max_steps=200, **settings
    )
    deepspeech_tf.train(config)


@pytest.fixture(scope="session")
def tone_checkpoint(tone_corpus, made_once):
    return made_once("checkpoints", partial(_train, tone_corpus))


@pytest.fixture(scope="session")
def tone_export(tone_checkpoint, made_once):
    return made_once("export", partial(deepspeech_tf.export, tone_checkpoint))


@pytest.fixture(scope="session")
def streaming_checkpoint(tone_corpus, made_once):
    return made_once("one_way", partial(_train, tone_corpus, **tones.STREAMING))


@pytest.fixture(scope="session")
def streaming_export(streaming_checkpoint, made_once):
    return made_once("streaming", partial(deepspeech_tf.export, streaming_checkpoint))


@pytest.fixture(scope="session")
def onnx_export(tone_checkpoint, made_once):
    return made_once("onnx", partial(deepspeech_tf.export, tone_checkpoint, export_format="onnx"))


@pytest.fixture(scope="session")
def int8_export(streaming_checkpoint, made_once):
    """Of the streaming model."""
    settings = {"export_format": "onnx", "quantize": "int8"}
    return made_once("int8", partial(deepspeech_tf.export, streaming_checkpoint, **settings))
