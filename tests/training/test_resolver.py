import copy
import dataclasses
import pickle

import pytest

from deepspeech_tf import TrainConfig, UserError
from deepspeech_tf.artifacts import checkpoints, export_folder
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.data.spelling import choose_spelling
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.settings import given_settings, part, warn_of_idle_settings
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.training.resolver import run_config, write_config

STORED = {
    "train_files": "corpus/train.csv",
    "checkpoint_dir": "run",
    "max_steps": 7,
    "learning_rate": 0.5,
    "optimizer": "sgd",
    "num_gpus": 4,
    "bidirectional": False,
    "lookahead_frames": 2,
    "rnn_layers": 5,
    "text_casing": "turkish",
    "extra_heads": ("phonemes@1", "characters@2"),
    "lexicon_path": "words.dic",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, folder = TrainConfig(**STORED), tmp_path / "run"
    text = TextConfig(text_casing="turkish")
    spec = ModelSpec(part(DeepSpeech2Config, config), text, Alphabet(("a",)))
    write_config(folder, config, spec)
    checkpoints.write(folder, checkpoints.Checkpoint(1, None, spec, {}, {}), 1)
    monkeypatch.chdir(folder)
    return folder


def test_a_run_resumes_with_its_own_settings_from_any_folder_and_typed_flags_win(run):
    config, _ = COMMAND.parse([f"--checkpoint_dir={run}"])
    moved = {"train_files": run.parent / "corpus/train.csv", "checkpoint_dir": run}
    moved |= {
        "lexicon_path": run.parent / "words.dic",
        "num_gpus": None,
        "transcript_tags": "remove",
    }
    assert config == TrainConfig(**STORED | moved)
    assert config == run_config(**given_settings(TrainConfig(checkpoint_dir=run)))

    typed = ["--epochs=3", "--learning_rate=0.003", "--momentum=0.5"]
    config, _ = COMMAND.parse([f"--checkpoint_dir={run}", *typed])
    assert (config.epochs, config.max_steps, config.learning_rate) == (3, None, 0.003)


def test_a_start_that_saved_nothing_binds_no_full_command(run):
    checkpoints.checkpoint_paths(run)[1].unlink()
    assert run_config(checkpoint_dir=run).learning_rate == 0.5
    assert run_config(checkpoint_dir=run, train_files="a").learning_rate == 0.003


def test_a_damaged_config_is_named(run):
    (run / "config.json").write_text("{")
    with pytest.raises(UserError, match=r"config\.json cannot be read"):
        run_config(checkpoint_dir=run)


def test_a_source_gives_its_model_and_text_settings(run, caplog):
    new = ["--train_files=a", "--checkpoint_dir=new", f"--init_from={run}"]
    config, _ = COMMAND.parse([*new, "--frozen_layers=6", "--n_hidden=9"])
    assert (config.rnn_layers, config.text_casing, config.n_hidden) == (5, "turkish", 9)
    assert config.extra_heads == ("characters@2",)
    assert COMMAND.parse([*new, "--alphabet_config_path=new.txt"])[0].text_casing is None
    assert COMMAND.parse([*new, "--bidirectional"])[0].lookahead_frames == 0
    assert "clash with those given" in caplog.text


RECIPE = {
    "optimizer": "sgd",
    "momentum": 0.8,
    "learning_rate": 0.5,
    "lr_schedule": "plateau",
    "plateau_patience": 7,
    "ema_decay": 0.9,
    "time_masks_per_second": 3.0,
    "time_mask_ms": 40,
    "noise_probability": 0.9,
    "dropout_rate": 0.3,
    "best_metric": "cer",
}


@pytest.fixture
def from_source(run):
    own = {"dev_files": "d", "noise_dir": "n", "precision": "mixed_float16", "decay_steps": 5}
    write_config(run, TrainConfig(**STORED | RECIPE | own), checkpoints.read_spec(run))
    return lambda source=run, **given: run_config(
        train_files="a", checkpoint_dir="new", init_from=source, **given
    )


def test_a_source_gives_its_recipe_but_no_paths_totals_or_precision(from_source, run):
    for source in (run, checkpoints.checkpoint_paths(run)[1]):
        config = from_source(source, dev_files="mine", noise_dir="mine")
        assert {name: getattr(config, name) for name in RECIPE} == RECIPE
    config = from_source(ema_decay=0)
    assert (config.ema_decay, config.precision, config.dev_files) == (0, "float32", ())
    assert config.max_steps is config.decay_steps is config.noise_dir is None


def test_a_recipe_that_cannot_apply_is_left_without_a_word(from_source, caplog):
    config = from_source(optimizer="adam", time_masks_per_second=0)
    warn_of_idle_settings(config)
    assert (config.lr_schedule, config.learning_rate, config.ema_decay) == ("cosine", 0.003, 0.9)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))])
