"""Both recipes and the import, from the flags to a transcript, on tiny random encoders."""

import collections
import dataclasses
import json
import logging
import shutil

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf import (
    EvaluateConfig,
    Recognizer,
    TrainConfig,
    UserError,
    evaluate,
    export,
    train,
)
from deepspeech_tf.artifacts.checkpoints import Checkpoint, checkpoint_paths, read_latest
from deepspeech_tf.artifacts.frozen_weights import FrozenWeights, store_frozen
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.cli import check
from deepspeech_tf.encoders.pretrained.published import reopen
from deepspeech_tf.encoders.pretrained.weights import LazyWeights
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.training.first_weights import pretrained_weights
from deepspeech_tf.training.resolver import choose_encoder, run_config
from deepspeech_tf.training.state import require_same_model
from tests.support import runs, tones
from tests.support.pretrained import reference_clips, reference_outputs, tiny_model

KERNEL = "layer_1/feed_forward/expand/kernel"
HEAD = {"conv_kernels": ("2",), "conv_strides": ("2",), "conv_channels": 24, "n_hidden": 24}
HEAD |= {"rnn_layers": 1, "log_steps": 1, "pretrained_layers": (1, 2)} | tones.QUICK_RECIPE


@pytest.fixture(scope="module")
def frozen_run(tone_corpus, tmp_path_factory):
    """Its pretrained model is gone afterwards, as if the hub were out of reach."""
    folder = tmp_path_factory.mktemp("frozen")
    source = shutil.copytree(tiny_model("w2v_bert"), folder / "source")
    places = {"train_files": tone_corpus, "checkpoint_dir": folder / "run", "pretrained": source}
    settings = HEAD | tones.NO_AUGMENTATION | {"max_steps": 150, "checkpoint_steps": 145}
    train(TrainConfig(**places, **settings, encoder_cache_dir=folder / "states"))
    shutil.rmtree(source)
    return folder / "run"


def test_a_frozen_run_learns_and_its_export_agrees_with_its_cache(
    frozen_run, tone_corpus, tmp_path, monkeypatch
):
    monkeypatch.setattr(FrozenEncoder, "__call__", None)  # The run's own cache has every clip.
    scores = evaluate(EvaluateConfig(checkpoint_dir=frozen_run, test_files=tone_corpus))
    assert scores.cer < 0.1
    version = export(frozen_run, tmp_path)
    recognizer = Recognizer(version)
    heard = recognizer.transcribe_many([result.utterance.audio for result in scores.results])
    assert [each.text for each in heard] == [result.hypothesis for result in scores.results]

    described = json.loads((version / "assets.extra/deepspeech_tf.json").read_text())
    assert described["format_version"] == 3
    assert described["model"]["source"]["licence"] == "apache-2.0"


def test_tuning_a_deep_frozen_run_leaves_its_lower_layers_frozen(tone_corpus, tmp_path, faked_step):
    files = {"train_files": tone_corpus, "max_steps": 1}
    deep = HEAD | {"pretrained": tiny_model("w2v_bert"), "pretrained_layers": (3,)}
    train(TrainConfig(**files, **deep, checkpoint_dir=tmp_path / "a", encoder_cache_dir=tmp_path))
    files |= {"checkpoint_dir": tmp_path / "b", "init_from": tmp_path / "a", "tune_encoder": True}
    # Half of the three layers, rounded, are tuned. The stem and layer 1 are left.
    assert run_config(**files).frozen_layers == 2
    assert run_config(**files, frozen_layers=0).frozen_layers == 0


def test_frozen_weights_are_stored_once_and_a_resume_needs_no_source(
    frozen_run, tmp_path, monkeypatch
):
    run = shutil.copytree(frozen_run, tmp_path / "run")
    (stored,) = run.glob("frozen-*.npz")
    assert not any("layer_1" in name for name in np.load(checkpoint_paths(run)[150]))
    checkpoint_paths(run)[150].unlink()
    monkeypatch.setattr(FrozenEncoder, "__call__", None)  # All is cached.
    train(TrainConfig(checkpoint_dir=run))
    runs.assert_same_arrays(run, frozen_run)

    stored.write_bytes(stored.read_bytes()[:-99])
    with pytest.raises(UserError, match=r"frozen-.*pretrained weights"):
        export(run, tmp_path / "export")


@pytest.mark.usefixtures("faked_step")
def test_frozen_weights_are_read_to_store_and_to_run_and_not_on_a_restart(tmp_path, monkeypatch):
    reads = collections.Counter()
    for kind in (LazyWeights, FrozenWeights):

        def counted(weights, name, read=kind.__getitem__):
            reads[name] += 1
            return read(weights, name)

        monkeypatch.setattr(kind, "__getitem__", counted)
    corpus = tones.write_corpus(tmp_path / "corpus", tones.sentences(3, seed=11))
    settings = HEAD | {"pretrained": tiny_model("w2v_bert"), "encoder_cache_dir": tmp_path / "kept"}
    train(TrainConfig(train_files=corpus, checkpoint_dir=tmp_path / "run", max_steps=1, **settings))
    assert "layer_2/final_norm/scale" in reads and set(reads.values()) == {2}
    reads.clear()
    assert train(TrainConfig(checkpoint_dir=tmp_path / "run", max_steps=2)).step == 2
    assert not reads


