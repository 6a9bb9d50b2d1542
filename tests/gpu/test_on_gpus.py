"""What only a GPU can show. Run these with `-m gpu`."""

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf import export
from deepspeech_tf.doctor import kernels, steps
from deepspeech_tf.encoders import ENCODERS, FAMILIES
from tests.support import runs, tones
from tests.support.runs import Trainer

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("rnn_type", ["lstm", "gru"])
def test_cudnn_matches_the_portable_kernel(rnn_type):
    finding = kernels.recurrent_layer("/GPU:0", rnn_type)
    assert not finding.cure, finding


@pytest.mark.parametrize("form", ["sparse", "dense", "dense_unique"])
def test_ctc_matches_the_cpu(form):
    finding = kernels.ctc("/GPU:0", form)
    assert not finding.cure, finding


@pytest.mark.parametrize("precision", steps.PRECISIONS)
@pytest.mark.parametrize("name", ENCODERS)
def test_a_step_of_every_encoder_matches_the_cpu(name, precision):
    finding = steps.encoder_step("/GPU:0", name, precision)
    assert not finding.cure, finding


@pytest.mark.parametrize("name", FAMILIES)
def test_the_frozen_pass_matches_the_cpu(name):
    finding = steps.frozen_pass("/GPU:0", name)
    assert not finding.cure, finding


def test_all_gpus_one_gpu_and_the_cpu_give_the_same_losses(tone_corpus, tmp_path):
    choices = {"cpu": 0, "one": 1, "all": len(tf.config.list_physical_devices("GPU"))}
    for name, count in choices.items():
        exact = {"NVIDIA_TF32_OVERRIDE": "0"}
        with Trainer(tone_corpus, tmp_path / name, exact, num_gpus=count, max_steps=6) as trainer:
            trainer.ends_with(0)
            assert ("cuDNN" in trainer.said) == bool(count)
        np.testing.assert_allclose(
            runs.series(tmp_path / name), runs.series(tmp_path / "cpu"), rtol=1e-3
        )


def test_a_deterministic_run_repeats(tone_corpus, tmp_path):
    for name in "ab":
        with Trainer(tone_corpus, tmp_path / name, deterministic=True, max_steps=20) as trainer:
            trainer.ends_with(0)
    runs.assert_same_arrays(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("precision", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_a_model_trained_on_gpus_serves_on_a_cpu(tone_corpus, tmp_path, precision):
    settings = {"precision": precision, "weight_drop_rate": 0.1, "max_steps": 250}
    with Trainer(tone_corpus, tmp_path / "run", **settings, **tones.NO_AUGMENTATION) as trainer:
        trainer.ends_with(0)
    version, clip = export(tmp_path / "run", tmp_path / "export"), tones.synthesize("bad ace")
    with tf.device("CPU"):
        model = tf.saved_model.load(str(version))
        result = model.signatures["serving_default"](audio=clip[None], lengths=[len(clip)])
    assert result["text"][0] == "bad ace"
