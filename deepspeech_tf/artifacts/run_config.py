"""`config.json`, and the settings that a run takes over from its last start or from its source."""

import contextlib
import dataclasses
import json
import logging
import os
from pathlib import Path
from typing import Any

from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.artifacts.migrations import FORMAT_VERSION, upgraded
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.recipe import AugmentationConfig, OptimizerConfig
from deepspeech_tf.config.settings import given_settings, known_fields, settings_of, shown
from deepspeech_tf.config.training import CONFIG_FILE, PER_HOST, TrainConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import write_json

log = logging.getLogger(__name__)

_CHOSEN_IF_EMPTY = ("conv_strides", "pretrained_layers")
_SETTINGS = {setting.name: setting for setting in settings_of(TrainConfig)}
# What --init_from hands on beside its model. The three left out belong to one corpus or one run.
_RECIPE = {
    *(each.name for group in (OptimizerConfig, AugmentationConfig) for each in settings_of(group)),
    *("best_metric", "dropout_rate", "encoder_dropout_rate", "weight_drop_rate"),
} - {"noise_dir", "decay_steps", "head_only_steps"}


def write_config(folder: Path, config: TrainConfig, spec: ModelSpec) -> None:
    """Paths are stored absolute, so that the run resumes from any folder."""
    saved = dataclasses.asdict(config) | spec.as_flags()
    for name, value in saved.items():
        if value and _SETTINGS[name].rule.is_path:
            is_list = _SETTINGS[name].is_list
            saved[name] = [*map(os.path.abspath, value)] if is_list else os.path.abspath(value)
    write_json(folder / CONFIG_FILE, {"format_version": FORMAT_VERSION, **saved})


def run_config(**given: Any) -> TrainConfig:
    """The config of `given` settings. The others are the stored run's, else --init_from's."""
    folder = Path(_SETTINGS["checkpoint_dir"].clean(given.get("checkpoint_dir")))
    if checkpoints.checkpoint_paths(folder) or not given.get("train_files"):
        stored = read_config(folder) | _model_settings(folder)
        return _inheriting(stored, given, "the stored run")
    if not given.get("init_from"):
        return TrainConfig(**given)
    stored = _model_settings(given["init_from"])
    if "extra_heads" in stored and not given.get("lexicon_path"):
        stored["extra_heads"] = [h for h in stored["extra_heads"] if not h.startswith("phonemes")]
    if stored.get("text_casing") == "lower":  # The new text may turn out to be Turkish.
        del stored["text_casing"]
    if given.get("alphabet_config_path"):  # The new alphabet says how its language is spelt.
        stored |= {"text_casing": None, "kept_punctuation": ""}
    if given.get("pretrained", stored.get("pretrained")) != stored.get("pretrained"):
        stored.pop("pretrained_layers", None)  # Another encoder has other layers.
    try:
        config = _inheriting(stored, given, "--init_from")
    except UserError as clash:
        config = TrainConfig(**given)
        log.warning("The settings of --init_from clash with those given, and are left: %s", clash)
    return _with_source_recipe(config, Path(config.init_from or ""))


def _with_source_recipe(config: TrainConfig, source: Path) -> TrainConfig:
    """Add the source's recipe, but for what was given and what would be refused or do nothing."""
    stored, given = (
        read_config(source.parent if source.is_file() else source),
        given_settings(config),
    )
    optimizers = {stored.get("optimizer"), config.optimizer}
    if "optimizer" in given and optimizers != {"adam", "adamw"} and len(optimizers) > 1:
        stored.pop("learning_rate", None)  # A rate that suits SGD would wreck Adam.
    kept: dict[str, Any] = {}
    for name in sorted(_RECIPE & stored.keys() - given.keys()):
        with contextlib.suppress(UserError):
            if (value := _SETTINGS[name].clean(stored[name])) != _SETTINGS[name].default:
                config = TrainConfig(**given, **kept, **{name: value})
                kept[name] = value
    kept = {name: value for name, value in kept.items() if not _SETTINGS[name].unmet_need(config)}
    return _inheriting(kept, given, "--init_from's recipe")


def _inheriting(stored: dict[str, Any], given: dict[str, Any], source: str) -> TrainConfig:
    given = {name: value for name, value in given.items() if value or name not in _CHOSEN_IF_EMPTY}
    overridden = {*given, *(_SETTINGS[name].rule.replaces for name in given), *PER_HOST}
    cleaned = {k: _SETTINGS[k].clean(value) for k, value in stored.items() if k not in overridden}
    kept = {name: value for name, value in cleaned.items() if value != _SETTINGS[name].default}
    config = TrainConfig(**kept, **given)
    if kept:
        log.info("From %s: %s", source, " ".join(f"--{k}={shown(v)}" for k, v in kept.items()))
    return config


def _model_settings(folder: str | Path) -> dict[str, Any]:
    spec = checkpoints.read_spec(folder)
    # The model holds its replacements, so their file may since have changed or gone.
    return spec.as_flags() | {"replacements_path": None} if spec else {}


def read_config(folder: Path) -> dict[str, Any]:
    """The settings of the run's latest start, or none."""
    path = folder / CONFIG_FILE
    try:
        saved = upgraded("config", json.loads(path.read_bytes()), path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} cannot be read ({error}): correct it, or remove it and give the run's flags."
        ) from error
    return dict(known_fields(saved, TrainConfig))