def test_a_config_remembers_what_it_was_given(duplicate):
    config = TrainConfig(train_files="a", checkpoint_dir="b", batch_size=16)
    assert given_settings(duplicate(config)).keys() == {
        "train_files",
        "checkpoint_dir",
        "batch_size",
    }
    assert duplicate(config) == config == TrainConfig(**vars(config))


def test_a_setting_without_effect_is_pointed_out_however_it_came(tmp_path, caplog):
    (tmp_path / "flags").write_text("--weight_decay=0.05\n--optimizer=adam\n--frozen_layers=1")
    required = ["--train_files=a", "--checkpoint_dir=b"]
    warn_of_idle_settings(COMMAND.parse([*required, f"--flagfile={tmp_path / 'flags'}"])[0])
    assert caplog.messages == [
        "--frozen_layers has no effect without --init_from or --tune_encoder.",
        "--weight_decay has no effect without --optimizer=adamw or novograd.",
    ]
    caplog.clear()
    plain = TrainConfig(train_files="a", checkpoint_dir="b")
    warn_of_idle_settings(dataclasses.replace(plain, momentum=0.5), at_defaults_too=False)
    assert caplog.messages == ["--momentum has no effect without --optimizer=sgd."]


@pytest.mark.parametrize("place", [None, "model", "text"])
def test_a_stored_model_with_an_unknown_setting_is_refused(run, place):
    saved = checkpoints.read_spec(run).to_json()
    saved.get(place, saved)["from_the_future"] = 1
    with pytest.raises(UserError, match="'from_the_future': upgrade"):
        ModelSpec.from_json(saved)


def test_a_stored_run_with_an_unknown_setting_is_refused(run):
    (run / "config.json").write_text('{"format_version": 1, "from_the_future": 1}')
    with pytest.raises(UserError, match="'from_the_future': upgrade"):
        run_config(checkpoint_dir=run)


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        ({"text_casing": "turkish", "kept_punctuation": "'"}, "ab"),
        ({"replacements": (("c", "a"),)}, "ab"),
        ({"cased_letters": "aB"}, "aB"),
        ({}, ("a", "ng")),
    ],
)
def test_an_export_keeps_its_spelling(tmp_path, text, symbols):
    spec = ModelSpec(DeepSpeech2Config(), TextConfig(**text), Alphabet(tuple(symbols)))
    export_folder.write_description(tmp_path, export_folder.Description(spec, 1, DecoderConfig()))
    assert export_folder.read_spec(tmp_path) == spec


def test_a_source_with_plain_casing_leaves_the_new_text_to_say_that_it_is_turkish(tone_checkpoint):
    config = run_config(train_files="a", checkpoint_dir="new", init_from=tone_checkpoint)
    source = checkpoints.read_spec(tone_checkpoint).text
    spelling = choose_spelling(config, ["Işık ılık, İzmir sıcak"], source)
    assert (source.text_casing, spelling.text.text_casing) == ("lower", "turkish")
