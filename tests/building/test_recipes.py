import dataclasses
import logging
import shutil

import pytest

from deepspeech_tf import BuildConfig, UserError, build
from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.building import build as stages
from deepspeech_tf.building import recipes
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.sets import hours_of, make_sets
from deepspeech_tf.cli.build import COMMAND
from deepspeech_tf.flag_parsing import bundled_flagfiles
from deepspeech_tf.loading import cached_states
from deepspeech_tf.training.train import TrainResult
from tests.support import tones
from tests.support.pretrained import tiny_model

CPU, GPU = "pretrained_cpu", "pretrained_gpu"


def parsed(flags=""):
    return COMMAND.parse(["--files=a", "--output_dir=b", *flags.split()])[0]


@pytest.mark.parametrize(
    ("flags", "hours", "gpus", "expected"),
    [
        ("", 1, 0, [CPU]),
        ("", 900, 0, [CPU]),
        ("", 499, 1, [CPU, GPU]),
        ("", 500, 8, ["conformer_large"]),
        ("--pretrained=openai/whisper-base", 500, 8, [CPU, GPU]),
        ("--epochs=3 --conv_strides=1", 1, 0, [CPU]),
        ("--tune_encoder", 1, 0, [GPU]),
        ("--flagfile=pretrained_cpu", 500, 8, [CPU]),
        ("--flagfile=pretrained_gpu", 1, 1, [GPU]),
        ("--encoder=conformer", 1, 0, ["conformer_small"]),
        ("--pretrained=", 1, 1, [""]),
        ("--init_from=other", 1, 1, [""]),
    ],
)
def test_the_recipe_follows_the_hours_the_hardware_and_the_flags(flags, hours, gpus, expected):
    assert recipes.choose_recipes(parsed(flags), hours, gpus)[0] == expected


@pytest.mark.parametrize("name", bundled_flagfiles())
def test_a_bundled_flagfile_gives_the_kind_of_model_that_it_gives_train(name):
    assert parsed(f"--flagfile={name}").is_from_scratch != name.startswith("pretrained")


def test_replacing_one_field_of_a_config_overrides_no_other():
    config = dataclasses.replace(BuildConfig(files="a", output_dir="b"), epochs=3)
    assert config.given().keys() == {"files", "output_dir", "epochs"}


def plan(rig, flagfiles=(CPU,), **settings):
    settings = {"files": rig.corpus, "pretrained": tiny_model("w2v_bert")} | settings
    config = BuildConfig(output_dir=rig.output, encoder_cache_dir=rig.output / "states", **settings)
    folder = BuildFolder(rig.output)
    return recipes.plan_stages(config, folder, make_sets(config, folder), flagfiles)


def test_a_given_flag_replaces_the_recipes_other_way_to_say_it(rig, caplog):
    [stage] = plan(rig, batch_size=4, epochs=2, head_only_steps=5)
    config = stage.config
    assert (config.batch_size, config.batch_seconds) == (4, None)
    assert (config.epochs, config.max_steps, config.best_metric) == (2, None, "cer")
    assert "--head_only_steps has no effect" in caplog.text


def test_minutes_of_speech_get_enough_steps_and_fast_speech_enough_frames(rig, tmp_path):
    [stage] = plan(rig)
    assert stage.config.max_steps >= 400 and stage.config.eval_steps > 10
    fast = tones.write_corpus(tmp_path / "fast", ["abcde abcde abcde"] * 9, seconds=0.5)
    [stage] = plan(rig, ["conformer_small"], files=fast, pretrained=None)
    assert stage.model.frame_seconds == 0.02


def test_a_small_disk_takes_the_hours_that_fit_and_then_the_same_again(rig, monkeypatch):
    [whole] = plan(rig)
    rate, usage = cached_states.bytes_per_second(whole.model), shutil.disk_usage(rig.corpus)
    reserved = 3 * recipes.model_bytes(whole.model) + recipes._SPARE_BYTES

    def with_room_for(seconds):
        free = reserved + seconds * rate
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=free))
        return plan(rig)[0].rows

    rows = with_room_for(20)
    assert 10 < 3600 * hours_of(rows) < 20 < 3600 * hours_of(whole.rows)
    with pytest.raises(UserError, match=r"GB free.*--encoder_cache_dir"):
        with_room_for(0)
    monkeypatch.setattr(cached_states, "seem_cached", lambda all, *_: [r in rows for r in all])
    assert with_room_for(-100) == rows


@pytest.mark.parametrize(("scores", "winner"), [([0.2, 0.1], "run"), ([0.1, 0.2], "frozen-run")])
def test_a_gpu_tunes_the_frozen_run_on_all_and_keeps_the_better(
    rig, monkeypatch, caplog, scores, winner
):
    def train(stage, *others, real=stages.train_stage):
        real(stage, *others)
        return TrainResult(2, 2, scores.pop(0))

    def export(run, *others, **settings):
        exported.append(run.name)
        return rig.export(run, *others, **settings)

    exported, small = [], {"n_hidden": 8, "conv_channels": 8, "max_steps": 2}
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(recipes, "FROZEN_HOURS_ON_GPU", 10 / 3600)
    monkeypatch.setattr(stages, "count_gpus", lambda _: 1)
    monkeypatch.setattr(stages, "train_stage", train)
    monkeypatch.setattr(stages, "export", export)
    model = tiny_model("w2v_bert")
    build(BuildConfig(files=rig.corpus, output_dir=rig.output, pretrained=model, **small))
    assert exported == [winner]
    frozen, tuned = (checkpoints.read_best(rig.output / n) for n in ("work/frozen-run", "run"))
    assert frozen.spec.model.is_cached and tuned.spec.model.is_tuned
    assert len(frozen.trained_on.corpus) < len(tuned.trained_on.corpus) == 24
    assert frozen.spec.model.head == tuned.spec.model.head and "Made anew: nothing" in caplog.text


def test_a_gpu_that_is_too_small_to_tune_still_gets_a_model(rig, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(stages, "count_gpus", lambda _: 1)
    monkeypatch.setattr("deepspeech_tf.cluster.devices.gpu_memory", lambda: 2e9)
    small = {"n_hidden": 8, "conv_channels": 8, "max_steps": 2, "pretrained": tiny_model("whisper")}
    result = build(BuildConfig(files=rig.corpus, output_dir=rig.output, **small))
    assert checkpoints.read_best(rig.output / "run").spec.model.is_cached and result.export.exists()
    assert "too little memory to tune" in caplog.text