@pytest.mark.slow
def test_tuning_gives_the_same_losses_on_two_replicas_and_after_a_resume(tmp_path):
    corpus = tones.write_corpus(tmp_path, ["ab", "cede", "e", "dab ace"])
    long = tones.write_corpus(tmp_path, ["bad cab"], "long", seconds=4.5)  # This Whisper takes 4.
    settings = HEAD | {"pretrained": tiny_model("whisper"), "train_files": (corpus, long)}
    settings |= {"tune_encoder": True, "recompute_activations": True, "frozen_layers": 1}
    settings |= {"dropout_rate": 0.1, "encoder_dropout_rate": 0.1}
    settings |= {"batch_size": 3, "decay_steps": 9, "warmup_steps": 1}
    train(TrainConfig(**settings, checkpoint_dir=tmp_path / "one", max_steps=4, checkpoint_steps=2))
    moved = shutil.copytree(tmp_path / "one", tmp_path / "two")
    checkpoint_paths(moved)[4].unlink()
    train(TrainConfig(checkpoint_dir=moved, cpu_replicas=2))
    np.testing.assert_allclose(runs.series(moved), runs.series(tmp_path / "one"), rtol=1e-3)
    latest = read_latest(moved)
    assert {name.partition("/")[0] for name in latest.frozen} == {"stem"}
    assert "layer_2/feed_forward/expand/kernel" in latest.arrays["model"]


@pytest.fixture
def tuned(tmp_path):
    """The checkpoint of a run whose first layer has been tuned to all ones."""
    config = TrainConfig(train_files="a", checkpoint_dir="b", pretrained=tiny_model("whisper"))
    model = dataclasses.replace(choose_encoder(config), layers=(1,))
    weights = dict(reopen(model.source).weights(1))
    weights[KERNEL] = np.ones_like(weights[KERNEL])
    frozen = store_frozen(tmp_path, weights.items())
    spec = ModelSpec(model, TextConfig(), Alphabet(("a",)))
    return Checkpoint(1, None, spec, {}, {"model": {}}, frozen)


def test_a_tuned_encoder_is_kept_under_another_name_and_below_more_layers(tuned, tmp_path):
    copy = shutil.copytree(tiny_model("whisper"), tmp_path / "copy")
    deeper = choose_encoder(TrainConfig(train_files="a", checkpoint_dir="b", pretrained=copy))
    weights = pretrained_weights(deeper, tuned)
    assert (weights[KERNEL] == 1).all() and KERNEL.replace("1", "3") in weights
    moved = dataclasses.replace(tuned.spec, model=dataclasses.replace(deeper, layers=(1,)))
    require_same_model(tuned.spec, moved, tmp_path)


def test_lost_frozen_weights_are_replaced_only_by_the_very_same(tuned, tmp_path):
    tuned.frozen.path.unlink()
    with pytest.raises(UserError, match="held tuned weights"):
        pretrained_weights(tuned.spec.model, tuned)
    published = reopen(tuned.spec.model.source).weights(1)
    plain = dataclasses.replace(
        tuned, frozen=store_frozen(tmp_path, published.items(), writes=False)
    )
    weights = pretrained_weights(tuned.spec.model, plain)
    np.testing.assert_array_equal(weights[KERNEL], published[KERNEL])


@pytest.mark.slow
def test_a_frozen_run_can_be_tuned_further_in_mixed_precision(frozen_run, tone_corpus, tmp_path):
    settings = {"tune_encoder": True, "precision": "mixed_float16", "head_only_steps": 2}
    settings |= {"max_steps": 6, "log_steps": 1, "dropout_rate": 0} | tones.NO_AUGMENTATION
    places = {"train_files": tone_corpus, "checkpoint_dir": tmp_path, "init_from": frozen_run}
    train(TrainConfig(**places, **settings))
    assert max(runs.series(tmp_path)) < runs.series(frozen_run)[0] / 3


def test_an_imported_model_gives_transformers_own_probabilities(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    version = export(export_dir=tmp_path, pretrained=tiny_model("wav2vec2"))
    source = json.loads((tiny_model("wav2vec2") / "vocab.json").read_text())
    symbols = json.loads((version / "assets.extra/deepspeech_tf.json").read_text())["alphabet"]
    rows = [source[symbol.upper().replace(" ", "|")] for symbol in symbols] + [source["<pad>"]]
    clip, logits = reference_clips()[0], reference_outputs("wav2vec2")["0/logits"]
    loaded = tf.saved_model.load(str(version))
    found = loaded.signatures["serving_default"](audio=clip[None], lengths=np.int32([len(clip)]))
    np.testing.assert_allclose(found["log_probs"][0], tf.nn.log_softmax(logits[:, rows]), atol=1e-3)
    assert "licence" in caplog.text

    with pytest.raises(UserError, match="has no CTC head"):
        export(export_dir=tmp_path, pretrained=tiny_model("whisper"))


def test_check_counts_the_frames_of_the_pretrained_encoder(tmp_path, capsys):
    corpus = tones.write_corpus(tmp_path, ["ab" * 13], seconds=1)
    flags = ["--flagfile=pretrained_cpu", f"--pretrained={tiny_model('wav2vec2')}"]
    halved = "--conv_kernels=2", "--conv_strides=2"
    assert check.COMMAND.run([*flags, f"--files={corpus}", *halved]) == 1
    assert "needs 26 frames" in capsys.readouterr().out
    assert check.COMMAND.run([*flags, f"--files={corpus}"]) == 0
