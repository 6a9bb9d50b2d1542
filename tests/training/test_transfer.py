import logging

import numpy as np
import pytest

from deepspeech_tf import TrainConfig, UserError, train
from deepspeech_tf.artifacts.checkpoints import read_best, read_latest
from deepspeech_tf.cluster.devices import mirrored_strategy
from deepspeech_tf.training.first_weights import transferred_weights
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.run_data import read_run_data
from deepspeech_tf.training.training_model import TrainingModel
from tests.support import runs, tones


def test_shared_symbols_carry_over_and_frozen_layers_stay(
    tone_corpus, tone_checkpoint, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    (tmp_path / "alphabet.txt").write_text("z\ne\nd\nc\nb\na\n \n")
    before = {path: path.stat().st_mtime_ns for path in tone_checkpoint.rglob("*")}
    settings = {"alphabet_config_path": tmp_path / "alphabet.txt", "frozen_layers": 2}
    config = runs.config(
        tone_corpus,
        tmp_path / "run",
        init_from=tone_checkpoint,
        max_steps=1,
        learning_rate=1e-4,
        **settings,
    )
    train(config)
    old, new = (
        read_best(tone_checkpoint).arrays["model"],
        read_latest(tmp_path / "run").arrays["model"],
    )
    for name in old:
        assert np.array_equal(old[name], new[name]) == name.startswith("conv"), name
    for name in ("head_text/kernel", "head_text/bias"):
        np.testing.assert_allclose(
            new[name][..., 1:], old[name][..., [5, 4, 3, 2, 1, 0, 6]], atol=1e-3
        )
    for line in ("conv_1, conv_2, rnn_1, head_text.", "Frozen: conv_1, conv_2.", "outputs for 'z'"):
        assert line in caplog.text
    assert before == {path: path.stat().st_mtime_ns for path in tone_checkpoint.rglob("*")}


def test_the_source_cannot_be_the_target(tone_corpus, tone_checkpoint):
    for source in (tone_checkpoint, next(tone_checkpoint.glob("step-*"))):
        with pytest.raises(UserError, match="never written to"):
            train(runs.config(tone_corpus, tone_checkpoint, init_from=source))


def test_a_source_with_other_strides_is_pointed_out(tone_corpus, tone_checkpoint, tmp_path, caplog):
    train(
        runs.config(
            tone_corpus, tmp_path, init_from=tone_checkpoint, conv_strides=("2", "2"), max_steps=1
        )
    )
    assert "--conv_strides was 2,1 and is now 2,2" in caplog.text


def test_untrained_layers_cannot_be_frozen(tone_corpus, tone_checkpoint, tmp_path):
    with pytest.raises(UserError, match="would freeze rnn_1"):
        train(
            runs.config(
                tone_corpus, tmp_path, init_from=tone_checkpoint, n_hidden=9, frozen_layers=3
            )
        )


def test_the_source_needs_no_model_flags_and_hands_on_its_record(tone_checkpoint, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    other = tones.write_corpus(tmp_path / "other", tones.sentences(8, seed=4), seed=4)
    places = {"train_files": other, "checkpoint_dir": tmp_path, "init_from": tone_checkpoint}
    train(TrainConfig(**places, max_steps=1, log_steps=1, dropout_rate=0, **tones.NO_AUGMENTATION))
    assert read_latest(tmp_path).spec.model == read_best(tone_checkpoint).spec.model
    assert "Made anew: nothing" in caplog.text and runs.series(tmp_path)[0] < 2
    record = read_latest(tmp_path).trained_on
    assert (len(record.clips), record.is_complete) == (64 + 8, True)


def test_a_layer_with_new_kernels_is_not_called_loaded(tone_checkpoint, caplog):
    caplog.set_level(logging.INFO)
    source = read_best(tone_checkpoint)
    fresh = source.inference_weights | {"rnn_1/forward/kernel": np.zeros((3, 96))}
    transferred_weights(source, source.spec, fresh, [])
    assert "--init_from: conv_1, conv_2, head_text." in caplog.text
    assert "only in part, as their shapes differ: rnn_1." in caplog.text


def test_nothing_is_frozen_without_a_source(tone_corpus, tmp_path):
    config = runs.config(tone_corpus, tmp_path, frozen_layers=2)
    spec = read_run_data(Origins(config), is_chief=False).spec
    assembly = TrainingModel(mirrored_strategy("/CPU:0"), spec, config, on_gpu=False)
    assert "conv_1/kernel" in assembly.variables.trainable
