import gc
import logging
import os
import sys
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path

import filelock
import huggingface_hub.constants  # noqa: F401 (It reads the environment before any test changes it.)
import pytest

import deepspeech_tf
from deepspeech_tf.acoustic import Export
from deepspeech_tf.errors import UserError
from deepspeech_tf.speech import pyannote
from deepspeech_tf.startup import collector_paused
from tests.support import fake_model, tones

gc.set_threshold(50_000)  # Tracing makes many objects, and few of them are garbage.

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


class ThreeCpus:
    """Devices are fixed when TensorFlow starts, so its import makes the most that any test needs.

    Tests that never import it are spared the wait, and run where it is not installed.
    """

    @staticmethod
    def find_spec(name, path, target=None):
        spec = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec:
            spec.loader.exec_module = partial(ThreeCpus.load, spec.loader.exec_module)
        return spec

    @staticmethod
    def load(exec_module, tf):
        with collector_paused():
            exec_module(tf)
            gc.freeze()
        logging.getLogger("tensorflow").setLevel(logging.ERROR)
        cpu = tf.config.list_physical_devices("CPU")[0]
        logical = [tf.config.LogicalDeviceConfiguration()] * 3
        tf.config.set_logical_device_configuration(cpu, logical)


sys.meta_path.insert(0, ThreeCpus)


FETCH_PYANNOTE = pyannote.fetch


def _refuse_to_fetch():
    raise UserError("The quick tests download nothing.")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    # Exports then store no detector, whatever this machine has cached. pyannote ignores tones.
    pyannote.fetch = _refuse_to_fetch
    for name, value in {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}.items():
        os.environ[name] = value  # For commands in processes of their own.
        if item.get_closest_marker("pretrained"):
            del os.environ[name]
    if item.get_closest_marker("gpu"):
        import tensorflow as tf

        if not tf.config.list_physical_devices("GPU"):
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


@pytest.fixture(scope="session")
def pyannote_file():
    """The real model, which only tests that are marked slow may take."""
    try:
        return FETCH_PYANNOTE()
    except UserError as error:
        pytest.skip(str(error))


def _real_corpus(name):
    """The folder of a corpus that is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared/data" / name
    if not folder.exists():
        pytest.skip(f"needs the corpus in ../shared/data/{name}")
    return folder


@pytest.fixture(scope="session")
def an4():
    return _real_corpus("an4")


@pytest.fixture(scope="session")
def ami():
    return _real_corpus("ami")


@pytest.fixture(scope="session")
def nonspeech():
    return _real_corpus("nonspeech")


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
        with filelock.FileLock(root / f"{name}.lock"):
            if not done.exists():
                make(folder)
                done.touch()
        return folder

    return made_once


@pytest.fixture(scope="session")
def tone_corpus(tmp_path_factory):
    return tones.write_corpus(tmp_path_factory.mktemp("tones"), tones.sentences(64))


@pytest.fixture
def faked_step(monkeypatch):
    from tests.support import fake_step

    fake_step.install(monkeypatch)


@pytest.fixture(scope="session")
def _fake_loading():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Export, "load", fake_model.loading(Export.load))
        yield


@pytest.fixture(scope="session")
def fake_export(_fake_loading, tmp_path_factory):
    """For tests in this process of all that surrounds the acoustic model."""
    return fake_model.write_export(tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="session")
def fake_streaming_export(_fake_loading, tmp_path_factory):
    return fake_model.write_export(tmp_path_factory.mktemp("streaming"), **tones.STREAMING)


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
