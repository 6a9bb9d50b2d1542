import dataclasses
import logging
import re

import pytest

from deepspeech_tf import TrainConfig, UserError, train
from deepspeech_tf.cluster.devices import gpu_memory
from deepspeech_tf.doctor import steps
from deepspeech_tf.encoders import FAMILIES
from deepspeech_tf.flag_parsing import bundled_settings
from deepspeech_tf.training import start
from deepspeech_tf.training.memory import memory_cure, require_room, tuning_bytes
from deepspeech_tf.training.resolver import choose_encoder
from tests.support.cards import pretend_cards
from tests.support.pretrained import tiny_model

RECIPE = TrainConfig(
    train_files="a", checkpoint_dir="b", **bundled_settings(TrainConfig, "pretrained_gpu")
)
TINY = {"pretrained": tiny_model("whisper"), "tune_encoder": True, "pretrained_head": "linear"}


def sized(family, width, layers):
    sizes = {
        "width": width,
        "layers": layers,
        "feed_forward_size": 4 * width,
        "attention_heads": 16,
    }
    architecture = dataclasses.replace(FAMILIES[family].from_hub({}, {}), **sizes)
    model = choose_encoder(dataclasses.replace(RECIPE, **TINY))
    return dataclasses.replace(model, architecture=architecture, layers=(layers,))


@pytest.mark.parametrize(
    ("shape", "need"), [(("whisper", 1280, 32), 15), (("wav2vec2", 1280, 48), 23)]
)
def test_whisper_large_and_mms_are_refused_on_a_t4_with_flags_that_fit(shape, need, caplog):
    model = sized(*shape)
    assert round(tuning_bytes(model, RECIPE, 1) / 1e9) == need
    with pytest.raises(UserError, match=r"a GPU here has 15\.8 GB") as refusal:
        require_room(model, RECIPE, 1, 15.8e9)
    frozen, kept = map(int, re.findall(r"--(?:frozen|pretrained)_layers=(\d+)", str(refusal.value)))
    caplog.set_level(logging.INFO)
    require_room(model, dataclasses.replace(RECIPE, frozen_layers=frozen), 1, 15.8e9)
    require_room(dataclasses.replace(model, layers=(kept,)), RECIPE, 1, 15.8e9)
    assert [r.levelname for r in caplog.records if "Tuning takes" in r.message] == ["INFO"] * 2
    assert "--frozen_layers" in memory_cure(RECIPE) and "--pretrained_layers" in memory_cure(RECIPE)


@pytest.mark.parametrize("more", [{}, {"frozen_layers": 2}, {"optimizer": "sgd", "ema_decay": 0.9}])
def test_the_estimate_matches_the_matrices_of_a_real_run(more):
    config = TrainConfig(train_files="a", checkpoint_dir="b", **TINY | more)
    batch = steps.random_batch(config, [1])
    variables = steps.SyntheticStep(config, ["/CPU:0"], [batch]).training_model.variables
    groups = [variables.frozen, variables.trainable, *variables._groups.values()]
    held = [
        v for group in groups for name, v in group.items() if re.search(r"layer_.*kernel", name)
    ]
    assert tuning_bytes(choose_encoder(config), config, 1) == 4 * sum(
        v.shape.num_elements() for v in held
    )


def test_the_driver_tells_the_memory_and_train_refuses_before_step_one(
    monkeypatch, tone_corpus, tmp_path
):
    with monkeypatch.context() as patch:
        pretend_cards(patch, ["T4"], 91002, gigabytes=8)
        assert gpu_memory() == 8e9
    monkeypatch.setattr(start, "gpu_memory", lambda: 1e9)
    with pytest.raises(UserError, match="Tuning takes"):
        train(TrainConfig(train_files=tone_corpus, checkpoint_dir=tmp_path, **TINY))
    assert not list(tmp_path.glob("step-*"))
